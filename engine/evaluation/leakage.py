"""How well single inputs predict an outcome, to find one that gives it away.

A table of signals has a line for each input: its `auroc`, in whichever direction is better, or NaN if its rows are too
few; that one's standard `error`; whether the outcome is nearly `certain` with it; and whether it `has_small_cell`, so
that the AUROC would count only a few patients.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from engine.evaluation.estimate import Flags, Floats, Indices
from engine.evaluation.masking import is_small
from engine.limits import MIN_GROUP_PATIENTS

_MARGIN = 0.05
_NEARLY_CERTAIN, _FEWEST_FLAGGED = 0.95, 20


def _signals(auroc: np.ndarray, events: np.ndarray | int, others: np.ndarray | int) -> pd.DataFrame:
    """The standard error is Hanley and McNeil's (1982)."""
    area = np.where(np.minimum(events, others) >= MIN_GROUP_PATIENTS, np.maximum(auroc, 1 - auroc), np.nan)
    spread = (events - 1) * (area / (2 - area) - area**2) + (others - 1) * (2 * area**2 / (1 + area) - area**2)
    error = np.sqrt(np.maximum(area * (1 - area) + spread, 0) / np.maximum(events * others, 1))
    return pd.DataFrame({"auroc": area, "error": error, "certain": False, "has_small_cell": False})


def value_signals(inputs: Indices, values: Floats, labels: Flags) -> pd.DataFrame:
    """Judge each input by its results, among the rows that have one. The arrays have an entry for each result."""
    ranks = pd.Series(values).groupby(inputs).rank()
    sums = pd.DataFrame({"events": labels, "others": ~labels, "ranks": ranks * labels}).groupby(inputs).sum()
    events, others = sums["events"].to_numpy(), sums["others"].to_numpy()
    auroc = (sums["ranks"].to_numpy() - events * (events + 1) / 2) / np.maximum(events * others, 1)
    return _signals(auroc, events, others).set_axis(sums.index)


def flag_signals(has: sparse.csr_array, labels: Flags) -> pd.DataFrame:
    """Judge each column of [rows, inputs] by having it. A rare one cannot reach a high AUROC, even if it makes an
    uncommon outcome `certain`."""
    events, others = int(labels.sum()), int((~labels).sum())
    hits, false_alarms = labels.astype(int) @ has, (~labels).astype(int) @ has
    signals = _signals(0.5 + (hits / max(events, 1) - false_alarms / max(others, 1)) / 2, events, others)
    flagged = hits + false_alarms
    return signals.assign(
        auroc=signals["auroc"].where(flagged > 0),
        certain=(flagged >= _FEWEST_FLAGGED) & (hits >= _NEARLY_CERTAIN * flagged) & (events <= others),
        has_small_cell=np.asarray(is_small([hits, false_alarms, events - hits, others - false_alarms]).any(axis=0)),
    )


def is_suspicious(signals: pd.DataFrame, limit: Floats) -> pd.Series:
    """Mark the signals that are `certain`, or whose AUROC reaches its limit, and not by chance."""
    auroc = signals["auroc"]
    return signals["certain"] | ((auroc >= limit) & (auroc - 2 * signals["error"] >= limit - _MARGIN))
