"""When a task predicts."""

from dataclasses import dataclass

import numpy as np

from engine.cohort.timeline import DAY, Timeline
from engine.config.tasks import HOME_DAYS, ROUND_HOUR, Task


@dataclass(frozen=True)
class PredictionTimes:
    """A task's predictions, with one entry each, by stay and time."""

    stay: np.ndarray
    time: np.ndarray
    rule: str
    """What a stay needs to have one."""


def _once(time: np.ndarray, reached: np.ndarray, rule: str) -> PredictionTimes:
    return PredictionTimes(np.flatnonzero(reached), time[reached], rule)


def time_by_date(task: Task) -> str:
    """Word when a task predicts after an admission that is only a date, and so stands at the end of its day."""
    days, hours = divmod(task.hours, 24)
    day = {0: "the day of admission", 1: "the day after admission"}.get(int(days), f"day {days:g} after admission")
    return f"{hours:g} hours past the end of {day}" if hours else f"the end of {day}"


def _in_hospital(timeline: Timeline, time: np.ndarray) -> np.ndarray:
    return np.asarray((timeline.admitted <= time) & (time < timeline.ended))


def _mornings(timeline: Timeline, rule: str) -> PredictionTimes:
    first = timeline.admitted.astype("datetime64[D]") + np.timedelta64(ROUND_HOUR, "h")
    first = np.where(first < timeline.admitted, first + DAY, first)
    last = np.minimum(timeline.ended - np.timedelta64(1, "us"), timeline.watched_until)
    count = np.where(timeline.end_recorded, np.maximum((last - first) // DAY + 1, 0), 0)
    stay = np.repeat(np.arange(len(timeline)), count)
    return PredictionTimes(stay, first[stay] + (np.arange(len(stay)) - (count.cumsum() - count)[stay]) * DAY, rule)


def discharged_home(timeline: Timeline) -> np.ndarray:
    """Mark the stays that days at home can follow: those that were survived, and that no other stay continues."""
    is_last_part = timeline.last_part == np.arange(len(timeline))
    return np.asarray(timeline.finished & timeline.end_recorded & ~timeline.died & is_last_part)


def days_at_home(timeline: Timeline, stay: np.ndarray, time: np.ndarray | np.datetime64) -> np.ndarray:
    """Count the days since each stay's discharge by the calendar, so that the morning after it is day 1."""
    return np.asarray((time.astype("datetime64[D]") - timeline.discharged[stay].astype("datetime64[D]")) // DAY)


def at_home(timeline: Timeline, stay: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Mark the times, each after a `stay`, that are in its `HOME_DAYS`, with the patient alive and at home."""
    marked = discharged_home(timeline)[stay] & (days_at_home(timeline, stay, time) <= HOME_DAYS)
    marked &= (timeline.discharged[stay] <= time) & (time < timeline.next_admitted[stay])
    marked &= ~(timeline.death[stay] <= time) & (time <= timeline.follow_up_end)
    marked[marked] = timeline.whereabouts(stay[marked], time[marked]) == ""
    return np.asarray(marked)


def _mornings_at_home(timeline: Timeline, rule: str) -> PredictionTimes:
    stay = np.flatnonzero(discharged_home(timeline))
    after = np.arange(1, HOME_DAYS + 1) * DAY + np.timedelta64(ROUND_HOUR, "h")
    time = (timeline.discharged[stay].astype("datetime64[D]")[:, None] + after).astype("datetime64[us]").ravel()
    stay = stay.repeat(HOME_DAYS)
    kept = at_home(timeline, stay, time)
    return PredictionTimes(stay[kept], time[kept], rule)


def _mornings_up_to(mornings: PredictionTimes, moment: np.datetime64, is_present: np.ndarray) -> PredictionTimes:
    earlier, present = mornings.time < moment.astype("datetime64[D]"), np.flatnonzero(is_present)
    stay = np.append(mornings.stay[earlier], present)
    time, order = np.append(mornings.time[earlier], moment.repeat(len(present))), np.argsort(stay, kind="stable")
    return PredictionTimes(stay[order], time[order], mornings.rule)


def prediction_times(timeline: Timeline, task: Task, moment: np.datetime64 | None = None) -> PredictionTimes:
    """Return when a task predicts. Given a `moment`, a daily task predicts then, and on earlier days' mornings."""
    if task.at == "daily":
        mornings = _mornings(timeline, f"Mornings in hospital at {ROUND_HOUR:02}:00")
        if moment is None:
            return mornings
        return _mornings_up_to(mornings, moment, _in_hospital(timeline, np.asarray(moment)) & timeline.end_recorded)
    if task.at_home:
        mornings = _mornings_at_home(timeline, f"Mornings at home at {ROUND_HOUR:02}:00")
        if moment is None:
            return mornings
        everyone = np.arange(len(timeline))
        return _mornings_up_to(mornings, moment, at_home(timeline, everyone, moment.repeat(len(timeline))))
    if task.at == "admission":
        time = timeline.admitted + np.timedelta64(round(task.hours * 3600), "s")
        span = task.predicted_at.removesuffix(" after admission")
        rule = f"Still in hospital after {span}" if task.hours else "Admitted"
        if timeline.admitted_by_date:
            rule = f"Still in hospital at {time_by_date(task)}"
        return _once(time, _in_hospital(timeline, time) & (time <= timeline.follow_up_end), rule)
    finished = timeline.finished & timeline.end_recorded
    if task.at == "end":
        return _once(timeline.discharged, finished, "Finished")
    return _once(timeline.discharged, finished & ~timeline.died, "Discharged alive")
