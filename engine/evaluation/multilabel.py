"""Scores for a task with a few outcomes a row, such as the heart-failure subtypes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from engine.evaluation.estimate import AMPLE_EVENTS, MIN_EVENTS, Estimate, estimate_table
from engine.evaluation.sample import Patients, Sample, interval, weighted_mean
from engine.evaluation.summary import PAIRED_METRICS, score_intervals, score_statistic

CODE_METRICS = (*PAIRED_METRICS, "prevalence")
NO_CODE = f"Not estimable: no code has {MIN_EVENTS} patients with it and {MIN_EVENTS} without."
SCARCE_CODES = f"Imprecise: some codes have fewer than {AMPLE_EVENTS} events or non-events."


@dataclass(frozen=True)
class CodeScores:
    """An estimate table by code and metric, and each metric's plain mean over the estimable codes."""

    per_code: pd.DataFrame
    macro: dict[str, Estimate]


def code_scores(
    truth: ArrayLike, risks: ArrayLike, patients: ArrayLike, codes: Sequence[str], thresholds: Sequence[float] = ()
) -> CodeScores:
    """Score `truth` and `risks` [rows, codes] a code at a time, leaving out of the mean those with too few events.

    There is no pooled score: always answering the commonest code would do well on it.
    """
    outcomes, values = np.asarray(truth), np.asarray(risks)
    samples = {code: Sample(column, patients) for code, column in zip(codes, outcomes.T, strict=True)}
    estimates = {code: dict.fromkeys(CODE_METRICS, Estimate(reason=sample.reason)) for code, sample in samples.items()}
    statistics = {
        code: score_statistic(sample.labels, sample.risks(values[:, place]), thresholds[place] if thresholds else None)
        for place, (code, sample) in enumerate(samples.items())
        if not sample.reason
    }
    scored = tuple(statistics)
    macro = dict.fromkeys(CODE_METRICS, Estimate(reason=NO_CODE))
    if scored:
        prevalence = weighted_mean(np.column_stack([samples[code].labels for code in scored]))
        shares, *scores = Patients(patients).resample(prevalence, *statistics.values())
        for code, score, share in zip(scored, scores, shares.T, strict=True):
            caution = samples[code].caution
            estimates[code] = score_intervals(score, caution) | {"prevalence": interval(share, caution)}
        caution = SCARCE_CODES if any(samples[code].caution for code in scored) else None
        macro = score_intervals(np.mean(scores, axis=0), caution)
        macro["prevalence"] = interval(shares.mean(axis=1), caution)
    rows = [({"code": code, "metric": name}, estimate) for code in codes for name, estimate in estimates[code].items()]
    return CodeScores(estimate_table(rows, ["code", "metric"]), macro)
