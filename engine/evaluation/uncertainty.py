"""How much an ensemble's members disagree, and whether that says anything about its errors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import entr

from engine.evaluation.estimate import Estimate, Flags, Floats, estimate_table
from engine.evaluation.sample import Patients, Sample, as_labels, mean_estimate, rate
from engine.evaluation.summary import PAIRED_METRICS, score_intervals, score_statistic

DEFERRED_SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)


def split_uncertainty(member_risks: ArrayLike) -> pd.DataFrame:
    """For each row of `member_risks` [rows, members]: the mean `risk`, and entropy (bits) and variance in parts.

    Columns are `entropy_` and `variance_`, each followed by `total`, `aleatoric` and `epistemic`; the total is the
    sum of the other two. `variance_epistemic` is the variance across members.
    """
    members = np.asarray(member_risks, dtype=float)
    mean = members.mean(axis=1)
    total, aleatoric = _entropy(mean), _entropy(members).mean(axis=1)
    return pd.DataFrame(
        {
            "risk": mean,
            "entropy_total": total,
            "entropy_aleatoric": aleatoric,
            "entropy_epistemic": np.maximum(total - aleatoric, 0),
            "variance_total": mean * (1 - mean),
            "variance_aleatoric": (members * (1 - members)).mean(axis=1),
            "variance_epistemic": members.var(axis=1),
        }
    )


def _entropy(risks: Floats) -> Floats:
    return np.asarray((entr(risks) + entr(1 - risks)) / np.log(2))


def crosses_threshold(low: ArrayLike, high: ArrayLike, threshold: float) -> Flags:
    """The rows where some members would flag the patient and others would not."""
    return (np.asarray(low) < threshold) & (np.asarray(high) >= threshold)


def deferral_table(
    labels: ArrayLike,
    risks: ArrayLike,
    patients: ArrayLike,
    uncertainty: ArrayLike,
    shares: Sequence[float] = DEFERRED_SHARES,
) -> pd.DataFrame:
    """An estimate table of `PAIRED_METRICS` on the rows kept when the most uncertain `shares` go to a person.

    `deferred` and `events_deferred` are the shares of rows and of events set aside. Equally uncertain rows are kept
    together, so `deferred` can fall short of the share asked for. Read them beside the metric `rate`: deferring the
    sickest lowers the Brier score without making any prediction better.
    """
    outcomes, values, ids = as_labels(labels), np.asarray(risks), Patients(patients)
    doubt = np.asarray(uncertainty, dtype=float)
    rows = []
    for cut in np.unique(np.quantile(doubt, 1 - np.asarray(shares), method="lower"))[::-1] if len(doubt) else ():
        kept = doubt <= cut
        lost = {"deferred": np.mean(~kept), "events_deferred": outcomes[~kept].sum() / (outcomes.sum() or np.nan)}
        left = Sample(outcomes[kept], ids[kept])
        estimates = dict.fromkeys([*PAIRED_METRICS, "rate"], Estimate(reason=left.reason))
        if not left.reason:
            (draws,) = left.patients.resample(score_statistic(left.labels, left.risks(values[kept])))
            estimates = score_intervals(draws, left.caution) | {"rate": rate(left.labels, left.patients)}
        rows += [({**lost, "metric": metric}, estimate) for metric, estimate in estimates.items()]
    return estimate_table(rows, ["deferred", "events_deferred", "metric"])


def band_coverage(low: ArrayLike, high: ArrayLike, true_risks: ArrayLike, patients: ArrayLike) -> dict[str, Estimate]:
    """On simulated patients: the share of bands that hold the true risk (`coverage`), and their mean `width`."""
    bottom, top, truth = (np.asarray(values, dtype=float) for values in (low, high, true_risks))
    known = ~np.isnan(truth)
    ids = np.asarray(patients)[known]
    return {
        "coverage": rate(((bottom <= truth) & (truth <= top))[known], ids),
        "width": mean_estimate((top - bottom)[known], ids),
    }
