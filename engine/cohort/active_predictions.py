"""The predictions that are active when a timeline's follow-up ends: those of the living whose outcome is still open."""

import numpy as np

from engine.cohort.outcomes import window_end
from engine.cohort.prediction_times import at_home
from engine.cohort.rows import Cohort, defined_cohort
from engine.cohort.timeline import DAY, Timeline
from engine.config.tasks import Task

RECENT_DAYS = 30
"""How long a prediction about the next stay is listed. Its window never closes."""


def active_predictions(timeline: Timeline, task: Task) -> np.ndarray:
    """Mark the stays whose latest prediction is active: no later stay has replaced it, and its window is open."""
    current = (timeline.remaining == 0) & ~timeline.dead & timeline.end_recorded
    if task.at == "daily":
        return np.asarray(current & ~timeline.finished)
    if task.at_home:
        now = timeline.follow_up_end.repeat(len(timeline))
        return np.asarray(current & at_home(timeline, np.arange(len(timeline)), now))
    end = timeline.ended + RECENT_DAYS * DAY if task.next_stay else window_end(timeline, task)
    return np.asarray(current & (end > timeline.follow_up_end) & (timeline.finished | task.before_discharge))


def active_cohort(timeline: Timeline, task: Task, splits: np.ndarray, outputs: list[str], beside: list[Task]) -> Cohort:
    """Return the active rows. A daily task also keeps the mornings that led up to them, through any hand-overs, and
    in hospital those that led up to the active rows at home of a task `beside` it."""
    cohort = defined_cohort(timeline, task, splits, outputs, timeline.follow_up_end)
    stay = cohort.rows["stay"].to_numpy()
    deciding_stay = timeline.last_part[stay] if task.at == "daily" else stay
    at_home_after = [other for other in beside if other.at_home and task.at == "daily" and other.events == task.events]
    active = np.any([active_predictions(timeline, asked) for asked in (task, *at_home_after)], axis=0)
    return cohort.take(np.flatnonzero(active[deciding_stay]))
