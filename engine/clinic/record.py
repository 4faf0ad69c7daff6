"""A patient's record as a clinician reads it: the stays, the labs, and what changed between two stays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from engine.clinic.calendar import DATED, Calendar
from engine.graph.vocabulary import code_keys
from engine.schema import MEASURED, OUTSIDE_NAME, as_in_stay
from engine.study.reader import Study
from engine.terminology.icd import has_twin
from engine.wording import counted
from engine.wording.plain import person, results


@dataclass(frozen=True)
class PatientRecord:
    stays: pd.DataFrame
    """Rows of `study.stays`, indexed by stay, with each stay's `number`."""
    events: pd.DataFrame
    calendar: Calendar = DATED

    @cached_property
    def merged(self) -> pd.DataFrame:
        """The events, with those from `outside` a stay under the kind, name and key that a stay would give them."""
        events = as_in_stay(self.events)
        return events.assign(key=code_keys(events))

    def known_at(self, time: pd.Timestamp) -> "PatientRecord":
        """Return the record without anything that was learned later, such as how a stay in progress would end.

        What is filed with a stay yet to begin would tell of that stay. It goes where an export cut then would have it:
        after the last stay, as from outside."""
        stays, events = stays_at(self.stays, time), self.events[self.events["known_time"] <= time]
        if len(stays) and (is_ahead := events["stay"] > stays.index[-1]).any():
            ahead = events[is_ahead & (events["kind"] != "outside")]
            ahead = ahead.assign(
                kind="outside", system=ahead["kind"] + " " + ahead["system"], name=ahead["name"] + OUTSIDE_NAME
            )
            events = pd.concat([events.drop(ahead.index), ahead.assign(key=code_keys(ahead))]).sort_index()
            events = events.assign(stay=events["stay"].clip(upper=stays.index[-1]))
        return PatientRecord(stays, events, self.calendar)


def numbered_stays(study: Study, stays: range) -> pd.DataFrame:
    return study.stays.iloc[stays.start : stays.stop].assign(number=range(1, len(stays) + 1))


def stays_at(stays: pd.DataFrame, time: pd.Timestamp) -> pd.DataFrame:
    """Return the stays that had begun by a time, without the ending of any that was still in progress."""
    begun = stays[stays["admit_time"] <= time]
    over = begun["discharge_time"] <= time
    ending = {column: begun[column].where(over) for column in ("discharge_time", "death_time", "destination")}
    ending |= {column: begun[column] & over for column in ("died", "discharge_missing")}
    death = begun["patient_death"].where(begun["patient_death"] <= time)
    return begun.assign(**ending, patient_death=death, death_undated=False)


def whole_stay(stays: pd.DataFrame, stay: int) -> pd.DataFrame:
    """Return a stay with those that it was handed over from and to."""
    admission = (~stays["continues"]).cumsum()
    return stays[admission == admission.get(stay)]


def _leaving(destination: str) -> str:
    """Return a destination as a phrase. Some sources give a place, and some a whole phrase already."""
    if destination.startswith(("discharged", "left", "admitted", "transferred")):
        return destination
    if destination in ("other", "other external", "other internal"):
        return "discharged elsewhere"
    return f"discharged {'' if destination.startswith('against') else 'to '}{destination}"


def stay_story(stay: pd.Series, calendar: Calendar = DATED) -> str:
    """Describe a stay, as in "Admitted 4 May 2150, unplanned, 6 days, discharged to home"."""
    unplanned = pd.notna(stay["unplanned"]) and stay["unplanned"]
    how = "handed over from the stay before" if stay["continues"] else "unplanned" if unplanned else ""
    parts = [f"Admitted {calendar.day(stay['admit_time'])}" if calendar.dated else "No dates recorded", how]
    if stay["discharge_missing"]:
        parts.append("discharge not recorded")
    elif pd.notna(stay["discharge_time"]):
        days = round((stay["discharge_time"] - stay["admit_time"]) / pd.Timedelta(days=1))
        parts.append(counted(days, "day") if days else "under a day")
    if stay["died"]:
        parts.append("died in hospital")
    elif pd.isna(stay["discharge_time"]):
        parts.append("in hospital at this time")
    elif pd.notna(stay["destination"]):
        parts.append(_leaving(stay["destination"]))
    return ", ".join(filter(None, parts))


def stay_sentence(stay: pd.Series, calendar: Calendar) -> str:
    name = calendar.stay(stay["number"])
    return name if calendar.baseline else f"{name} · {stay_story(stay, calendar)}"


def introduction(stays: pd.DataFrame, at: int, calendar: Calendar = DATED) -> str:
    """Describe the patient and one of their stays, and any death that came after it."""
    stay = stays.iloc[at - stays.index[0]]
    ending = ""
    if calendar.baseline:
        death = f"Died on {calendar.day(stay['patient_death'])}" if pd.notna(stay["patient_death"]) else ""
        return " · ".join(filter(None, [person(stay["age"], stay["sex"]), death]))
    if pd.notna(stay["patient_death"]) and not stay["died"]:
        where = f"during stay {len(stays)}" if stays["died"].iloc[-1] else "after discharge"
        ending = f"Died {calendar.day(stay['patient_death'])}, {where}" if calendar.dated else "Died after this stay"
    elif stay["death_undated"]:
        ending = "Recorded as dead, on an unknown day"
    return " · ".join(filter(None, [person(stay["age"], stay["sex"]), stay_sentence(stay, calendar), ending]))


@dataclass(frozen=True)
class StayChanges:
    """What changed from one stay to the next."""

    interval: str
    """A sentence on what lies between them."""
    listed: dict[str, list[str]]
    """Names of concepts by heading, such as "New diagnoses". No list is empty."""
    labs: pd.DataFrame
    """`name`, `before` and `now` for the last result of each stay, the largest move first."""
    recoded: bool
    """Whether the two stays use different code systems, so that a diagnosis without a known twin may look new."""


def _interval(pair: pd.DataFrame) -> str:
    before, now = pair.iloc[0], pair.iloc[1]
    if now["continues"]:
        return "This stay was handed over from the last, and is no readmission."
    if before["discharge_missing"] or pd.isna(before["discharge_time"]):
        return "The last stay's discharge is not recorded."
    days = (now["admit_time"] - before["discharge_time"]).days
    return f"{counted(days, 'day') if days > 0 else 'Under a day'} between the stays."


def _only_in(stay: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Return the concepts of one stay that the other lacks. An ICD-9 code and its ICD-10 twin are one diagnosis."""
    unmatched = stay[~stay.index.isin(other.index)]
    return unmatched[~has_twin(unmatched, other)]


def changes(record: PatientRecord, stay: int) -> StayChanges | None:
    """Compare a stay with the one before it, if any. While it is in progress nothing counts as gone."""
    if stay - 1 not in record.stays.index:
        return None
    latest = record.events.sort_values("taken_time", kind="stable").drop_duplicates(["stay", "key"], keep="last")
    before, now = (latest[latest["stay"] == compared].set_index("key") for compared in (stay - 1, stay))
    new, gone = _only_in(now, before), _only_in(before, now)
    if pd.isna(record.stays["discharge_time"][stay]):
        gone = gone.iloc[:0]
    # A stay without any diagnosis or any drug is not yet coded or lacks those records, so it cannot be compared.
    lacking = {"diagnosis", "medication"} - (set(before["kind"]) & set(now["kind"]))
    new, gone = (table[~table["kind"].isin(lacking)] for table in (new, gone))
    groups = {
        "New diagnoses": (new, "diagnosis"),
        "New drugs": (new, "medication"),
        "New procedures": (new, "procedure"),
        "Diagnoses not coded this time": (gone, "diagnosis"),
        "Drugs not ordered this time": (gone, "medication"),
    }
    listed = {heading: sorted(table["name"][table["kind"] == kind]) for heading, (table, kind) in groups.items()}
    systems = [set(table["system"][table["kind"] == "diagnosis"]) for table in (before, now)]
    return StayChanges(
        interval=_interval(record.stays.loc[[stay - 1, stay]]),
        listed={heading: names for heading, names in listed.items() if names},
        labs=_moved_labs(before, now),
        recoded=all(systems) and systems[0] != systems[1],
    )


def between_stays(record: PatientRecord, stay: int) -> dict[str, list[str]]:
    """List what was recorded outside hospital since the stay before, or after a last stay, by day, latest first."""
    events = record.merged[record.merged["outside"] & (record.merged["stay"] == stay)]
    events = events.sort_values(["kind", "name"]).assign(day=events["taken_time"].dt.normalize())
    entries = (events["name"] + " " + results(events).where(events["kind"].isin(MEASURED), "")).str.strip()
    days = sorted(set(events["day"]), reverse=True)
    return {record.calendar.day(day): list(dict.fromkeys(entries[events["day"] == day])) for day in days}


def _numeric_labs(events: pd.DataFrame) -> pd.DataFrame:
    return events[(events["kind"].isin(MEASURED)) & events["value"].notna()]


def _scale(labs: pd.DataFrame) -> pd.Series:
    """Return the width of each reference range, which makes labs comparable, or else a cautious guess at it."""
    width = labs["high"] - labs["low"]
    return width.where(width > 0, 4 * labs["value"].abs().clip(lower=1e-6))


def _moved_labs(before: pd.DataFrame, now: pd.DataFrame) -> pd.DataFrame:
    before, now = _numeric_labs(before).align(_numeric_labs(now), join="inner", axis=0)
    move = (now["value"] - before["value"]).abs() / _scale(now)
    table = pd.DataFrame({"name": now["name"], "before": results(before), "now": results(now), "move": move})
    return table[move > 0].sort_values("move", ascending=False).drop(columns="move").reset_index(drop=True)


def lab_names(record: PatientRecord, stay: int) -> dict[str, str]:
    """Name the numeric labs, by key: first those that are often measured and furthest out of range in this stay."""
    labs = _numeric_labs(record.merged)
    beyond = np.fmax(labs["low"] - labs["value"], labs["value"] - labs["high"]) / _scale(labs)
    labs = labs.assign(beyond=beyond.where(labs["stay"] == stay).fillna(0).clip(0, 1))
    table = labs.groupby("key").agg(
        name=("name", "first"), unit=("unit", "first"), code=("code", "first"), beyond=("beyond", "max")
    )
    table = table.assign(
        count=labs["key"].value_counts(), usual=lambda table: table["count"] >= table["count"].median()
    )
    table = table.sort_values(["usual", "beyond", "count"], ascending=False, kind="stable")
    names = table["name"] + (", " + table["unit"]).where(table["unit"] != "", "")
    names = names.mask(names.duplicated(keep=False), names + ", item " + table["code"])
    return dict(zip(names.index, names, strict=True))


def lab_results(record: PatientRecord, key: str) -> pd.DataFrame:
    """Return one lab's numeric results in the order taken, each with its `result` in words."""
    labs = _numeric_labs(record.merged[record.merged["key"] == key]).sort_values("taken_time")
    return labs.assign(result=results(labs))
