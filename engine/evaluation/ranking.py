"""Scores for predicting the next stay's codes. Rows come a chunk at a time, as the whole matrix may not fit."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from engine.evaluation.estimate import Floats, Indices

CUTOFFS = (10, 20, 30, 40)
NEW_ONLY_CUTOFF = 10
RECALLS = ("recall_10", "recall_20", "new_only_recall_10")
"""The columns of `ranking_rows` that models are compared on."""
THRESHOLDS = np.arange(1, 100) / 100


def top_codes(risks: Floats, count: int) -> Indices:
    """Each row's `count` likeliest columns, likeliest first. Ties go to the earlier column, whatever the chunking."""
    count = min(count, risks.shape[1])
    if count == 0:
        return np.empty((len(risks), 0), dtype=np.intp)
    if np.isnan(risks).any():
        raise ValueError("Risks must not be NaN.")
    least = np.partition(risks, -count, axis=1)[:, -count, None]
    above, tied = risks > least, risks == least
    chosen = above | (tied & (tied.cumsum(axis=1, dtype=np.int32) <= count - above.sum(axis=1, keepdims=True)))
    columns = np.flatnonzero(chosen).reshape(len(risks), count) % risks.shape[1]
    order = np.argsort(-np.take_along_axis(risks, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)


def ranking_rows(
    risks: ArrayLike, truth: ArrayLike, seen: ArrayLike, true_counts: ArrayLike, new_counts: ArrayLike
) -> pd.DataFrame:
    """Each prediction's recall at 10, 20, 30 and 40, each split into `_recurring` and `_new`, and `new_only_recall_10`.

    `risks`, `truth` and `seen` (the codes of the last input stay) are [rows, codes]. The counts include true codes
    that the model has no output for, so those are misses. The two parts share `true_counts` and add up to the whole.
    New-only recall ranks just the codes not seen, over `new_counts`. A recall with nothing to find is NaN.
    """
    scores, true, known = np.asarray(risks), np.asarray(truth, dtype=bool), np.asarray(seen, dtype=bool)
    total, new_total = (np.where(np.asarray(n) > 0, n, np.nan) for n in (true_counts, new_counts))
    top = top_codes(scores, max(CUTOFFS))
    hits, recurring = np.take_along_axis(true, top, axis=1), np.take_along_axis(known, top, axis=1)
    parts = {"": hits, "_recurring": hits & recurring, "_new": hits & ~recurring}
    columns = {
        f"recall_{k}{part}": counted[:, :k].sum(axis=1) / total for k in CUTOFFS for part, counted in parts.items()
    }
    new_hits = np.take_along_axis(true & ~known, top_codes(np.where(known, -np.inf, scores), NEW_ONLY_CUTOFF), axis=1)
    return pd.DataFrame(columns | {f"new_only_recall_{NEW_ONLY_CUTOFF}": new_hits.sum(axis=1) / new_total})


class CodeTally:
    """Running counts by code, for F1 weighted by support. True codes without an output weigh in with an F1 of 0.

    Fill one tally from tuning rows and one from test rows, then take `test.weighted_f1(tuning.best_threshold())`.
    """

    def __init__(self, codes: int) -> None:
        self._true_total = 0
        self._oracle_flagged, self._oracle_hits = np.zeros((2, codes))
        # Rows by [how many thresholds the risk reaches, code]: all of them, and those where the code is true.
        self._all, self._true = np.zeros((2, len(THRESHOLDS) + 1, codes))

    def add(self, risks: ArrayLike, truth: ArrayLike, true_counts: ArrayLike) -> None:
        """Count a chunk of rows; the arguments are those of `ranking_rows`."""
        scores, true, counts = np.asarray(risks), np.asarray(truth, dtype=bool), np.asarray(true_counts)
        self._true_total += int(counts.sum())
        top = top_codes(scores, int(counts.max(initial=0)))
        rows, ranks = np.nonzero(np.arange(top.shape[1]) < counts[:, None])
        codes = top[rows, ranks]
        np.add.at(self._oracle_flagged, codes, 1)
        np.add.at(self._oracle_hits, codes, true[rows, codes])
        # Nearly all risks are below every threshold, and those matter only where the code is true.
        for tally, chosen in (self._all, scores >= THRESHOLDS[0]), (self._true, true):
            rows, codes = np.nonzero(chosen)
            np.add.at(tally, (np.searchsorted(THRESHOLDS, scores[rows, codes], side="right"), codes), 1)

    def oracle_f1(self) -> float:
        """The papers' "w-F1 (oracle count)": each row predicts as many codes as it truly has, which is hindsight."""
        return float(self._f1(self._oracle_hits, self._oracle_flagged))

    def best_threshold(self) -> float:
        """The one of `THRESHOLDS` with the best weighted F1 on these rows."""
        return float(THRESHOLDS[np.argmax(self._threshold_f1())])

    def weighted_f1(self, threshold: float) -> float:
        """Weighted F1 when risks at or above `threshold`, to the nearest 0.01, are predicted. NaN if none is true."""
        return float(self._threshold_f1()[np.argmin(np.abs(THRESHOLDS - threshold))])

    def _threshold_f1(self) -> Floats:
        hits, flagged = (np.cumsum(tally[:0:-1], axis=0)[::-1] for tally in (self._true, self._all))
        return self._f1(hits, flagged)

    def _f1(self, hits: Floats, flagged: Floats) -> Floats:
        support = self._true.sum(axis=0)
        return np.asarray(2 * hits / np.maximum(support + flagged, 1) @ support / (self._true_total or np.nan))
