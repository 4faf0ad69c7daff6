"""How much an ensemble's members disagree on held-out patients, and what its band and conformal sets are worth."""

import numpy as np
import pandas as pd

from engine.analysis.held_out import development, held_out
from engine.analysis.publication import WITHHELD
from engine.analysis.stored_tables import stored
from engine.analysis.view import View
from engine.evaluation.conformal import conformal_coverage
from engine.evaluation.estimate import MIN_GROUP_PATIENTS, Estimate, estimate_table
from engine.evaluation.masking import holds_few, is_small, safe_cuts
from engine.evaluation.sample import mean_estimate, rate
from engine.evaluation.summary import risk_bins
from engine.evaluation.uncertainty import (
    DEFERRED_SHARES,
    band_coverage,
    crosses_threshold,
    deferral_table,
    split_uncertainty,
)
from engine.study.reader import Study, cached


def row_uncertainty(study: Study, view: View) -> pd.DataFrame:
    """The `split_uncertainty` of each held-out row."""
    return split_uncertainty(held_out(study, view).scores.member_risks)


def means_by_outcome(study: Study, view: View, measures: dict[str, np.ndarray]) -> pd.DataFrame:
    """An estimate table of the mean of each `measure`, which has a value for each held-out row, by `outcome`."""
    predictions = held_out(study, view)
    outcomes = {"With the outcome": predictions.labels, "Without the outcome": ~predictions.labels}
    means = [
        ({"measure": measure, "outcome": outcome}, mean_estimate(values[rows], predictions.patients[rows]))
        for measure, values in measures.items()
        for outcome, rows in outcomes.items()
    ]
    return estimate_table(means, ["measure", "outcome"])


def mean_entropies(study: Study, view: View) -> dict[str, Estimate]:
    uncertainty, patients = row_uncertainty(study, view), held_out(study, view).patients
    return {
        part: mean_estimate(uncertainty[f"entropy_{part}"], patients) for part in ("total", "aleatoric", "epistemic")
    }


def entropy_by_risk(study: Study, view: View) -> pd.DataFrame:
    """The mean `row_uncertainty` in up to ten groups of about equal counts, from the lowest risks up."""
    uncertainty, patients = row_uncertainty(study, view), held_out(study, view).sample.patients.count
    bins = risk_bins(uncertainty["risk"].to_numpy(), min(10, patients // MIN_GROUP_PATIENTS))
    return uncertainty.groupby(bins).mean()


@stored("model", "output")
def deferral_estimates(study: Study, view: View) -> pd.DataFrame:
    predictions, uncertainty = held_out(study, view), row_uncertainty(study, view)
    rules = ["entropy_total", "entropy_epistemic"] if predictions.members > 1 else ["entropy_total"]
    return pd.concat([deferral_table(*predictions.arrays, uncertainty[rule]).assign(rule=rule) for rule in rules])


def deferrals(study: Study, view: View) -> dict[str, pd.DataFrame]:
    """A `deferral_table` for each entropy by which cases can be deferred."""
    predictions, uncertainty, tables = held_out(study, view), row_uncertainty(study, view), {}
    for rule, table in deferral_estimates(study, view).groupby("rule", sort=False):
        if study.masked:
            doubt = uncertainty[str(rule)].to_numpy()
            cuts = np.quantile(doubt, 1 - np.array(DEFERRED_SHARES), method="lower")
            safe = cuts[safe_cuts(predictions.labels, -doubt, predictions.patients, -cuts)]
            table = table[table["deferred"].isin([np.mean(doubt > cut) for cut in safe])]
        tables[str(rule)] = table.drop(columns="rule")
    return tables


def calls_near_threshold(study: Study, view: View, threshold: float) -> dict[str, Estimate]:
    """The share of bands `crossing` the threshold, and the shares of wrong calls `inside` those and `outside` them."""
    predictions = held_out(study, view)
    scores, patients = predictions.scores, predictions.patients
    crossing = crosses_threshold(scores.low, scores.high, threshold)
    wrong = (scores.risk >= threshold) != predictions.labels
    shares = {
        "inside": rate(wrong[crossing], patients[crossing]),
        "outside": rate(wrong[~crossing], patients[~crossing]),
    }
    if study.masked and holds_few(patients, wrong, crossing):
        shares = dict.fromkeys(shares, Estimate(reason=WITHHELD))
    few_cross = study.masked and holds_few(patients, crossing)
    return shares | {"crossing": Estimate(reason=WITHHELD) if few_cross else rate(crossing, patients)}


@cached
def band_quality(study: Study, view: View) -> dict[str, Estimate]:
    """The band's mean `width` in points and, where the true risks are known, its `coverage` and mean `distance`."""
    predictions = held_out(study, view)
    scores, patients = predictions.scores, predictions.patients
    quality = {"width": mean_estimate(100 * (scores.high - scores.low), patients)}
    if "true_risk" in predictions.rows:
        truth = predictions.rows["true_risk"].to_numpy()
        quality["coverage"] = band_coverage(scores.low, scores.high, truth, patients)["coverage"]
        quality["distance"] = mean_estimate(100 * np.abs(scores.risk - truth), patients)
    return quality


def conformal_shares(study: Study, view: View) -> pd.DataFrame:
    """`conformal_coverage` at the view's confidence. It needs `has_development_rows`."""
    calibration = development(study, view, "calibration")
    table = conformal_coverage(*calibration.arrays, *held_out(study, view).arrays, view.confidence)
    if not study.masked:
        return table
    patients = table["patients"].astype(float)
    hits, kinds = (table["value"] * patients).round(), ~table["measure"].str.startswith("coverage")
    small = pd.Series(is_small(hits) | is_small(patients - hits), table.index)
    if small[kinds].any():  # the kinds of set add up to everyone
        small |= kinds
    figures = {column: table[column].mask(small) for column in ("patients", "value", "low", "high")}
    return table.assign(**figures, reason=table["reason"].mask(small, WITHHELD))
