"""One patient at one time: all that a page about them may draw from.

Without `hindsight` everything here is already cut at that time, so a page cannot let an outcome slip.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from engine.clinic.calendar import Calendar, calendar_of
from engine.clinic.patient import events_of, rows_of, stays_of
from engine.clinic.people import Person, person_of, ward_and_bed
from engine.clinic.present import binary_tasks, day_of_stay, in_hospital_now, place_away, present_of, standing_tasks
from engine.clinic.record import PatientRecord, introduction, numbered_stays, stays_at
from engine.clinic.risks import Risk, follow_up_of, risk_history, risk_of
from engine.cohort.prediction_times import days_at_home
from engine.errors import StudyError
from engine.study.reader import Study

_INSTANT = pd.Timedelta(microseconds=1)


def predictions(study: Study, task: str, stays: range) -> pd.DataFrame:
    """Return the `stay` and `prediction_time` of a task's rows in these stays, indexed by row."""
    rows = rows_of(study, task, stays)
    return study.rows(task)[["stay", "prediction_time"]].iloc[rows.start : rows.stop]


def _latest_time(study: Study, task: str, stays: range) -> pd.Timestamp:
    """Return the time of the task's last prediction; without one, any task's; without one, the last admission."""
    tasks = [task] if rows_of(study, task, stays) else study.tasks
    times = (time for name in tasks for time in predictions(study, name, stays)["prediction_time"])
    latest: pd.Timestamp = max(times, default=study.stays["admit_time"].iloc[stays[-1]])
    return latest


@dataclass(frozen=True)
class Focus:
    study: Study
    patient: str
    stays: range
    task: str
    chosen: int | None
    """The prediction's row, or None if the task has none to show."""
    stay: int
    time: pd.Timestamp
    hindsight: bool
    """Whether to show what happened afterwards."""

    @classmethod
    def on(
        cls, study: Study, patient: str, task: str, time: pd.Timestamp | None = None, hindsight: bool = True
    ) -> "Focus":
        """Focus on the task's last prediction by `time`, or else on its latest. With hindsight a later one will do, so
        that a change of task stays in the same stay."""
        stays = stays_of(study, patient)
        time, rows = time or _latest_time(study, task, stays), predictions(study, task, stays)
        begun = study.stays["admit_time"].iloc[stays.start : stays.stop] <= time
        stay, by_then = stays[max(begun.sum() - 1, 0)], rows[rows["prediction_time"] <= time]
        preferences = [by_then]
        if hindsight:
            exact, in_stay = by_then[by_then["prediction_time"] == time], rows[rows["stay"] == stay]
            preferences = [exact, by_then[by_then["stay"] == stay], in_stay.head(1), by_then, rows.head(1)]
        for candidates in filter(len, preferences):
            row, stay, time = next(candidates.tail(1).itertuples(name=None))
            return cls(study, patient, stays, task, int(row), int(stay), time, hindsight)
        return cls(study, patient, stays, task, None, stay, time, hindsight)

    @property
    def row(self) -> int:
        if self.chosen is None:
            raise StudyError(self.absence)
        return self.chosen

    @property
    def calendar(self) -> Calendar:
        return calendar_of(self.study, self.stay)

    @property
    def as_of(self) -> str:
        """The time, in the words that follow "as of"."""
        return self.calendar.moment(self.time)

    @property
    def absence(self) -> str:
        """A sentence on why there is no prediction to show."""
        task = self.study.task(self.task).task
        if not self.hindsight:
            why = f"there was none by {self.as_of}"
        elif task.at_home and self._away:
            why = f"this patient is in {self._away}"
        elif self.study.manifest.as_of:
            why = "this patient has no such risk that stands now"
        elif not self.study.timeline.finished[self.stays[-1]]:
            why = "this patient is still in hospital"
        else:
            why = "no stay of this patient's got that far"
        return f"“{task.title}” is predicted at {task.predicted_at}, and {why}."

    @property
    def is_today(self) -> bool:
        """Whether the time falls on the day of the study's present."""
        present = present_of(self.study)
        return present is not None and self.time.date() == present.date()

    @property
    def is_latest(self) -> bool:
        """Whether the task has no later prediction. That is hindsight, unless the time `is_today`."""
        return self.time >= _latest_time(self.study, self.task, self.stays)

    @cached_property
    def is_past(self) -> bool:
        """Whether this prediction must not be taken for the one that stands now. Without hindsight the answer depends
        on the date alone, since a later prediction, stay or death would be an outcome."""
        timeline, task, last = self.study.timeline, self.study.task(self.task).task, self.stays[-1]
        has_present = present_of(self.study) is not None
        if not self.hindsight:
            return has_present and not (self.is_today and self.is_latest)
        if not has_present or self.chosen is None:
            return self.calendar.dated and not self.is_latest
        stands = standing_tasks(self.study, last, [self.task]) or (task.from_file and in_hospital_now(self.study, last))
        return not (self.is_latest and timeline.last_part[self.stay] == last and stands)

    def todays_task(self) -> str | None:
        """Return a task whose prediction for this patient stands now: this one if it can be, or else a binary one."""
        if present_of(self.study) is None:
            return None
        daily_first = sorted(binary_tasks(self.study), key=lambda name: not self.study.task(name).task.daily)
        tasks = dict.fromkeys([self.task, *daily_first])
        latest = (Focus.on(self.study, self.patient, task) for task in tasks)
        return next((focus.task for focus in latest if focus.chosen is not None and not focus.is_past), None)

    @property
    def cut(self) -> pd.Timestamp:
        """The last instant that is known. A prediction of how a stay ends, made as it ends, must not know the end."""
        if self.hindsight or not self.study.task(self.task).task.within_stay:
            return self.time
        return min(self.time, pd.Timestamp(self.study.timeline.ended[self.stay]) - _INSTANT)

    @property
    def _ordered_stays(self) -> range:
        """The stays that can be placed before or after this one. Without dates, no other can."""
        return self.stays if self.calendar.dated else range(self.stay, self.stay + 1)

    @cached_property
    def _all_stays(self) -> pd.DataFrame:
        return numbered_stays(self.study, self.stays).loc[list(self._ordered_stays)]

    @cached_property
    def stays_then(self) -> pd.DataFrame:
        """The patient's stays as they stood at the time."""
        return stays_at(self._all_stays, self.cut)

    @cached_property
    def _whole_record(self) -> PatientRecord:
        return PatientRecord(self._all_stays, events_of(self.study, self._ordered_stays), self.calendar)

    @cached_property
    def known(self) -> PatientRecord:
        """The record as it stood at the time, with or without hindsight."""
        return self._whole_record.known_at(self.cut)

    @property
    def record(self) -> PatientRecord:
        """The record that the reader may see: all of it with hindsight, and otherwise what was `known`."""
        return self._whole_record if self.hindsight else self.known

    @property
    def person(self) -> Person:
        return person_of(self.study, self.patient)

    @property
    def _away(self) -> str:
        """Where the patient is now, if in no stay and yet not at home, such as "another hospital"."""
        timeline, last = self.study.timeline, self.stays[-1]
        if present_of(self.study) is None or timeline.dead[last] or not self.hindsight:
            return ""
        return place_away(timeline.whereabouts(np.array([last]), timeline.follow_up_end.repeat(1))[0])

    @property
    def _whereabouts(self) -> str:
        """The roster's ward and bed are today's, so at any earlier time they are hindsight."""
        if self._away:
            return f"Now in {self._away}"
        if not in_hospital_now(self.study, self.stays[-1]) or (self.is_past and not self.hindsight):
            return ""
        bed = ward_and_bed(self.person.ward, self.person.bed)
        if self.study.timeline.last_part[self.stay] != self.stays[-1]:
            return ": ".join(filter(None, ["In hospital again now", bed]))
        return f"Now in {bed}" if bed and self.is_past else bed

    @property
    def further(self) -> dict[str, str]:
        """The roster's further columns. They are today's, and may tell how things turned out."""
        return self.person.further if self.hindsight or (self.is_today and not self.is_past) else {}

    @property
    def introduction(self) -> str:
        """A line on who and where the patient is, and on this stay."""
        story = introduction(self._all_stays if self.hindsight else self.stays_then, self.stay, self.calendar)
        return " · ".join(filter(None, [*self.person.numbers, self._whereabouts, story]))

    def days(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the day of the stay at each of these predictions or, for a task at home, the day at home."""
        count = days_at_home if self.study.task(self.task).task.at_home else day_of_stay
        return count(self.study.timeline, rows["stay"].to_numpy(), rows["prediction_time"].to_numpy("datetime64[us]"))

    def risks_in_stay(self, task: str) -> pd.DataFrame:
        """Return a task's `history` in this stay, its hand-overs and its days at home, without the outcomes."""
        rows, last_part = self._known_risks(task), self.study.timeline.last_part
        in_stay: pd.DataFrame = rows[last_part[rows["stay"]] == last_part[self.stay]]
        return in_stay.assign(label=np.nan)

    @property
    def moments(self) -> pd.DataFrame:
        """The task's `predictions` that the reader may know of."""
        rows = predictions(self.study, self.task, self.stays)
        return rows if self.hindsight else rows[rows["prediction_time"] <= self.time]

    @property
    def next_time(self) -> pd.Timestamp:
        """The time of the task's next prediction, or this time again. It is for a reader who asks to move on."""
        times = predictions(self.study, self.task, self.stays)["prediction_time"]
        return min(times[times > self.time], default=self.time)

    @property
    def risk(self) -> Risk:
        return risk_of(self.study, self.task, self.row, self.hindsight)

    def _known_risks(self, task: str) -> pd.DataFrame:
        rows = risk_history(self.study, task, self._ordered_stays)
        return (
            rows if self.hindsight else rows[rows["prediction_time"] <= (self.time if task == self.task else self.cut)]
        )

    def history(self, task: str) -> pd.DataFrame:
        """Return a binary task's `risk_history`, with only each stay's last morning if it is daily. Its `label` is
        whether the outcome is shown to have come about."""
        rows = self._known_risks(task)
        rows = rows.drop_duplicates("stay", keep="last") if self.study.task(task).task.daily else rows
        if not self.hindsight:
            return rows.assign(label=np.nan)
        happened = [row for row in rows.index[rows["label"].isna()] if follow_up_of(self.study, task, row).happened]
        return rows.assign(label=rows["label"].mask(rows.index.isin(happened), 1))

    def risk_for(self, task: str) -> Risk | None:
        """Return a binary task's risk in this stay: the last one by now, or with hindsight the first to come."""
        if task == self.task and self.chosen is not None:
            return self.risk
        rows = predictions(self.study, task, range(self.stay, self.stay + 1))
        by_then = rows.index[rows["prediction_time"] <= self.cut]
        shown = by_then[-1:] if len(by_then) or not self.hindsight else rows.index[:1]
        return risk_of(self.study, task, int(shown[0]), self.hindsight) if len(shown) else None
