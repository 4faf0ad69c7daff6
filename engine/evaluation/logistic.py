"""Unpenalised logistic regression on a few columns, for calibration. Browsing cannot wait for scikit-learn to load."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from engine.evaluation.estimate import Floats
from engine.evaluation.sample import Statistic

_MOST_STEPS = 50
_TOLERANCE = 1e-7


@dataclass(frozen=True)
class LogisticFit:
    """The maximum-likelihood coefficients of logit P(target) = design @ coefficients + offset."""

    coefficients: Floats
    design: Floats
    targets: Floats
    risks: Floats

    def resampled(self) -> Statistic:
        """Coefficients [resamples, columns] by one Newton step from this fit: the one-step bootstrap.

        It agrees with refitting to first order, costs one matrix product, and cannot diverge on a separable resample.
        """
        rows, width = self.design.shape
        scores = self.design * (self.targets - self.risks)[:, None]
        curvature = np.einsum("r,ri,rj->rij", self.risks * (1 - self.risks), self.design, self.design).reshape(rows, -1)

        def statistic(weights: Floats) -> Floats:
            inverse = np.linalg.pinv((weights @ curvature).reshape(-1, width, width), hermitian=True)
            return np.asarray(self.coefficients + np.einsum("bij,bj->bi", inverse, weights @ scores))

        return statistic


def fit_logistic(
    design: Floats, targets: ArrayLike, offset: Floats | float = 0.0, weights: Floats | float = 1.0
) -> LogisticFit | None:
    """Fit by damped Newton steps. None if there is no finite answer: collinear columns, or separated outcomes.

    `weights` says how much each row counts. Those given to `LogisticFit.resampled` must then include them."""
    wanted = np.asarray(targets, dtype=float)
    if np.linalg.matrix_rank(design) < design.shape[1]:
        return None

    def loss(coefficients: Floats) -> float:
        logits = design @ coefficients + offset
        return float(np.mean(weights * (np.logaddexp(0, logits) - wanted * logits)))

    coefficients, weighted = np.zeros(design.shape[1]), design.T * weights
    current = loss(coefficients)
    for _ in range(_MOST_STEPS):
        risks = expit(design @ coefficients + offset)
        try:
            step = np.linalg.solve((weighted * (risks * (1 - risks))) @ design, weighted @ (wanted - risks))
        except np.linalg.LinAlgError:
            return None
        if not np.isfinite(step).all():
            return None
        if np.abs(design @ step).max() < _TOLERANCE:
            # With separable outcomes the steps can also vanish, once the fitted risks round to the outcomes.
            return LogisticFit(coefficients, design, wanted, risks) if current > _TOLERANCE else None
        while (trial := loss(coefficients + step)) > current + 1e-12:
            step /= 2
        coefficients, current = coefficients + step, trial
    return None


def fit_line(logits: Floats, targets: ArrayLike, weights: Floats | float = 1.0) -> LogisticFit | None:
    """The intercept and slope of the outcome on the logits."""
    return fit_logistic(np.column_stack([np.ones_like(logits), logits]), targets, weights=weights)
