"""Edits of a record. Why, What-if and the graph's influence all remove things through `without`, so they agree."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from engine.graph.phkg import Examples

WHOLE_STAY = -1


@dataclass(frozen=True)
class Edit:
    """Remove an entry or an earlier stay, add a code, or set a result."""

    key: str | None
    """As in `code_keys`, or None to remove a whole stay. What is added or set must be in the study's vocabulary."""
    value: float | None = None
    """The result, for a measured item."""
    remove: bool = False
    """An item goes with all its results in that stay."""
    stay: int | None = None
    """The row in `study.stays` of a stay that the prediction read. By default the current one."""
    taken: datetime | None = None
    """When the result was taken. One is added if none was taken then. By default the latest result is changed."""


class Removals(NamedTuple):
    """Things to take out of some examples. The arrays have an entry for each."""

    row: np.ndarray
    step: np.ndarray
    """The stay's place in that row's sequence."""
    edge: np.ndarray
    """An edge of that stay's snapshot, or `WHOLE_STAY`."""


def _gaps(examples: Examples, gone: np.ndarray) -> np.ndarray:
    """[rows, stays]: the days since the previous admission, had the stays that are `gone` never happened."""
    gaps, stays = examples.graph.gap_days[examples.sequences], examples.graph.stay[examples.sequences]
    for step in range(1, gone.shape[1]):
        bridged = gone[:, step - 1] & (stays[:, step] == stays[:, step - 1] + 1)
        before = gaps[bridged, step - 1]
        gaps[bridged, step] = np.where(before > 0, gaps[bridged, step] + before, 0)
    return np.asarray(gaps)


def without(examples: Examples, removals: Removals) -> Examples:
    """The examples after the removals. Other rows that share a changed snapshot keep it whole."""
    rows, steps, edges = removals
    graph, sequences, whole = examples.graph, examples.sequences, edges == WHOLE_STAY
    gone = np.zeros(sequences.shape, bool)
    gone[rows[whole], steps[whole]] = True
    kept, gaps = (sequences >= 0) & ~gone, _gaps(examples, gone)
    of_entries = rows[~whole], steps[~whole]
    changed = kept & (gaps != graph.gap_days[sequences])
    changed[of_entries] = True

    shared, renumbered = np.unique(sequences[kept & ~changed], return_inverse=True)
    edited = np.full_like(sequences, -1)
    edited[kept & ~changed], edited[changed] = renumbered, len(shared) + np.arange(changed.sum())
    copied = graph.copies(np.concatenate([shared, sequences[changed]]))
    within_snapshot = edges[~whole] - graph.indptr[sequences[of_entries]]
    copied = copied.without(np.unique(copied.indptr[edited[of_entries]] + within_snapshot))
    copied = replace(copied, gap_days=np.concatenate([graph.gap_days[shared], gaps[changed]]))
    closed_up = np.take_along_axis(np.where(kept, edited, -1), np.argsort(~kept, axis=1, kind="stable"), axis=1)
    return replace(examples, graph=copied, sequences=closed_up)
