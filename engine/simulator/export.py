"""Lays a hospital out as a clinic's own export, holding only what was known when it was taken."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from engine.simulator.columns import ICD_VERSION, TURNAROUND, labels, numbers, texts, times, titles
from engine.simulator.drawing import Array, State
from engine.simulator.events import Chart, Entry, Events
from engine.simulator.hospital import Visits
from engine.simulator.variables import Code, Drug, Lab


def dictionaries(chart: Chart) -> dict[str, pa.Table]:
    named = {"diagnosis_names": chart.diagnoses.catalogue, "procedure_names": chart.procedures.catalogue}
    return {name: titles(codes, "name") for name, codes in named.items()}


@dataclass(frozen=True)
class Export:
    stays: State
    taken: int

    def records(self, chart: Chart, vitals: Events[Lab], visits: Visits) -> dict[str, pa.Table]:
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
            "diagnoses": pa.concat_tables([self._codes(chart.diagnoses, True), self._codes(visits.problems, False)]),
            "procedures": self._codes(chart.procedures, True).drop_columns("time"),
            "medications": pa.concat_tables([self._drugs(chart.drugs), self._drugs(visits.drugs)]),
            "labs": pa.concat_tables([self._results(chart.labs), self._results(visits.labs)]),
            "vitals": pa.concat_tables([self._results(vitals), self._results(visits.vitals)]).select(
                ["patient_id", "stay_id", "time", "test", "value", "unit"]
            ),
        }

    def admissions(self) -> pd.DataFrame:
        """What `roster` takes."""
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

    def _known(self, events: Events[Entry], known: Array) -> tuple[Array, dict[str, Array | pa.Array]]:
        """The events known by now, in order, with their ids. Those outside a stay carry no stay id."""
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
