"""Maps from a model's logits to calibrated risks. Fit them on patients whom it never saw, and judge them on others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict
from scipy.special import expit

from engine.evaluation.estimate import Flags, Floats, Indices
from engine.evaluation.logistic import fit_line, fit_logistic
from engine.evaluation.sample import as_labels
from engine.limits import MIN_CALIBRATION_EVENTS

Method = Literal["none", "temperature", "platt", "isotonic"]


class Calibrator(BaseModel):
    """A non-decreasing map from logits to risks. `reason` says why a fit fell back to `none`.

    Isotonic maps interpolate between knots. The others are sigmoid(slope * logit + intercept); a temperature is
    1 / slope.
    """

    model_config = ConfigDict(frozen=True)

    method: Method = "none"
    reason: str | None = None
    slope: float = 1.0
    intercept: float = 0.0
    knot_logits: tuple[float, ...] = ()
    knot_risks: tuple[float, ...] = ()

    def risks(self, logits: ArrayLike) -> Floats:
        """Calibrated risks, in the shape of `logits`."""
        values = np.asarray(logits, dtype=float)
        if self.method == "isotonic":
            return np.asarray(np.interp(values, self.knot_logits, self.knot_risks))
        return np.asarray(expit(self.slope * values + self.intercept))


@dataclass(frozen=True)
class ByFold:
    """The calibrators of several test folds, each applied to its own rows. It is calibrated only if all of them are."""

    calibrators: Sequence[Calibrator]
    fold: Indices
    """[rows]."""

    @property
    def method(self) -> Method:
        return "none" if self.reason else self.calibrators[0].method

    @property
    def reason(self) -> str | None:
        reasons = [calibrator.reason for calibrator in self.calibrators if calibrator.reason]
        folds = f"{len(reasons)} of the {len(self.calibrators)} test folds"
        return f"{reasons[0]} That is so in {folds}." if reasons else None

    def risks(self, logits: ArrayLike) -> Floats:
        """Calibrated risks, with the rows on the first axis. A row in no fold gets NaN."""
        values = np.asarray(logits, dtype=float)
        risks = np.full(values.shape, np.nan)
        for fold, calibrator in enumerate(self.calibrators):
            risks[self.fold == fold] = calibrator.risks(values[self.fold == fold])
        return risks


def fit_calibrator(
    logits: ArrayLike, labels: ArrayLike, method: Method = "platt", weights: Floats | float = 1.0
) -> Calibrator:
    """Fit `method` to one logit and one label a row, or fall back to `none` with the reason.

    Temperature scaling cannot mend a wrong average risk. Isotonic regression overfits under about 1,000 rows.
    The rows' `weights` make up for censored patients.
    """
    if method == "none":
        return Calibrator()
    scores, outcomes = np.asarray(logits, dtype=float), as_labels(labels)
    events, others = int(outcomes.sum()), int((~outcomes).sum())
    if min(events, others) < MIN_CALIBRATION_EVENTS:
        scarce = "events" if events <= others else "non-events"
        return _uncalibrated(f"the calibration patients have fewer than {MIN_CALIBRATION_EVENTS} {scarce}")
    if not np.isfinite(scores).all():
        return _uncalibrated("some of the model's scores are not finite")
    targets = softened(outcomes)
    line = fit_line(scores, targets, weights)
    if line is None:
        return _uncalibrated("the model gives every calibration patient the same score")
    intercept, slope = line.coefficients
    if slope <= 0:
        return _uncalibrated("higher scores do not go with more events among the calibration patients")
    if method == "platt":
        return Calibrator(method=method, slope=slope, intercept=intercept)
    return (_temperature if method == "temperature" else _isotonic)(scores, targets, weights)


def shifted(logits: Floats, labels: ArrayLike, weights: Floats | float = 1.0) -> Calibrator:
    """A calibrator that only shifts the intercept, which needs no link between the scores and the outcome."""
    fit = fit_logistic(np.ones((len(logits), 1)), softened(as_labels(labels)), logits, weights)
    return Calibrator(method="platt", intercept=fit.coefficients[0]) if fit else _uncalibrated("no shift fits")


def softened(outcomes: Flags) -> Floats:
    """Platt's targets, which keep a logistic fit finite even where the scores separate the outcomes."""
    events = outcomes.sum()
    return np.asarray(np.where(outcomes, (events + 1) / (events + 2), 1 / (len(outcomes) - events + 2)))


def _uncalibrated(cause: str) -> Calibrator:
    return Calibrator(reason=f"Uncalibrated: {cause}.")


def _temperature(logits: Floats, targets: Floats, weights: Floats | float) -> Calibrator:
    fit = fit_logistic(logits[:, None], targets, weights=weights)
    if fit is None or fit.coefficients[0] <= 0:
        return _uncalibrated("no positive temperature fits the calibration patients")
    return Calibrator(method="temperature", slope=fit.coefficients[0])


def rounded_knots(logits: ArrayLike) -> Floats:
    """Round logits to two significant digits. An exact knot would be one patient's score, and show their outcome."""
    return np.array([float(f"{logit:.2g}") for logit in np.ravel(logits)])


def _isotonic(logits: Floats, targets: Floats, weights: Floats | float) -> Calibrator:
    from scipy.optimize import isotonic_regression

    knots, knot = np.unique(rounded_knots(logits), return_inverse=True)
    totals = np.bincount(knot, np.full(len(logits), weights))
    fit = isotonic_regression(np.bincount(knot, targets * weights) / totals, weights=totals)
    ends = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return Calibrator(method="isotonic", knot_logits=tuple(knots[ends]), knot_risks=tuple(fit.x[ends]))
