"""What the tasks need to know about each stay."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import sparse

from engine.cohort.outputs import in_condition
from engine.config import Settings
from engine.schema import Kind, Records

ADULT = 16
FOREVER = np.datetime64("9999-12-31", "us")
ENDLESS = FOREVER - np.timedelta64(1, "D")
"""Follow-up without an end, which a stay in progress still outlasts."""


@dataclass(frozen=True)
class Timeline:
    """Arrays with one entry a stay, in the order of `records.stays`."""

    records: Records
    settings: Settings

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
    def adult(self) -> np.ndarray:
        """A stay of unknown age counts as an adult's, since an export need not give ages."""
        return ~(self.records.stays["age"] < ADULT).to_numpy(bool)

    @cached_property
    def follow_up_end(self) -> np.datetime64:
        """On MIMIC's shifted calendar the end of data collection cannot be placed, so follow-up never ends."""
        if self.settings.data_end:
            return min(np.datetime64(self.settings.data_end, "us"), ENDLESS)
        latest = np.datetime64(self.records.provenance.follow_up_end, "us")
        return latest if self.records.provenance.dates == "real" else ENDLESS

    @cached_property
    def finished(self) -> np.ndarray:
        finished: np.ndarray = self.discharged <= self.follow_up_end
        return finished

    def holding(self, kind: Kind, abnormal_only: bool = False) -> sparse.csr_array:
        """[stays, codes]: positive where the stay has that code, for codes of one kind."""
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
    def heart_failure_codes(self) -> np.ndarray:
        icd9, icd10 = self.settings.heart_failure_icd9, self.settings.heart_failure_icd10
        return in_condition(self.records.codes, tuple(icd9), tuple(icd10))

    @cached_property
    def heart_failure(self) -> np.ndarray:
        coded: np.ndarray = self.diagnoses @ self.heart_failure_codes > 0
        return coded

    @cached_property
    def heart_failure_so_far(self) -> np.ndarray:
        """Heart failure is coded in this stay or an earlier one."""
        return pd.Series(self.heart_failure).groupby(self.patient).cummax().to_numpy(bool)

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

    def following(self, days: int | None) -> sparse.csr_array:
        """[stays, stays]: the patient's later stays that begin within `days` of a discharge, or else the next one."""
        stay, later, step = [], [], 1
        open_ = np.flatnonzero(self.remaining > 0)
        while len(open_) and (days is not None or step == 1):
            if days is not None:
                open_ = open_[self.admitted[open_ + step] - self.discharged[open_] <= np.timedelta64(days, "D")]
            stay.append(open_)
            later.append(open_ + step)
            open_, step = open_[self.remaining[open_] > step], step + 1
        at = [np.concatenate([np.empty(0, int), *parts]) for parts in (stay, later)]
        return sparse.csr_array((np.ones(len(at[0]), np.float32), at), shape=(len(self), len(self)))
