"""The canonical tables, which every source is read into and everything else is built from."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

Kind = Literal["context", "diagnosis", "lab", "medication", "outside", "procedure", "vital"]
KINDS: tuple[Kind, ...] = get_args(Kind)
"""The kinds of concept, which are also the graph's relations, in the order that codes are sorted."""
MEASURED: tuple[Kind, ...] = ("lab", "vital")
"""The kinds whose events are results."""
BILLED_KINDS: tuple[Kind, ...] = ("diagnosis", "procedure")
"""Those that are coded once the stay has ended."""
OUTSIDE_NAME = " (between stays)"
"""Ends the name of every code of the kind "outside"."""
NO_FLAG = "None of the listed diagnoses"
"""The diagnosis of a mapped stay whose flags all say no, which would otherwise pass for one that is not yet coded."""
HOME_NAME, HOME_SYSTEM, HOME_DAYS_CODE = " (since discharge)", "home ", "home_days"
"""A study that predicts at home has further codes of that kind, whose names end and whose systems begin so, and one
context code for the days at home: see `graph/since_discharge.py`."""

Dates = Literal["real", "shifted", "absent"]
"""Shifted dates keep the spans between one patient's stays, but not the calendar. Absent ones keep only the spans
within a stay."""
StatedLack = Literal["dates", "deaths", "readmissions"]
"""What a mapping may say that its source cannot support."""
Lack = Literal[StatedLack, "stays"]
"""A registry also lacks stays. Each patient has a stand-in of no length, whose discharge is the baseline."""
Assumption = Literal["adults", "visits", "other-diagnoses"]
"""What a mapping may say to take for granted: that a stay without an age is an adult's, that an id which no stay has
is a visit's, and that a diagnosis which cannot be read is none that a task asks about."""
Unclear = Literal["plans", "diagnoses"]
"""What records may leave too unclear for the tasks that rest on it: which returns were planned, or how stays were
coded."""
ADULT = 16
SHIFTED_FROM = datetime(2100, 1, 1)
"""Dates count as shifted where most admissions lie past this one."""

TIME = pa.timestamp("us")

STAYS = pa.schema(
    [
        ("subject_id", pa.string()),  # ids are text, so that neither 64 bits nor leading zeros are lost
        ("hadm_id", pa.string()),
        ("admit_time", TIME),
        ("discharge_time", TIME),  # null while the stay is in progress
        ("discharge_missing", pa.bool_()),  # it ended, but when is not known: `discharge_time` is only a stand-in
        ("died", pa.bool_()),  # the stay is known to have ended in death; see `unclear` for whether it may have
        ("death_time", TIME),  # null unless the stay ended in death and the source gives the time
        ("patient_death", TIME),  # in hospital or not; the same on all the patient's stays, so it tells the future
        ("death_undated", pa.bool_()),  # the patient has died, but `patient_death` cannot say when; never null
        ("deaths_known_until", TIME),  # for this patient; null if the source has no deaths after discharge
        ("followed_until", TIME),  # the last contact; null if the patient is followed to the end of the records
        ("continues", pa.bool_()),  # a hand-over from the stay before, and so no readmission; never null
        ("age", pa.float32()),  # whole years at admission; 90 stands for 90 and over; null if unknown
        ("adult", pa.bool_()),  # this and the next: null if unknown; pandas' "boolean" in a frame
        ("unplanned", pa.bool_()),
        ("sex", pa.string()),  # "F", "M" or null
        ("admission_type", pa.string()),  # this and the next five: lower case, null if unknown
        ("admission_source", pa.string()),
        ("destination", pa.string()),
        ("race", pa.string()),
        ("insurance", pa.string()),
        ("language", pa.string()),
        ("site", pa.string()),  # the hospital, as the source writes it; null if unknown
        ("source_split", pa.string()),  # "train", "tuning" or "held_out" where the source has its own split
        ("codes_unclear", pa.bool_()),  # one of its diagnoses could not be read; never null
        ("unclear_from", TIME),  # from when, in this stay or after it, the patient's course is in doubt; null if never
        ("unclear", pa.string()),  # why, as a warning such as "outcome of the stay unknown"
    ]
)
"""Sorted by patient, then admission. A patient's stays never overlap. A stay's row number is its `stay`."""

CODES = pa.schema(
    [
        ("kind", pa.string()),
        ("system", pa.string()),  # "ICD9", "ICD10", "drug", "measure", "item", "context", or another vocabulary
        ("code", pa.string()),  # ICD without dots; a drug's ingredients; a measurement's key or id; a context fact
        ("unit", pa.string()),  # "" if none. One item in two units is two codes; letter case does not count.
        ("name", pa.string()),  # never null, and never dependent on which patients are in the data
    ]
)
"""Sorted by kind, system, code and lower-case unit. A code's row number is its `code_id`.

What was recorded outside every stay has codes of its own, so that it cannot pass for a stay's. Their kind is "outside",
and their system is the usual kind and system together, such as "lab measure". `as_in_stay` gives those back.
"""


def as_in_stay(codes: pd.DataFrame) -> pd.DataFrame:
    """Any table with a code's columns, with those from outside a stay as a stay would have them, and `outside`."""
    outside, system = codes["kind"] == "outside", codes["system"]
    given: pd.Series = system.astype("category")  # each is then rewritten once
    few: pd.Series = given.str.removeprefix(HOME_SYSTEM).astype("category")
    usual = codes.assign(
        kind=codes["kind"].mask(outside, few.str.replace(" .*", "", regex=True)),
        system=system.mask(outside, few.str.replace(r"^\w+ ", "", regex=True)),
        outside=outside,
    )
    if "name" not in codes:
        return usual
    return usual.assign(name=codes["name"].str.removesuffix(OUTSIDE_NAME).str.removesuffix(HOME_NAME))


def since_discharge(codes: pd.DataFrame) -> np.ndarray:
    """Mark the codes that only a prediction at home reads, in any table with a code's columns."""
    recorded = (codes["kind"] == "outside") & codes["system"].str.startswith(HOME_SYSTEM)
    return np.asarray(recorded | counts_home_days(codes), bool)


def counts_home_days(codes: pd.DataFrame) -> np.ndarray:
    """Mark the code for the days at home, which is an input but no entry of the record."""
    return np.asarray((codes["kind"] == "context") & (codes["code"] == HOME_DAYS_CODE), bool)


EVENTS = pa.schema(
    [
        ("stay", pa.int32()),
        ("code_id", pa.int32()),
        ("known_time", TIME),  # when the event became known, which may be after the discharge; never null
        ("value", pa.float32()),  # a finite numeric result, or null
        ("text", pa.string()),  # a result that is not a plain number, or a drug's dose and route; otherwise null
        ("low", pa.float32()),  # the reference range, where the source has one
        ("high", pa.float32()),
        ("abnormal", pa.bool_()),  # never null
        ("taken_time", TIME),  # when a result was taken; for other events, `known_time`. Never null, and never later.
        ("bound", pa.int8()),  # 1 if the result is above `value` (">35000"), -1 if below, else 0; never null
    ]
)
"""Sorted by stay, code_id, known_time, value and text, in row groups small enough to fetch one patient quickly.

A stay's own facts are events too, of kind and system "context". Known at admission: `age` (with a value), `sex:F`,
`admission_type:…` and `admission_source:…`. Known at discharge: `stay_days` (with a value) and `destination:…`.
A mapping's categories are of that kind too, in the system "category", with codes such as `nyha class: iii`.

An event from outside belongs to the patient's next stay, or, after their last one, to that. There it is known only
after the discharge, so only its copy is ever read. A visit is such an event, of the system "context visit": its code is
`emergency` or `clinic`, and its value is the number of such visits in the year up to it. Its text is "telephone",
"video" or "home" where its setting says so.
"""

ABSENCES = pa.schema([("subject_id", pa.string()), ("since", TIME), ("until", TIME), ("place", pa.string())])
"""The spans in which a patient was in no stay and yet not at home. They may overlap. `until` is not part of one."""

ROSTER = pa.schema(
    [
        ("subject_id", pa.string()),
        ("name", pa.string()),  # this and the next three: null if unknown
        ("record_number", pa.string()),
        ("ward", pa.string()),
        ("bed", pa.string()),
        ("fictional", pa.bool_()),  # the simulator wrote it
    ]
)
"""One row a patient, for display only. Any further columns, such as a telephone number, follow as text under their own
headers."""
SEVERAL = "; "
"""Parts the values of a further column, where a patient's rows give more than one."""


@dataclass(frozen=True)
class Finding:
    """How often one rule for untidy records applied."""

    table: str
    issue: str
    """What was found, such as "Discharge before admission"."""
    rule: str
    """What was done about it, as a sentence."""
    rows: int
    set_aside: bool
    """Whether those rows are left out of the canonical tables."""


@dataclass(frozen=True)
class Provenance:
    """Where records came from, and what reading them found."""

    source: str
    """The layout's name, such as "MIMIC-IV"."""
    synthetic: bool
    fingerprints: dict[str, str]
    """The SHA-256 of each file read, by its path within the data folder."""
    findings: list[Finding]
    absent_tables: list[str]
    follow_up_end: str
    """When the records end, in ISO form. No lone date moves it. It has a meaning only where the dates are real."""
    dates: Dates = "real"
    ignored_files: list[str] = field(default_factory=list)
    """Data files that no table was read from, by their path within the data folder."""
    ignored_columns: dict[str, list[str]] = field(default_factory=dict)
    """By table."""
    lacks: list[Lack] = field(default_factory=list)
    unmapped: list[str] = field(default_factory=list)
    """Sentences on the values that a mapping does not list, and on those it lists in vain."""
    unclear: dict[Unclear, str] = field(default_factory=dict)
    """The refusal for the tasks that rest on each. It quotes the records' commonest unknown codes."""
    admissions_end: str | None = None
    """The last admission, in ISO form, if that is well before `follow_up_end`. No later return would be recorded."""
    time_zone: str | None = None
    """The zone of every time here. None if neither the records nor the user gave one."""

    @property
    def is_registry(self) -> bool:
        return "stays" in self.lacks


@dataclass(frozen=True)
class SourceTable:
    """The table of an export that one sort of record was read from."""

    name: str
    rows: int = 0
    """For a table of events: those that were read. `unlinked` of them have the id of no stay and no visit."""
    unlinked: int = 0


@dataclass(frozen=True)
class Records:
    """One data set in canonical form. Events stay on disk, because there may be hundreds of millions."""

    stays: pd.DataFrame
    codes: pd.DataFrame
    events_file: Path
    provenance: Provenance
    derived: Mapping[str, pc.Expression] = field(default_factory=dict)
    """How to get the columns of `EVENTS` that the file, being of an older format, does not hold."""
    impossible: pd.DataFrame | None = None
    """The `stay`, `code_id` and `known_time` of each result set aside as impossible. A study does not store them."""
    roster: pd.DataFrame | None = None
    """As read beside the records. A study gives it as `Study.roster`, and never here."""
    tables: Mapping[str, SourceTable] = field(default_factory=dict)
    """By kind of event, and for "stay", "death" and "visit". A study does not store them."""
    absences: pd.DataFrame | None = None
    """`ABSENCES`. Studies of formats 1 and 2 have none."""

    def column(self, name: str) -> pc.Expression:
        return self.derived.get(name, pc.field(name))

    def opened(self) -> ds.Fragment:
        return next(ds.dataset(self.events_file).get_fragments())

    def reader(self) -> Callable[[int, int], pa.Table]:
        """`events`, for many reads in a row. In a large file, finding some stays takes as long as reading them."""
        whole = self.opened()
        about = whole.metadata
        groups = [number for number in range(about.num_row_groups) if about.row_group(number).num_rows]
        firsts = [about.row_group(number).column(0).statistics.min for number in groups]

        def read(start: int, stop: int) -> pa.Table:
            wanted = groups[max(bisect_left(firsts, start) - 1, 0) : bisect_left(firsts, stop)]
            return self._scanner(whole.subset(row_group_ids=wanted), None, self._within(start, stop)).to_table()

        return read

    def scan(self, columns: list[str] | None = None, where: pc.Expression | None = None) -> ds.Scanner:
        """The events, in order. `where` names its columns through `column`."""
        return self._scanner(self.opened(), columns, where)

    def events(self, start: int, stop: int, columns: list[str] | None = None) -> pa.Table:
        """The events of stays `start` up to, but not including, `stop`."""
        return self.scan(columns, self._within(start, stop)).to_table()

    def _within(self, start: int, stop: int) -> pc.Expression:
        return (self.column("stay") >= start) & (self.column("stay") < stop)

    def _scanner(self, file: ds.Fragment, columns: list[str] | None, where: pc.Expression | None) -> ds.Scanner:
        return file.scanner(columns={name: self.column(name) for name in columns or EVENTS.names}, filter=where)
