"""What an ensemble gains over its members. `member_risks` is [rows, members]; an ensemble is the mean of risks."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from engine.evaluation.estimate import Curve, Estimate
from engine.evaluation.sample import Sample
from engine.evaluation.summary import PAIRED_METRICS, score_intervals, score_statistic


def gain_with_size(labels: ArrayLike, member_risks: ArrayLike, patients: ArrayLike) -> Curve:
    """Columns size, metric, mean, lowest and highest, over ensembles of each size that use every member equally.

    The range is across choices of members, not a confidence interval: `gain_over_members` gives that.
    """
    sample = Sample(labels, patients)
    if sample.reason:
        return Curve(reason=sample.reason)
    members = np.ascontiguousarray(sample.risks(member_risks).T)
    count, unweighted = len(members), np.ones((1, sample.patients.rows))
    points = []
    for size in range(1, count + 1):
        choices = ((first + np.arange(size)) % count for first in range(count if size < count else 1))
        scores = np.vstack([score_statistic(sample.labels, members[c].mean(axis=0))(unweighted) for c in choices])
        points += [(size, name, s.mean(), s.min(), s.max()) for name, s in zip(PAIRED_METRICS, scores.T, strict=True)]
    return Curve(pd.DataFrame(points, columns=["size", "metric", "mean", "lowest", "highest"]), caution=sample.caution)


def gain_over_members(labels: ArrayLike, member_risks: ArrayLike, patients: ArrayLike) -> dict[str, Estimate]:
    """The whole ensemble's `PAIRED_METRICS` minus its average member's, with paired intervals."""
    sample = Sample(labels, patients)
    members = sample.risks(member_risks)
    reason = "Not estimable: there is only one member." if members.shape[1] < 2 else sample.reason
    if reason:
        return dict.fromkeys(PAIRED_METRICS, Estimate(reason=reason))
    statistics = (score_statistic(sample.labels, risks) for risks in (members.mean(axis=1), *members.T))
    whole, *each = sample.patients.resample(*statistics)
    return score_intervals(whole - np.mean(each, axis=0), sample.caution)
