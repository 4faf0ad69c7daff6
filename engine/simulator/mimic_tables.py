"""Lay stays and their charts out as MIMIC-IV's hosp tables, with the columns that the simulator can fill."""

import numpy as np
import pyarrow as pa

from engine.simulator.charts import Events, StayCharts, step_down
from engine.simulator.columns import ICD_VERSION, TURNAROUND, labels, numbers, texts, times, titles
from engine.simulator.sampler import Array, State
from engine.simulator.trajectories import DAY, HOUR
from engine.simulator.variables import Code, Drug, Lab

# MIMIC-IV gives every age above the first as the second.
OLDEST, MASKED_AGE = 89, 91


def mimic_records(stays: State, chart: StayCharts, rng: np.random.Generator) -> dict[str, pa.Table]:
    return {
        "patients": _patients(stays, rng),
        "admissions": _admissions(stays),
        "diagnoses_icd": _billed(stays, chart.diagnoses).drop_columns("chartdate"),
        "procedures_icd": _billed(stays, chart.procedures),
        "prescriptions": _prescriptions(stays, chart.drugs),
        "labevents": _labevents(stays, chart.labs),
    }


def mimic_dictionaries(chart: StayCharts) -> dict[str, pa.Table]:
    labs = [
        {"itemid": lab.item, "label": lab.label, "fluid": "Blood", "category": lab.category}
        for lab in chart.labs.catalogue
    ]
    return {
        "d_icd_diagnoses": titles(chart.diagnoses.catalogue, "long_title"),
        "d_icd_procedures": titles(chart.procedures.catalogue, "long_title"),
        "d_labitems": pa.Table.from_pylist(labs),
    }


def _patients(stays: State, rng: np.random.Generator) -> pa.Table:
    last = ~stays["returns"]
    first = np.roll(last, 1)
    age = stays["age"][first].astype(np.int64)
    days_left = np.where(stays["died"][last], 0, rng.integers(5, 365, len(age)))
    return pa.table(
        {
            "subject_id": stays["patient"][first],
            "gender": np.where(stays["female"][first], "F", "M"),
            "anchor_age": np.where(age > OLDEST, MASKED_AGE, age),
            "anchor_year": stays["admitted"][first].astype("datetime64[m]").astype("datetime64[Y]").astype(int) + 1970,
            "anchor_year_group": pa.repeat("2011 - 2013", len(age)),
            "dod": _dates(stays["discharged"][last] + days_left * DAY, (stays["died"] | stays["dies_at_home"])[last]),
        }
    )


def _admissions(stays: State) -> pa.Table:
    return pa.table(
        {
            "subject_id": stays["patient"],
            "hadm_id": stays["stay"],
            "admittime": times(stays["admitted"]),
            "dischtime": times(stays["discharged"]),
            "deathtime": times(stays["discharged"], stays["died"]),
            **{group: labels(stays, group) for group in ("admission_type", "admission_location", "discharge_location")},
            **{group: labels(stays, group) for group in ("insurance", "language", "marital_status", "race")},
            "edregtime": times(stays["admitted"] - 4 * HOUR, stays["via_emergency"]),
            "edouttime": times(stays["admitted"] + HOUR // 2, stays["via_emergency"]),
            "hospital_expire_flag": stays["died"].astype(np.int8),
        }
    )


def _billed(stays: State, events: Events[Code]) -> pa.Table:
    order = np.argsort(events.stay, kind="stable")
    stay = events.stay[order]
    return pa.table(
        {
            "subject_id": stays["patient"][stay],
            "hadm_id": stays["stay"][stay],
            "seq_num": np.arange(len(stay)) - np.searchsorted(stay, stay) + 1,
            "chartdate": _dates(events.time[order]),
            "icd_code": texts([code.code for code in events.catalogue], events.entry[order]),
            "icd_version": np.full(len(stay), ICD_VERSION),
        }
    )


def _prescriptions(stays: State, events: Events[Drug]) -> pa.Table:
    order = np.lexsort((events.time, events.stay))
    stay, entry, start = events.stay[order], events.entry[order], events.time[order]
    name, dose, unit, route = zip(*events.catalogue, strict=True)
    admitted, discharged = stays["admitted"][stay], stays["discharged"][stay]
    # Intravenous treatment ends before the stay does, by the time its oral successor starts.
    intravenous = np.array([drug.intravenous for drug in events.catalogue])[entry]
    weaned = intravenous & ~stays["died"][stay] & (start < admitted + DAY)
    stop = np.where(weaned, np.minimum(step_down(stays)[stay], discharged), discharged)
    return pa.table(
        {
            "subject_id": stays["patient"][stay],
            "hadm_id": stays["stay"][stay],
            "starttime": times(start),
            "stoptime": times(stop),
            "drug_type": pa.repeat("MAIN", len(stay)),
            "drug": texts(name, entry),
            "ndc": pa.nulls(len(stay), pa.string()),
            "dose_val_rx": texts(dose, entry),
            "dose_unit_rx": texts(unit, entry),
            "route": texts(route, entry),
        }
    )


def _labevents(stays: State, events: Events[Lab]) -> pa.Table:
    assert events.value is not None
    order = np.lexsort((events.time, events.stay))
    stay, entry, time, value = events.stay[order], events.entry[order], events.time[order], events.value[order]
    item, _, category, unit, lower, upper = zip(*events.catalogue, strict=True)
    results = numbers(value)
    abnormal = (value < np.array(lower)[entry]) | (value > np.array(upper)[entry])
    return pa.table(
        {
            "subject_id": stays["patient"][stay],
            # As in MIMIC-IV, bloods taken in the emergency department carry no stay id.
            "hadm_id": pa.array(stays["stay"][stay], mask=time < stays["admitted"][stay]),
            "itemid": np.array(item)[entry],
            "charttime": times(time),
            "storetime": times(time + np.array([TURNAROUND[name] for name in category])[entry]),
            "value": results,
            "valuenum": results,
            "valueuom": texts(unit, entry),
            "ref_range_lower": texts([f"{bound:g}" for bound in lower], entry),
            "ref_range_upper": texts([f"{bound:g}" for bound in upper], entry),
            "flag": texts(["", "abnormal"], abnormal.astype(np.int8)),
        }
    )


def _dates(minutes: Array, known: Array | None = None) -> pa.Array:
    return pa.array((minutes // DAY).astype(np.int32), pa.date32(), mask=None if known is None else ~known)
