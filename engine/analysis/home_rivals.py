"""A risk at home against its two rivals: the risk at discharge as it stands, and adjusted for the days passed alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from engine.analysis.groupings import days_at_home
from engine.analysis.held_out import held_out
from engine.analysis.stored_tables import stored
from engine.analysis.view import View
from engine.cohort.catalogue import discharge_task
from engine.cohort.rows import excluded
from engine.config.tasks import HOME_DAYS
from engine.evaluation.calibration import softened
from engine.evaluation.comparison import Comparison
from engine.evaluation.estimate import Estimate, estimate_table, estimates_in
from engine.evaluation.logistic import fit_logistic
from engine.evaluation.masking import withheld_groups
from engine.evaluation.metrics import logits_of
from engine.evaluation.sample import Sample
from engine.schema import counts_home_days, since_discharge
from engine.study.aggregates import aggregate
from engine.study.reader import Study

AT_HOME, ADJUSTED, AT_DISCHARGE = "Risk at home", "Discharge risk, adjusted for days", "Discharge risk"
GAIN, EVERY_DAY = "Gain over the adjusted risk", "All days"


def _discharge_task(study: Study, task: str) -> str | None:
    twin = discharge_task(study.task(task).task, [entry.task for entry in study.tasks.values()])
    return twin.name if twin and study.task(task).task.at_home else None


def _design(discharge_logits: np.ndarray, days: pd.Series) -> np.ndarray:
    """A curve along the days moves everyone's log-odds, and the discharge risk's own weight may fade along them."""
    passed = days.to_numpy() / HOME_DAYS
    return np.column_stack([np.ones(len(passed)), passed, np.sqrt(passed), passed * discharge_logits])


@aggregate("days-passed", optional=True)
def day_adjustment(origin: Study, task: str) -> pd.DataFrame:
    """Return the `coefficient`s of `_design`, or none. They are fitted on the mornings of the patients who calibrated
    the discharge risk, each scored by a member that never saw them."""
    unfitted = pd.DataFrame({"coefficient": np.zeros(0)})
    if not (twin := _discharge_task(origin, task)):
        return unfitted
    left_out, scores = origin.calibration(twin)
    rows = origin.rows(task)
    rows = rows.assign(risk=rows["stay"].map(pd.Series(scores.risk, origin.rows(twin)["stay"].iloc[left_out])))
    rows = rows[~excluded(rows)].dropna(subset=["label", "risk"])
    if rows.empty or Sample(rows["label"], origin.timeline.patient[rows["stay"]]).suppression:
        return unfitted
    logits, targets = logits_of(rows["risk"].to_numpy()), softened(rows["label"].to_numpy() > 0)
    design = _design(logits, rows["days_at_home"])
    fit = fit_logistic(design, targets, logits) or fit_logistic(design[:, :-1], targets, logits)  # one risk for all
    return pd.DataFrame({"coefficient": fit.coefficients}) if fit else unfitted


def rivals_obstacle(study: Study, task: str) -> str | None:
    """Say why a task at home cannot be compared with its rivals, if it cannot."""
    if not _discharge_task(study, task):
        return "The same outcome was not predicted at discharge here, so there is no discharge risk to compare with."
    if day_adjustment(study, task).empty:
        return "Too few training patients had the outcome to adjust the discharge risk for the days passed."
    sample = held_out(study, View(task)).sample
    return sample.reason


def compared_risks(study: Study, view: View) -> dict[str, np.ndarray]:
    """Return the three risks of the tested mornings, each as [rows, repeats]. It needs no `rivals_obstacle`."""
    predictions, twin = held_out(study, view), _discharge_task(study, view.task)
    assert twin
    row = np.searchsorted(study.rows(twin)["stay"], predictions.rows["stay"])
    risks = np.column_stack([study.tested_scores(twin, None, 0, n).take(row).risk for n in range(study.repeats)])
    weights, days = day_adjustment(study, view.task)["coefficient"].to_numpy(), predictions.rows["days_at_home"]
    adjusted = [expit(logits + _design(logits, days)[:, : len(weights)] @ weights) for logits in logits_of(risks.T)]
    return {AT_HOME: predictions.risks, ADJUSTED: np.column_stack(adjusted), AT_DISCHARGE: risks}


def _estimates(study: Study, view: View, groups: dict[str, np.ndarray]) -> pd.DataFrame:
    predictions, risks, rows = held_out(study, view), compared_risks(study, view), []
    for group, inside in groups.items():
        labels, patients = predictions.labels[inside, None], predictions.patients[inside]
        comparison = Comparison.of_risks(labels, {name: risk[inside, None] for name, risk in risks.items()}, patients)
        scores = {name: comparison.scores(name) for name in risks} | {GAIN: comparison.scores(AT_HOME, ADJUSTED)}
        for name, estimates in scores.items():
            rows += [({"days": group, "risk": name, "metric": m}, estimates[m]) for m in ("auroc", "brier")]
    return estimate_table(rows, ["days", "risk", "metric"])


@stored("model")
def rivals_overall(study: Study, view: View) -> pd.DataFrame:
    """An estimate table by `days`, `risk` and `metric`, for `EVERY_DAY`. The risk `GAIN` is a paired difference."""
    return _estimates(study, view, {EVERY_DAY: np.ones(len(held_out(study, view).labels), bool)})


@stored("model")
def rivals_by_day(study: Study, view: View) -> pd.DataFrame:
    """The same table for each span of days at home."""
    return _estimates(study, view, days_at_home(held_out(study, view).rows))


def mean_risks_by_day(study: Study, view: View) -> pd.DataFrame:
    """Return, for each span of days that may be shown, its mean `day`, the `observed` rate and each mean risk."""
    predictions, risks = held_out(study, view), compared_risks(study, view)
    labels, patients, groups = predictions.labels, predictions.patients, days_at_home(predictions.rows)
    hidden = withheld_groups(labels, patients, groups) if study.masked else []
    columns = {"day": predictions.rows["days_at_home"].to_numpy(), "observed": labels} | risks
    means = {
        group: {name: values[inside].mean() for name, values in columns.items()}
        for group, inside in groups.items()
        if group not in hidden and not Sample(labels[inside], patients[inside]).suppression
    }
    return pd.DataFrame.from_dict(means, "index", columns=list(columns))


@dataclass(frozen=True)
class HomeVerdict:
    """The AUROCs over all days, and the paired gain of the risk at home over the adjusted one."""

    at_home: Estimate
    adjusted: Estimate
    at_discharge: Estimate
    gain: Estimate


def home_verdict(study: Study, view: View) -> HomeVerdict:
    return HomeVerdict(*estimates_in(rivals_overall(study, view).query("metric == 'auroc'")))


def reads_home_records(study: Study) -> bool:
    """Whether enough training patients had any record from their days at home for the models to read it."""
    codes = study.vocabulary.codes
    return bool((since_discharge(codes) & ~counts_home_days(codes)).any())
