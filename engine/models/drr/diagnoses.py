"""A batch of diagnoses, with every index that Chet and DRR need worked out beforehand.

An *entry* is a code present at a step. A *slot* is a code present at a step or a neighbour of one that is. Masking
can only shrink those two sets, so it changes weights on them and never an index.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import pad

from engine.graph.phkg import Examples, offsets
from engine.models.batch import Steps
from engine.models.drr.codes import CodeGraph, numbering
from engine.models.drr.repeats import Repeats
from engine.models.links import Links, tensor


def _entry_rows(matrix: sparse.csr_array) -> np.ndarray:
    """The row of each stored value."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _places(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Where a sorted matrix stores some cells. A cell that it lacks gets the place just past the end."""
    stored, wanted = _entry_rows(matrix) * matrix.shape[1] + matrix.indices, rows * matrix.shape[1] + columns
    place = np.searchsorted(stored, wanted)
    return np.where(np.append(stored, -1)[place] == wanted, place, len(stored))


def at(values: Tensor, places: Tensor) -> Tensor:
    """`values[places]`, with zeros for the place just past the end."""
    extended = pad(values, (0, 0) * (values.ndim - 1) + (0, 1))
    return extended.index_select(0, places.flatten()).view(*places.shape, *values.shape[1:])


@dataclass(frozen=True)
class Product:
    """Some rows of I + A, ready to multiply a table of codes."""

    links: Links
    share: Tensor
    """[edges]."""

    def __call__(self, table: Tensor) -> Tensor:
        return self.links.gather(table, self.share)


@dataclass(frozen=True)
class Surroundings:
    """For each entry, its code's row of I + A, kept to the slots of one step."""

    links: Links
    share: Tensor
    slot: Tensor
    """[edges]."""

    @classmethod
    def of(cls, rows: sparse.csr_array, step: np.ndarray, slots: sparse.csr_array, device: str) -> Self:
        entry = _entry_rows(rows)
        slot = _places(slots, step[entry], rows.indices)
        within = slot < slots.nnz
        starts = offsets(np.bincount(entry[within], minlength=len(step)))
        return cls(
            Links.of(rows.indices[within], starts, rows.shape[1], device),
            tensor(rows.data[within], device, torch.float32),
            tensor(slot[within], device, torch.int32),
        )

    def __call__(self, table: Tensor, members: Tensor) -> Tensor:
        """[entries, width]: (I + A)(members ⊙ table), where `members` is 0 or 1 for each slot."""
        return self.links.gather(table, self.share * members.index_select(0, self.slot))


@dataclass(frozen=True)
class Diagnoses:
    graph: Product
    steps: Steps
    previous_step: Tensor
    """[steps]: the step before, or for a first stay the step itself."""

    code: Tensor
    """[entries], step after step."""
    position_sizes: list[int]
    """How many entries belong to first stays, to second stays, and so on."""
    grid: Tensor
    """[steps, most codes]: each step's entries, filled up with the place past the end."""
    cell: Tensor
    """[entries]: the place in the flattened `grid`."""
    previous_entry: Tensor
    """[entries]: the same code's entry one step earlier, or the place past the end."""
    previous_slot: Tensor
    """[entries]: likewise its slot."""

    slots: Links
    """From codes to steps: an edge for each slot."""
    slot_entry: Tensor
    """[slots]: the entry, or for a neighbour the place past the end."""
    reach: Links
    """From entries to the slots that they point to, their own too."""
    now: Surroundings
    before: Surroundings
    """At the step before, and so empty for a first stay."""
    repeats: Repeats


class Batcher:
    """Makes batches from any rows over one graph."""

    def __init__(self, codes: CodeGraph, examples: Examples, device: str) -> None:
        self.device, self.numbering = device, numbering(examples.graph.concepts, codes.tokens)
        self.looped = looped = codes.graph + sparse.eye_array(len(codes.tokens), dtype=np.float32, format="csr")
        links = Links.of(looped.indices, looped.indptr, looped.shape[1], device)
        self.graph = Product(links, tensor(looped.data, device, torch.float32))

    def __call__(self, examples: Examples) -> Diagnoses:
        device, examples = self.device, examples.compact()
        steps = Steps.of(examples.sequences, device)
        sizes = steps.sizes.numpy()
        entries = (examples.graph.matrix() @ self.numbering)[steps.snapshot.cpu().numpy()].sorted_indices()
        slots = (entries @ self.looped).sorted_indices()

        step, code, rows = _entry_rows(entries), entries.indices, self.looped[entries.indices]
        back = np.repeat(np.append(0, sizes[:-1]), sizes)
        previous = np.where(back[step] > 0, step - back[step], -1)
        width = max(np.diff(entries.indptr).max(), 1)
        cell = step * width + np.arange(len(step)) - entries.indptr[step]
        grid = np.full(len(back) * width, len(step))
        grid[cell] = np.arange(len(step))
        pointer = _entry_rows(rows)
        reached = _places(slots, step[pointer], rows.indices)
        reach = pointer[np.argsort(reached, kind="stable")], offsets(np.bincount(reached, minlength=slots.nnz))
        return Diagnoses(
            graph=self.graph,
            steps=steps,
            previous_step=tensor(np.arange(len(back)) - back, device),
            code=tensor(code, device),
            position_sizes=np.diff(entries.indptr[offsets(sizes)]).tolist(),
            grid=tensor(grid.reshape(-1, width), device),
            cell=tensor(cell, device),
            previous_entry=tensor(_places(entries, previous, code), device),
            previous_slot=tensor(_places(slots, previous, code), device),
            slots=Links.of(slots.indices, slots.indptr, slots.shape[1], device),
            slot_entry=tensor(_places(entries, _entry_rows(slots), slots.indices), device, torch.int32),
            reach=Links.of(*reach, len(step), device),
            now=Surroundings.of(rows, step, slots, device),
            before=Surroundings.of(rows, previous, slots, device),
            repeats=Repeats.of(examples, device),
        )


@dataclass(frozen=True)
class Sets:
    """Who is in which set once some codes are masked, as weights of 0 or 1. All other codes are unrelated."""

    kept: Tensor
    """[entries]."""
    present: Tensor
    """[slots]."""
    neighbour: Tensor
    """[slots]."""

    @classmethod
    def of(cls, batch: Diagnoses, kept: Tensor) -> Self:
        present = at(kept, batch.slot_entry)
        return cls(kept, present, batch.reach.gather(kept[:, None])[:, 0].clamp(max=1) - present)


def draw_kept(batch: Diagnoses, mask_rate: float) -> Tensor:
    """[entries]: 0 with probability `mask_rate`, except that each stay keeps its luckiest code."""
    if not mask_rate:
        return torch.ones_like(batch.code, dtype=torch.float32)
    draws = at(torch.rand_like(batch.code, dtype=torch.float32), batch.grid)
    kept = draws >= draws.amax(dim=1, keepdim=True).clamp(max=mask_rate)
    return kept.flatten().index_select(0, batch.cell).float()
