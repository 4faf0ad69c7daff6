"""A made-up hospital in which everything happens that a label can rest on, as tables and as FHIR."""

import json
import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from engine.cohort.catalogue import offered_tasks
from engine.cohort.outcomes import as_recorded
from engine.cohort.rows import defined_cohort, usable
from engine.cohort.timeline import Timeline
from engine.config import load_settings
from engine.sources import read_records

DAY, HOUR = timedelta(days=1), timedelta(hours=1)
HL7, ICD10, LOINC = "http://terminology.hl7.org/CodeSystem/", "http://hl7.org/fhir/sid/icd-10-cm", "http://loinc.org"
TASKS = ("mortality", "readmission", "death-or-readmission", "ward-round", "next-heart-failure")
_GAPS = {"acute hospital": 20 * HOUR, "leave of absence": 3 * DAY}
_DISPOSITIONS = {"died": "exp", "home": "home", "hospice": "hosp"}


def eventful_tables(seed=0, patients=90):
    """Returns of both kinds, hand-overs, leave, and deaths in hospital and at home. The list of deaths has only those
    at home, so it cannot stand in for an outcome."""
    draw, rows = random.Random(seed), {name: [] for name in ("stays", "diagnoses", "deaths", "labs")}
    for patient in range(patients):
        admitted, count = datetime(2024, 1, 3, 9) + 3 * patient * DAY, draw.choice([1, 2, 3])
        for number in range(count):
            last, left = number == count - 1, admitted + draw.randint(50, 200) * HOUR
            to = draw.choice(["died", "hospice", "home", "home"] if last else ["home", "home", "home", *_GAPS])
            ids = {"patient_id": f"p{patient}", "stay_id": f"s{patient}-{number}"}
            kind = draw.choice(["emergency", "emergency", "elective"])
            rows["stays"].append(
                ids
                | {"admit_time": admitted, "discharge_time": left, "died": int(to == "died"), "age": 60 + patient % 25}
                | {"sex": "F", "admission_type": kind, "admission_source": "physician referral", "destination": to}
            )
            codes = ["I10", draw.choice(["I509", "J189"])]
            rows["diagnoses"] += [ids | {"icd_code": code, "icd_version": 10} for code in codes]
            rows["labs"].append(ids | {"time": admitted + HOUR, "test": "Potassium", "value": 4.25, "unit": "mEq/L"})
            if to == "hospice":
                rows["deaths"].append({"patient_id": ids["patient_id"], "death_time": left + 9 * DAY})
            admitted = left + _GAPS.get(to, draw.choice([6, 12, 35]) * DAY)
    tables = {name: pd.DataFrame(listed).astype(str) for name, listed in rows.items()}
    ids = tables["stays"][["patient_id", "stay_id"]][:0]
    return tables | {
        "procedures": ids.assign(icd_code="", icd_version=""),
        "medications": ids.assign(time="", drug="", route=""),
    }


def concept(*codings, text=None):
    listed = [dict(zip(("system", "code", "display"), coding, strict=False)) for coding in codings]
    return {"coding": listed} | ({"text": text} if text else {})


def as_fhir(tables, zone="UTC"):
    """The resources by id. Each stay's Condition is `STAY-CODE`, and its Observation `STAY-K`."""

    def stamp(time):
        return datetime.fromisoformat(time).replace(tzinfo=ZoneInfo(zone)).isoformat()

    def of(kind, name, row, **elements):
        links = {"subject": {"reference": f"Patient/{row.patient_id}"}}
        links |= {} if kind == "Encounter" else {"encounter": {"reference": f"Encounter/{row.stay_id}"}}
        resources[name] = {"resourceType": kind, "id": name, **links, **elements}

    resources = {}
    for row in tables["stays"].itertuples():
        born = f"{2024 - int(row.age)}-01-01"
        resources[row.patient_id] = {
            "resourceType": "Patient",
            "id": row.patient_id,
            "gender": "female",
            "birthDate": born,
        }
        code = _DISPOSITIONS.get(row.destination)
        left = concept((f"{HL7}discharge-disposition", code)) if code else concept(text=row.destination)
        priority = concept((f"{HL7}v3-ActPriority", row.admission_type[:2].upper()))
        period = {"start": stamp(row.admit_time), "end": stamp(row.discharge_time)}
        of("Encounter", row.stay_id, row, status="finished", period=period, priority=priority)
        resources[row.stay_id] |= {"class": {"system": f"{HL7}v3-ActCode", "code": "IMP"}}
        resources[row.stay_id]["hospitalization"] = {"dischargeDisposition": left}
    for row in tables["diagnoses"].itertuples():
        verified = concept((f"{HL7}condition-ver-status", "confirmed"))
        of(
            "Condition",
            f"{row.stay_id}-{row.icd_code}",
            row,
            code=concept((ICD10, row.icd_code)),
            verificationStatus=verified,
        )
    for row in tables["labs"].itertuples():
        result = {"code": concept((LOINC, "2823-3")), "valueQuantity": {"value": float(row.value), "unit": row.unit}}
        of("Observation", f"{row.stay_id}-K", row, status="final", effectiveDateTime=stamp(row.time), **result)
    for row in tables["deaths"].itertuples():
        resources[row.patient_id]["deceasedDateTime"] = stamp(row.death_time)
    return resources


def of_type(resources, kind):
    return [resource for resource in resources.values() if resource["resourceType"] == kind]


def save_fhir(folder, *exports):
    folder.mkdir(parents=True, exist_ok=True)
    for number, resources in enumerate(exports):
        (folder / f"{number}.ndjson").write_text("".join(json.dumps(item) + "\n" for item in resources.values()))
    return folder


def read_timeline(folder, mapping="", **options):
    if mapping:
        (folder / "mapping.toml").write_text(mapping)
    return Timeline.of(read_records(folder, folder / "events.out", **options), load_settings(population="all"))


def labels_of(timeline):
    """Every label that a model could learn from, by task, stay and time."""
    labels, tasks = {}, offered_tasks(load_settings(population="all"))
    for name in TASKS:
        rows = defined_cohort(timeline, as_recorded(timeline, tasks[name]), np.full(len(timeline), "train")).rows
        rows = rows[usable(rows)]
        stays = timeline.records.stays["hadm_id"].to_numpy()[rows["stay"]]
        labels |= {
            (name, *row): label for *row, label in zip(stays, rows["prediction_time"], rows["label"], strict=True)
        }
    return labels
