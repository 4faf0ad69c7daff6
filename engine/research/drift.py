"""How a task's lead model has fared over time, as numbers."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd

from engine.analysis.development import split_counts
from engine.errors import SettingsError, StudyError
from engine.evaluation.drift import Change, level_changes, ranking_changes
from engine.evaluation.estimate import MIN_GROUP_PATIENTS, Estimate
from engine.evaluation.metrics import Ordering
from engine.evaluation.sample import Sample, interval, rate, weighted_ratio
from engine.research.inputs import input_shifts
from engine.research.periods import Length, Periods, periods_of
from engine.study.reader import Study, cached

ONLY_CURRENT = (
    "This folder has only current patients, whose outcomes are still to come. To follow the risks over time, run "
    "predict without --as-of, into another --browse folder."
)
FIGURES = ("observed", "ratio", "auroc")
"""Each has columns NAME, NAME_low and NAME_high."""


@dataclass(frozen=True)
class Monitored:
    periods: Periods
    table: pd.DataFrame
    """A line a period: `period`, `start`, `status` ("closed", "open" or "suppressed"), `predictions`, the `expected`
    rate, the `FIGURES`, and how many `inputs_shifted` in it alone. Small counts are empty."""
    level: list[Change]
    """Runs of closed periods in which observed / expected is off, the clearest first."""
    ranking: list[Change]
    """Those in which AUROC is below `tested`."""
    tested: Estimate
    inputs: pd.DataFrame
    """Each input that has shifted, in the run of periods that shows it most clearly. See `input_shifts`."""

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


def _figures(labels: np.ndarray, risks: np.ndarray, patients: np.ndarray) -> dict[str, object]:
    if not len(labels):
        return {"status": "open"}
    sample = Sample(labels, patients)
    if sample.suppression:
        return {"status": "suppressed"}
    ratio, areas = sample.patients.resample(weighted_ratio(labels, risks), Ordering(labels, risks).areas)
    estimates = zip(FIGURES, [rate(labels, sample.patients.index), interval(ratio), interval(areas[:, 0])], strict=True)
    found: dict[str, object] = {"status": "closed", "expected": risks.mean()}
    for name, one in estimates:
        found |= {name: one.value, f"{name}_low": one.low, f"{name}_high": one.high}
    return found


@cached
def monitor(study: Study, task: str, model: str | None = None, by: Length | None = None) -> Monitored:
    """On the predictions that the models did not learn from. `by` defaults to the shortest that can be shown."""
    if not study.task(task).task.binary:
        raise StudyError(f"Only yes-or-no tasks can be monitored, and {task} is not one.")
    if study.manifest.as_of:
        raise StudyError(ONLY_CURRENT)
    if by not in (None, *get_args(Length)):
        raise SettingsError(f"There is no period '{by}'. Choose {', '.join(get_args(Length))}.")
    periods, model = periods_of(study, task, by), model or study.task(task).lead
    risks, stays = (
        study.tested_scores(task, model).risk[periods.rows],
        study.rows(task)["stay"].to_numpy()[periods.rows],
    )
    shifts = input_shifts(study, task, periods)
    alone = shifts[shifts["first"] == shifts["last"]].groupby("first")["key"].nunique()

    lines = []
    for one in np.unique(periods.period):
        within = periods.period == one
        enough, settled = len(np.unique(periods.patients[within])) >= MIN_GROUP_PATIENTS, within & periods.settled
        line = {"period": periods.name(one), "start": periods.start(one) if periods.length else None}
        counts = {"predictions": within.sum(), "inputs_shifted": alone.get(one, 0)} if enough else {}
        lines.append(line | counts | _figures(periods.labels[settled], risks[settled], periods.patients[settled]))
    numbers = ["expected", *(name + end for name in FIGURES for end in ("", "_low", "_high"))]
    table = pd.DataFrame(lines, columns=["period", "start", "status", "predictions", *numbers, "inputs_shifted"])
    table = table.astype(dict.fromkeys(numbers, float) | {"predictions": "Int64", "inputs_shifted": "Int64"})

    tested, events = _reference(study, task, model)
    labels, risks, patients, stays, period = (
        each[periods.settled] for each in (periods.labels, risks, periods.patients, stays, periods.period)
    )
    level = level_changes(labels, risks, patients, stays, period, events)
    ranking = ranking_changes(labels, risks, patients, period, tested)
    return Monitored(periods, table, level, ranking, tested, shifts.drop_duplicates(["key", "measure"]))
