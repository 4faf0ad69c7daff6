"""When a task predicts."""

from dataclasses import dataclass

import numpy as np

from engine.cohort.timeline import DAY, Timeline
from engine.config.tasks import ROUND_HOUR, Task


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


def _mornings_up_to(timeline: Timeline, mornings: PredictionTimes, moment: np.datetime64) -> PredictionTimes:
    earlier = mornings.time < moment.astype("datetime64[D]")
    present = np.flatnonzero(_in_hospital(timeline, np.asarray(moment)) & timeline.end_recorded)
    stay = np.append(mornings.stay[earlier], present)
    time, order = np.append(mornings.time[earlier], moment.repeat(len(present))), np.argsort(stay, kind="stable")
    return PredictionTimes(stay[order], time[order], mornings.rule)


def prediction_times(timeline: Timeline, task: Task, moment: np.datetime64 | None = None) -> PredictionTimes:
    """Return when a task predicts. Given a `moment`, a daily task predicts then, and on earlier days' mornings."""
    if task.at == "daily":
        mornings = _mornings(timeline, f"Mornings in hospital at {ROUND_HOUR:02}:00")
        return mornings if moment is None else _mornings_up_to(timeline, mornings, moment)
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
