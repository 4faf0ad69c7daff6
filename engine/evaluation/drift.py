"""Whether something has changed over time, when many months and many inputs are looked at.

Every period is tested alone, and together with all those after it, since a lasting change is often too small to show
in any one month. A change must be both unlikely by chance and large enough to matter.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from engine.evaluation.estimate import LEVEL, MIN_EVENTS, Estimate, Flags, Floats, Indices
from engine.evaluation.sample import Patients

FALSE_ALARMS = 0.01
"""The chance, at most, that one look finds a change where there is none: in the level, in ranking, or in the inputs."""
LEAST_RATIO = 1.2
LEAST_FALL = 0.05
"""In AUROC."""
LEAST_SHIFT = 0.2
"""In standard deviations, or for a share Cohen's h."""


@dataclass(frozen=True)
class PeriodRun:
    """Periods from `first` to `last`, inclusive."""

    first: int
    last: int

    def rows(self, period: Indices) -> Flags:
        return np.asarray((self.first <= period) & (period <= self.last))


@dataclass(frozen=True)
class Change:
    run: PeriodRun
    size: float
    z: float


def runs_of(periods: Iterable[int]) -> list[PeriodRun]:
    present = sorted({int(period) for period in periods})
    return [
        *(PeriodRun(number, number) for number in present),
        *(PeriodRun(first, present[-1]) for first in present[:-1]),
    ]


def threshold(tests: int) -> float:
    """Bonferroni's bound on |z|."""
    return float(-ndtri(FALSE_ALARMS / 2 / max(tests, 1)))


def _clustered(values: Floats, clusters: Indices) -> float:
    """The sum of the squares of each cluster's total, as in a cluster-robust variance."""
    return float(np.square(np.bincount(np.unique(clusters, return_inverse=True)[1], values)).sum())


def _changes(period: Indices, test: Callable[[Flags], tuple[float, float] | None]) -> list[Change]:
    """The runs of periods that pass `test` and Bonferroni's bound, the clearest first."""
    runs = runs_of(np.unique(period))
    changes = [Change(run, *result) for run in runs if (result := test(run.rows(period)))]
    return sorted(
        (change for change in changes if abs(change.z) > threshold(len(runs))), key=lambda change: -abs(change.z)
    )


def level_changes(
    labels: Flags, risks: Floats, patients: ArrayLike, stays: Indices, period: Indices, fitted_events: float
) -> list[Change]:
    """Runs in which observed / expected, the `size`, is not 1.

    The calibration is itself only as sure as the `fitted_events` that it saw. A stay's rows count as one.
    """
    ids, weights = np.asarray(patients), Patients(patients).weights

    def test(rows: Flags) -> tuple[float, float] | None:
        risk, weight = risks[rows], weights[rows]
        observed, expected = float(weight @ labels[rows]), float(weight @ risk)
        ratio, stays_a_row = observed / expected, np.unique(stays[rows]).size / rows.sum()
        if max(observed, expected) * stays_a_row < MIN_EVENTS or 1 / LEAST_RATIO < ratio < LEAST_RATIO:
            return None
        by_stay = _clustered(weight * np.sqrt(risk * (1 - risk)), stays[rows])
        by_patient = _clustered(weight * (labels[rows] - ratio * risk), ids[rows]) / max(ratio, 1)
        variance = max(by_stay, by_patient) / expected**2 + 1 / fitted_events
        return ratio, 2 * (np.sqrt(ratio) - 1) / np.sqrt(variance)  # a count's root is nearly normal

    return _changes(period, test)


def ranking_changes(
    labels: Flags, risks: Floats, patients: ArrayLike, period: Indices, tested: Estimate
) -> list[Change]:
    """Runs whose AUROC, the `size`, is below the `tested` one. The variance is DeLong's, summed by patient."""
    if tested.value is None or tested.low is None or tested.high is None:
        return []
    reference, reference_error = tested.value, (tested.high - tested.low) / 2 / ndtri((1 + LEVEL) / 2)

    def test(rows: Flags) -> tuple[float, float] | None:
        event, risk, ids = labels[rows], risks[rows], np.asarray(patients)[rows]
        if min(np.unique(ids[event]).size, np.unique(ids[~event]).size) < MIN_EVENTS:
            return None
        weight, rank = Patients(patients).weights[rows], np.unique(risk, return_inverse=True)[1]
        share = weight / np.where(event, weight[event].sum(), weight[~event].sum())
        at_rank = (np.bincount(rank, share * of_class) for of_class in (event, ~event))
        events_below, others_below = ((shares.cumsum() - shares / 2)[rank] for shares in at_rank)
        placement = np.where(event, others_below, 1 - events_below)
        auroc = share[event] @ placement[event]
        influence = share * (placement - auroc)
        if auroc > reference - LEAST_FALL:
            return None
        return auroc, (auroc - reference) / np.sqrt(_clustered(influence, ids) + reference_error**2)

    return _changes(period, test)


def share_gap(having: Floats, among: float, usual: Floats) -> Floats:
    """Cohen's h, with Anscombe's correction. Its variance is 1 / `among` whatever the share."""
    return np.asarray(2 * (np.arcsin(np.sqrt((having + 3 / 8) / (among + 3 / 4))) - np.arcsin(np.sqrt(usual))))
