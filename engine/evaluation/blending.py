"""How much each part of a blend counts: stacking on out-of-fold logits, shrunk towards equal weights."""

import numpy as np
from scipy.special import expit

from engine.limits import MIN_CALIBRATION_EVENTS

_PRIOR_SD = 0.15
"""Of each weight about the equal one. A hundred events then move the weights a little, and thousands decide them."""
_SMALLEST_WEIGHT = 0.01
"""A part that counted for nothing could not disagree with the others in the band."""


def blend_weights(
    logits: np.ndarray, labels: np.ndarray, patients: int, counts: np.ndarray | float = 1.0
) -> tuple[float, ...]:
    """Return the parts' weights, which are positive and sum to 1. With too few events to calibrate on, they are equal.

    `logits` is [rows, outputs, parts], from members that never saw the rows, and `labels` is [rows, outputs]. The
    weights minimise the log loss after a linear calibration. Each of the `patients` counts as one row's evidence.
    `counts` [rows, outputs] weighs each label, to make up for censoring.
    """
    from scipy.optimize import minimize

    _, outputs, parts = logits.shape
    equal = np.full(parts, 1 / parts)
    if min(labels.sum(axis=0).max(initial=0), (1 - labels).sum(axis=0).max(initial=0)) < MIN_CALIBRATION_EVENTS:
        return tuple(equal.tolist())
    centred, precision = logits - logits.mean(axis=0), 1 / _PRIOR_SD**2

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights, (slope,), intercepts = np.split(values, [parts, parts + 1])
        mixed = centred @ weights
        calibrated, departure = slope * mixed + intercepts, weights - equal
        errors = counts * (expit(calibrated) - labels) * patients / labels.size
        loss = patients * np.mean(counts * (np.logaddexp(0, calibrated) - labels * calibrated))
        by_weight = slope * np.tensordot(errors, centred) + precision * departure
        gradient = np.r_[by_weight, np.sum(errors * mixed), errors.sum(axis=0)]
        return (loss + precision * departure @ departure / 2) / patients, gradient / patients

    is_weight = np.arange(parts + 1 + outputs) < parts
    fit = minimize(
        loss_and_gradient,
        np.r_[equal, 1, logits.mean(axis=(0, 2))],
        jac=True,
        method="SLSQP",
        bounds=[*[(_SMALLEST_WEIGHT, 1)] * parts, (0, None), *[(None, None)] * outputs],
        constraints={"type": "eq", "fun": lambda values: values @ is_weight - 1},
        tol=1e-10,
    )
    return tuple(fit.x[:parts].tolist())
