"""A model's calibration, ranking and inputs over time, period by period."""

from dataclasses import dataclass, replace
from datetime import date
from typing import get_args

import numpy as np
import pandas as pd

from engine.analysis.development import split_counts
from engine.analysis.input_shifts import input_shifts
from engine.analysis.periods import Length, Periods, periods_of
from engine.analysis.programme import BeforeAndAfter, before_and_after
from engine.analysis.stored_tables import stored
from engine.analysis.view import View
from engine.errors import SettingsError, StudyError
from engine.evaluation.drift import Change, level_changes, ranking_changes
from engine.evaluation.estimate import MIN_GROUP_PATIENTS, Estimate
from engine.evaluation.masking import withheld_groups
from engine.evaluation.metrics import Ordering
from engine.evaluation.sample import Patients, Sample, interval, rate, weighted_ratio
from engine.study.reader import Study, cached

ONLY_CURRENT = (
    "This folder has only current patients, whose outcomes are still to come. To follow the risks over time, run "
    "predict without --as-of, into another --browse folder."
)
FIGURES = ("observed", "ratio", "auroc")
"""Each of these has the columns NAME, NAME_low and NAME_high."""
_NUMBERS = ["expected", *(name + end for name in FIGURES for end in ("", "_low", "_high"))]


@dataclass(frozen=True)
class Monitored:
    periods: Periods
    table: pd.DataFrame
    """A line a period: `period`, `start`, `status` ("closed", "open" or "suppressed"), `predictions`, the `expected`
    rate, the `FIGURES`, and how many `inputs_shifted` in it alone. Small counts are empty."""
    level: list[Change]
    """Runs of closed periods in which observed / expected is off, the clearest first."""
    ranking: list[Change]
    """Runs in which AUROC is below `tested`."""
    tested: Estimate
    inputs: pd.DataFrame
    """Each input that has shifted, in the run of periods that shows it most clearly. See `input_shifts`."""
    programme: BeforeAndAfter | None = None
    """If the date on which a programme began was given."""

    @property
    def quiet(self) -> bool:
        return not (self.level or self.ranking or len(self.inputs))


def _reference(study: Study, task: str, model: str) -> tuple[Estimate, float]:
    """The AUROC that the model last showed, and about how many independent events its calibration saw."""
    entry = study.origin.task(task)
    if record := entry.recalibration:
        return record.after[model]["auroc"], record.with_outcome
    counts = split_counts(study, task).set_index("Split").astype(float)
    splits = ["Train"] if entry.cross_fitted else ["Calibration", "Tuning", "Train"]
    used = counts.loc[next(split for split in splits if split in counts.index)]
    events = used["With the outcome"] * used["Patients"] / used["Predictions"]
    return entry.models[model].summary["auroc"], float(np.fmax(events, 1))


def _figures(labels: np.ndarray, risks: np.ndarray, patients: Patients) -> dict[str, object]:
    if not len(labels):
        return {"status": "open"}
    sample = Sample(labels, patients)
    if sample.suppression:
        return {"status": "suppressed"}
    ratio, areas = sample.patients.resample(weighted_ratio(labels, risks), Ordering(labels, risks).areas)
    estimates = zip(FIGURES, [rate(labels, patients), interval(ratio), interval(areas[:, 0])], strict=True)
    figures: dict[str, object] = {"status": "closed", "expected": patients.mean(risks)}
    for name, estimate in estimates:
        figures |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    return figures


def _figures_by_period(study: Study, view: View, length: Length | None = None) -> pd.DataFrame:
    """A line for each period: its `status`, the `expected` rate and the `FIGURES`."""
    periods = periods_of(study, view.task, length)
    risks = study.tested_scores(view.task, view.model).risk[periods.rows]
    settled = (periods.settled & (periods.period == period) for period in np.unique(periods.period))
    lines = [_figures(periods.labels[rows], risks[rows], periods.patients[rows]) for rows in settled]
    return pd.DataFrame(lines, columns=["status", *_NUMBERS]).astype(dict.fromkeys(_NUMBERS, float))


period_estimates = stored("model")(_figures_by_period)


def _period_table(study: Study, view: View, by: Length | None, shifts: pd.DataFrame) -> pd.DataFrame:
    periods, lines = periods_of(study, view.task, by), []
    shifted_alone = shifts[shifts["first"] == shifts["last"]].groupby("first")["key"].nunique()
    for period in np.unique(periods.period):
        within = periods.period == period
        line: dict[str, object] = {
            "period": periods.name(period),
            "start": periods.start(period) if periods.length else None,
        }
        if periods.patients[within].count >= MIN_GROUP_PATIENTS:
            line |= {"predictions": within.sum(), "inputs_shifted": shifted_alone.get(period, 0)}
        lines.append(line)
    counts = pd.DataFrame(lines, columns=["period", "start", "predictions", "inputs_shifted"])
    figures = _figures_by_period(study, view, by) if by else period_estimates(study, view)
    table = counts.astype({"predictions": "Int64", "inputs_shifted": "Int64"}).join(figures)
    return table[["period", "start", "status", "predictions", *_NUMBERS, "inputs_shifted"]]


def monitor(
    study: Study, task: str, model: str | None = None, by: Length | None = None, programme_start: date | None = None
) -> Monitored:
    """Follow the predictions that the models did not learn from. `by` defaults to the shortest that can be shown."""
    if not study.task(task).task.binary:
        raise StudyError(f"Only yes-or-no tasks can be monitored, and {task} is not one.")
    if study.manifest.as_of:
        raise StudyError(ONLY_CURRENT)
    if by not in (None, *get_args(Length)):
        raise SettingsError(f"There is no period '{by}'. Choose {', '.join(get_args(Length))}.")
    study.model(task, model := model or study.task(task).lead)  # refuses one that the task lacks
    programme = before_and_after(study, task, model, programme_start) if programme_start else None
    return replace(_monitored(study, task, model, by), programme=programme)


@cached
def _monitored(study: Study, task: str, model: str, by: Length | None) -> Monitored:
    periods = periods_of(study, task, by)
    shifts, (tested, events) = input_shifts(study, task, periods), _reference(study, task, model)
    rows = periods.rows[periods.settled]
    risks, stays = study.tested_scores(task, model).risk[rows], study.rows(task)["stay"].to_numpy()[rows]
    labels, period = periods.labels[periods.settled], periods.period[periods.settled]
    patients = periods.patients[periods.settled]
    return Monitored(
        periods,
        _period_table(study, View(task, model), by, shifts),
        level_changes(labels, risks, patients, stays, period, events),
        ranking_changes(labels, risks, patients, period, tested),
        tested,
        shifts.drop_duplicates(["key", "measure"]),
    )


def masked(monitored: Monitored) -> Monitored:
    """Suppress further periods for publication, since a lone suppressed period would be the total less the others."""
    periods, table = monitored.periods, monitored.table.copy()
    groups = {periods.name(period): periods.period == period for period in np.unique(periods.period)}
    uncounted = table["period"].isin(withheld_groups(np.zeros_like(periods.labels), periods.patients, groups))
    settled = {name: rows[periods.settled] for name, rows in groups.items()}
    unjudged = withheld_groups(periods.labels[periods.settled], periods.patients[periods.settled], settled)
    hidden = (table["period"].isin(unjudged) | uncounted) & (table["status"] == "closed")
    table.loc[uncounted, ["predictions", "inputs_shifted"]] = pd.NA
    table.loc[hidden, _NUMBERS] = np.nan
    return replace(monitored, table=table.assign(status=table["status"].mask(hidden, "suppressed")))
