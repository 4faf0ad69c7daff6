"""One typed batch: shared concept nodes, sparse edges, and sequences without padding."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from engine.graph.phkg import Concepts, Examples, Graph, offsets, spans
from engine.models.course import CourseBatch
from engine.models.links import Links, tensor
from engine.schema import KINDS


@dataclass(frozen=True)
class Nodes:
    """A graph's concept features, put on the device once for all batches."""

    tokens: Tensor
    value: Tensor
    text: Tensor

    @classmethod
    def of(cls, concepts: Concepts, device: str) -> "Nodes":
        value, text = (tensor(array, device, torch.float32) for array in (concepts.value, concepts.text))
        return cls(tensor(concepts.tokens, device), value, text)


def shared_sequences(sequences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows whose sequence is no prefix of the next row's, and for each row which of them contains it."""
    is_prefix = np.append(((sequences[:-1] == sequences[1:]) | (sequences[:-1] < 0)).all(axis=1), False)
    full_rows = np.flatnonzero(~is_prefix)
    return full_rows, np.searchsorted(full_rows, np.arange(len(sequences)))


@dataclass(frozen=True)
class Steps:
    """The rows' sequences, packed as torch's RNNs take them: every first stay, then every second stay, and so on.

    Decoders are causal, so a row whose sequence begins the next row's is read from partway along that one.
    """

    snapshot: Tensor
    """[steps]."""
    position: Tensor
    """[steps]: 0 for a sequence's first stay."""
    sizes: Tensor
    """[positions], on the CPU: how many sequences reach each position. Longer sequences come first."""
    readout: Tensor
    """[rows]: the step of each row's current stay."""

    @classmethod
    def of(cls, sequences: np.ndarray, device: str) -> "Steps":
        lengths = (sequences >= 0).sum(axis=1)
        full_rows, sequence_of_row = shared_sequences(sequences)
        longest_first = np.argsort(-lengths[full_rows], kind="stable")
        by_position = sequences[full_rows[longest_first], : lengths.max()].T
        sizes = (by_position >= 0).sum(axis=1)
        rank = np.argsort(longest_first)[sequence_of_row]
        return cls(
            snapshot=tensor(by_position[by_position >= 0], device),
            position=tensor(np.repeat(np.arange(len(sizes)), sizes), device),
            sizes=tensor(sizes, "cpu"),
            readout=tensor(offsets(sizes)[lengths - 1] + rank, device),
        )

    @cached_property
    def consecutive(self) -> tuple[Tensor, Tensor]:
        """The snapshot of every step but a first one, and the snapshot of the step before it."""
        sizes = self.sizes.numpy()
        previous = tensor(spans(offsets(sizes)[:-2], sizes[1:]), str(self.snapshot.device))
        return self.snapshot[sizes[0] :], self.snapshot[previous]

    @cached_property
    def pairs(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each step with each step at or before it in its sequence: the later step, the earlier, and the offsets
        at which each later step's pairs start."""
        sizes = self.sizes.numpy()
        starts, position = offsets(sizes), np.repeat(np.arange(len(sizes)), sizes)
        later = np.repeat(np.arange(len(position)), position + 1)
        earlier = starts[spans(np.zeros_like(position), position + 1)] + later - starts[position[later]]
        device = str(self.snapshot.device)
        return tensor(later, device), tensor(earlier, device), tensor(offsets(position + 1), device)


@dataclass(frozen=True)
class Batch:
    """Some rows' snapshots and sequences, on the device. A relation is a kind of concept, such as lab or drug."""

    nodes: Nodes
    concepts: Tensor
    """[concepts]: the rows of `nodes` that this batch uses, sorted by relation."""
    relation_sizes: list[int]
    measured: Tensor
    """The places among `concepts` of those that have a value."""
    token_links: Links
    """From known tokens to the concepts that have them."""
    identity_links: Links
    """The same without groups and families."""
    links: Links
    """The graph's edges, from `concepts` to snapshots."""
    gap: Tensor
    """[snapshots]: log(1 + days since the previous admission)."""
    steps: Steps
    graph: Graph

    @classmethod
    def of(cls, examples: Examples, nodes: Nodes) -> "Batch":
        device, examples = str(nodes.tokens.device), examples.compact()
        graph = examples.graph
        present = np.zeros(len(graph.concepts), bool)
        present[graph.concept] = True
        used, renumbered = np.flatnonzero(present), np.cumsum(present, dtype=np.int32) - 1

        def links_from_tokens(tokens: np.ndarray) -> Links:
            return Links.of(tokens[tokens > 0], offsets((tokens > 0).sum(axis=1)), graph.concepts.token_count, device)

        return cls(
            nodes=nodes,
            concepts=tensor(used, device),
            relation_sizes=np.bincount(graph.concepts.relation[used], minlength=len(KINDS)).tolist(),
            measured=tensor(np.flatnonzero(~np.isnan(graph.concepts.value[used])), device),
            token_links=links_from_tokens(graph.concepts.tokens[used]),
            identity_links=links_from_tokens(graph.concepts.tokens[used, :1]),
            links=Links.of(renumbered[graph.concept], graph.indptr, len(used), device),
            gap=tensor(np.log1p(graph.gap_days), device, torch.float32),
            steps=Steps.of(examples.sequences, device),
            graph=graph,
        )

    @cached_property
    def courses(self) -> CourseBatch:
        return CourseBatch.of(self.graph, str(self.concepts.device))

    @cached_property
    def values(self) -> Tensor:
        """[measured, 1]."""
        return self.nodes.value[self.concepts[self.measured], None]

    @cached_property
    def node_links(self) -> Links:
        """The graph's edges, from the rows of `nodes`."""
        return Links(self.concepts.int()[self.links.source], self.links.offsets, len(self.nodes.value))

    @cached_property
    def relation(self) -> Tensor:
        """[concepts]: the place of each one's kind in `KINDS`."""
        return tensor(np.repeat(np.arange(len(KINDS)), self.relation_sizes), str(self.concepts.device))

    @cached_property
    def is_measured(self) -> Tensor:
        """[concepts]: 1 for a concept that has a value, else 0."""
        return self.gap.new_zeros(len(self.concepts)).index_fill_(0, self.measured, 1)

    @cached_property
    def edge_relation(self) -> Tensor:
        """[edges]: the `relation` of each one's concept."""
        return self.relation.int()[self.links.source]

    @cached_property
    def by_relation(self) -> Links:
        """The same edges, with each snapshot split into one target for each relation."""
        device = str(self.concepts.device)
        target = self.links.target * len(KINDS) + self.relation[self.links.source]
        bounds = torch.arange(len(self.gap) * len(KINDS) + 1, device=device)
        return Links(self.links.source, torch.searchsorted(target, bounds, out_int32=True), self.links.sources)
