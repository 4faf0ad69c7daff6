"""What the tasks need to know about each stay."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import sparse

from engine.cohort.outputs import in_condition
from engine.config import Settings
from engine.config.definitions import Codes
from engine.schema import Kind, Records, as_in_stay

DAY, SECOND = np.timedelta64(1, "D"), np.timedelta64(1, "s")
FOREVER = np.datetime64("9999-12-31", "us")
ENDLESS = FOREVER - DAY
"""Follow-up without an end, which a stay in progress still outlasts."""


@dataclass(frozen=True)
class Timeline:
    """Arrays with one entry a stay, in the order of `records.stays`."""

    records: Records
    heart_failure_lists: Codes
    data_end: datetime | None = None
    reads_outside: bool = True
    sample: int | None = None

    @classmethod
    def of(cls, records: Records, settings: Settings) -> Self:
        return cls(records, settings.heart_failure, settings.data_end, settings.reads_outside, settings.sample)

    def __len__(self) -> int:
        return len(self.records.stays)

    def _times(self, column: str) -> np.ndarray:
        return self.records.stays[column].fillna(pd.Timestamp(FOREVER)).to_numpy("datetime64[us]")

    @cached_property
    def patient(self) -> np.ndarray:
        return pd.factorize(self.records.stays["subject_id"])[0]

    @cached_property
    def admitted(self) -> np.ndarray:
        return self._times("admit_time")

    @cached_property
    def discharged(self) -> np.ndarray:
        """FOREVER while in progress."""
        return self._times("discharge_time")

    @cached_property
    def ended(self) -> np.ndarray:
        """The discharge or the death, whichever came first."""
        ended: np.ndarray = np.minimum(self.discharged, self._times("death_time"))
        return ended

    @cached_property
    def died(self) -> np.ndarray:
        return self.records.stays["died"].to_numpy(bool)

    @cached_property
    def end_recorded(self) -> np.ndarray:
        """False where the discharge time only stands in for a missing one."""
        return ~self.records.stays["discharge_missing"].to_numpy(bool)

    @cached_property
    def continues(self) -> np.ndarray:
        """The stay is a hand-over: a transfer or return from leave that continues the one before."""
        return self.records.stays["continues"].to_numpy(bool)

    @cached_property
    def typed(self) -> np.ndarray:
        """The admission type is known: planned or unplanned."""
        return self.records.stays["unplanned"].notna().to_numpy(bool)

    @cached_property
    def unplanned(self) -> np.ndarray:
        return self.records.stays["unplanned"].fillna(False).to_numpy(bool)

    @cached_property
    def death_in_hospital(self) -> np.ndarray:
        """When the patient died in this stay or a later one, or NaT."""
        ends = pd.Series(self.ended).where(self.died)
        return ends.groupby(self.patient).transform("min").to_numpy("datetime64[us]")

    @cached_property
    def death(self) -> np.ndarray:
        """When the patient died, in hospital or not, or NaT."""
        anywhere = self.records.stays["patient_death"].to_numpy("datetime64[us]")
        return np.asarray(np.fmin(self.death_in_hospital, anywhere))

    @cached_property
    def dead(self) -> np.ndarray:
        """The patient has died, on a known day or not. One who is in hospital now is taken to be alive."""
        undated = self.records.stays["death_undated"].to_numpy(bool) & (
            self.ended[np.arange(len(self)) + self.remaining] < FOREVER
        )
        return np.asarray(~np.isnat(self.death) | undated)

    @cached_property
    def has_deaths_after_discharge(self) -> bool:
        return bool(self.records.stays["deaths_known_until"].notna().any())

    @cached_property
    def death_follow_up(self) -> np.ndarray:
        """For how long after each stay a death would have been recorded, or NaT.

        A shifted source follows deaths for a span after the patient's last stay. An earlier stay is granted that span
        and no more: any more would come from a later stay, and so only to those who survived."""
        provenance, until = self.records.provenance, self.records.stays["deaths_known_until"].to_numpy("datetime64[us]")
        if provenance.dates == "real":  # deaths that are known to the end of the records go as far as --data-end says
            until = np.where(until >= np.datetime64(provenance.follow_up_end), self.follow_up_end, until)
            return np.asarray(until - self.ended[self.last_part])
        latest = np.where(self.ended < FOREVER, self.ended, self.admitted)[np.arange(len(self)) + self.remaining]
        return np.asarray(until - latest)

    @cached_property
    def followed_until(self) -> np.ndarray:
        """The patient's last contact, or FOREVER if they are followed to the end of the records."""
        return self._times("followed_until")

    @cached_property
    def adult(self) -> np.ndarray:
        """The patient is known to be an adult."""
        return self.records.stays["adult"].fillna(False).to_numpy(bool)

    @cached_property
    def unclear_from(self) -> np.ndarray:
        """From when, in the stay or after it, the records leave the patient's course in doubt. FOREVER if never."""
        return self._times("unclear_from")

    @cached_property
    def admitted_by_date(self) -> bool:
        """Whether most admissions are only dates, which stand at the end of their day."""
        return bool(np.mean(self.admitted - self.admitted.astype("datetime64[D]") == DAY - SECOND) > 0.5)

    @cached_property
    def follow_up_end(self) -> np.datetime64:
        """On MIMIC's shifted calendar the end of data collection cannot be placed, so follow-up never ends."""
        if self.data_end:
            return min(np.datetime64(self.data_end, "us"), ENDLESS)
        latest = np.datetime64(self.records.provenance.follow_up_end, "us")
        return latest if self.records.provenance.dates == "real" else ENDLESS

    @cached_property
    def admissions_end(self) -> np.datetime64:
        """Until when another admission would have been recorded."""
        stopped = self.records.provenance.admissions_end
        return np.datetime64(stopped, "us") if stopped and not self.data_end else self.follow_up_end

    @cached_property
    def finished(self) -> np.ndarray:
        finished: np.ndarray = self.discharged <= self.follow_up_end
        return finished

    @cached_property
    def watched_until(self) -> np.ndarray:
        """How far the records follow each stay. With no end of follow-up, one in progress ends at its last event."""
        until, open_ = np.full(len(self), self.follow_up_end), np.flatnonzero(self.ended == FOREVER)
        if self.follow_up_end == ENDLESS and len(open_):
            in_stay = pc.field("code_id").isin(np.flatnonzero(self.records.codes["kind"] != "outside"))
            events = self.records.scan(
                ["stay", "known_time"], self.records.column("stay").isin(open_) & in_stay
            ).to_table()
            until[open_] = self.admitted[open_]
            np.maximum.at(until, events["stay"].to_numpy(), events["known_time"].to_numpy())
        return until

    def holding(self, kind: Kind, abnormal_only: bool = False) -> sparse.csr_array:
        """Return [stays, codes], positive where the stay has that code, for codes of one kind."""
        ids = np.flatnonzero(self.records.codes["kind"] == kind)
        wanted = (pc.field("code_id") >= ids.min(initial=2**30)) & (pc.field("code_id") <= ids.max(initial=-1))
        if abnormal_only:
            wanted &= pc.field("abnormal")
        events = self.records.scan(["stay", "code_id"], wanted).to_table()
        at = (events["stay"].to_numpy(), events["code_id"].to_numpy())
        return sparse.csr_array((np.ones(len(events), np.float32), at), shape=(len(self), len(self.records.codes)))

    @cached_property
    def diagnoses(self) -> sparse.csr_array:
        return self.holding("diagnosis")

    @cached_property
    def has_diagnoses(self) -> np.ndarray:
        return np.asarray(np.diff(self.diagnoses.indptr) > 0)

    @cached_property
    def fully_coded(self) -> np.ndarray:
        """The stay has diagnoses, and every one could be read."""
        return np.asarray(self.has_diagnoses & ~self.records.stays["codes_unclear"].to_numpy(bool))

    def first_later(self, stays: np.ndarray) -> np.ndarray:
        """Return when the first of the patient's later marked stays began, or FOREVER."""
        backwards = pd.Series(np.where(stays, self.admitted, FOREVER)[::-1]).groupby(self.patient[::-1])
        first = backwards.cummin().groupby(self.patient[::-1]).shift(fill_value=pd.Timestamp(FOREVER))
        return first.to_numpy("datetime64[us]")[::-1]

    def coded_with(self, condition: Codes) -> np.ndarray:
        return np.asarray(self.diagnoses @ in_condition(self.records.codes, condition) > 0)

    def before(self, stays: np.ndarray) -> np.ndarray:
        """Mark the stays that come after a marked stay of the same patient."""
        return np.asarray(pd.Series(stays).groupby(self.patient).cumsum().to_numpy() > stays)

    def noted(self, condition: Codes) -> np.ndarray:
        """Return when the patient's problem list, or a visit, first had the condition. FOREVER if never."""
        codes, first = self.records.codes, np.full(self.patient.max() + 1, FOREVER)
        ids = np.flatnonzero((codes["kind"] == "outside") & in_condition(as_in_stay(codes), condition))
        if self.reads_outside and len(ids):
            events = self.records.scan(["stay", "known_time"], pc.field("code_id").isin(ids)).to_table()
            np.minimum.at(first, self.patient[events["stay"].to_numpy()], events["known_time"].to_numpy())
        return np.asarray(first[self.patient])

    def known_at(self, condition: Codes, stays: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Mark the times, each in or after one of `stays`, at which the condition was known: from an earlier stay, from
        that one's codes once it has ended, or from outside."""
        coded, noted = self.coded_with(condition), self.noted(condition)[stays]
        coded_now = coded[stays] & (times >= self.discharged[stays])
        return np.asarray(self.before(coded)[stays] | coded_now | ((noted <= times) & (noted < FOREVER)))

    def known_by_end(self, condition: Codes) -> np.ndarray:
        return self.known_at(condition, np.arange(len(self)), self.discharged)

    def known_at_admission(self, condition: Codes) -> np.ndarray:
        return np.asarray(self.before(self.coded_with(condition)) | (self.noted(condition) <= self.admitted))

    @cached_property
    def heart_failure(self) -> np.ndarray:
        return self.coded_with(self.heart_failure_lists)

    @cached_property
    def heart_failure_at_admission(self) -> np.ndarray:
        return self.known_at_admission(self.heart_failure_lists)

    @cached_property
    def heart_failure_by_end(self) -> np.ndarray:
        return self.known_by_end(self.heart_failure_lists)

    @cached_property
    def fully_treated(self) -> np.ndarray:
        """The stay has a drug, an abnormal lab and a procedure, as the SeqGNN paper requires."""
        held = [self.holding("medication"), self.holding("lab", abnormal_only=True), self.holding("procedure")]
        treated: np.ndarray = np.all([np.diff(matrix.indptr) > 0 for matrix in held], axis=0)
        return treated

    @cached_property
    def remaining(self) -> np.ndarray:
        """How many later stays the patient has."""
        return np.searchsorted(self.patient, self.patient, side="right") - 1 - np.arange(len(self))

    @cached_property
    def next_admitted(self) -> np.ndarray:
        """When the patient's next stay began, or FOREVER."""
        return np.where(self.remaining > 0, np.roll(self.admitted, -1), FOREVER)

    def whereabouts(self, stays: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return where the patient was, if not at home, at each time after one of `stays`: "emergency department",
        "another hospital", or an empty string."""
        places, absences = np.full(len(stays), "", object), self.records.absences
        if absences is not None:
            asked = self.records.stays[["subject_id"]].iloc[stays].assign(time=times, row=np.arange(len(stays)))
            absences = absences.sort_values("since", kind="stable")
            furthest = absences["until"] == absences.groupby("subject_id")["until"].cummax()
            asked = asked.astype({"time": "datetime64[us]"}).sort_values("time")
            spans = pd.merge_asof(asked, absences[furthest], left_on="time", right_on="since", by="subject_id")
            within = spans[spans["time"] < spans["until"]]
            places[within["row"]] = within["place"]
        return places

    @cached_property
    def last_part(self) -> np.ndarray:
        """The stay in which each one's chain of hand-overs ends. For most that is itself."""
        last = np.flatnonzero(~np.append(self.continues[1:], False))
        return last[np.searchsorted(last, np.arange(len(self)))]

    @cached_property
    def returns(self) -> np.ndarray:
        """The patient has a later stay that is no hand-over."""
        return np.asarray(self.remaining[self.last_part] > 0)

    def returns_before(self, time: np.datetime64) -> np.ndarray:
        return np.asarray(self.returns & (np.roll(self.admitted, -1)[self.last_part] < time))

    def following(self, days: int | None, opens: np.ndarray | None = None) -> sparse.csr_array:
        """Return [stays, stays]: the patient's later stays that begin within `days` of a discharge, or of the time that
        each stay's window `opens`, or else the next one. A handed-over stay's parts count as one, on both sides."""
        opens = self.discharged if opens is None else opens
        last, whole = np.unique(self.last_part, return_inverse=True)
        remaining, begun = self.remaining[last], self.admitted[~self.continues]
        earlier, later, step = [], [], 1
        open_ = np.flatnonzero(remaining > 0)
        while len(open_) and (days is not None or step == 1):
            if days is not None:
                open_ = open_[begun[open_ + step] - opens[last[open_]] <= days * DAY]
            earlier.append(open_)
            later.append(open_ + step)
            open_, step = open_[remaining[open_ + step] > 0], step + 1
        at = [np.concatenate([np.empty(0, int), *parts]) for parts in (earlier, later)]
        returns = sparse.csr_array((np.ones(len(at[0]), np.float32), at), shape=(len(last), len(last)))
        return returns[whole][:, whole]
