"""ROC and precision-recall curves, and distributions by outcome, small enough to send to a browser."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from engine.evaluation.estimate import Curve
from engine.evaluation.sample import Sample

POINTS = 200


def roc_curve(labels: ArrayLike, risks: ArrayLike, patients: ArrayLike, points: int = POINTS) -> Curve:
    """Columns threshold, false_positive_rate and recall, from (0, 0) to (1, 1), in at most `points` rows."""
    sample = Sample(labels, patients)
    if sample.reason:
        return Curve(reason=sample.reason)
    table = operating_points(sample, risks)[["threshold", "false_positive_rate", "recall"]]
    origin = pd.DataFrame([[np.inf, 0.0, 0.0]], columns=table.columns)
    return Curve(_thinned(pd.concat([origin, table]), points), caution=sample.caution)


def precision_recall_curve(labels: ArrayLike, risks: ArrayLike, patients: ArrayLike, points: int = POINTS) -> Curve:
    """Columns threshold, recall and precision, by rising recall, in at most `points` rows. Draw it as steps."""
    sample = Sample(labels, patients)
    if sample.reason:
        return Curve(reason=sample.reason)
    table = operating_points(sample, risks)[["threshold", "recall", "precision"]]
    return Curve(_thinned(table, points), caution=sample.caution)


def distribution_by_outcome(labels: ArrayLike, values: ArrayLike, patients: ArrayLike, bins: int = 40) -> Curve:
    """A histogram of risks, variances or entropies: left, right, events, non_events, and each count's `_share`."""
    sample = Sample(labels, patients)
    if sample.reason:
        return Curve(reason=sample.reason)
    numbers = np.asarray(values, dtype=float)
    edges = np.linspace(0, numbers.max() or 1, bins + 1)
    table = pd.DataFrame({"left": edges[:-1], "right": edges[1:]})
    for name, rows in ("events", sample.labels), ("non_events", ~sample.labels):
        table[name], weights = np.histogram(numbers[rows], edges)[0], sample.patients.weights[rows]
        table[f"{name}_share"] = np.histogram(numbers[rows], edges, weights=weights)[0] / weights.sum()
    return Curve(table, caution=sample.caution)


def operating_points(sample: Sample, risks: ArrayLike) -> pd.DataFrame:
    """What flagging at or above each distinct risk does, highest threshold first. Needs both classes."""
    thresholds, steps = np.unique(-sample.risks(risks), return_inverse=True)
    weights = sample.patients.weights
    flagged, caught = np.bincount(steps, weights).cumsum(), np.bincount(steps, weights * sample.labels).cumsum()
    return pd.DataFrame(
        {
            "threshold": -thresholds,
            "false_positive_rate": (flagged - caught) / (flagged[-1] - caught[-1]),
            "recall": caught / caught[-1],
            "precision": caught / flagged,
            "f1": 2 * caught / (flagged + caught[-1]),
        }
    )


def _thinned(table: pd.DataFrame, points: int) -> pd.DataFrame:
    # Even steps along the line, not along the rows, keep the corners where a few rows move it a long way.
    if len(table) > points:
        travelled = table.drop(columns="threshold").diff().abs().sum(axis=1).cumsum().to_numpy()
        table = table.iloc[np.unique(np.searchsorted(travelled, np.linspace(0, travelled[-1], points)))]
    return table.reset_index(drop=True)
