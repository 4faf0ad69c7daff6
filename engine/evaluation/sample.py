"""Rows grouped by patient: whether they can support a figure, and intervals from resampling the patients.

A resample is a vector of row weights (how often each row's patient was drawn, times any weight for censoring), so a
statistic sorts its data once and is then evaluated on a block of resamples at a time. Within a block, a row's weights
are adjacent in memory, so that summing rows is a matrix product.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from engine.evaluation.estimate import (
    AMPLE_EVENTS,
    LEVEL,
    MIN_EVENTS,
    MIN_GROUP_PATIENTS,
    TOO_FEW_PATIENTS,
    Estimate,
    Flags,
    Floats,
    Indices,
    wilson,
)

Statistic = Callable[[Floats], Floats]
"""Row weights [resamples, rows] to values [resamples] or [resamples, figures]."""

SEED = 0
RESAMPLES = 2000
_BLOCK_WEIGHTS = 320_000  # Bounds memory, and keeps a block in the processor's cache.
_SMALLEST_BLOCK = 8  # Resamples. A row's weights then fill a cache line.


class Patients:
    """The patient of each row. The same ids give the same resamples, so intervals repeat and comparisons are paired.

    Rows may have `weights`, by which those with a known outcome stand in for the censored. It serves wherever an array
    of ids does, and every figure of this package is then weighted.
    """

    def __init__(self, patients: ArrayLike, weights: ArrayLike | None = None) -> None:
        self._ids = np.asarray(patients)
        self.rows = len(self._ids)
        if weights is None:
            weights = patients.weights if isinstance(patients, Patients) else np.ones(self.rows)
        self.weights: Floats = np.asarray(weights, dtype=float)

    def __array__(self, dtype: None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._ids, dtype, copy=copy)

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, rows: np.ndarray | slice) -> "Patients":
        return Patients(self._ids[rows], self.weights[rows])

    @cached_property
    def index(self) -> Indices:
        """Each row's patient, numbered from 0."""
        return pd.factorize(self._ids, sort=True)[0]

    @cached_property
    def count(self) -> int:
        return int(self.index.max(initial=-1)) + 1

    def mean(self, values: ArrayLike) -> float:
        """The weighted mean of one value a row, or NaN without rows."""
        return float(np.average(np.asarray(values), weights=self.weights)) if self.rows else np.nan

    @property
    def reason(self) -> str | None:
        """Why no mean over these patients can be given."""
        return TOO_FEW_PATIENTS if self.count < MIN_GROUP_PATIENTS else None

    @property
    def caution(self) -> str | None:
        return f"Imprecise: only {self.count} patients." if self.count < AMPLE_EVENTS else None

    def among(self, chosen: Flags) -> int:
        """How many patients have a chosen row."""
        return int(np.count_nonzero(np.bincount(self.index[chosen])))

    def one_row_each(self) -> Flags:
        """One row of every patient, drawn at random, for methods that need independent cases."""
        order = np.random.default_rng(SEED).permutation(self.rows)
        chosen = np.zeros(self.rows, dtype=bool)
        chosen[order[np.unique(self.index[order], return_index=True)[1]]] = True
        return chosen

    def resample(self, *statistics: Statistic) -> list[Floats]:
        """Each statistic on the rows as they are (first entry), then on every resample. NaN where it is undefined."""
        with np.errstate(divide="ignore", invalid="ignore"):
            blocks = [[statistic(weights) for statistic in statistics] for weights in self._weights()]
        return [np.concatenate(draws) for draws in zip(*blocks, strict=True)]

    def _weights(self) -> Iterator[Floats]:
        yield self.weights[None]
        weighted = (self.weights != 1).any()
        generator, block = np.random.default_rng(SEED), max(_SMALLEST_BLOCK, _BLOCK_WEIGHTS // self.rows)
        for start in range(0, RESAMPLES, block):
            drawn = generator.integers(self.count, size=(min(block, RESAMPLES - start), self.count))
            drawn += self.count * np.arange(len(drawn))[:, None]  # so that one bincount serves the whole block
            times_drawn = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
            weights = np.ascontiguousarray(times_drawn.T, dtype=float).take(self.index, axis=0).T
            yield weights * self.weights if weighted else weights


class Sample:
    """Known outcomes and their patients. `reason` says why no figure can be given; `caution` qualifies any that is."""

    def __init__(self, labels: ArrayLike, patients: ArrayLike) -> None:
        self.labels = as_labels(labels)
        self.patients = Patients(patients)
        if self.labels.shape != (self.patients.rows,):
            raise ValueError("There must be one label and one patient for each row.")
        self.events = int(self.labels.sum())
        self.reason: str | None = None
        self.caution: str | None = None
        # The commoner class goes first, so that the sentence about the rarer one is the one that stays.
        for name, rows in sorted([("events", self.labels), ("non-events", ~self.labels)], key=lambda c: -c[1].sum()):
            if rows.sum() < MIN_EVENTS:
                self.reason = f"Not estimable: fewer than {MIN_EVENTS} {name}."
            elif self.patients.among(rows) < MIN_EVENTS:
                self.reason = f"Not estimable: the {name} come from fewer than {MIN_EVENTS} patients."
            elif rows.sum() < AMPLE_EVENTS:
                few = f"only {rows.sum()}" if rows.sum() >= MIN_GROUP_PATIENTS else "very few"
                self.caution = f"Imprecise: {few} {name}, where at least {AMPLE_EVENTS} are advised."

    @property
    def prevalence(self) -> float:
        return self.patients.mean(self.labels)

    @property
    def suppression(self) -> str | None:
        """Why these rows, as a subgroup, must show neither figures nor counts."""
        if self.patients.count < MIN_GROUP_PATIENTS:
            return f"Suppressed: fewer than {MIN_GROUP_PATIENTS} patients."
        return f"Suppressed: fewer than {MIN_EVENTS} patients with the outcome, or without it." if self.reason else None

    def risks(self, risks: ArrayLike) -> Floats:
        """Check that these are probabilities (not logits), with the rows on the first axis."""
        values = np.asarray(risks, dtype=float)
        if len(values) != len(self.labels) or not ((values >= 0) & (values <= 1)).all():
            raise ValueError("There must be a risk between 0 and 1 for each row.")
        return values


def as_labels(labels: ArrayLike) -> Flags:
    """Outcomes as booleans. An unknown outcome is refused: cast blindly, it would count as an event."""
    values = np.asarray(labels)
    flags = values.astype(bool)
    if (values != flags).any():
        raise ValueError("Labels must be 0 or 1. Leave out the rows whose outcome is unknown.")
    return flags


def mean_of(statistics: Sequence[Statistic]) -> Statistic:
    if len(statistics) == 1:
        return statistics[0]
    return lambda weights: np.mean([statistic(weights) for statistic in statistics], axis=0)


def weighted_mean(values: ArrayLike) -> Statistic:
    """The mean of one value a row, or of each column."""
    columns = np.asarray(values, dtype=float)
    ones = np.ones(len(columns))
    return lambda weights: np.asarray(((weights @ columns).T / (weights @ ones)).T)


def weighted_ratio(top: ArrayLike, bottom: ArrayLike) -> Statistic:
    """The sum of `top` over the sum of `bottom`, by column if they have columns."""
    above, below = np.asarray(top, dtype=float), np.asarray(bottom, dtype=float)
    return lambda weights: (weights @ above) / (weights @ below)


def binned_weights(bins: Indices, count: int) -> Callable[[Floats], Floats]:
    """A function from row weights to their sums in each of `count` bins: [bins, resamples]."""
    membership = sparse.csc_array((np.ones(len(bins)), bins, np.arange(len(bins) + 1)), shape=(count, len(bins)))
    return lambda weights: np.asarray(membership @ weights.T)


def rate(hits: Flags, patients: ArrayLike) -> Estimate:
    """The share of rows that are hits.

    It has Wilson's interval, at the effective number of independent rows. It needs no resampling, and unlike a
    resampled interval it does not collapse when there are no hits.
    """
    sampled = Patients(patients)
    if sampled.reason:
        return Estimate(reason=sampled.reason)
    share, effective_rows = sampled.mean(hits), float(sampled.count)
    if 0 < share < 1:
        independent = len(hits) * share * (1 - share)
        residuals = (hits - share) * sampled.weights / sampled.weights.mean()
        clustered = np.square(np.bincount(sampled.index, weights=residuals)).sum()
        effective_rows = len(hits) / max(1, clustered / independent)
    low, high = wilson(share * effective_rows, effective_rows)
    return Estimate(value=share, low=min(float(low), share), high=max(float(high), share))


def interval(values: Floats, caution: str | None = None) -> Estimate:
    """The percentile interval for one figure of `Patients.resample`."""
    value, resampled = values[0], values[1:][np.isfinite(values[1:])]
    if not np.isfinite(value) or len(resampled) < LEVEL * (len(values) - 1):
        return Estimate(reason="Not estimable: too few rows bear on this figure.")
    low, high = np.quantile(resampled, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return Estimate(value=value, low=min(low, value), high=max(high, value), caution=caution)


def mean_estimate(values: ArrayLike, patients: ArrayLike) -> Estimate:
    """The mean over rows, with an interval from resampling patients. Rows that are NaN are left out."""
    numbers = np.asarray(values, dtype=float)
    known = ~np.isnan(numbers)
    sampled = Patients(patients)[known]
    if sampled.reason:
        return Estimate(reason=sampled.reason)
    return interval(sampled.resample(weighted_mean(numbers[known]))[0], sampled.caution)


def band(values: Floats) -> Floats:
    """Value, low and high [3, figures] for a curve from `Patients.resample`; NaN where a point is not estimable."""
    return np.array([[point.value, point.low, point.high] for point in map(interval, values.T)], dtype=float).T
