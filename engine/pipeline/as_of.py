"""What `predict --as-of` adds: its time, the export's age at that time, the current patients, and the previous list."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from engine.clinic.present import HOME, current_stays
from engine.clock import now
from engine.cohort.active_predictions import active_predictions
from engine.cohort.prediction_times import prediction_times
from engine.cohort.timeline import Timeline
from engine.config.tasks import ROUND_HOUR, Task
from engine.errors import DataError, SettingsError, StudyError
from engine.inference.census import Census
from engine.progress import console
from engine.sources import Cutoff
from engine.sources.event_file import narrowed
from engine.sources.period import is_silence
from engine.study import files
from engine.study.manifest import AsOf
from engine.study.reader import Study
from engine.wording import moment

_CLOCKS_DIFFER = timedelta(hours=14)
"""By this much at most, where the records are in another time zone than this computer."""


def cutoff_of(given: object) -> Cutoff | None:
    """Parse `--as-of`. A date alone means that day's ward round."""
    if given is None:
        return None
    text = str(given).strip().upper()
    if text == "NOW":
        return Cutoff(datetime.now(UTC).replace(microsecond=0), present=True)
    with suppress(ValueError):
        return Cutoff(datetime.combine(date.fromisoformat(text), time(ROUND_HOUR)))
    try:
        at = datetime.fromisoformat(text)
        return Cutoff(at.astimezone(UTC) if at.tzinfo else at)
    except (ValueError, OverflowError):
        raise SettingsError(f"--as-of takes now, or a time such as 2026-06-05T06:00, and not “{given}”.") from None


def _as_of(timeline: Timeline, cutoff: Cutoff) -> AsOf:
    """Return the list's time and the export's. An export whose inpatients would long have gone home is refused."""
    provenance, at = timeline.records.provenance, cutoff.time
    if provenance.dates != "real":
        return AsOf(time=at, exported=at)
    as_of = AsOf(time=at, exported=min(timeline.data_end or datetime.fromisoformat(provenance.follow_up_end), at))
    then, last = (moment(pd.Timestamp(end)) for end in (as_of.time, as_of.exported))
    if at > now(provenance.time_zone) + _CLOCKS_DIFFER and as_of.stale:
        raise SettingsError(f"{then} is in the future, and the records end on {last}. Use --as-of now.")
    since, until = (np.array([end], "datetime64[us]") for end in (as_of.exported, as_of.time))
    if is_silence(np.sort(timeline.admitted), since, until).any():
        raise DataError(
            f"The export ends on {last}, {(as_of.time - as_of.exported).days:,} days before {then}, so it cannot say "
            f"who is in hospital. Export the table {timeline.records.tables['stay'].name} again, whole, or use --as-of "
            f"{as_of.exported:%Y-%m-%dT%H:%M}. If it is complete, say until when with --data-end."
        )
    return as_of


def current_patients(timeline: Timeline, tasks: list[Task], cutoff: Cutoff) -> tuple[Timeline, AsOf]:
    """Narrow records that were read up to `cutoff` to everyone in hospital, and the patients for whom a task has an
    active prediction. All later work is for them alone."""
    as_of, timeline = _as_of(timeline, cutoff), replace(timeline, data_end=cutoff.time)
    listed = np.zeros(len(timeline), bool)
    for task in tasks:
        if task.at_home:  # one who is in an emergency department has no risk, but is listed
            listed[current_stays(timeline, task, HOME)] = True
            continue
        reached = prediction_times(timeline, task, timeline.follow_up_end).stay
        listed[reached] |= active_predictions(timeline, task)[reached]
    if not listed.any():
        names = ", ".join(task.name for task in tasks)
        raise DataError(
            f"Nobody has a current risk of {names} on {moment(pd.Timestamp(as_of.time))}. Check the time, and that "
            "the export holds stays in progress. Patients in hospital are scored by the task ward-round."
        )
    kept = np.isin(timeline.patient, timeline.patient[listed | ~timeline.finished])
    return replace(timeline, records=narrowed(timeline.records, kept)), as_of


def previous_list(folder: Path) -> Study | None:
    """Return the list that `--as-of` wrote in this folder, if it holds one."""
    try:
        study = Study(folder)
    except StudyError:
        return None
    return study if study.manifest.as_of else None


def listed_yesterday(previous: Study, now: datetime) -> pd.DataFrame | None:
    """Return `Study.listed_yesterday` for a list that replaces one of the day before, or of the same day."""
    assert previous.manifest.as_of
    then = previous.manifest.as_of.time
    with suppress(StudyError):  # it is damaged, which `previous_census` has said
        if then.date() == now.date():
            return previous.listed_yesterday
        daily = [name for name, entry in previous.tasks.items() if entry.task.daily and entry.task.binary]
        if daily and then.date() + timedelta(days=1) == now.date():
            rows = pd.concat(previous.rows(name).assign(task=name, risk=previous.scores(name).risk) for name in daily)
            listed = rows[rows["prediction_time"] == then][["task", "stay", "risk"]]
            return listed.join(previous.stays[["subject_id", "hadm_id"]], on="stay").drop(columns="stay")
    return None


def census_beside(out: Path) -> Path:
    """Return where a morning without `--browse` keeps its census. It outlasts a file that is collected or renamed."""
    return out.with_name(f".{out.name}.census")


def previous_census(previous: Study | None, file: Path | None) -> Census | None:
    """Return the census of the previous list, or the one in `file`."""
    try:
        if previous and files.CENSUS in previous.manifest.files:
            return Census.read(previous.path(files.CENSUS))
        if previous:  # format 2 stored none
            return Census.take(previous.timeline, previous.timeline.follow_up_end, previous.stays["subject_id"])
        return Census.read(file) if file and file.exists() else None
    except (StudyError, ValueError, KeyError):
        console.print("The previous list is damaged, so this export is checked as on a first morning.")
        return None
