"""One stay and the days at home after it, with their risks and contacts, for one timeline."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from engine.clinic.contacts import contacts_in
from engine.clinic.focus import Focus
from engine.clinic.present import binary_tasks, present_of
from engine.clinic.record import whole_stay
from engine.config.tasks import HOME_DAYS, Task

READMITTED, DIED = "Readmitted", "Died"
_PHASES = ("daily", "discharge", "daily at home")


@dataclass(frozen=True)
class Episode:
    risks: dict[Task, pd.DataFrame]
    """`Focus.risks_in_stay` in hospital, at discharge and at home, for those of the three that the study has."""
    admitted: pd.Timestamp
    discharged: pd.Timestamp
    """NaT while in hospital."""
    marks: pd.DataFrame
    """The `time` and `kind` of each contact at home, and of a readmission or a death."""
    end: pd.Timestamp


def _joined_risks(focus: Focus) -> dict[Task, pd.DataFrame]:
    """Return the risks of a daily task, the chosen one if it is daily, with those of the same outcome at other times.
    Without one, a study that has a present gives the chosen risk at discharge."""
    study = focus.study
    tasks = [study.task(name).task for name in dict.fromkeys([focus.task, *binary_tasks(study)])]
    rows = {task: focus.risks_in_stay(task.name) for task in tasks if task.binary and task.at in _PHASES}
    tasks = [task for task in rows if len(rows[task])]
    alone = [task for task in tasks if task.name == focus.task and not task.horizons and present_of(study) is not None]
    leads = [task for task in tasks if task.daily] or alone
    outcome = [(lead.events, lead.codes, lead.days) for lead in leads[:1]]
    by_phase = {task.at: task for task in tasks[::-1] if (task.events, task.codes, task.days) in outcome}
    return {by_phase[phase]: rows[by_phase[phase]] for phase in _PHASES if phase in by_phase}


def _marks(focus: Focus, stay: pd.Series) -> pd.DataFrame:
    """Return what the reader may know of the days at home after a stay's last part, up to a readmission or a death."""
    stays, left = focus.record.stays, stay["discharge_time"]
    endings = {READMITTED: stays["admit_time"][stays["admit_time"] > left].min(), DIED: stay["patient_death"]}
    ending = pd.DataFrame({"time": pd.to_datetime(list(endings.values())), "kind": list(endings)})
    ending = ending.dropna().sort_values("time").head(1)
    contacts = contacts_in(focus.record.events)[["time", "kind"]]
    marks = pd.concat([contacts[contacts["time"] > left], ending])
    until = np.min([left.normalize() + pd.Timedelta(days=HOME_DAYS + 1), *ending["time"]])
    return marks[marks["time"] <= min(until, present_of(focus.study) or until)]


def episode_of(focus: Focus) -> Episode | None:
    """Return the stay in focus with its days at home, or None if no risk runs through it."""
    if not (risks := _joined_risks(focus)):
        return None
    parts = whole_stay(focus.record.stays, focus.stay)
    last, present = parts.iloc[-1], present_of(focus.study)
    left = parts["discharge_time"].mask(parts["discharge_missing"]).iloc[-1]
    is_followed = pd.notna(left) and focus.calendar.dated
    marks = _marks(focus, last) if is_followed else pd.DataFrame(columns=["time", "kind"])
    times = [left, *marks["time"], *(rows["prediction_time"].max() for rows in risks.values())]
    if is_followed and present and focus.hindsight and not marks["kind"].isin([READMITTED, DIED]).any():
        times += [present] if (present - left).days <= HOME_DAYS else []
    return Episode(risks, parts["admit_time"].iloc[0], left, marks, max(filter(pd.notna, times)))
