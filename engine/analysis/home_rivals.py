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
FIRST_MORNING, GAIN_SINCE = "First morning's risk, adjusted for days", "Gain over the first morning's risk"
"""The model at home may beat the one at discharge merely by reading the stay better. Its own first risk shows that."""


def _discharge_task(study: Study, task: str) -> str | None:
    twin = discharge_task(study.task(task).task, [entry.task for entry in study.tasks.values()])
    return twin.name if twin and study.task(task).task.at_home else None


def _design(start_logits: np.ndarray, days: pd.Series) -> np.ndarray:
    """A curve along the days moves everyone's log-odds, and the starting risk has a weight that may fade along them."""
    passed = days.to_numpy() / HOME_DAYS
    return np.column_stack([np.ones(len(passed)), passed, np.sqrt(passed), start_logits, passed * start_logits])


def _coefficients(origin: Study, task: str, start_task: str) -> np.ndarray | None:
    """Fit `_design` to the mornings of `task`, given each stay's first risk of `start_task`. The patients are those who
    calibrated that risk, each scored by a member that never saw them."""
    left_out, scores = origin.calibration(start_task)
    start = pd.Series(scores.risk).groupby(origin.rows(start_task)["stay"].to_numpy()[left_out]).first()
    rows = origin.rows(task).assign(risk=lambda rows: rows["stay"].map(start))
    rows = rows[~excluded(rows)].dropna(subset=["label", "risk"])
    if rows.empty or Sample(rows["label"], origin.timeline.patient[rows["stay"]]).suppression:
        return None
    logits, targets = logits_of(rows["risk"].to_numpy()), softened(rows["label"].to_numpy() > 0)
    design = _design(logits, rows["days_at_home"])
    fit = fit_logistic(design, targets, logits) or fit_logistic(design[:, :3], targets, logits)  # one risk for all
    return np.pad(fit.coefficients, (0, design.shape[1] - len(fit.coefficients))) if fit else None


@aggregate("days-passed", optional=True)
def day_adjustment(origin: Study, task: str) -> pd.DataFrame:
    """Return the coefficients of `_design` for the risk at `discharge` and for the `first_morning`'s, or no rows."""
    twin = _discharge_task(origin, task)
    fits = [_coefficients(origin, task, start_task) for start_task in (twin, task)] if twin else [None]
    table = np.zeros((0, 2)) if any(fit is None for fit in fits) else np.array(fits).T
    return pd.DataFrame(table, columns=["discharge", "first_morning"])


def rivals_obstacle(study: Study, task: str) -> str | None:
    """Say why a task at home cannot be compared with its rivals, if it cannot."""
    if not _discharge_task(study, task):
        return "The same outcome was not predicted at discharge here, so there is no discharge risk to compare with."
    if day_adjustment(study, task).empty:
        return "Too few training patients had the outcome to adjust the discharge risk for the days passed."
    sample = held_out(study, View(task)).sample
    return sample.reason


def compared_risks(study: Study, view: View) -> dict[str, np.ndarray]:
    """Return the risks of the tested mornings, each as [rows, repeats]. It needs no `rivals_obstacle`."""
    predictions, twin = held_out(study, view), _discharge_task(study, view.task)
    assert twin
    row = np.searchsorted(study.rows(twin)["stay"], predictions.rows["stay"])
    risks = np.column_stack([study.tested_scores(twin, None, 0, n).take(row).risk for n in range(study.repeats)])
    first = pd.DataFrame(predictions.risks).groupby(predictions.rows["stay"].to_numpy()).transform("first").to_numpy()
    weights, days = day_adjustment(study, view.task), predictions.rows["days_at_home"]

    def adjusted(start: np.ndarray, name: str) -> np.ndarray:
        return np.column_stack([expit(z + _design(z, days) @ weights[name].to_numpy()) for z in logits_of(start.T)])

    rivals = {ADJUSTED: adjusted(risks, "discharge"), AT_DISCHARGE: risks}
    return {AT_HOME: predictions.risks, **rivals, FIRST_MORNING: adjusted(first, "first_morning")}


def _estimates(study: Study, view: View, groups: dict[str, np.ndarray]) -> pd.DataFrame:
    predictions, risks, rows = held_out(study, view), compared_risks(study, view), []
    for group, inside in groups.items():
        labels, patients = predictions.labels[inside, None], predictions.patients[inside]
        comparison = Comparison.of_risks(labels, {name: risk[inside, None] for name, risk in risks.items()}, patients)
        scores = {name: comparison.scores(name) for name in (AT_HOME, ADJUSTED, AT_DISCHARGE)}
        scores |= {GAIN: comparison.scores(AT_HOME, ADJUSTED), GAIN_SINCE: comparison.scores(AT_HOME, FIRST_MORNING)}
        for name, estimates in scores.items():
            rows += [({"days": group, "risk": name, "metric": m}, estimates[m]) for m in ("auroc", "brier")]
    return estimate_table(rows, ["days", "risk", "metric"])


@stored("model")
def rivals_overall(study: Study, view: View) -> pd.DataFrame:
    """An estimate table by `days`, `risk` and `metric`, for `EVERY_DAY`. The two gains are paired differences."""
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
    """The AUROCs over all days, and the paired gains of the risk at home over the two adjusted ones."""

    at_home: Estimate
    adjusted: Estimate
    at_discharge: Estimate
    gain: Estimate
    gain_since_first_morning: Estimate


def home_verdict(study: Study, view: View) -> HomeVerdict:
    return HomeVerdict(*estimates_in(rivals_overall(study, view).query("metric == 'auroc'")))


def reads_home_records(study: Study) -> bool:
    """Whether enough training patients had any record from their days at home for the models to read it."""
    codes = study.vocabulary.codes
    return bool((since_discharge(codes) & ~counts_home_days(codes)).any())
