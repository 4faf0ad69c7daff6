"""What the bedside scores share: reading a row's record, and the line that leads from its points to a risk."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from engine.cohort.outputs import in_condition
from engine.config.definitions import Codes
from engine.evaluation.calibration import softened
from engine.evaluation.logistic import fit_logistic
from engine.graph.courses import SUMMARIES
from engine.graph.phkg import Examples
from engine.limits import MIN_GROUP_PATIENTS
from engine.models.contract import Baseline, Epoch, MemberSplit, State
from engine.models.tables import earlier_stays
from engine.schema import as_in_stay
from engine.terminology.measurements import SYSTEM, graded_category

_UNTIMED = 4.0
"""More than the scaled hours since any result. A test that is too rare to have a course counts as the oldest."""


class Result(NamedTuple):
    """Each row's latest result of one measurement, or NaN."""

    value: np.ndarray
    staleness: np.ndarray
    """It orders a row's results from the newest, and is infinite where there is none."""


class Input(NamedTuple):
    """One line of a score's table, for some rows."""

    points: np.ndarray
    """NaN where the row is to get the training rows' mean."""
    most: int
    """The most points that the line can give."""
    recorded: np.ndarray


def newest(*results: Result) -> np.ndarray:
    """Return the value of each row's newest result, or NaN. Of equally new ones, the first is taken."""
    return np.asarray(
        np.choose(np.argmin([result.staleness for result in results], axis=0), [r.value for r in results])
    )


def banded(values: np.ndarray, starts: Sequence[float], points: ArrayLike, column: np.ndarray | int = 0) -> Input:
    """Give each value its band's points. Every band but the lowest has its start in `starts`. Where the points depend
    on another input, `points` has a list for each `column`."""
    table, recorded = np.atleast_2d(points), ~np.isnan(values)
    band = np.searchsorted(np.array(starts, np.float32), values.astype(np.float32), side="right")
    return Input(np.where(recorded, table[column, band], np.nan), int(table.max()), recorded)


def counted(points: np.ndarray, most: int) -> Input:
    """Score something that records mention only when it is so, such as a diagnosis. If no row has points for it, the
    records are taken to lack it."""
    return Input(points, most, np.full(len(points), points.any()))


def code_starts(listed: str) -> tuple[str, ...]:
    """List the starts of ICD codes, with each range such as "I60-I69" written out."""
    starts = []
    for span in listed.split():
        first, last = span.split("-")[0], span.split("-")[-1]
        letter = first.rstrip("0123456789")
        numbers = range(int(first.removeprefix(letter)), int(last.removeprefix(letter)) + 1)
        starts += [f"{letter}{number:0{len(first) - len(letter)}}" for number in numbers]
    return tuple(starts)


class Record:
    """What is known at each of some predictions. It reads exact results and codes, so neither the vocabulary's bins
    nor its minimum counts change anything."""

    def __init__(self, examples: Examples, edition: int) -> None:
        self.examples, self.edition = examples.compact(), edition
        self.graph, self.current = self.examples.graph, self.examples.current
        self.concepts, self.links = as_in_stay(self.graph.concepts.table), self.graph.matrix()
        # For each concept: the measurement or fact that it is a result of, and the number that a category stands for.
        system, code = self.concepts["system"], self.concepts["code"]
        self._measure = code.where(system.isin([SYSTEM, "context"]), "").to_numpy(object, copy=True)
        self._grade = np.full(len(code), np.nan, np.float32)
        for place in np.flatnonzero(system == "category"):
            self._measure[place], self._grade[place] = graded_category(code.iloc[place], edition)

    @cached_property
    def _ever(self) -> sparse.csr_array:
        return earlier_stays(self.examples) @ self.links + self.links[self.current]

    def has(self, concepts: ArrayLike) -> np.ndarray:
        """Return whether each row's current stay, or the time since the stay before, has any of the marked concepts."""
        return np.asarray((self.links @ np.asarray(concepts))[self.current] > 0)

    def diagnosed(self, icd9: str, icd10: str, ever: bool = True) -> np.ndarray:
        """Return whether each row has a diagnosis under these `code_starts`, ever or else with its current stay."""
        concepts = in_condition(self.concepts, Codes(icd9=code_starts(icd9), icd10=code_starts(icd10)))
        return np.asarray(self._ever @ concepts > 0) if ever else self.has(concepts)

    def result(self, code: str, ever: bool = False) -> Result:
        """Return the latest result of a measurement, or of a fact such as "age", in the current stay. With `ever`,
        one from between stays or from an earlier stay will do."""
        graph, wanted, outside = self.graph, self._measure == code, self.concepts["outside"].to_numpy()
        edges = np.flatnonzero((wanted if ever else wanted & ~outside)[graph.concept])
        results = np.fmax(graph.value[edges], self._grade[graph.concept[edges]])
        edges, results = edges[~np.isnan(results)], results[~np.isnan(results)]
        staleness, course = np.full(len(edges), _UNTIMED), graph.course[edges]
        staleness[course >= 0] = graph.courses.summaries[course[course >= 0], SUMMARIES.index("last_hours")]
        staleness += 2 * _UNTIMED * outside[graph.concept[edges]]

        # The last place is for the padding of the sequences.
        value, least = np.full(len(graph) + 1, np.nan, np.float32), np.full(len(graph) + 1, np.inf)
        snapshot = np.searchsorted(graph.indptr, edges, side="right") - 1
        np.minimum.at(least, snapshot, staleness)
        is_newest = staleness == least[snapshot]
        value[snapshot[is_newest]] = results[is_newest]
        if not ever:
            return Result(value[self.current], least[self.current])
        sequences = self.examples.sequences
        stays_back = self.examples.lengths[:, None] - 1 - np.arange(sequences.shape[1])
        by_stay = least[sequences] + 4 * _UNTIMED * stays_back
        return Result(value[sequences[np.arange(len(sequences)), by_stay.argmin(axis=1)]], by_stay.min(axis=1))

    def days_back(self) -> np.ndarray:
        """Return [rows, stays - 1]: the days from each earlier stay's admission to the current one's. NaN pads it."""
        later = self.examples.sequences[:, 1:]
        days = np.cumsum((self.graph.gap_days[later] * (later >= 0))[:, ::-1], axis=1)[:, ::-1]
        return np.where(later >= 0, days, np.nan)


class PointsScore(Baseline):
    """A published table of points, and a logistic line from their sum to risk that is fitted on the training rows."""

    prepares_alike = True
    when_missing: ClassVar[str]
    """A sentence on what a missing input scores."""

    @abstractmethod
    def inputs(self, record: Record) -> dict[str, Input]:
        """Score each input, under its name as a sentence would have it."""

    def inputs_of(self, examples: Examples) -> dict[str, Input]:
        return self.inputs(Record(examples, self.settings.terminology_edition))

    def prepare(self, examples: Examples) -> np.ndarray:
        """Return the points [rows, inputs]."""
        return np.column_stack([line.points for line in self.inputs_of(examples).values()]).astype(float)

    def _fitted(self, points: np.ndarray, train: Examples) -> State:
        means = np.zeros(points.shape[1], np.float32)
        for place, (column, known) in enumerate(zip(points.T, ~np.isnan(points.T), strict=True)):
            if len(np.unique(train.patients[known])) >= MIN_GROUP_PATIENTS:
                means[place] = column[known].mean().round(1)
        total, offsets = _total(points, means), train.base_logits()
        labels, weights = train.labels.toarray() > 0, np.broadcast_to(train.loss_weights, train.labels.shape)
        line = np.stack([offsets, np.zeros_like(offsets)])
        for outputs in np.split(np.arange(len(offsets)), train.survival.causes if train.survival else 1):
            row, output = np.nonzero(weights[:, outputs])  # a cause's hazards share one slope
            at, design = (row, outputs[output]), np.column_stack([np.ones(len(row)), total[row]])
            if fit := fit_logistic(design, softened(labels[at]), offsets[at[1]], weights[at]):
                line[:, outputs] += fit.coefficients[:, None]
        return {"line": line, "mean_points": means}

    def learn(self, train: Examples, tuning: Examples, seed: int) -> State:
        return self._fitted(self.prepare(train), train)

    def fit_each(self, examples: Examples, splits: Sequence[MemberSplit]) -> Iterator[list[Epoch]]:
        points = self.prepare(examples)
        for split in splits:
            self.restore(self._fitted(points[split.train], examples.take(split.train)))
            yield []

    def logits(self, prepared: np.ndarray) -> np.ndarray:
        intercept, slope = self.learned["line"]
        return np.asarray(intercept + slope * _total(prepared, self.learned["mean_points"])[:, None])


def _total(points: np.ndarray, means: np.ndarray) -> np.ndarray:
    return np.asarray(np.where(np.isnan(points), means, points).sum(axis=1))
