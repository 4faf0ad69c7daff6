"""A task's predictions month by month, and which months' outcomes are settled."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from engine.analysis.held_out import patients_of
from engine.cohort.hazards import censoring_weights
from engine.cohort.outcomes import row_window_end
from engine.cohort.timeline import DAY
from engine.evaluation.drift import PeriodRun
from engine.evaluation.sample import Patients, Sample
from engine.study.reader import Study, cached

Length = Literal["month", "quarter", "year"]
_MONTHS: dict[Length, int] = {"month": 1, "quarter": 3, "year": 12}
MOST_PENDING = 0.01
"""The share of a closed period's predictions that may still await their outcome, as in one very long stay."""
_LATE_CODING = 60 * DAY


@dataclass(frozen=True)
class Periods:
    """Arrays have one entry for each prediction that the models did not learn from, with or without an outcome."""

    length: Length | None
    """None where the dates are not real, so that there is one period."""
    rows: np.ndarray
    patients: Patients
    period: np.ndarray
    """Counted in `length`s from 1970."""
    settled: np.ndarray
    """Whether it has an outcome, in a period whose windows have closed."""
    labels: np.ndarray

    def start(self, period: int) -> pd.Timestamp:
        return pd.Timestamp(np.datetime64(int(period) * _MONTHS[self.length or "month"], "M"))

    def name(self, period: int) -> str:
        start = self.start(period)
        names = {"month": f"{start:%b %Y}", "quarter": f"Q{start.quarter} {start.year}", "year": str(start.year)}
        return names[self.length] if self.length else "All"

    def when(self, run: PeriodRun) -> str:
        """A run of periods in words, such as "in Mar 2026"."""
        if not self.length:
            return "in these records"
        first, last = self.name(run.first), self.name(run.last)
        return f"in {first}" if run.first == run.last else f"from {first} to {last}"

    @property
    def mostly_shown(self) -> bool:
        closed = [self.settled & (self.period == period) for period in np.unique(self.period[self.settled])]
        return 2 * sum(not Sample(self.labels[rows], self.patients[rows]).suppression for rows in closed) >= len(closed)


def _pending(study: Study, task: str, rows: pd.DataFrame) -> np.ndarray:
    """The rows that have no outcome yet, as opposed to those that never will."""
    definition, timeline, stay = study.task(task).task, study.timeline, rows["stay"].to_numpy()
    unknown = rows["label"].isna().to_numpy()
    if definition.from_file:
        return unknown
    handed_over = (timeline.last_part[stay] != stay) & (definition.at == "discharge")
    ends = row_window_end(timeline, definition, stay, rows["prediction_time"].to_numpy("datetime64[us]"))
    return np.asarray(unknown & ~handed_over & (ends + _LATE_CODING > timeline.follow_up_end))


def _periods(study: Study, task: str, length: Length | None, numbers: np.ndarray) -> Periods:
    definition, rows = study.task(task).task, study.rows(task).iloc[numbers]
    period, settled = np.zeros(len(rows), np.intp), rows["label"].notna().to_numpy()
    if length:
        period = rows["prediction_time"].to_numpy("datetime64[M]").astype(np.intp) // _MONTHS[length]
        # Early outcomes are known first, and so are those of short stays: a period counts whole or not at all.
        waiting = pd.Series(_pending(study, task, rows)).groupby(period).transform("mean").to_numpy()
        ends = ((period + 1) * _MONTHS[length]).astype("datetime64[M]") + (definition.days or 0) * DAY
        settled = (
            settled & (waiting <= MOST_PENDING) & (ends <= study.timeline.follow_up_end) & (not definition.next_stay)
        )
    patients = patients_of(study, task, numbers)
    if definition.horizons:  # each period has its own censoring
        days, event, weights = rows["days_observed"].to_numpy(), rows["event"].to_numpy(), np.zeros(len(rows))
        for within in (period == number for number in np.unique(period)):
            weights[within] = censoring_weights(days[within], event[within], definition.days or 0)
        patients, settled = Patients(patients, weights), settled & (weights > 0)
    return Periods(length, numbers, patients, period, settled, rows["label"].to_numpy() > 0)


def settled_rows(study: Study, task: str, numbers: np.ndarray) -> np.ndarray:
    """Those of some rows that have an outcome, in a month whose windows have closed."""
    return np.asarray(numbers[_periods(study, task, "month", numbers).settled])


@cached
def periods_of(study: Study, task: str, length: Length | None = None) -> Periods:
    """The task's predictions by period: by default the shortest periods of which at least half can be shown."""
    numbers = study.tested_among(study.rows(task).assign(label=0.0))
    if study.manifest.provenance.dates != "real":
        return _periods(study, task, None, numbers)
    tried = [_periods(study, task, candidate, numbers) for candidate in ([length] if length else _MONTHS)]
    return next((periods for periods in tried if periods.settled.any() and periods.mostly_shown), tried[0])
