"""Scores of a binary prediction: plain numbers for training loops, and the weighted forms behind the intervals."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from engine.evaluation.estimate import Flags, Floats
from engine.evaluation.sample import as_labels

_SMALLEST_RISK = 1e-7


class Ordering:
    """Rows sorted once by score, so that AUROC and AUPRC under any row weights [resamples, rows] take linear time."""

    def __init__(self, labels: Flags, scores: Floats) -> None:
        order = np.argsort(-scores)
        self._events, self._others = order[labels[order]], order[~labels[order]]
        events, others = -scores[self._events], -scores[self._others]
        self._others_above = np.searchsorted(others, events, side="left")
        self._others_down_to = np.searchsorted(others, events, side="right")
        self._events_down_to = np.searchsorted(events, events, side="right")

    def areas(self, weights: Floats) -> Floats:
        """AUROC (ties count half) and AUPRC (average precision): [resamples, 2]."""
        events = weights.take(self._events, axis=1)
        caught, alarms = running_total(events), running_total(weights.take(self._others, axis=1))
        true = caught.take(self._events_down_to, axis=1)
        false = alarms.take(self._others_down_to, axis=1)
        outranked = (alarms.take(self._others_above, axis=1) + false) / 2
        roc = 1 - np.vecdot(events, outranked) / (caught[:, -1] * alarms[:, -1])
        precision = np.vecdot(events, true / np.maximum(true + false, 1)) / caught[:, -1]
        return np.column_stack([roc, precision])


def running_total(weights: Floats) -> Floats:
    """Sums of the first 0, 1, 2... weights of each resample."""
    totals = np.zeros((len(weights), weights.shape[1] + 1))
    np.cumsum(weights, axis=1, out=totals[:, 1:])
    return totals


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


def log_loss(labels: ArrayLike, logits: ArrayLike) -> float:
    """Mean cross-entropy in nats, of logits. NaN with one class or a NaN logit."""
    outcomes, values = as_labels(labels), np.asarray(logits, dtype=float)
    return float(row_losses(outcomes, values).mean()) if _scorable(outcomes, values) else float("nan")


def row_losses(labels: Flags, logits: Floats) -> Floats:
    """Each row's cross-entropy in nats."""
    return np.logaddexp(0, np.where(labels, -logits, logits))


def logits_of(risks: ArrayLike) -> Floats:
    """Risks as finite logits: a risk of exactly 0 or 1 is first moved a hair inwards."""
    return np.asarray(logit(np.clip(np.asarray(risks, dtype=float), _SMALLEST_RISK, 1 - _SMALLEST_RISK)))
