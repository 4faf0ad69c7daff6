"""Observed against expected outcomes before and after a programme began."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from engine.analysis.periods import settled_rows
from engine.cohort.outcomes import row_window_end
from engine.cohort.rows import rows_in
from engine.errors import StudyError
from engine.evaluation.estimate import MIN_EVENTS, Estimate
from engine.evaluation.masking import withheld_groups
from engine.evaluation.sample import Sample, interval, rate, weighted_ratio
from engine.study.reader import Study, cached
from engine.wording import day

BEFORE, AFTER = "Before", "After"
_COLUMNS = [
    "patients",
    "predictions",
    "expected",
    *(name + end for name in ("observed", "ratio") for end in ("", "_low", "_high")),
]


@dataclass(frozen=True)
class BeforeAndAfter:
    start: pd.Timestamp
    table: pd.DataFrame
    """A line for the `period` before and one for that after, with `patients`, `predictions`, the `expected` and
    `observed` rates, and their `ratio`. The last two have `_low` and `_high`. A line on too few events is empty."""
    change: Estimate
    """The ratio after, over the ratio before. Under 1, there were fewer events than before for the same risks."""


def can_place_a_programme(study: Study, task: str) -> bool:
    has_history = study.manifest.provenance.dates == "real" and not study.manifest.as_of
    return has_history and not study.task(task).task.next_stay


def _unseen_rows(study: Study, task: str) -> np.ndarray:
    """Return the rows that the models did not learn from. Models are often trained just before a programme, and the
    only such rows from before it are then those of their test patients, so a scored folder keeps these too."""
    rows = study.rows(task).assign(label=0.0)
    return np.asarray(np.union1d(study.tested_among(rows), rows_in(rows, "test") if study.external else []), int)


def _line(labels: np.ndarray, risks: np.ndarray, patients: np.ndarray, ratio: Estimate) -> list[float | None]:
    sample = Sample(labels, patients)
    ends = [end for part in (rate(labels, sample.patients.index), ratio) for end in (part.value, part.low, part.high)]
    return [sample.patients.count, len(labels), risks.mean(), *ends]


@cached
def before_and_after(study: Study, task: str, model: str, start: date) -> BeforeAndAfter:
    """Compare the predictions whose windows had closed when a programme began with those made since. Those in between
    are in neither, since the programme may have reached them. One bootstrap of patients gives all the ratios."""
    definition, began = study.task(task).task, pd.Timestamp(start)
    if not can_place_a_programme(study, task):
        raise StudyError("Before and after a programme need records with real dates, and a task whose window closes.")
    numbers = settled_rows(study, task, _unseen_rows(study, task))
    rows, risks = study.rows(task).iloc[numbers], study.tested_scores(task, model).risk[numbers]
    time, stay = rows["prediction_time"].to_numpy(), rows["stay"].to_numpy()
    closed = time if definition.from_file else row_window_end(study.timeline, definition, stay, time)
    labels, patients = rows["label"].to_numpy() > 0, study.timeline.patient[stay]
    sides = {BEFORE: np.maximum(closed, time) < began.to_datetime64(), AFTER: time >= began.to_datetime64()}
    few = [name for name, side in sides.items() if not side.any() or Sample(labels[side], patients[side]).suppression]
    hidden = {*few, *(withheld_groups(labels, patients, sides) if study.masked else [])}
    table = pd.DataFrame(np.nan, pd.Index(list(sides), name="period"), _COLUMNS)
    change = Estimate(reason=_too_few(few, began, rows["prediction_time"]))
    if len(hidden) < len(sides):
        ratios = [weighted_ratio(labels & side, risks * side) for side in sides.values()]
        drawn = dict(zip(sides, Sample(labels, patients).patients.resample(*ratios), strict=True))
        for name, side in ((name, side) for name, side in sides.items() if name not in hidden):
            table.loc[name] = _line(labels[side], risks[side], patients[side], interval(drawn[name]))
        if not hidden:
            with np.errstate(divide="ignore", invalid="ignore"):
                change = interval(drawn[AFTER] / drawn[BEFORE])
    return BeforeAndAfter(began, table.astype({"patients": "Int64", "predictions": "Int64"}).reset_index(), change)


def _too_few(sides: list[str], start: pd.Timestamp, times: pd.Series) -> str:
    if not sides:
        return "The comparison is withheld, since it could give away a count of a few patients."
    known = (
        f" Outcomes are known for predictions from {times.min():%b %Y} to {times.max():%b %Y}." if len(times) else ""
    )
    return (
        f"There is too little to compare {' and '.join(sides).lower()} {day(start)}: each side needs {MIN_EVENTS} "
        f"patients with the outcome and {MIN_EVENTS} without, whom the models did not learn from.{known}"
    )
