"""A study's present, where it has one: who is in hospital, who is recently home, and how old the export is."""

from datetime import timedelta

import numpy as np
import pandas as pd

from engine.cohort.active_predictions import RECENT_DAYS, active_predictions
from engine.cohort.tasks import Task
from engine.cohort.timeline import DAY, Timeline
from engine.study.reader import Study
from engine.wording import elapsed, moment

IN_HOSPITAL, HOME, EVERYONE = "In hospital", "Recently home", "All patients"
STALE = timedelta(days=1)


def present_of(study: Study) -> pd.Timestamp | None:
    """When the records end. Shifted dates have no present, nor have shared models, nor a study that uses hindsight."""
    dated = study.manifest.provenance.dates == "real" and study.has_patients and not study.retrospective
    return pd.Timestamp(study.timeline.follow_up_end) if dated or study.manifest.as_of else None


def lists_of(study: Study) -> list[str]:
    if present_of(study) is None:
        return [EVERYONE]
    return [IN_HOSPITAL, HOME] if study.manifest.as_of else [IN_HOSPITAL, HOME, EVERYONE]


def suits(task: Task, where: str) -> bool:
    """Whether the task can have a risk that stands for the patients of this list."""
    at_home = not (task.within_stay or task.from_file or task.at == "daily")
    return task.binary and {IN_HOSPITAL: task.before_discharge or task.from_file, HOME: at_home, EVERYONE: True}[where]


def current_stays(timeline: Timeline, task: Task, where: str) -> np.ndarray:
    """The last stay of each living patient who is in hospital, or at home with the task's window still open."""
    now = timeline.follow_up_end
    living = (timeline.remaining == 0) & np.isnat(timeline.death) & (timeline.admitted <= now)
    if where == IN_HOSPITAL:
        return np.flatnonzero(living & ~timeline.finished)
    recent = active_predictions(timeline, task) if suits(task, HOME) else timeline.ended + RECENT_DAYS * DAY > now
    return np.flatnonzero(living & timeline.finished & timeline.end_recorded & recent)


def days_between(earlier: np.ndarray | np.datetime64, later: np.ndarray | np.datetime64) -> np.ndarray:
    """By the calendar, as a ward counts them."""
    return np.asarray((later.astype("datetime64[D]") - earlier.astype("datetime64[D]")) // DAY)


def day_of_stay(timeline: Timeline, stay: np.ndarray, time: np.ndarray | np.datetime64) -> np.ndarray:
    """The day of admission is day 1, and a hand-over does not start the count again."""
    first = np.searchsorted(timeline.last_part, timeline.last_part[stay])
    return np.asarray(days_between(timeline.admitted[first], time) + 1)


def export_age(study: Study, clock: pd.Timestamp) -> tuple[str, bool]:
    """A sentence on when the records end, and whether by this `clock` they are out of date."""
    as_of = study.manifest.as_of
    end = pd.Timestamp(as_of.exported if as_of else study.timeline.follow_up_end)
    if study.synthetic and not as_of:  # as the demo is. A simulated morning list ages, to rehearse a real one.
        return f"In this simulated hospital it is always {moment(end)}.", False
    if end > clock:  # shifted dates, or another time zone
        return f"The export ends on {moment(end)}.", False
    stale = clock - end > STALE
    warning = " Patients may have been admitted, gone home or died since." * stale
    return f"The export is {elapsed(clock - end)} old: it ends on {moment(end)}.{warning}", stale
