"""What an export said of each patient at one time. A morning keeps its census, and the next is compared with it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from engine.cohort.timeline import DAY, Timeline
from engine.schema import BILLED_KINDS, Records, as_in_stay, since_discharge
from engine.study.files import write_table

EVENT_SORTS = ("diagnosis", "procedure", "medication", "lab", "vital", "visit")
"""The sorts of record that an export keeps in tables of their own, beside its stays and deaths."""
_CODING = 14 * DAY
"""Billing codes count as known at discharge, but an export that is taken this soon after it may not have them."""


def sorts_of(codes: pd.DataFrame) -> pd.Categorical:
    """Return each code's sort of record, whether it is from a stay or from outside. A stay's own facts have none."""
    usual = as_in_stay(codes[["kind", "system"]])
    return pd.Categorical(usual["kind"].mask(usual["system"] == "visit", "visit")).set_categories(EVENT_SORTS)


def events_of(records: Records, stays: np.ndarray | None = None) -> pd.DataFrame:
    """Return the `stay`, `known_time` and `sort` of the events of some stays, or of all, and if each is `outside`."""
    chosen = None if stays is None else records.column("stay").isin(stays)
    events: pd.DataFrame = records.scan(["stay", "code_id", "known_time"], chosen).to_table().to_pandas()
    code_id = events.pop("code_id").to_numpy()
    outside = (records.codes["kind"] == "outside").to_numpy()
    exported = ~since_discharge(records.codes)[code_id]
    events, code_id = events.loc[exported], code_id[exported]
    return events.assign(sort=sorts_of(records.codes)[code_id], outside=outside[code_id]).dropna(subset="sort")


def patient_keys(ids: pd.Series) -> np.ndarray:
    """Return a hash of each patient id, which is all that a stored census knows a patient by."""
    return np.asarray(pd.util.hash_array(ids.to_numpy(object), categorize=False))


def patients_at(timeline: Timeline, time: np.datetime64) -> pd.DataFrame:
    """Return, by key, each patient who had been admitted by `time`: their `subject_id`, when they were `first_admitted`
    and `last_admitted`, when they were `last_seen` in hospital, and whether they were `dead`."""
    begun = timeline.admitted <= time
    last = np.flatnonzero(begun & ((timeline.remaining == 0) | ~np.roll(begun, -1)))
    first = np.searchsorted(timeline.patient, timeline.patient[last])
    ids = timeline.records.stays["subject_id"].iloc[last]
    patients = {
        "subject_id": ids.array,
        "first_admitted": timeline.admitted[first],
        "last_admitted": timeline.admitted[last],
        "last_seen": np.minimum(timeline.ended[last], time),
        "dead": timeline.dead[last] & ~(timeline.death[last] > time),
    }
    return pd.DataFrame(patients, pd.Index(patient_keys(ids), name="key"))


def rows_at(timeline: Timeline, events: pd.DataFrame, time: np.datetime64) -> pd.DataFrame:
    """Return, by key, each patient's stays and their events of each sort, from their first admission up to `time`."""
    first = np.flatnonzero(np.diff(timeline.patient, prepend=-1))
    patient, known = timeline.patient[events["stay"]], events["known_time"].to_numpy()
    until = np.where(events["sort"].isin(BILLED_KINDS), time - _CODING, time)
    counted = (known >= timeline.admitted[first][patient]) & (known <= until)
    cell = (patient * len(EVENT_SORTS) + events["sort"].cat.codes.to_numpy())[counted]
    counts = np.bincount(cell, minlength=len(first) * len(EVENT_SORTS)).reshape(len(first), -1)
    keys = patient_keys(timeline.records.stays["subject_id"].iloc[first])
    stays = np.bincount(timeline.patient, timeline.admitted <= time)
    return pd.DataFrame(counts, keys, list(EVENT_SORTS)).assign(stay=stays)


@dataclass(frozen=True)
class Census:
    time: np.datetime64
    patients: pd.DataFrame
    """The columns of `patients_at`, and those of `rows_at` for the patients whose rows were counted."""
    accepted: list[str] = field(default_factory=list)
    """What each mismatch was about that the morning was scored in spite of."""

    @classmethod
    def take(cls, timeline: Timeline, time: np.datetime64, ids: pd.Series) -> Self:
        """Take the census of stored records. Only the patients with these `ids` have their rows counted."""
        chosen = timeline.records.stays["subject_id"].isin(ids).to_numpy()
        rows = rows_at(timeline, events_of(timeline.records, np.flatnonzero(chosen)), time)
        return cls(time, patients_at(timeline, time).join(rows[rows.index.isin(patient_keys(ids))]))

    @classmethod
    def read(cls, file: Path) -> Self:
        patients = pd.read_parquet(file)
        return cls(np.datetime64(patients.attrs["time"], "us"), patients.set_index("key"), patients.attrs["accepted"])

    def write(self, file: Path) -> None:
        patients = self.patients.drop(columns="subject_id").reset_index()
        patients.attrs = {"time": str(self.time), "accepted": self.accepted}
        write_table(file, patients)
