"""Lay a hospital out as a clinic's own export, holding only what was known when it was taken."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from engine.simulator.charts import Events, Item, StayCharts
from engine.simulator.columns import ICD_VERSION, TURNAROUND, labels, numbers, texts, times, titles
from engine.simulator.hospital import Visits
from engine.simulator.sampler import Array, State
from engine.simulator.variables import Code, Drug, Lab

WARD_BEDS = 30
_WOMEN = "Ada Bea Cleo Dora Edie Flora Greta Hana Ines June Kira Lena Mina Nora Opal Pia Rosa Suki Tess Vera"
_MEN = "Abe Bert Cyril Dev Emil Felix Gus Hugo Ivan Joel Kofi Leon Milo Ned Omar Piet Rafi Sami Theo Vic"
_FAMILY = (
    "Example Sample Placeholder Fictional Madeup Notreal Testcase Specimen Imaginary Pretend Invented Simulated "
    "Synthetic Mockup Standin Makebelieve Hypothetical Figment Unreal Demo Prototype Notional Fabled"
)
"""Names that nobody could take for real."""


def code_names(chart: StayCharts) -> dict[str, pa.Table]:
    named = {"diagnosis_names": chart.diagnoses.catalogue, "procedure_names": chart.procedures.catalogue}
    return {name: titles(codes, "name") for name, codes in named.items()}


@dataclass(frozen=True)
class ClinicExport:
    """The export of some stays, as it would be `taken` at one minute."""

    stays: State
    taken: int

    def records(self, chart: StayCharts, vitals: Events[Lab], visits: Visits) -> dict[str, pa.Table]:
        stays, seen = self.stays, visits.time <= self.taken
        dead = stays["death"] <= self.taken
        return {
            "stays": self._stays(),
            "deaths": pa.table({"patient_id": stays["patient"][dead], "death_time": times(stays["death"][dead])}),
            "encounters": pa.table(
                {
                    "patient_id": stays["patient"][visits.stay[seen]],
                    "time": times(visits.time[seen]),
                    "setting": texts(["clinic", "emergency"], visits.emergency[seen].astype(np.int8)),
                }
            ),
            "diagnoses": pa.concat_tables(
                [self._codes(chart.diagnoses, True), *(self._codes(listed, False) for listed in visits.problems)]
            ),
            "procedures": self._codes(chart.procedures, True).drop_columns("time"),
            "medications": pa.concat_tables(map(self._drugs, [chart.drugs, *visits.drugs])),
            "labs": pa.concat_tables(map(self._results, [chart.labs, *visits.labs])),
            "vitals": pa.concat_tables(map(self._results, [vitals, *visits.vitals])).select(
                ["patient_id", "stay_id", "time", "test", "value", "unit"]
            ),
        }

    def admissions(self) -> pd.DataFrame:
        """Return the stays begun so far, with the columns that `roster` needs."""
        stays = self.stays
        table = pd.DataFrame({name: stays[name] for name in ("patient", "female", "admitted", "discharged")})
        table = table.assign(service=labels(stays, "ward"), in_progress=stays["discharged"] > self.taken)
        return table[stays["admitted"] <= self.taken]

    def _stays(self) -> pa.Table:
        stays = self.stays
        ended = stays["discharged"] <= self.taken
        return pa.table(
            {
                "patient_id": stays["patient"],
                "stay_id": stays["stay"],
                "admit_time": times(stays["admitted"]),
                "discharge_time": times(stays["discharged"], ended),
                "died": (stays["died"] & ended).astype(np.int8),
                "age": stays["age"].astype(np.int64),
                "sex": np.where(stays["female"], "F", "M"),
                "admission_type": labels(stays, "admission_type"),
                "admission_source": labels(stays, "admission_location"),
                "destination": pa.array(labels(stays, "discharge_location"), mask=~ended),
                **{group: labels(stays, group) for group in ("race", "insurance", "language")},
            }
        ).filter(stays["admitted"] <= self.taken)

    def _known(self, events: Events[Item], known: Array) -> tuple[Array, dict[str, Array | pa.Array]]:
        """Return the events known by now, in order, and their ids. Those outside a stay have no stay id."""
        stays = self.stays
        first_row = np.searchsorted(stays["patient"], stays["patient"])
        registered = stays["admitted"][first_row] <= self.taken
        rows = np.flatnonzero((known <= self.taken) & registered[events.stay])
        rows = rows[np.lexsort((events.time[rows], events.stay[rows]))]
        stay, time = events.stay[rows], events.time[rows]
        outside = (time < stays["admitted"][stay]) | (time > stays["discharged"][stay])
        return rows, {"patient_id": stays["patient"][stay], "stay_id": pa.array(stays["stay"][stay], mask=outside)}

    def _codes(self, events: Events[Code], billed: bool) -> pa.Table:
        rows, ids = self._known(events, self.stays["coded"][events.stay] if billed else events.time)
        return pa.table(
            ids
            | {
                "time": pa.nulls(len(rows), pa.string()) if billed else times(events.time[rows]),
                "icd_code": texts([code.code for code in events.catalogue], events.entry[rows]),
                "icd_version": np.full(len(rows), ICD_VERSION),
            }
        )

    def _drugs(self, events: Events[Drug]) -> pa.Table:
        rows, ids = self._known(events, events.time)
        columns: Sequence[Sequence[str]] = list(zip(*events.catalogue, strict=True))
        order = {
            name: texts(column, events.entry[rows])
            for name, column in zip(("drug", "dose", "unit", "route"), columns, strict=True)
        }
        return pa.table(ids | {"time": times(events.time[rows])} | order)

    def _results(self, events: Events[Lab]) -> pa.Table:
        assert events.value is not None
        _, test, category, unit, lower, upper = zip(*events.catalogue, strict=True)
        stored = events.time + np.array([TURNAROUND.get(name, 0) for name in category])[events.entry]
        rows, ids = self._known(events, stored)
        entry = events.entry[rows]
        return pa.table(
            ids
            | {
                "time": times(events.time[rows]),
                "result_time": times(stored[rows]),
                "test": texts(test, entry),
                "value": numbers(events.value[rows]),
                "unit": texts(unit, entry),
                "low": texts([f"{bound:g}" for bound in lower], entry),
                "high": texts([f"{bound:g}" for bound in upper], entry),
            }
        )


def roster(stays: pd.DataFrame) -> pa.Table:
    """Return each patient's name and, if they are in hospital, bed, from every batch's `ClinicExport.admissions`."""
    stays = stays.sort_values(["admitted", "patient"])
    place = _beds(stays)
    stays = stays.assign(ward=stays["service"] + " " + (place // WARD_BEDS + 1).astype(str), bed=place % WARD_BEDS + 1)
    latest = stays.drop_duplicates("patient", keep="last").sort_values("patient")
    number, at_home = latest["patient"].to_numpy(), ~latest["in_progress"].to_numpy()
    # The lists' lengths share no factor, so a name comes again only after 20 x 23 x 21 patients.
    women, men, family, initials = (
        pd.Series(np.array(words)[number % len(words)], dtype=object)
        for words in (_WOMEN.split(), _MEN.split(), _FAMILY.split(), list("ABCDEFGHJKLMNOPRSTVWZ"))
    )
    return pa.table(
        {
            "patient_id": number,
            "name": pa.array(women.where(latest["female"].to_numpy(), men) + " " + initials + ". " + family, "string"),
            "record_number": pa.array(np.char.mod("SIM-%07d", number % 10_000_000), "string"),
            "ward": pa.array(latest["ward"].to_numpy(object), "string", mask=at_home),
            "bed": pa.array(latest["bed"].to_numpy(), mask=at_home),
            "telephone": pa.array(np.char.mod("07700 900%03d", number % 1000), "string"),  # kept free for fiction
            "clinician": pa.array(np.array(["Nurse Example", "Nurse Sample", "Nurse Standin"])[number % 3], "string"),
        }
    )


def _beds(stays: pd.DataFrame) -> "pd.Series[int]":
    """Return each stay's bed: the first that was free in its service, so a later export never moves a patient."""
    occupied: dict[str, list[tuple[int, int]]] = defaultdict(list)
    free: dict[str, list[int]] = defaultdict(list)
    places = []
    for service, admitted, discharged in zip(stays["service"], stays["admitted"], stays["discharged"], strict=True):
        beds, spare = occupied[service], free[service]
        while beds and beds[0][0] <= admitted:
            heapq.heappush(spare, heapq.heappop(beds)[1])
        places.append(heapq.heappop(spare) if spare else len(beds))
        heapq.heappush(beds, (discharged, places[-1]))
    return pd.Series(places, stays.index, dtype=np.int64)
