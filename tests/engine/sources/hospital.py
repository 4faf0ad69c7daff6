"""A small made-up hospital, written in any layout, so that one suite of tests serves every source."""

import io
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from engine.schema import Records
from engine.sources import Conventions, read_records


def table(text):
    return pd.read_csv(io.StringIO(text.strip()), dtype=str, skipinitialspace=True, keep_default_na=False, na_values="")


BIG_ID = "9007199254740993"  # 2**53 + 1, which a float would round

TIDY = {
    "stays": table(f"""
        patient_id,stay_id,admit_time,discharge_time,died,age,sex,admission_type,admission_source,destination
        1,12,2020-01-02 10:00:00,2020-01-06 12:00:00,0,70,F,EMERGENCY,EMERGENCY ROOM,HOME
        1,11,2020-01-20 08:30:00,2020-01-25 09:00:00,1,70,F,URGENT,CLINIC,DIED
        {BIG_ID},21,2020-03-04 07:15:00,2020-03-05 19:15:00,0,55,M,ELECTIVE,CLINIC,HOME
        {BIG_ID},22,2020-06-07 23:00:00,,0,55,M,EMERGENCY,EMERGENCY ROOM,"""),
    "diagnoses": table(f"""
        patient_id,stay_id,icd_code,icd_version
        1,12,4280,9
        1,12,0389,9
        1,11,42823,9
        {BIG_ID},21,V667,9
        {BIG_ID},22,4280,9"""),
    "procedures": table("""
        patient_id,stay_id,icd_code,icd_version
        1,12,0040,9
        1,11,4281,9"""),
    "medications": table(f"""
        patient_id,stay_id,time,drug,route
        1,12,2020-01-02 11:00:00,Furosemide,IV
        1,12,2020-01-04 08:00:00,FUROSEMIDE,PO
        {BIG_ID},22,2020-06-08 01:00:00,Aspirin,PO"""),
    "labs": table(f"""
        patient_id,stay_id,time,test,value,unit
        1,,2020-01-02 08:00:00,Potassium,3.25,mEq/L
        1,12,2020-01-03 06:00:00,Potassium,4.5,MEQ/L
        1,11,2020-01-20 09:00:00,Troponin,<0.01,ng/mL
        {BIG_ID},21,2020-03-04 09:00:00,Sodium,139,mEq/L"""),
}

ITEMS = {"Potassium": "50971", "Sodium": "50983", "Troponin": "51003", "Creatinine": "50912"}


def with_rows(tables, **rows):
    """The tables with more rows, given as CSV lines in the order of the columns."""
    added = {name: table(",".join(tables[name].columns) + "\n" + text.strip()) for name, text in rows.items()}
    return tables | {name: pd.concat([tables[name], more], ignore_index=True) for name, more in added.items()}


def _people(tables):
    people = tables["stays"].dropna(subset=["patient_id", "admit_time"]).drop_duplicates("patient_id")
    year = people["admit_time"].str[:4].astype(int)
    return people.assign(year=year.astype(str), born=(year - people["age"].astype(int)).astype(str))


def _deaths(tables):
    return tables.get("deaths", table("patient_id,death_time"))


def _numbers(labs):
    return labs["value"].where(pd.to_numeric(labs["value"], errors="coerce").notna())


def mimic4(tables):
    renamed = {"patient_id": "subject_id", "stay_id": "hadm_id"}
    t = {name: frame.rename(columns=renamed) for name, frame in tables.items()}
    people, labs = _people(tables), t["labs"]
    stay_columns = {
        "admit_time": "admittime",
        "discharge_time": "dischtime",
        "died": "hospital_expire_flag",
        "admission_source": "admission_location",
        "destination": "discharge_location",
    }
    return {
        "admissions": t["stays"].rename(columns=stay_columns).drop(columns=["age", "sex"]),
        "patients": people[["patient_id", "sex", "age", "year"]]
        .merge(_deaths(tables), how="outer")
        .set_axis(["subject_id", "gender", "anchor_age", "anchor_year", "dod"], axis=1),
        "diagnoses_icd": t["diagnoses"],
        "procedures_icd": t["procedures"],
        "prescriptions": t["medications"].rename(columns={"time": "starttime"}),
        "labevents": labs.assign(itemid=labs["test"].map(ITEMS), valuenum=_numbers(labs))
        .rename(columns={"time": "charttime", "unit": "valueuom"})
        .drop(columns="test"),
        "d_labitems": pd.DataFrame({"itemid": ITEMS.values(), "label": ITEMS.keys(), "fluid": "Blood"}),
    }


def mimic3(tables):
    t = mimic4(tables)
    born = t["patients"]["subject_id"].map(_people(tables).set_index("patient_id")["born"])
    t["patients"] = t["patients"][["subject_id", "gender", "dod"]].assign(dob=born + "-01-01 00:00:00")
    for name in ("diagnoses_icd", "procedures_icd"):
        t[name] = t[name].rename(columns={"icd_code": "icd9_code"}).drop(columns="icd_version")
    return {name.upper(): frame.rename(columns=str.upper) for name, frame in t.items()}


def omop(tables):
    t = {
        name: frame.rename(columns={"patient_id": "person_id", "stay_id": "visit_occurrence_id"})
        for name, frame in tables.items()
    }
    stays, labs, people = t["stays"], t["labs"], _people(tables)
    ids = ["person_id", "visit_occurrence_id"]
    types = {name: str(2_000_000_000 + number) for number, name in enumerate(stays["admission_type"].dropna().unique())}

    def billing(name, prefix, start):
        """Stamped at the stay's start, as conversions do."""
        rows = t[name].merge(stays[[*ids, "admit_time"]].drop_duplicates(ids), how="left")
        columns = {f"{start}_datetime": rows["admit_time"], f"{prefix}_source_value": rows["icd_code"] + "  "}
        return rows[ids].assign(**columns, **{f"{prefix}_concept_id": "0"})

    return {
        "person": pd.DataFrame(
            {
                "person_id": people["patient_id"],
                "year_of_birth": people["born"],
                "gender_concept_id": people["sex"].map({"M": "8507", "F": "8532"}),
            }
        ),
        "visit_occurrence": stays[ids].assign(
            visit_concept_id="9201",
            visit_source_concept_id=stays["admission_type"].map(types),
            visit_start_datetime=stays["admit_time"],
            visit_end_datetime=stays["discharge_time"],
            admitted_from_source_value=stays["admission_source"],
            discharged_to_source_value=stays["destination"],
            discharged_to_concept_id=stays["died"].map({"1": "4216643", "0": "0"}),
        ),
        "death": _deaths(tables).set_axis(["person_id", "death_datetime"], axis=1),
        "condition_occurrence": billing("diagnoses", "condition", "condition_start"),
        "procedure_occurrence": billing("procedures", "procedure", "procedure"),
        "drug_exposure": t["medications"]
        .set_axis([*ids, "drug_exposure_start_datetime", "drug_source_value", "route_source_value"], axis=1)
        .assign(drug_concept_id="0"),
        "measurement": labs[ids].assign(
            measurement_concept_id=labs["test"].map(ITEMS),
            measurement_datetime=labs["time"],
            value_as_number=_numbers(labs),
            value_source_value=labs["value"],
            unit_source_value=labs["unit"],
        ),
        "concept": pd.DataFrame(
            [(id, name, "Local", id) for name, id in (ITEMS | types).items()],
            columns=["concept_id", "concept_name", "vocabulary_id", "concept_code"],
        ),
    }


def meds(tables):
    stays, labs, drugs, people = tables["stays"], tables["labs"], tables["medications"], _people(tables)
    ended = stays.dropna(subset="discharge_time")

    def events(rows, time, *parts, **columns):
        code = pd.Series("", rows.index)
        for part in parts:
            code += "//" + (rows[part].fillna("UNK") if part in rows else part)
        ids = {"subject_id": rows["patient_id"], "hadm_id": rows.get("stay_id")}
        return pd.DataFrame({**ids, "time": time, "code": code.str[2:], **columns})

    def billing(name, word):
        rows = tables[name].merge(stays.drop_duplicates(["patient_id", "stay_id"]), how="left")
        return events(rows, rows["discharge_time"], word, "ICD", "icd_version", "icd_code")

    people = people.drop(columns="stay_id")
    labs = labs.assign(item=labs["test"].map(ITEMS))
    data = [
        events(people, None, "GENDER", "sex"),
        events(people, people["born"] + "-01-01 00:00:00", "MEDS_BIRTH"),
        events(stays, stays["admit_time"], "HOSPITAL_ADMISSION", "admission_type", "admission_source"),
        events(ended, ended["discharge_time"], "HOSPITAL_DISCHARGE", "destination"),
        events(_deaths(tables), _deaths(tables)["death_time"], "MEDS_DEATH"),
        billing("diagnoses", "DIAGNOSIS"),
        billing("procedures", "PROCEDURE"),
        events(drugs, drugs["time"], "MEDICATION", "START", "drug", route=drugs["route"]),
        events(labs, labs["time"], "LAB", "item", "unit", numeric_value=_numbers(labs), text_value=labs["value"]),
    ]
    return {
        "data/train/0": pd.concat(data, ignore_index=True),
        "metadata/codes": pd.DataFrame({"code": [f"LAB//{id}" for id in ITEMS.values()], "description": ITEMS.keys()}),
    }


LAYOUTS = {"clinic": dict, "mimic3": mimic3, "mimic4": mimic4, "omop": omop, "meds": meds}


def save(tables, folder, suffix=".csv", **options):
    for name, frame in tables.items():
        path = folder / f"{name}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        (frame.to_parquet if suffix == ".parquet" else frame.to_csv)(path, index=False, **options)
    return folder


@dataclass
class Read:
    """Records, with each event beside its stay and its code."""

    records: Records

    def __post_init__(self):
        self.stays = self.records.stays
        events = self.records.events(0, len(self.stays)).to_pandas()
        events = events.join(self.stays[["subject_id", "hadm_id"]], on="stay").join(self.records.codes, on="code_id")
        self.events = events.drop(columns=["stay", "code_id"])

    def of(self, stay, kind):
        return self.events[(self.events["hadm_id"] == stay) & (self.events["kind"] == kind)]

    def count(self, issue):
        """Rows under the findings that begin with these words."""
        findings = [finding for finding in self.records.provenance.findings if finding.issue.startswith(issue)]
        assert findings, f"no rule for {issue}"
        return sum(finding.rows for finding in findings)

    def assert_same(self, other):
        pd.testing.assert_frame_equal(self.stays, other.stays)
        pd.testing.assert_frame_equal(self.events, other.events)


def read(folder: Path, scratch: Path | None = None, terminology="source", date_order=None, **options):
    """With the source's own codes, unless asked otherwise, so that a test sees what the reader itself gave."""
    options = {"conventions": Conventions(date_order)} | options
    return Read(read_records(folder, (scratch or folder) / "events.out", terminology=terminology, **options))
