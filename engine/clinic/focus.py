"""One patient at one time: all that a page about them may draw from.

Without `hindsight` everything here is already cut at that time, so a page cannot let an outcome slip.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from engine.clinic.patient import rows_of, stays_of
from engine.clinic.people import Person, person_of, whereabouts
from engine.clinic.present import day_of_stay, present_of
from engine.clinic.record import PatientRecord, introduction, numbered_stays, stays_at
from engine.clinic.risks import Risk, follow_up_of, risk_history, risk_of
from engine.errors import StudyError
from engine.study.reader import Study
from engine.wording import moment

_INSTANT = pd.Timedelta(microseconds=1)


def predictions(study: Study, task: str, stays: range) -> pd.DataFrame:
    """The `stay` and `prediction_time` of a task's rows in these stays, indexed by row."""
    rows = rows_of(study, task, stays)
    return study.rows(task)[["stay", "prediction_time"]].iloc[rows.start : rows.stop]


def _latest(study: Study, task: str, stays: range) -> pd.Timestamp:
    """The task's last prediction; without one, any task's; without one, the last admission."""
    tasks = [task] if rows_of(study, task, stays) else study.tasks
    times = (time for each in tasks for time in predictions(study, each, stays)["prediction_time"])
    latest: pd.Timestamp = max(times, default=study.stays["admit_time"].iloc[stays[-1]])
    return latest


@dataclass(frozen=True)
class Focus:
    study: Study
    patient: str
    stays: range
    task: str
    chosen: int | None
    """The row, unless the task has none to show."""
    stay: int
    time: pd.Timestamp
    hindsight: bool
    """Whether to show what happened afterwards."""

    @classmethod
    def on(
        cls, study: Study, patient: str, task: str, reached: pd.Timestamp | None = None, hindsight: bool = True
    ) -> "Focus":
        """The task's last prediction by the time that the reader has `reached`, or its latest. With hindsight a later
        one will do, so that a change of task stays in the same stay."""
        stays = stays_of(study, patient)
        time, rows = _latest(study, task, stays) if reached is None else reached, predictions(study, task, stays)
        begun = study.stays["admit_time"].iloc[stays.start : stays.stop] <= time
        stay, by_then = stays[max(begun.sum() - 1, 0)], rows[rows["prediction_time"] <= time]
        candidates = [by_then]
        if hindsight:
            exact, own = by_then[by_then["prediction_time"] == time], rows[rows["stay"] == stay]
            candidates = [exact, by_then[by_then["stay"] == stay], own.head(1), by_then, rows.head(1)]
        for found in filter(len, candidates):
            row, stay, time = next(found.tail(1).itertuples(name=None))
            return cls(study, patient, stays, task, int(row), int(stay), time, hindsight)
        return cls(study, patient, stays, task, None, stay, time, hindsight)

    @property
    def row(self) -> int:
        if self.chosen is None:
            raise StudyError(self.absence)
        return self.chosen

    @property
    def absence(self) -> str:
        task = self.study.task(self.task).task
        why = "no stay of this patient's got that far" if self.hindsight else f"there was none by {moment(self.time)}"
        if self.study.manifest.as_of:
            why = "this patient has no such risk that stands now"
        elif self.hindsight and not self.study.timeline.finished[self.stays[-1]]:
            why = "this patient is still in hospital"
        return f"“{task.title}” is predicted at {task.predicted_at}, and {why}."

    @property
    def cut(self) -> pd.Timestamp:
        """The last instant that is known. A prediction of how a stay ends, made as it ends, must not know the end."""
        if self.hindsight or not self.study.task(self.task).task.within_stay:
            return self.time
        return min(self.time, pd.Timestamp(self.study.timeline.ended[self.stay]) - _INSTANT)

    @cached_property
    def stays_then(self) -> pd.DataFrame:
        return stays_at(numbered_stays(self.study, self.stays), self.cut)

    @cached_property
    def _whole(self) -> PatientRecord:
        return PatientRecord.of(self.study, self.stays)

    @cached_property
    def known(self) -> PatientRecord:
        """The record as it stood, with or without hindsight."""
        return self._whole.known_at(self.cut)

    @property
    def record(self) -> PatientRecord:
        return self._whole if self.hindsight else self.known

    @property
    def person(self) -> Person:
        return person_of(self.study, self.patient)

    @property
    def introduction(self) -> str:
        """The roster's ward and bed are today's, so without hindsight they show only at the stay in progress."""
        timeline, person, last = self.study.timeline, self.person, self.stays[-1]
        story = introduction(numbered_stays(self.study, self.stays) if self.hindsight else self.stays_then, self.stay)
        inside = present_of(self.study) is not None and not timeline.finished[last] and np.isnat(timeline.death[last])
        same = timeline.last_part[self.stay] == last
        bed = whereabouts(person.ward, person.bed) * bool(inside and (self.hindsight or same))
        if inside and self.hindsight and not same:
            bed = f"In hospital again now{': ' * bool(bed)}{bed}"
        return " · ".join(filter(None, [*person.numbers, bed, story]))

    def days(self, rows: pd.DataFrame) -> np.ndarray:
        """The day of the stay at each of these predictions."""
        times = rows["prediction_time"].to_numpy("datetime64[us]")
        return day_of_stay(self.study.timeline, rows["stay"].to_numpy(), times)

    def mornings(self, task: str) -> pd.DataFrame:
        """A daily task's `history` in this stay and its hand-overs, with each `day`."""
        rows, whole = self.history(task), self.study.timeline.last_part
        own: pd.DataFrame = rows[whole[rows["stay"]] == whole[self.stay]]
        return own.assign(day=self.days(own), label=np.nan)

    @property
    def moments(self) -> pd.DataFrame:
        """The task's `predictions` that the reader may know of."""
        rows = predictions(self.study, self.task, self.stays)
        return rows if self.hindsight else rows[rows["prediction_time"] <= self.time]

    @property
    def following(self) -> pd.Timestamp:
        """The time of the task's next prediction, or this time again. It is for a reader who asks to move on."""
        times = predictions(self.study, self.task, self.stays)["prediction_time"]
        return min(times[times > self.time], default=self.time)

    @property
    def risk(self) -> Risk:
        return risk_of(self.study, self.task, self.row, self.hindsight)

    def history(self, task: str) -> pd.DataFrame:
        """A binary task's `risk_history`. Its `label` is whether the outcome is shown to have come about."""
        rows = risk_history(self.study, task, self.stays)
        if not self.hindsight:
            return rows[rows["prediction_time"] <= (self.time if task == self.task else self.cut)].assign(label=np.nan)
        unlabelled = rows["stay"][rows["label"].isna()].drop_duplicates()
        already = [
            stay
            for row, stay in zip(unlabelled.index, unlabelled, strict=True)
            if follow_up_of(self.study, task, row).happened
        ]
        return rows.assign(label=rows["label"].mask(rows["label"].isna() & rows["stay"].isin(already), 1))

    def risk_for(self, task: str) -> Risk | None:
        """A binary task's risk in this stay: the last one by now, or with hindsight the first to come."""
        if task == self.task and self.chosen is not None:
            return self.risk
        rows = predictions(self.study, task, range(self.stay, self.stay + 1))
        by_then = rows.index[rows["prediction_time"] <= self.cut]
        found = by_then[-1:] if len(by_then) or not self.hindsight else rows.index[:1]
        return risk_of(self.study, task, int(found[0]), self.hindsight) if len(found) else None
