"""Scores of a binary prediction: plain numbers for training loops, and the weighted forms behind the intervals."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from engine.evaluation.estimate import Flags, Floats
from engine.evaluation.sample import as_labels, binned_weights

_SMALLEST_RISK = 1e-7


class Ordering:
    """Rows binned once by score, so that AUROC and AUPRC under any row weights [resamples, rows] take linear time.

    Each distinct score of an event is a threshold, the highest first. A row is filed under the first threshold that it
    reaches: as an event, as a non-event that ties with the threshold, or as a non-event above it.
    """

    def __init__(self, labels: Flags, scores: Floats) -> None:
        thresholds = np.append(np.unique(-scores[labels]), np.inf)
        step = np.searchsorted(thresholds, -scores)
        kind = np.select([labels, thresholds[step] == -scores], [0, 1], 2)
        self._sums = binned_weights(kind * len(thresholds) + step, 3 * len(thresholds))

    def areas(self, weights: Floats) -> Floats:
        """AUROC (ties count half) and AUPRC (average precision): [resamples, 2]."""
        events, tied, alarms = self._sums(weights).reshape(3, -1, len(weights))
        # New arrays of this size cost more than the arithmetic, so these three are written over.
        half_ties = np.einsum("tb,tb->b", events, tied) / 2
        alarms += tied
        caught, alarms = events.cumsum(axis=0, out=tied), alarms.cumsum(axis=0, out=alarms)
        roc = 1 - (np.einsum("tb,tb->b", events, alarms) - half_ties) / (caught[-1] * alarms[-1])
        flagged = np.maximum(np.add(alarms, caught, out=alarms), 1, out=alarms)
        precision = np.einsum("tb,tb->b", events, np.divide(caught, flagged, out=flagged)) / caught[-1]
        return np.column_stack([roc, precision])


def _scorable(labels: Flags, scores: Floats) -> bool:
    if labels.ndim != 1 or labels.shape != scores.shape:
        raise ValueError("There must be one label and one score for each row.")
    return bool(labels.any() and not labels.all() and not np.isnan(scores).any())


def _areas(labels: ArrayLike, scores: ArrayLike) -> Floats:
    outcomes, values = as_labels(labels), np.asarray(scores, dtype=float)
    if not _scorable(outcomes, values):
        return np.full(2, np.nan)
    return Ordering(outcomes, values).areas(np.ones((1, len(values)))).ravel()


def auroc(labels: ArrayLike, scores: ArrayLike) -> float:
    """Area under the ROC curve, of logits or risks. NaN with one class or a NaN score."""
    return float(_areas(labels, scores)[0])


def auprc(labels: ArrayLike, scores: ArrayLike) -> float:
    """Average precision, of logits or risks. NaN with one class or a NaN score."""
    return float(_areas(labels, scores)[1])


def log_loss(labels: ArrayLike, logits: ArrayLike, weights: Floats | None = None) -> float:
    """Mean cross-entropy in nats, of logits. NaN with one class or a NaN logit."""
    outcomes, values = as_labels(labels), np.asarray(logits, dtype=float)
    return float(np.average(row_losses(outcomes, values), weights=weights)) if _scorable(outcomes, values) else np.nan


def row_losses(labels: Flags, logits: Floats) -> Floats:
    """Each row's cross-entropy in nats."""
    return np.logaddexp(0, np.where(labels, -logits, logits))


def logits_of(risks: ArrayLike) -> Floats:
    """Risks as finite logits: a risk of exactly 0 or 1 is first moved a hair inwards."""
    return np.asarray(logit(np.clip(np.asarray(risks, dtype=float), _SMALLEST_RISK, 1 - _SMALLEST_RISK)))
