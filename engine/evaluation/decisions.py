"""What acting on a risk threshold would do. A risk at or above the threshold is flagged."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict

from engine.evaluation.curves import operating_points
from engine.evaluation.estimate import Curve, Estimate, Flags, Floats
from engine.evaluation.masking import safe_cuts
from engine.evaluation.sample import Sample, band, binned_weights, rate

DECISION_THRESHOLDS = np.arange(1, 51) / 100


class Workload(BaseModel):
    """The first four are per 100 predictions, and flagged = caught + false alarms. The rest are shares of 1."""

    model_config = ConfigDict(frozen=True)

    flagged: Estimate
    caught: Estimate
    missed: Estimate
    false_alarms: Estimate
    sensitivity: Estimate
    specificity: Estimate
    precision: Estimate


def workload(labels: ArrayLike, risks: ArrayLike, patients: ArrayLike, threshold: float) -> Workload:
    """The work that a threshold makes and what it finds. Nothing is resampled, so it can follow a slider."""
    sample = Sample(labels, patients)
    if sample.reason:
        return Workload(**dict.fromkeys(Workload.model_fields, Estimate(reason=sample.reason)))
    events, flagged = sample.labels, sample.risks(risks) >= threshold

    def share(hits: Flags, among: Flags | slice = slice(None), per: int = 1) -> Estimate:
        estimate = rate(hits[among], sample.patients[among])
        if estimate.value is None or estimate.low is None or estimate.high is None:
            return estimate
        return Estimate(
            value=per * estimate.value, low=per * estimate.low, high=per * estimate.high, caution=sample.caution
        )

    return Workload(
        flagged=share(flagged, per=100),
        caught=share(flagged & events, per=100),
        missed=share(~flagged & events, per=100),
        false_alarms=share(flagged & ~events, per=100),
        sensitivity=share(flagged, events),
        specificity=share(~flagged, ~events),
        precision=share(events, flagged),
    )


def gains(labels: Flags, risks: Floats, patients: ArrayLike, masked: bool) -> pd.DataFrame:
    """The cumulative gains curve: flagging the riskiest `share` of the rows catches the share `value` of the events,
    from `low` to `high`. It has a point at about every percent or, if `masked`, those that lie enough patients apart.
    Too few events give no point."""
    sample, points = Sample(labels, patients), []
    if not sample.reason:
        cuts = np.unique(np.quantile(risks, np.arange(1, 100) / 100, method="higher"))
        cuts = cuts[safe_cuts(labels, risks, patients, cuts)] if masked else cuts
        for cut in cuts[cuts > risks.min()][::-1]:
            caught = rate(risks[labels] >= cut, sample.patients[labels])
            points.append([sample.patients.mean(risks >= cut), caught.value, caught.low, caught.high])
    curve = pd.DataFrame(points, columns=["share", "value", "low", "high"], dtype=float).dropna()
    return curve.round(2) if masked else curve


def best_f1_threshold(labels: ArrayLike, risks: ArrayLike, patients: ArrayLike) -> float | None:
    """The threshold with the best F1, or None with too few events. Choose it on tuning rows, never on test rows."""
    sample = Sample(labels, patients)
    if sample.reason:
        return None
    table = operating_points(sample, risks)
    return float(table["threshold"].to_numpy()[table["f1"].argmax()])


def decision_curve(
    labels: ArrayLike, risks: ArrayLike, patients: ArrayLike, thresholds: ArrayLike = DECISION_THRESHOLDS
) -> Curve:
    """Columns threshold, net_benefit, low, high and treat_all; treating nobody is 0. Thresholds rise to under 1."""
    sample = Sample(labels, patients)
    if sample.reason:
        return Curve(reason=sample.reason)
    values, cuts = sample.risks(risks), np.asarray(thresholds, dtype=float)
    if not ((np.diff(cuts, prepend=0) >= 0) & (cuts < 1)).all():
        raise ValueError("Decision thresholds must rise from at least 0 to under 1.")
    odds = cuts / (1 - cuts)
    unreached = len(cuts) - np.searchsorted(cuts, values, side="right")
    sums = binned_weights(sample.labels * (len(cuts) + 1) + unreached, 2 * (len(cuts) + 1))

    def net_benefit(weights: Floats) -> Floats:
        # Summed from the highest threshold down. The last sum takes in the rows that reach none.
        alarms, caught = sums(weights).reshape(2, -1, len(weights)).cumsum(axis=1)
        return np.asarray((caught[-2::-1].T - alarms[-2::-1].T * odds) / (caught[-1] + alarms[-1])[:, None])

    value, low, high = band(sample.patients.resample(net_benefit)[0])
    treat_all = sample.prevalence - (1 - sample.prevalence) * odds
    table = pd.DataFrame({"threshold": cuts, "net_benefit": value, "low": low, "high": high, "treat_all": treat_all})
    return Curve(table, caution=sample.caution)
