"""What an ensemble gains over its members.

`member_logits` is [rows, members]. An ensemble of any size is the mean of its logits, passed through the whole
ensemble's calibrator.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from engine.evaluation.calibration import ByFold, Calibrator
from engine.evaluation.estimate import Curve, Estimate
from engine.evaluation.sample import Sample
from engine.evaluation.summary import PAIRED_METRICS, point_scores, score_intervals, score_statistic

_MOST_CHOICES = 20


def gain_with_size(
    labels: ArrayLike, member_logits: ArrayLike, patients: ArrayLike, calibrator: Calibrator | ByFold
) -> Curve:
    """A curve with columns size, metric, mean, lowest and highest, over ensembles that use every member equally.

    The range is across choices of members, not a confidence interval: `gain_over_members` gives that. Past 20
    members, only 20 sizes and 20 choices of each are taken.
    """
    sample = Sample(labels, patients)
    if sample.reason:
        return Curve(reason=sample.reason)
    members = np.ascontiguousarray(np.transpose(member_logits), dtype=float)
    count, points = len(members), []
    spread = np.unique(np.linspace(0, count - 1, _MOST_CHOICES).round().astype(int))
    for size in spread + 1:
        choices = ((first + np.arange(size)) % count for first in (spread if size < count else [0]))
        ensembles = (sample.risks(calibrator.risks(members[choice].mean(axis=0))) for choice in choices)
        scores = np.vstack([point_scores(sample, risks) for risks in ensembles])
        points += [(size, name, s.mean(), s.min(), s.max()) for name, s in zip(PAIRED_METRICS, scores.T, strict=True)]
    return Curve(pd.DataFrame(points, columns=["size", "metric", "mean", "lowest", "highest"]), caution=sample.caution)


def gain_over_members(
    labels: ArrayLike, member_logits: ArrayLike, patients: ArrayLike, calibrator: Calibrator | ByFold
) -> dict[str, Estimate]:
    """The whole ensemble's `PAIRED_METRICS` minus its average member's, with paired intervals."""
    sample = Sample(labels, patients)
    members = np.asarray(member_logits, dtype=float)
    reason = "Not estimable: there is only one member." if members.shape[1] < 2 else sample.reason
    if reason:
        return dict.fromkeys(PAIRED_METRICS, Estimate(reason=reason))
    models = (sample.risks(calibrator.risks(logits)) for logits in (members.mean(axis=1), *members.T))
    whole, *alone = sample.patients.resample(*(score_statistic(sample.labels, risks) for risks in models))
    return score_intervals(whole - np.mean(alone, axis=0), sample.caution)
