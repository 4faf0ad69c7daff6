"""What raises and lowers one risk, each tied to its place in the record."""

from dataclasses import dataclass

import pandas as pd

from engine.clinic.calendar import calendar_of
from engine.clinic.courses import courses
from engine.clinic.measured import measured_drivers
from engine.clinic.patient import reads_courses, seen_by
from engine.clinic.record import numbered_stays, stay_story
from engine.errors import StudyError
from engine.schema import as_in_stay
from engine.study.reader import Study
from engine.wording.plain import results


@dataclass(frozen=True)
class Drivers:
    """Both tables have the largest effect first, with `name`, `result`, `course` (or None), `where` (in the record),
    `effect` (the risk minus the risk without it) and `agreeing` (how many members move that way)."""

    concepts: pd.DataFrame
    stays: pd.DataFrame
    """Each earlier stay as a whole."""

    @property
    def largest(self) -> float:
        return float(max([*self.concepts["effect"].abs(), *self.stays["effect"].abs(), 1e-6]))

    def raising(self, most: int) -> pd.DataFrame:
        return self.concepts[self.concepts["effect"] > 0].head(most)

    def lowering(self, most: int) -> pd.DataFrame:
        return self.concepts[self.concepts["effect"] < 0].head(most)


def drivers_of(study: Study, task: str, row: int, own: range) -> Drivers:
    if not study.explained(task):
        raise StudyError(
            f"This study holds no drivers for {study.model(task).about.phrase}. "
            "Train it again to see them, or try changes on the What-if page."
        )
    measured = measured_drivers(study, task, row)[["stay", "code_id", "effect", "agreeing"]]
    events, stays = seen_by(study, task, row), numbered_stays(study, own)
    concepts = measured.merge(events[events["linked"]], on=["stay", "code_id"]).join(stays["number"], on="stay")
    current = study.rows(task)["stay"].iloc[row]
    before = (concepts["kind"] == "outside") & (concepts["taken_time"] <= concepts["stay"].map(stays["admit_time"]))
    which = ("stay " + concepts["number"].astype(str)).mask(concepts["stay"] == current, "this stay")
    places = which.mask(before, "before " + which).str.capitalize()
    moment = calendar_of(study, current).moment
    where = [f"{place} · {moment(time)}" for place, time in zip(places, concepts["taken_time"], strict=True)]
    # A model that read only the latest result must not be said to have reacted to a course.
    read = events["read"] & events["key"].isin(concepts["key"]) & reads_courses(study, task)
    told = courses(as_in_stay(events[read]))
    course = [told.get(item) for item in zip(concepts["stay"], concepts["key"], strict=True)]
    result = [
        each.words if each and each.points else latest for each, latest in zip(course, results(concepts), strict=True)
    ]
    concepts = concepts.assign(result=result, course=pd.Series(course, concepts.index, object), where=where)
    whole = measured[measured["code_id"] < 0].join(stays, on="stay")
    stories = [stay_story(stay) for _, stay in whole.iterrows()]
    whole = whole.assign(name="Stay " + whole["number"].astype(str), result="", course=None, where=stories)
    return Drivers(*(table.sort_values("effect", key=abs, ascending=False) for table in (concepts, whole)))
