"""What followed a prediction, as far as the records go. A row can have a follow-up and yet no label."""

import math
from dataclasses import dataclass

import numpy as np

from engine.cohort.outcomes import counted_death, counted_returns, last_contact, row_window_end
from engine.cohort.timeline import DAY, FOREVER, Timeline
from engine.config.tasks import Task


@dataclass(frozen=True)
class FollowUp:
    happened: bool | None
    """Whether the task's outcome came about. None while it is open, or where the records cannot tell."""
    text: str
    """Such as "Readmitted on day 12 after discharge. Died on day 20 after discharge." """


def _days(time: np.datetime64, discharge: np.datetime64) -> int:
    return max(math.ceil((time - discharge) / DAY), 1)


def _day(time: np.datetime64, discharge: np.datetime64, task: Task) -> str:
    if task.from_baseline:
        return f"on day {math.ceil((time - discharge) / DAY):,} after baseline"
    return f"on day {_days(time, discharge):,} after discharge"


def _readmission(timeline: Timeline, task: Task, later: np.ndarray, discharge: np.datetime64) -> tuple[bool, list[str]]:
    """Return whether a later stay makes the outcome, and a sentence on that stay or else on the first."""
    if not len(later):
        return False, []
    counted = later[counted_returns(timeline, task)[later]]
    stay = (counted if len(counted) else later)[0]
    if timeline.continues[stay]:
        stay = later[(later < stay) & ~timeline.continues[later]][-1]
    aside = ""
    if task.reads_diagnoses and not timeline.has_diagnoses[later].all() and not len(counted):
        aside = ", and a stay is not yet coded"
    elif task.coded and task.codes:
        aside = f", {'with' if len(counted) else 'without'} the diagnosis predicted"
    elif "unplanned-readmission" in task.events and not timeline.unplanned[stay]:
        aside = ", as planned" if timeline.typed[stay] else "; the records do not say whether it was planned"
    return bool(len(counted)), [f"Readmitted {_day(timeline.admitted[stay], discharge, task)}{aside}."]


def follow_up(timeline: Timeline, task: Task, stay: int, time: np.datetime64, label: float) -> FollowUp:
    """Say what followed the row with this `stay`, `time` and `label`. Where there is a label, `happened` agrees."""
    last, now = int(timeline.last_part[stay]), timeline.follow_up_end
    discharge, end = timeline.ended[last], row_window_end(timeline, task, np.array([stay]), np.array([time]))[0]
    sentences = ["Handed over to another stay, which continued this one."] if last != stay else []
    happened = bool(counted_death(timeline, task)[stay] <= min(end, now))
    if not timeline.end_recorded[last]:
        return FollowUp(None if math.isnan(label) else bool(label), "The end of this stay is not recorded.")
    if timeline.unclear_from[stay] <= max(end, discharge) and math.isnan(label) and discharge <= now:
        return FollowUp(None, f"The records are unclear: {timeline.records.stays['unclear'].iloc[stay]}.")
    if discharge > now:
        sentences.append("Still in hospital when the records end.")
    elif timeline.died[last]:
        sentences.append("Died during this stay.")
    elif task.within_stay:
        sentences.append("Left hospital alive.")
    else:
        until = min(end if task.days else FOREVER, now)
        later = np.arange(last + 1, stay + timeline.remaining[stay] + 1)
        later = later[timeline.admitted[np.searchsorted(timeline.last_part, timeline.last_part[later])] <= until]
        if not task.days:
            later = later[timeline.last_part[later] == timeline.last_part[later[:1]]]
        returned, words = _readmission(timeline, task, later, discharge)
        happened |= returned
        sentences += words
        if (death := timeline.death[stay]) <= until:
            sentences.append(f"Died {_day(death, discharge, task)}.")
        elif task.days and (contact := last_contact(timeline, task)[stay]) < min(end, now) and not happened:
            seen = f"Last seen {_day(contact, discharge, task)}, of {_days(end, discharge):,}."
            sentences.append(seen if contact > discharge else "No follow-up is recorded.")
        elif task.at_home and end > now and not happened:
            sentences.append(f"Still open: {_days(end, now):,} of the {task.days:,} days lie past the records' end.")
        elif task.days and end > now and not happened:
            sentences.append(f"Still open: the records end {_day(now, discharge, task)}, of {_days(end, discharge):,}.")
        elif not words:
            within = f" within {task.days:,} days" if task.days else ""
            events = "death or readmission" if task.counts_death else "readmission"
            events = "death" if task.from_baseline else events
            sentences.append(f"No {events} is recorded{within}.")
    return FollowUp((happened or None) if math.isnan(label) else bool(label), " ".join(sentences))
