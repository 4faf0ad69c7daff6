"""One risk with all that a reader needs to weigh it, and the held-out patients it is weighed against."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from engine.analysis.reference_risks import observed_rate, typical_risk
from engine.clinic.calendar import calendar_of
from engine.clinic.patient import rows_of
from engine.cohort.follow_up import FollowUp, follow_up
from engine.cohort.rows import membership_settled, not_yet_coded
from engine.config.tasks import Task
from engine.evaluation.band import Band
from engine.evaluation.reliability import ObservedRate
from engine.evaluation.scores import Scores
from engine.study.reader import Study, cached

SEEN = {"train": "Training patient", "tuning": "Tuning patient", "calibration": "Calibration patient"}
OUTSIDE = "Outside the population"
UNSETTLED = "Population not yet known"
_MEANINGS = {
    SEEN["train"]: "the model learned from this patient's outcomes, so the risk may look better than it is",
    SEEN["tuning"]: "this patient's outcomes helped to choose the model",
    SEEN["calibration"]: "this patient's outcomes helped to calibrate the risks",
    OUTSIDE: "the model was neither trained nor tested on patients like this one",
    UNSETTLED: "whether the model was made for this stay depends on its diagnoses, which are coded after discharge",
    "Not yet coded": "this stay has no diagnoses yet, so the risk may be too low",
    "Export may be out of date": "the export holds nothing from the last 24 hours, so the risk rests on older records",
    "Almost no data": "the score rests on very few records",
    "Mostly unknown codes": "the model has not met most of what this record holds",
    "Records unlike the study's": "this record lacks something that the model learned from, or has a value far outside "
    "it, so the risk may be wrong",
}
_OUTSIDE_BUT_LEARNT = "the model learned from stays like this one, but was not tested on them, so the risk may be off"
_UNCLEAR = "the records leave this unclear, so check it before you rely on the risk"


@dataclass(frozen=True)
class Risk:
    task: Task
    row: int
    as_of: str
    """The prediction's time, in words."""
    risk: float
    low: float
    high: float
    band: Band
    """The words for `low` and `high`."""
    members: int
    calibrated: bool
    typical: float | None
    observed: ObservedRate
    """How often the outcome happened to held-out patients who were given a similar risk."""
    follow_up: FollowUp | None
    """What happened afterwards. None without hindsight."""
    cautions: dict[str, str]
    """Each mark on this risk, and what it means."""


@cached
def caution_table(study: Study, task: str, hindsight: bool) -> pd.DataFrame:
    """Return the arguments of `caution_marks` for each row. Without hindsight, none tells how a stay will end."""
    timeline, definition, rows = study.timeline, study.task(task).task, study.rows(task)
    settled = timeline.finished[rows["stay"]] & hindsight  # a stay in progress has no codes to look back on
    if not settled.all():
        settled |= membership_settled(timeline, definition, rows)
    if definition.population:  # codes that have yet to arrive could still bring an adult into it
        stay = rows["stay"].to_numpy()
        at_discharge = rows.assign(prediction_time=timeline.discharged[stay]) if hindsight else rows
        settled &= rows["in_population"].to_numpy() | ~(not_yet_coded(timeline, at_discharge) & timeline.adult[stay])
    population = np.where(settled, np.where(rows["in_population"], "", OUTSIDE), UNSETTLED)
    warning = rows["warning"]
    if not hindsight:  # a doubt that arises later, as about the stay's outcome, is itself later knowledge
        doubt = study.stays["unclear"].iloc[rows["stay"]].set_axis(rows.index)
        for phrase in doubt.dropna().unique():
            later = (doubt == phrase) & (timeline.unclear_from[rows["stay"]] > rows["prediction_time"])
            warning = warning.mask(later, warning[later].str.replace(phrase, ""))
    return pd.DataFrame({"split": rows["split"], "population": population, "warning": warning})


def caution_marks(split: str, population: str, warning: str) -> list[str]:
    """List the reasons to trust a row's risk less."""
    warnings = [phrase[:1].upper() + phrase[1:] for phrase in warning.split("; ")]
    return list(filter(None, [SEEN.get(split), population, *warnings]))


def cautions(study: Study, task: str, row: int, hindsight: bool) -> dict[str, str]:
    """Return each of a row's `caution_marks` with what it means."""
    marks = caution_marks(*caution_table(study, task, hindsight).iloc[row])
    meanings = _MEANINGS | ({OUTSIDE: _OUTSIDE_BUT_LEARNT} if study.origin.task(task).auxiliary else {})
    return {mark: meanings.get(mark.partition(":")[0], _UNCLEAR) for mark in marks}


def scores_at(study: Study, task: str, rows: range, output: int = 0) -> Scores:
    """Return a few rows' scores, at a cost that does not depend on the study's size."""
    return study.scores(task, output=output).take(slice(rows.start, rows.stop))


def follow_up_of(study: Study, task: str, row: int) -> FollowUp:
    """Return what followed a prediction. Only its label can tell the outcome of a label file's task."""
    definition, (stay, time, label) = (
        study.task(task).task,
        study.rows(task).iloc[row][["stay", "prediction_time", "label"]],
    )
    recorded = follow_up(study.timeline, definition, int(stay), np.datetime64(time, "us"), float(label))
    if not definition.from_file:
        return recorded
    given = None if np.isnan(label) else bool(label)
    verdict = {True: "It happened.", False: "It did not happen.", None: "The label file gives no outcome."}[given]
    return FollowUp(given, f"{verdict} {recorded.text}")


def risk_of(study: Study, task: str, row: int, hindsight: bool = True, rerun: Scores | None = None) -> Risk:
    """Return the stored risk of a binary task's row, or the one that a what-if `rerun` gave."""
    scores, prediction = rerun or scores_at(study, task, range(row, row + 1)), study.rows(task).iloc[row]
    return Risk(
        task=study.task(task).task,
        row=row,
        as_of=calendar_of(study, int(prediction["stay"])).moment(prediction["prediction_time"]),
        risk=float(scores.risk[0]),
        low=float(scores.low[0]),
        high=float(scores.high[0]),
        band=scores.band,
        members=scores.logits.shape[1],
        calibrated=scores.calibrated,
        typical=typical_risk(study, task),
        observed=observed_rate(study, task, float(scores.risk[0])),
        follow_up=follow_up_of(study, task, row) if hindsight else None,
        cautions=cautions(study, task, row, hindsight),
    )


def curve_of(study: Study, risk: Risk) -> list[Risk]:
    """Return the same prediction at each of its task's horizons, without what followed. Empty if it has none."""
    return [risk_of(study, name, risk.row, hindsight=False) for name in study.horizons(risk.task.name).values()]


def risk_history(study: Study, task: str, stays: range) -> pd.DataFrame:
    """Return the task's rows in these stays, indexed by row, with `risk`, `low` and `high`."""
    rows = rows_of(study, task, stays)
    scores = scores_at(study, task, rows)
    return study.rows(task).iloc[rows.start : rows.stop].assign(risk=scores.risk, low=scores.low, high=scores.high)
