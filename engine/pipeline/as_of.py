"""What `predict --as-of` adds: its time, the checks of the export against that time, and the current patients."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from engine.cohort.active_predictions import active_predictions
from engine.cohort.tasks import ROUND_HOUR, Task
from engine.cohort.timeline import Timeline
from engine.cohort.times import prediction_times
from engine.errors import DataError, SettingsError, StudyError
from engine.sources import Cutoff
from engine.sources.narrowing import narrowed
from engine.sources.period import is_silence
from engine.study.manifest import AsOf
from engine.study.reader import Study
from engine.wording import moment

_CLOCKS_DIFFER = timedelta(hours=14)
"""By this much at most, where the records are in another time zone than this computer."""


def cutoff_of(given: object) -> Cutoff | None:
    """A date alone means that day's ward round. A time with a zone becomes UTC, as it does in the records."""
    if given is None:
        return None
    text = str(given).strip().upper()
    if text == "NOW":
        return Cutoff(datetime.now().replace(microsecond=0), present=True)
    with suppress(ValueError):
        return Cutoff(datetime.combine(date.fromisoformat(text), time(ROUND_HOUR)))
    try:
        at = datetime.fromisoformat(text)
        return Cutoff(at.astimezone(UTC).replace(tzinfo=None) if at.tzinfo else at)
    except (ValueError, OverflowError):
        raise SettingsError(f"--as-of takes now, or a time such as 2026-06-05T06:00, and not “{given}”.") from None


def _checked(timeline: Timeline, cutoff: Cutoff) -> AsOf:
    """Refuse a time that the export does not reach. Its inpatients would long have gone home."""
    provenance, at = timeline.records.provenance, cutoff.time
    if provenance.dates != "real":
        return AsOf(time=at, exported=at)
    found = AsOf(time=at, exported=min(timeline.data_end or datetime.fromisoformat(provenance.follow_up_end), at))
    then, last = (moment(pd.Timestamp(each)) for each in (found.time, found.exported))
    if at > datetime.now() + _CLOCKS_DIFFER and found.stale:
        raise SettingsError(f"{then} is in the future, and the records end on {last}. Use --as-of now.")
    since, until = (np.array([each], "datetime64[us]") for each in (found.exported, found.time))
    if is_silence(np.sort(timeline.admitted), since, until).any():
        raise DataError(
            f"The export ends on {last}, {(found.time - found.exported).days:,} days before {then}, so it cannot say "
            f"who is in hospital. Export again, or use --as-of {found.exported:%Y-%m-%dT%H:%M}. If it is complete, "
            "say until when with --data-end."
        )
    return found


def current_patients(timeline: Timeline, tasks: list[Task], cutoff: Cutoff) -> tuple[Timeline, AsOf]:
    """Of records read up to `cutoff`, those of the patients whom a task has a standing prediction for, and of everyone
    in hospital. All later work is for them alone."""
    as_of, timeline = _checked(timeline, cutoff), replace(timeline, data_end=cutoff.time)
    listed = np.zeros(len(timeline), bool)
    for task in tasks:
        reached = prediction_times(timeline, task, timeline.follow_up_end).stay
        listed[reached] |= active_predictions(timeline, task)[reached]
    if not listed.any():
        names = ", ".join(task.name for task in tasks)
        raise DataError(
            f"Nobody has a risk of {names} that stands on {moment(pd.Timestamp(as_of.time))}. Check the time, and that "
            "the export holds stays in progress. Patients in hospital are scored by the task ward-round."
        )
    kept = np.isin(timeline.patient, timeline.patient[listed | ~timeline.finished])
    return replace(timeline, records=narrowed(timeline.records, kept)), as_of


def holds_earlier_list(folder: Path, study: Study) -> bool:
    """Whether `--as-of` wrote this folder with these models. Nothing else is replaced unasked."""
    try:
        earlier = Study(folder)
    except StudyError:
        return False
    return earlier.manifest.as_of is not None and earlier.models_id == study.models_id
