"""Comparing the trials of a grid search."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import fdtrc

from engine.evaluation.estimate import Flags
from engine.evaluation.metrics import Ordering
from engine.evaluation.sample import Patients, Sample, weighted_mean


def score_noise(labels: ArrayLike, scores: ArrayLike, patients: ArrayLike) -> float | None:
    """The standard error of a trial's search score (the mean of AUROC and AUPRC), from its tuning logits or risks.

    None with too few events.
    """
    sample = Sample(labels, patients)
    if sample.reason:
        return None
    areas = sample.patients.resample(Ordering(sample.labels, np.asarray(scores, dtype=float)).areas)[0]
    return float(np.nanstd(areas[1:].mean(axis=1), ddof=1))


def mean_noise(values: ArrayLike, patients: ArrayLike) -> float | None:
    """The standard error of a mean over rows, such as recall. None with too few patients."""
    sampled = Patients(patients)
    return None if sampled.reason else float(np.std(sampled.resample(weighted_mean(values))[0][1:], ddof=1))


def within_noise(scores: ArrayLike, noise: float | None, best: float) -> Flags:
    """The one-standard-error rule: the trials within `noise`, the best trial's `score_noise`, of its score.

    A failed trial (NaN) never is. If the noise is unknown, no finished trial can be told from the best.
    """
    return np.asarray(scores, dtype=float) >= best - (np.inf if noise is None else noise)


def setting_importance(settings: pd.DataFrame, scores: ArrayLike) -> pd.DataFrame:
    """One-way analysis of variance for each column of `settings` (a row a trial), the most important first.

    Columns: setting, share (of the scores' variance), chance_share (what an irrelevant setting would get), p_value and
    best (the level with the best mean, as text). Failed trials and settings that never vary are left out. Pass trials
    that were trained equally long: in a halving search, those of one round.
    """
    values = np.asarray(scores, dtype=float)
    finished = np.isfinite(values)
    results = pd.Series(values[finished])
    rows = []
    for name in settings:
        by_level = results.groupby(settings[name].map(str).to_numpy()[finished])
        between, within = by_level.ngroups - 1, len(results) - by_level.ngroups
        if between > 0 and within > 0 and results.nunique() > 1:
            share = min(np.var(by_level.transform("mean").to_numpy()) / np.var(values[finished]), 1.0)
            p_value = fdtrc(between, within, share / between / ((1 - share) / within)) if share < 1 else 0.0
            rows.append((name, share, between / (between + within), p_value, by_level.mean().idxmax()))
    table = pd.DataFrame(rows, columns=["setting", "share", "chance_share", "p_value", "best"])
    return table.sort_values("share", ascending=False, ignore_index=True)
