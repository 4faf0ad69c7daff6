"""One risk with all that a reader needs to weigh it, and the held-out patients it is weighed against."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from engine.clinic.patient import rows_of
from engine.cohort.tasks import Task
from engine.evaluation.decisions import Workload, workload
from engine.evaluation.reliability import ObservedRate, SimilarScores
from engine.evaluation.sample import rate
from engine.study.reader import Study, remembered
from engine.study.results import Scores

SEEN = {"train": "Training patient", "tuning": "Tuning patient", "calibration": "Calibration patient"}
OUTSIDE = "Outside the population"
MARKED = ("split", "in_population", "warning")
_MEANINGS = {
    SEEN["train"]: "the model learned from this patient's outcomes, so the risk may look better than it is",
    SEEN["tuning"]: "this patient's outcomes helped to choose the model",
    SEEN["calibration"]: "this patient's outcomes helped to calibrate the risks",
    OUTSIDE: "the model was neither trained nor tested on stays like this one",
    "Almost no data": "the score rests on very few records",
    "Mostly unknown codes": "the model has not met most of what this stay holds",
}


@dataclass(frozen=True)
class Risk:
    task: Task
    row: int
    time: pd.Timestamp
    risk: float
    low: float
    high: float
    members: int
    calibrated: bool
    typical: float | None
    observed: ObservedRate
    happened: bool | None
    cautions: dict[str, str]
    """Each mark on this risk, and what it means."""


def marks(split: str, in_population: bool, warning: str) -> list[str]:
    """Reasons to trust a row's risk less, from its `MARKED` columns."""
    return list(filter(None, [SEEN.get(split), "" if in_population else OUTSIDE, warning.capitalize()]))


def cautions(study: Study, task: str, row: int) -> dict[str, str]:
    return {mark: _MEANINGS[mark] for mark in marks(*(study.rows(task)[name].iloc[row] for name in MARKED))}


@remembered
def _held_out(study: Study, task: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labels, risks and patients of the trained study's test rows."""
    origin = study.origin
    rows, held_out = origin.rows(task), origin.held_out(task)
    patients = origin.timeline.patient[rows["stay"].to_numpy()[held_out]]
    return rows["label"].to_numpy()[held_out], origin.scores(task).risk[held_out], patients


@remembered
def typical_risk(study: Study, task: str) -> float | None:
    """How often the outcome followed among held-out patients, if there are enough of them."""
    labels, _, patients = _held_out(study, task)
    return rate(labels > 0, patients).value


@remembered
def _similar_scores(study: Study, task: str) -> SimilarScores:
    return SimilarScores(*_held_out(study, task))


def workload_at(study: Study, task: str, threshold: float) -> Workload:
    return workload(*_held_out(study, task), threshold)


def scores_at(study: Study, task: str, rows: range, output: int = 0) -> Scores:
    """A few rows' scores, at a cost that does not depend on the study's size."""
    scores = study.scores(task, output=output)
    return Scores(scores.logits[rows.start : rows.stop], scores.calibrator)


def risk_of(study: Study, task: str, row: int, rerun: Scores | None = None) -> Risk:
    """The stored risk of a binary task's row, or the one that a what-if `rerun` gave."""
    scores, at = rerun or scores_at(study, task, range(row, row + 1)), study.rows(task).iloc[row]
    return Risk(
        task=study.task(task).task,
        row=row,
        time=at["prediction_time"],
        risk=float(scores.risk[0]),
        low=float(scores.low[0]),
        high=float(scores.high[0]),
        members=scores.logits.shape[1],
        calibrated=scores.calibrated,
        typical=typical_risk(study, task),
        observed=_similar_scores(study, task).observed(float(scores.risk[0])),
        happened=None if np.isnan(at["label"]) else bool(at["label"]),
        cautions=cautions(study, task, row),
    )


def risk_history(study: Study, task: str, stays: range) -> pd.DataFrame:
    """The task's rows in these stays, indexed by row, with `risk`, `low` and `high`."""
    rows = rows_of(study, task, stays)
    scores = scores_at(study, task, rows)
    return study.rows(task).iloc[rows.start : rows.stop].assign(risk=scores.risk, low=scores.low, high=scores.high)
