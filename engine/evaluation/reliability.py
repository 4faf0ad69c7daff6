"""Predicted risk against what happened: in bins, as a smooth curve, and around one patient's score."""

from typing import get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict
from scipy.special import expit

from engine.evaluation.calibration import Method, fit_calibrator
from engine.evaluation.estimate import (
    AMPLE_EVENTS,
    MIN_GROUP_PATIENTS,
    Curve,
    Estimate,
    Floats,
    Indices,
    estimate_table,
)
from engine.evaluation.logistic import fit_logistic
from engine.evaluation.masking import pooled
from engine.evaluation.metrics import logits_of
from engine.evaluation.sample import Sample, band, rate
from engine.evaluation.summary import BINS, risk_bins, summarise

SMOOTH_EVENTS = 200
SIMILAR_LOGITS = 0.5
_ROWS_A_BIN, _SMOOTH_POINTS = 25, 60
_FEWEST_SIMILAR, _MOST_SIMILAR = 100, 1000


def reliability_bins(risks: Floats) -> Indices:
    """Each row's bin, of about equal counts. Small samples get fewer bins."""
    return risk_bins(risks, max(1, min(BINS, len(risks) // _ROWS_A_BIN)))


def binned_reliability(labels: ArrayLike, risks: ArrayLike, patients: ArrayLike, masked: bool = False) -> Curve:
    """Columns risk (the bin's mean), observed, low, high, rows and events, for each of the `reliability_bins`.

    A bin of too few patients is left out. If `masked`, bins are `pooled`.
    """
    sample = Sample(labels, patients)
    if sample.reason:
        return Curve(reason=sample.reason)
    values = sample.risks(risks)
    places = reliability_bins(values)
    if masked:
        places = pooled(places, sample.labels, sample.patients.index)[places]
    points = []
    for place in np.unique(places):
        rows = places == place
        outcomes, in_bin = sample.labels[rows], sample.patients[rows]
        observed = rate(outcomes, in_bin)
        if observed.value is not None:
            risk = in_bin.mean(values[rows])
            points.append((risk, observed.value, observed.low, observed.high, len(outcomes), outcomes.sum()))
    if not points:
        return Curve(reason=f"Not estimable: every bin has fewer than {MIN_GROUP_PATIENTS} patients.")
    table = pd.DataFrame(points, columns=["risk", "observed", "low", "high", "rows", "events"])
    return Curve(table, caution=sample.caution)


def smooth_reliability(labels: ArrayLike, risks: ArrayLike, patients: ArrayLike) -> Curve:
    """Columns risk, observed, low and high: a restricted cubic spline in the logit, over the middle 98% of risks."""
    sample = Sample(labels, patients)
    if sample.reason:
        return Curve(reason=sample.reason)
    logits = logits_of(sample.risks(risks))
    scarcer = min(sample.events, len(logits) - sample.events)
    places = [0.1, 0.5, 0.9] if scarcer < AMPLE_EVENTS else [0.05, 0.35, 0.65, 0.95]  # Harrell's knots.
    knots = np.unique(np.quantile(logits, places, method="nearest"))
    fit = fit_logistic(_spline(logits, knots), sample.labels, weights=sample.patients.weights)
    if fit is None:
        return Curve(reason="Not estimable: the risks are all alike, or separate the outcomes completely.")
    first, last = expit(np.quantile(logits, [0.01, 0.99]))
    grid = np.linspace(first, last, _SMOOTH_POINTS)
    coefficients = sample.patients.resample(fit.resampled())[0]
    observed, low, high = band(expit(coefficients @ _spline(logits_of(grid), knots).T))
    caution = f"Imprecise: a smooth curve needs about {SMOOTH_EVENTS} events and as many non-events."
    table = pd.DataFrame({"risk": grid, "observed": observed, "low": low, "high": high})
    return Curve(table, caution=caution if scarcer < SMOOTH_EVENTS else None)


def _spline(logits: Floats, knots: Floats) -> Floats:
    # The natural spline basis of Hastie, Tibshirani and Friedman: straight beyond the outer knots.
    cubes = np.maximum(logits[:, None] - knots, 0) ** 3
    bends = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([np.ones_like(logits), logits, bends[:, :-1] - bends[:, -1:]])


def compare_calibrators(
    calibration_logits: ArrayLike,
    calibration_labels: ArrayLike,
    logits: ArrayLike,
    labels: ArrayLike,
    patients: ArrayLike,
    calibration_weights: Floats | float = 1.0,
) -> pd.DataFrame:
    """Every method, fitted on the calibration rows and judged on the others: an estimate table by method and metric.

    A method that could not be fitted has its reason in place of figures.
    """
    rows = []
    for method in get_args(Method):
        calibrator = fit_calibrator(calibration_logits, calibration_labels, method, calibration_weights)
        for metric, estimate in summarise(labels, calibrator.risks(logits), patients).items():
            shown = Estimate(reason=calibrator.reason) if calibrator.reason else estimate
            rows.append(({"method": method, "metric": metric}, shown))
    return estimate_table(rows, ["method", "metric"])


class ObservedRate(BaseModel):
    """How `rows` held-out predictions for `patients` patients, with risks from `lowest` to `highest`, turned out."""

    model_config = ConfigDict(frozen=True)

    rate: Estimate
    rows: int | None = None
    patients: int | None = None
    events: int | None = None
    lowest: float | None = None
    highest: float | None = None


class SimilarScores:
    """Held-out rows sorted once by risk. Keep one for each task, and ask it about any number of risks."""

    def __init__(self, labels: ArrayLike, risks: ArrayLike, patients: ArrayLike) -> None:
        sample = Sample(labels, patients)
        values = sample.risks(risks)
        order = np.argsort(values)
        self._reason = sample.reason
        self._risks, self._labels, self._patients = values[order], sample.labels[order], sample.patients[order]
        self._logits = logits_of(self._risks)
        self._wanted = int(np.clip(len(order) // 10, _FEWEST_SIMILAR, _MOST_SIMILAR))

    def observed(self, risk: float) -> ObservedRate:
        """The outcomes of the nearest tenth of rows (100 to 1,000, and any ties) within half a logit of `risk`."""
        if self._reason:
            return ObservedRate(rate=Estimate(reason=self._reason))
        distances = np.abs(self._logits - logits_of(risk))
        place = int(np.searchsorted(self._risks, risk))
        nearest = np.sort(distances[max(place - self._wanted, 0) : place + self._wanted])[: self._wanted]
        near = distances <= min(nearest[-1], SIMILAR_LOGITS)
        outcomes, patients, risks = self._labels[near], self._patients[near], self._risks[near]
        observed = rate(outcomes, patients)
        if observed.value is None:
            reason = f"Not estimable: fewer than {MIN_GROUP_PATIENTS} held-out patients had a similar score."
            return ObservedRate(rate=Estimate(reason=reason))
        return ObservedRate(
            rate=observed,
            rows=len(outcomes),
            patients=patients.count,
            events=int(outcomes.sum()),
            lowest=risks[0],
            highest=risks[-1],
        )
