"""A study's present, where it has one: who is in hospital, who is recently home, and how old the export is."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import pandas as pd

from engine.clock import now as clock_now
from engine.cohort.active_predictions import RECENT_DAYS, active_predictions
from engine.cohort.prediction_times import days_at_home
from engine.cohort.timeline import DAY, Timeline
from engine.config.tasks import HOME_DAYS, Task
from engine.study.reader import Study, cached
from engine.wording import elapsed, moment

IN_HOSPITAL, HOME, EVERYONE = "In hospital", "Recently home", "All patients"
STALE = timedelta(days=1)


def present_of(study: Study) -> pd.Timestamp | None:
    """Return when the records end. Shifted dates, shared models and retrospective studies have no present."""
    dated = study.manifest.provenance.dates == "real" and study.has_patients and not study.retrospective
    return pd.Timestamp(study.timeline.follow_up_end) if dated or study.manifest.as_of else None


def in_hospital_now(study: Study, stay: int) -> bool:
    timeline = study.timeline
    return present_of(study) is not None and not timeline.finished[stay] and not timeline.dead[stay]


def place_away(whereabouts: str) -> str:
    """Return one of `Timeline.whereabouts` as the words that follow "in"."""
    return f"an {whereabouts}" if whereabouts.startswith("emergency") else whereabouts


def standing_tasks(study: Study, stay: int, tasks: Sequence[str]) -> list[str]:
    """Return those of the tasks whose prediction for a patient's last stay is active now."""
    return [name for name in tasks if _active(study, name)[stay]]


@cached
def _active(study: Study, task: str) -> np.ndarray:
    return active_predictions(study.timeline, study.task(task).task)


def lists_of(study: Study) -> list[str]:
    """Return the names of the patient lists that the study has."""
    if present_of(study) is None:
        return [EVERYONE]
    return [IN_HOSPITAL, HOME] if study.manifest.as_of else [IN_HOSPITAL, HOME, EVERYONE]


def binary_tasks(study: Study) -> list[str]:
    return [name for name, entry in study.tasks.items() if entry.task.binary]


def suits(task: Task, where: str) -> bool:
    """Return whether the task can have a risk that stands for the patients of this list."""
    at_home = not (task.within_stay or task.from_file or task.at == "daily")
    return task.binary and {IN_HOSPITAL: task.before_discharge or task.from_file, HOME: at_home, EVERYONE: True}[where]


def is_superseded(study: Study, task: str, where: str) -> bool:
    """Return whether a list has today's risk at home, in place of this task's risk of a return at discharge."""
    definition = study.task(task).task
    return (where == HOME and definition.at == "discharge" and definition.counts_return) and any(
        entry.task.at_home and (definition.days or np.inf) <= (entry.task.days or 0) for entry in study.tasks.values()
    )


def current_stays(timeline: Timeline, task: Task, where: str) -> np.ndarray:
    """Return the last stay of each living patient who is in hospital, or at home with the task's window still open."""
    now = timeline.follow_up_end
    living = (timeline.remaining == 0) & ~timeline.dead & (timeline.admitted <= now)
    if where == IN_HOSPITAL:
        return np.flatnonzero(living & ~timeline.finished)
    if task.at_home:  # one who is in an emergency department has no such risk, but must not drop out of sight
        recent = days_at_home(timeline, np.arange(len(timeline)), now) <= HOME_DAYS
    else:
        recent = active_predictions(timeline, task) if suits(task, HOME) else timeline.ended + RECENT_DAYS * DAY > now
    return np.flatnonzero(living & timeline.finished & timeline.end_recorded & recent)


def days_between(earlier: np.ndarray | np.datetime64, later: np.ndarray | np.datetime64) -> np.ndarray:
    """Count the days between two times by the calendar, as a ward does."""
    return np.asarray((later.astype("datetime64[D]") - earlier.astype("datetime64[D]")) // DAY)


def day_of_stay(timeline: Timeline, stay: np.ndarray, time: np.ndarray | np.datetime64) -> np.ndarray:
    """Return the day of each stay at a time. Admission is on day 1, and a hand-over does not start the count again."""
    first = np.searchsorted(timeline.last_part, timeline.last_part[stay])
    return np.asarray(days_between(timeline.admitted[first], time) + 1)


def hospital_time(study: Study) -> pd.Timestamp:
    """Return the time now, on the hospital's clock."""
    return pd.Timestamp(clock_now(study.manifest.provenance.time_zone))


def export_age(study: Study, clock: pd.Timestamp) -> tuple[str, bool]:
    """Return a sentence on when the records end, and whether by this `clock` they are out of date."""
    as_of = study.manifest.as_of
    end = pd.Timestamp(as_of.exported if as_of else study.timeline.follow_up_end)
    if study.synthetic and not as_of:  # as the demo is. A simulated morning list ages, to rehearse a real one.
        return f"In this simulated hospital it is always {moment(end)}.", False
    if end > clock:  # shifted dates, or another time zone
        return f"The export ends on {moment(end)}.", False
    age = f"The export is {elapsed(clock - end)} old: it ends on {moment(end)}."
    if clock - end > STALE:
        return f"{age} Patients may have been admitted, gone home or died since.", True
    return age, False
