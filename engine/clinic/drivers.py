"""What raises and lowers one risk, each tied to its place in the record, and which risks a study explains ahead."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from engine.clinic.calendar import calendar_of
from engine.clinic.courses import courses
from engine.clinic.measured import measured_drivers
from engine.clinic.patient import reads_courses, seen_by
from engine.clinic.present import IN_HOSPITAL, is_superseded, lists_of, suits
from engine.clinic.record import numbered_stays, stay_story
from engine.clinic.worklist import opening_query, worklist
from engine.inference.explain import drivers_caveat
from engine.schema import HOME_NAME, as_in_stay, since_discharge
from engine.study.reader import Study
from engine.wording.plain import results

RISKIEST = 200
"""How many patients of a list other than the inpatients' have their drivers stored."""


@dataclass(frozen=True)
class Drivers:
    """What moves one risk. Both tables have the largest effect first, with `name`, `result`, `course` (or None),
    `where` (in the record), `effect` (the risk minus the risk without it) and `agreeing` (how many members move that
    way)."""

    concepts: pd.DataFrame
    stays: pd.DataFrame
    """Each earlier stay as a whole."""
    caveat: str
    """Why the tables may lack some drivers, or empty."""

    @property
    def available(self) -> bool:
        """Whether empty tables would mean that nothing moves the risk, and not that nothing could be measured."""
        return not (self.caveat and self.concepts.empty and self.stays.empty)

    @property
    def largest(self) -> float:
        return float(max([*self.concepts["effect"].abs(), *self.stays["effect"].abs(), 1e-6]))

    def raising(self, most: int) -> pd.DataFrame:
        return self.concepts[self.concepts["effect"] > 0].head(most)

    def lowering(self, most: int) -> pd.DataFrame:
        return self.concepts[self.concepts["effect"] < 0].head(most)


def _entries(study: Study, task: str, row: int, drivers: pd.DataFrame, stays: pd.DataFrame) -> pd.DataFrame:
    """Return the drivers that are entries, each with its event's columns and its `result`, `course` and `where`."""
    events = seen_by(study, task, row)
    entries = drivers.merge(events[events["linked"]], on=["stay", "code_id"]).join(stays["number"], on="stay")
    is_current = entries["stay"] == study.rows(task)["stay"].iloc[row]
    is_before = (entries["kind"] == "outside") & (entries["taken_time"] <= entries["stay"].map(stays["admit_time"]))
    stay_names = ("stay " + entries["number"].astype(str)).mask(is_current, "this stay")
    places = stay_names.mask(is_before, "before " + stay_names).mask(since_discharge(entries), "at home")
    places, entries["name"] = places.str.capitalize(), entries["name"].str.removesuffix(HOME_NAME)
    calendar = calendar_of(study, study.rows(task)["stay"].iloc[row])
    moments = zip(places, map(calendar.moment, entries["taken_time"]), strict=True)
    where = [moment.capitalize() if calendar.baseline else f"{place} · {moment}" for place, moment in moments]
    # A model that read only the latest result must not be said to have reacted to a course.
    was_read = events["read"] & events["key"].isin(entries["key"]) & reads_courses(study, task)
    course_of = courses(as_in_stay(events.assign(at_home=since_discharge(events))[was_read]))
    entry_courses = [course_of.get(item) for item in zip(entries["stay"], entries["key"], strict=True)]
    result = [
        course.words if course and course.points else latest
        for course, latest in zip(entry_courses, results(entries), strict=True)
    ]
    return entries.assign(result=result, course=pd.Series(entry_courses, entries.index, object), where=where)


def drivers_of(study: Study, task: str, row: int, patient_stays: range) -> Drivers:
    """Return everything that moves one risk. `stays_of` gives the `patient_stays`."""
    caveat = drivers_caveat(study, task, row)
    drivers = study.stored_drivers(task, row) if caveat else measured_drivers(study, task, row)
    drivers = drivers.query("effect != 0 or code_id < 0")[["stay", "code_id", "effect", "agreeing"]]
    stays = numbered_stays(study, patient_stays)
    earlier = drivers[drivers["code_id"] < 0].join(stays, on="stay")
    stories = [stay_story(stay) for _, stay in earlier.iterrows()]
    earlier = earlier.assign(name="Stay " + earlier["number"].astype(str), result="", course=None, where=stories)
    entries, earlier = (
        table.sort_values("effect", key=abs, ascending=False, kind="stable")
        for table in (_entries(study, task, row, drivers, stays), earlier)
    )
    return Drivers(entries, earlier, caveat)


def opening_rows(study: Study, task: str) -> np.ndarray:
    """Return the rows that a binary task's lists open on: every inpatient's, and the `RISKIEST` of each other list."""
    patients: list[str] = []
    for name, where in product(study.up_to(task), lists_of(study)):
        if not suits(study.task(task).task, where) or is_superseded(study, name, where):
            continue
        table = worklist(study, name, opening_query(study, name, where)).table.dropna(subset="risk")
        patients.extend((table if where == IN_HOSPITAL else table.head(RISKIEST))["subject_id"])
    patient_of_row = study.stays["subject_id"].iloc[study.rows(task)["stay"]]
    return np.flatnonzero(patient_of_row.isin(patients) & ~patient_of_row.duplicated(keep="last"))
