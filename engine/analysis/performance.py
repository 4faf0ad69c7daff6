"""How well a model ranks held-out patients, as a whole and in groups, and what acting on its risks would do."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from engine.analysis.groupings import GROUPINGS, Groups, days_at_home, days_of_stay, subtype_name
from engine.analysis.held_out import (
    HeldOutPredictions,
    development,
    f1_thresholds,
    has_development_rows,
    held_out,
    held_out_by_output,
    stacked,
    training_rate,
)
from engine.analysis.publication import masked_groups, withhold
from engine.analysis.stored_tables import stored
from engine.analysis.view import EVERYONE, View, parts_of
from engine.cohort.hazards import censoring_weights
from engine.evaluation.curves import POINTS
from engine.evaluation.decisions import best_f1_threshold, decision_curve
from engine.evaluation.ensemble_gain import gain_over_members
from engine.evaluation.estimate import Curve, Estimate, by_metric, estimate_table, metric_table
from engine.evaluation.groups import subgroup_table
from engine.evaluation.masking import coarsened, safe_cuts
from engine.evaluation.multilabel import code_scores
from engine.evaluation.summary import PAIRED_METRICS, point_scores, score_intervals, score_statistic, summarise
from engine.study.reader import Study, cached

BY_DAY, BY_DAY_AT_HOME = "Day of stay", "Day at home"
"""Each is a `View.grouping` of rows, where those of `GROUPINGS` are of stays."""
MACRO = "Macro"


@stored("model", "output", "part")
def summary_table(study: Study, view: View) -> pd.DataFrame:
    predictions = held_out(study, view)
    return metric_table(summarise(predictions.labels, predictions.risks, predictions.patients))


def summary(study: Study, view: View) -> dict[str, Estimate]:
    """Every metric of `summarise`, as a mean over any repeats."""
    return by_metric(summary_table(study, view))


@stored("model", "output", "part")
def f1_scores(study: Study, view: View) -> pd.DataFrame:
    """F1 by `threshold`: first the training patients' rate, then any threshold that is best on the tuning rows."""
    predictions, thresholds = held_out(study, view), [training_rate(study, view)]
    if has_development_rows(study) and (tuned := best_f1_threshold(*development(study, view, "tuning").arrays)):
        thresholds.append(tuned)
    statistics = (score_statistic(predictions.labels, predictions.risks, threshold) for threshold in thresholds)
    draws = zip(thresholds, predictions.sample.patients.resample(*statistics), strict=True)
    return estimate_table(
        [({"threshold": at}, score_intervals(scores, None)["f1"]) for at, scores in draws], ["threshold"]
    )


def curve_points(
    study: Study, curve: Callable[..., Curve], predictions: HeldOutPredictions, risks: np.ndarray, points: int = POINTS
) -> pd.DataFrame:
    """The points of a ROC or precision-recall `curve` of the ensemble's or a member's `risks`."""
    shown = coarsened(predictions.labels, risks, predictions.patients) if study.masked else risks
    return curve(predictions.labels, shown, predictions.patients, points).points


def member_scores(study: Study, view: View) -> pd.DataFrame:
    """A column for each of `PAIRED_METRICS`. The first row is the ensemble's, and the others its members'."""
    predictions, threshold = held_out(study, view), training_rate(study, view)
    models = [predictions.scores.risk, *predictions.scores.member_risks.T]
    return pd.DataFrame(
        [point_scores(predictions.sample, risks, threshold) for risks in models], columns=PAIRED_METRICS
    )


@stored("model", "output")
def ensemble_gain(study: Study, view: View) -> pd.DataFrame:
    """The ensemble's score minus its average member's, by `metric`."""
    predictions = held_out(study, view)
    scores = predictions.scores
    return metric_table(gain_over_members(predictions.labels, scores.logits, predictions.patients, scores.calibrator))


def scores_by_part(study: Study, view: View) -> pd.DataFrame:
    """An estimate table by `patients`, a part's name, and `metric`. A withheld part has no `rows` or `events`."""
    parts = {part: held_out(study, replace(view, part=part)) for part in parts_of(study.task(view.task).task)}
    rows = []
    for part, predictions in parts.items():
        counts = {"patients": part, "rows": len(predictions.labels), "events": predictions.sample.events}
        rows += [
            ({**counts, "metric": name}, score) for name, score in summary(study, replace(view, part=part)).items()
        ]
    small = [part for part, predictions in parts.items() if study.masked and predictions.has_small_count]
    # Either part is everyone less the other, so neither is shown without the other.
    withheld = [part for part in parts if small and (part != EVERYONE or part in small)]
    return withhold(estimate_table(rows, ["patients", "rows", "events", "metric"]), "patients", withheld)


def _groups(study: Study, view: View) -> Groups:
    rows = held_out(study, view).rows
    if view.grouping == BY_DAY:
        return days_of_stay(study, rows)
    if view.grouping == BY_DAY_AT_HOME:
        return days_at_home(rows)
    return GROUPINGS[view.grouping](study, rows["stay"].to_numpy())


def _weighted_within(study: Study, view: View) -> Groups:
    """Each group as its own weights for censoring, since one group may be lost to follow-up more than another."""
    followed, days = study.rows(view.task).iloc[study.followed_rows(view.task)], study.task(view.task).task.days or 0
    judged, weighted = held_out(study, view).rows.index, {}
    for name, inside in GROUPINGS[view.grouping](study, followed["stay"].to_numpy()).items():
        group = followed[inside]
        weights = censoring_weights(group["days_observed"].to_numpy(), group["event"].to_numpy(), days)
        weighted[name] = pd.Series(weights, group.index).reindex(judged, fill_value=0).to_numpy()
    return {name: weighted[name] for name in _groups(study, view)}


@stored("model", "output", "part", "grouping")
def subgroup_estimates(study: Study, view: View) -> pd.DataFrame:
    groups = _groups(study, view)
    if study.task(view.task).task.horizons:
        groups = _weighted_within(study, view)
    return subgroup_table(*held_out(study, view).arrays, groups)


def scores_by_group(study: Study, view: View) -> pd.DataFrame:
    """A `subgroup_table` of the view's grouping, with each group's mean `predicted` risk."""
    predictions, groups = held_out(study, view), _groups(study, view)
    table = masked_groups(
        study, subgroup_estimates(study, view), "group", predictions.labels, predictions.patients, groups
    )
    means = {name: predictions.patients[rows].mean(predictions.scores.risk[rows]) for name, rows in groups.items()}
    predicted = table["group"].map(means)
    return table.assign(predicted=predicted.where(table["rows"].notna()))


@stored("model", "part")
def subtype_estimates(study: Study, view: View) -> pd.DataFrame:
    """An estimate table by `code` and `metric`. The code `MACRO` has the means over the estimable codes."""
    codes = [subtype_name(code) for code in study.task(view.task).outputs]
    scores = code_scores(*stacked(held_out_by_output(study, view)), codes, f1_thresholds(study, view.task))
    return pd.concat([scores.per_code, metric_table(scores.macro).assign(code=MACRO)], ignore_index=True)


def scores_by_subtype(study: Study, view: View) -> tuple[pd.DataFrame, dict[str, Estimate]]:
    """An estimate table by `code` and `metric`, with the `events` of each estimable code, and the macro scores."""
    table = subtype_estimates(study, view)
    codes = dict(zip(map(subtype_name, study.task(view.task).outputs), held_out_by_output(study, view), strict=True))
    per_code = table[table["code"] != MACRO]
    events = per_code["code"].map({code: predictions.sample.events for code, predictions in codes.items()})
    small = [code for code, predictions in codes.items() if study.masked and predictions.has_small_count]
    per_code = withhold(per_code.assign(events=events.where(per_code["value"].notna())), "code", small)
    return per_code, by_metric(table[table["code"] == MACRO])


@stored("model", "output", "part")
def net_benefit(study: Study, view: View) -> pd.DataFrame:
    """The points of `decision_curve`, over a range of thresholds that comes from the training patients alone."""
    thresholds = np.arange(1, np.clip(round(300 * training_rate(study, view)), 20, 95) + 1) / 100
    return decision_curve(*held_out(study, view).arrays, thresholds).points


@cached
def decision_curves(study: Study, view: View) -> dict[str, pd.DataFrame]:
    """The chosen model's `net_benefit`, then the simple models', by title."""
    entry, curves = study.task(view.task), {}
    simple = [name for name, model in entry.models.items() if model.about.complexity]
    for model in dict.fromkeys([view.model or entry.lead, *simple]):
        curve = net_benefit(study, replace(view, model=model)).copy()
        if study.masked:
            safe = safe_cuts(*held_out(study, replace(view, model=model)).arrays, curve["threshold"].to_numpy())
            curve.loc[~safe, ["net_benefit", "low", "high"]] = np.nan
        curves[entry.models[model].about.title] = curve
    return curves
