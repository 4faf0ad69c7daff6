"""Everything SeqGNN sees of a prediction as one row of a table, and the base class of the models that read it."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from engine.graph.bins import Distribution
from engine.graph.courses import LEVELS
from engine.graph.phkg import Concepts, Examples, Graph, count_logits
from engine.limits import MIN_GROUP_PATIENTS
from engine.models.contract import Baseline, Epoch, MemberSplit, State

GRID_STEP = 1 / 64
"""Trees split every column but the exact results at a multiple of half this."""
_MOST_RESULT_LEVELS = 255


def _by_token(concepts: Concepts, values: np.ndarray, levels: slice) -> sparse.csr_array:
    """[concepts, tokens]: each concept's value under its tokens of these levels. The unknown token gets nothing."""
    tokens = concepts.tokens[:, levels]
    concept, level = np.nonzero(tokens * (values != 0)[:, None])
    at = (concept, tokens[concept, level])
    return sparse.csr_array((values[concept], at), shape=(len(concepts), concepts.token_count), dtype=np.float32)


def token_counts(graph: Graph) -> sparse.csr_array:
    """[snapshots, tokens]: how often each concept, code group and code family is there."""
    return graph.matrix() @ _by_token(graph.concepts, np.ones(len(graph.concepts), np.float32), slice(3))


def earlier_stays(examples: Examples, decay: float = 1.0) -> sparse.csr_array:
    """[rows, snapshots]: a row's previous stay counts 1, the one before that `decay`, and so on."""
    row, step = np.nonzero(examples.sequences[:, 1:] >= 0)
    weight = decay ** (examples.lengths[row] - 2 - step)
    at = (row, examples.sequences[row, step])
    return sparse.csr_array((weight, at), shape=(len(examples), len(examples.graph)), dtype=np.float32)


def _summaries(graph: Graph, squares: bool) -> sparse.csr_array:
    """[snapshots, tokens × summaries]: each item's summaries side by side, and perhaps the squares of its levels."""
    edges, _, token = graph.with_courses()
    edges, token = edges[token > 0], token[token > 0]
    course, distinct = pd.factorize(graph.course[edges])  # the variants of a record in Why share their courses
    summaries = graph.courses.summaries[distinct].astype(np.float32)
    if squares:
        summaries = np.hstack([summaries, summaries[:, : len(LEVELS)] ** 2])
    width = summaries.shape[1]
    blocks = summaries.take(course, axis=0)[:, None], token, np.searchsorted(edges, graph.indptr)
    return sparse.bsr_array(blocks, shape=(len(graph), graph.concepts.token_count * width)).tocsr()


def bin_columns(concepts: Concepts) -> np.ndarray:
    """The table's columns that say which bin a result is in. A tree finds the same by splitting the result."""
    tokens = concepts.tokens[~np.isnan(concepts.value), 0]
    return np.concatenate([tokens, tokens + 2 * concepts.token_count])


def table(examples: Examples, exact_values: bool) -> sparse.csr_array:
    """This stay's concepts, groups, families and values; those of earlier stays, fading with age; timing; and the
    summaries of this stay's courses.

    Trees are given exact results, and linear models the standardised ones.
    """
    examples = examples.compact()
    graph, concepts = examples.graph, examples.graph.concepts
    links, ones = graph.matrix(), np.ones(len(concepts), np.float32)
    held = token_counts(graph)
    if exact_values:
        results = sparse.csr_array((np.nan_to_num(graph.value), links.indices, links.indptr), shape=links.shape)
        values = results @ _by_token(concepts, ones, slice(1, 2))
    else:
        values = links @ _by_token(concepts, np.nan_to_num(concepts.value), slice(1, 2))
        held.data = np.log2(1 + held.data)
    current, history = examples.current, earlier_stays(examples, decay=0.5)
    timing = np.column_stack([examples.lengths > 1, np.log(examples.lengths), np.log1p(graph.gap_days[current]) / 4])
    # Every block is float32 already, since SciPy sorts a matrix to convert it, and converts one to divide it.
    blocks = [held[current], values[current], history * 0.5 @ held, earlier_stays(examples, 0.0) * 0.5 @ values]
    blocks += [sparse.csr_array(timing.astype(np.float32)), _summaries(graph.copies(current), not exact_values)]
    return sparse.hstack(blocks, format="csr")


def holds_results(columns: np.ndarray, token_count: int) -> np.ndarray:
    """Return which of the table's columns hold results: this stay's, and half of the previous stay's."""
    return np.isin(columns // token_count, (1, 3))


def coarsen(x: sparse.csr_array, results: np.ndarray, patients: np.ndarray) -> None:
    """Move each entry to the nearest of a few numbers that rest on enough patients, or on none.

    A tree stores each column's extremes and splits halfway between two entries, so it would otherwise keep patients'
    own results. Halfway is also where the nearest number changes, so exact results go down the same branches.
    """
    x.eliminate_zeros()
    entries = np.flatnonzero(results[x.indices])
    exact, patient = x.data[entries], patients[np.searchsorted(x.indptr, entries, "right") - 1]
    x.data = (np.ceil(x.data / GRID_STEP) - 0.5) * GRID_STEP
    for column in pd.Series(exact).groupby(x.indices[entries]).indices.values():
        distribution, coarse = Distribution(exact[column], patient[column]), np.sign(exact[column])
        if distribution.shareable:
            stride = max(MIN_GROUP_PATIENTS, len(distribution) // _MOST_RESULT_LEVELS)
            levels = np.unique(distribution.numbers_at(np.arange(0, len(distribution) + stride, stride)))
            coarse = levels[np.searchsorted((levels[:-1] + levels[1:].astype(float)) / 2, exact[column])]
        x.data[entries[column]] = coarse


def person_periods(x: sparse.csr_array, entered: np.ndarray) -> sparse.csr_array:
    """A copy of each row for each interval that it `entered` [rows, intervals], with columns that count the intervals
    before it. One model of these learns every interval's hazard."""
    row, interval = np.nonzero(entered)
    later = sparse.csr_array(interval[:, None] > np.arange(entered.shape[1] - 1))
    return sparse.hstack([x[row], later], format="csr", dtype=np.float32)


@dataclass(frozen=True)
class FeatureTable:
    whole: sparse.csr_array
    _cuts: dict[bytes, sparse.csr_array] = field(default_factory=dict)

    def columns(self, chosen: np.ndarray, intervals: int = 0) -> sparse.csr_array:
        """The `chosen` columns, as `person_periods` if there are `intervals`. Members that were fitted together use
        the same ones, so they are picked once."""
        if (key := chosen.tobytes()) not in self._cuts:
            x = self.whole[:, chosen]
            self._cuts[key] = person_periods(x, np.ones((x.shape[0], intervals))) if intervals else x
        return self._cuts[key]


class Tabular(Baseline):
    prepares_alike = True
    exact_values: ClassVar[bool]

    def used_columns(self, x: sparse.csr_array, concepts: Concepts) -> np.ndarray:
        return np.flatnonzero(np.bincount(x.indices))

    @abstractmethod
    def learn_each(
        self, x: sparse.csr_array, labels: np.ndarray, splits: Sequence[MemberSplit], weights: Sequence[np.ndarray]
    ) -> Iterator[State]:
        """Each member's state, given the used columns of all their rows. `labels`, and each member's `weights`, are
        [outputs, rows]."""

    @abstractmethod
    def predict(self, x: sparse.csr_array) -> np.ndarray:
        """The logits [rows, outputs] of rows like those that `learn_each` was given."""

    def _hazard_states(
        self, x: sparse.csr_array, labels: np.ndarray, exposure: np.ndarray, splits: Sequence[MemberSplit]
    ) -> Iterator[State]:
        """Learn from `person_periods`, with an output for each cause.

        A penalty or early stopping would leave the intervals' hazards too much alike. So non-events are weighted to
        give every interval the same odds, and `offsets` undo that, as after case-control sampling."""
        labels, exposure = (array.reshape(len(array), -1, self.shape.intervals) for array in (labels, exposure))
        entered = exposure[:, 0] > 0
        (row, interval), offsets = np.nonzero(entered), []
        for split in splits:
            events, at_risk = labels[split.train].sum(axis=0), exposure[split.train].sum(axis=0)
            offsets.append(count_logits(events, at_risk, 1) - count_logits(events.sum(1), at_risk.sum(1), 1)[:, None])
        y, observed = labels[row, :, interval].T, exposure[row, :, interval].T
        weights = [observed * np.where(y, 1, np.exp(offset[:, interval])) for offset in offsets]
        sides = [[np.flatnonzero(np.isin(row, rows)) for rows in (split.train, split.tuning)] for split in splits]
        splits = [
            replace(split, train=train, tuning=tuning) for split, (train, tuning) in zip(splits, sides, strict=True)
        ]
        states = self.learn_each(person_periods(x, entered), y, splits, weights)
        return (state | {"offsets": offset} for state, offset in zip(states, offsets, strict=True))

    def _states(self, parts: list[Examples], splits: Sequence[MemberSplit]) -> Iterator[State]:
        x = sparse.vstack([self.prepare(part).whole for part in parts], format="csr")
        labels = sparse.vstack([part.labels for part in parts], format="csr").toarray()
        columns = self.used_columns(x, parts[0].graph.concepts)
        x = x[:, columns]
        if self.exact_values:
            coarsen(x, holds_results(columns, self.shape.tokens), np.concatenate([part.patients for part in parts]))
        if self.shape.intervals:
            states = self._hazard_states(x, labels, np.vstack([part.loss_weights for part in parts]), splits)
        else:
            states = self.learn_each(x, labels.T, splits, [np.ones_like(labels.T)] * len(splits))
        return (state | {"columns": columns.astype(np.int32)} for state in states)

    def learn(self, train: Examples, tuning: Examples, seed: int) -> State:
        split = MemberSplit(np.arange(len(train)), len(train) + np.arange(len(tuning)), seed)
        return next(self._states([train, tuning], [split]))

    def fit_each(self, examples: Examples, splits: Sequence[MemberSplit]) -> Iterator[list[Epoch]]:
        for state in self._states([examples], splits):
            self.restore(state)
            yield []

    def prepare(self, examples: Examples) -> FeatureTable:
        return FeatureTable(table(examples, self.exact_values))

    def logits(self, prepared: FeatureTable) -> np.ndarray:
        logits = self.predict(prepared.columns(self.learned["columns"], self.shape.intervals))
        if not self.shape.intervals:
            return logits
        by_cause = logits.reshape(-1, self.shape.intervals, logits.shape[1]).swapaxes(1, 2) + self.learned["offsets"]
        return np.asarray(by_cause.reshape(-1, self.shape.outputs))


def has_both_outcomes(y: np.ndarray) -> bool:
    return bool(0 < y.sum() < len(y))
