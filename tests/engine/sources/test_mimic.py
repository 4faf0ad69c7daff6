import numpy as np
import pandas as pd
import pytest

from engine.cohort.catalogue import offered_tasks
from engine.cohort.rows import defined_cohort
from engine.cohort.timeline import Timeline
from engine.config import Settings
from engine.schema import as_in_stay
from engine.sources import read_records


def heart_failure_stays(got):
    diagnoses = got.events.query("kind == 'diagnosis'")
    return set(diagnoses[(diagnoses["system"] + diagnoses["code"]).str.match("ICD9428|ICD10I50")]["hadm_id"])


@pytest.mark.parametrize(
    ("name", "source", "counts"),
    [("mimic3-demo", "MIMIC-III", (100, 129, 40, 40)), ("mimic4-demo", "MIMIC-IV", (100, 275, 15, 61))],
)
def test_the_demos_have_their_published_patients_stays_deaths_and_heart_failure(real, name, source, counts):
    got = real(name)
    stays = got.stays
    assert got.records.provenance.source == source
    assert (stays["subject_id"].nunique(), len(stays), stays["died"].sum(), len(heart_failure_stays(got))) == counts
    assert stays["age"].between(17, 90).all()


@pytest.mark.parametrize("name", ["mimic3-demo", "mimic4-demo"])
def test_every_row_is_either_an_event_or_counted_as_set_aside(real, real_data, name):
    got = real(name)
    files = {path.name.lower(): path for path in (real_data / name).rglob("*.csv.gz")}
    kinds = {
        "diagnoses_icd": "diagnosis",
        "procedures_icd": "procedure",
        "prescriptions": "medication",
        "labevents": "lab",
    }
    read = as_in_stay(got.events)["kind"]
    for table, kind in kinds.items():
        aside = sum(each.rows for each in got.records.provenance.findings if each.table == table and each.set_aside)
        assert (read == kind).sum() + aside == len(pd.read_csv(files[f"{table}.csv.gz"], usecols=[0]))


def test_mimic3_orders_are_known_at_the_end_of_their_day(real):
    got = real("mimic3-demo")
    orders = got.events.query("kind == 'medication'").merge(got.stays)
    assert ((orders["known_time"].dt.hour == 23) | (orders["known_time"] == orders["discharge_time"])).all()


def test_mimic3_traps_are_counted(real):
    got = real("mimic3-demo")
    issues = {"Age over 89": 9, "Code absent": 45 + 3, "Carrier fluid": 2617, "No stay id, during": 86}
    assert {issue: got.count(issue) for issue in issues} == issues


def test_drugs_without_an_ndc_are_kept_by_name(real, real_data):
    got = real("mimic3-demo")
    orders = pd.read_csv(real_data / "mimic3-demo/PRESCRIPTIONS.csv.gz", dtype=str)
    assert got.count("NDC is 0") == ((orders["NDC"] == "0") & (orders["DRUG_TYPE"] != "BASE")).sum() > 0
    assert {"nesiritide, intravenous", "insulin"} <= set(got.records.codes["code"])


def test_mimic4_billing_codes_wait_for_discharge_and_labs_for_storage(real, real_data):
    got = real("mimic4-demo")
    billing = got.events.query("kind in ('diagnosis', 'procedure')").merge(got.stays)
    assert (billing["known_time"] == billing["discharge_time"]).all()
    labs = pd.read_csv(real_data / "mimic4-demo/hosp/labevents.csv.gz", dtype=str).query("itemid == '50963'")
    assert set(got.events.query("code == '50963'")["known_time"]) <= set(pd.to_datetime(labs["storetime"]))
    assert (got.events["code"] == "50963").sum() > labs["hadm_id"].notna().sum()


def test_names_are_for_clinicians_and_keep_code_systems_apart(real):
    codes = real("mimic4-demo").records.codes
    assert {"Potassium", "Glucose", "Glucose (urine)", "Furosemide, intravenous"} <= set(codes["name"])
    assert codes.set_index(["system", "code"])["name"]["ICD9", "V667"] == "Encounter for palliative care"
    assert not codes.duplicated(["kind", "system", "code", "unit"]).any()


def test_mimic_in_meds_has_the_same_stays_and_keys(real):
    meds, csv = real("mimic4-demo-meds"), real("mimic4-demo")
    same = [
        "patient_death",
        "deaths_known_until",
        "continues",
        "subject_id",
        "hadm_id",
        "admit_time",
        "discharge_time",
        "died",
        "death_time",
        "age",
        "sex",
        "unplanned",
    ]
    theirs = csv.stays[csv.stays["subject_id"].isin(meds.stays["subject_id"])].reset_index(drop=True)
    assert len(meds.stays) == 37
    pd.testing.assert_frame_equal(meds.stays[same], theirs[same])
    assert set(meds.stays["source_split"]) == {"tuning", "held_out"}
    assert heart_failure_stays(meds) == heart_failure_stays(csv) & set(meds.stays["hadm_id"])
    events = meds.events.query("kind != 'vital' or system == 'test'")  # the tables have no charting
    shared = events.merge(csv.records.codes, on=["kind", "system", "code", "unit"], how="left", indicator=True)
    assert ((shared["_merge"] == "both").groupby(shared["kind"]).mean() > 0.9).all()


def test_mimic_in_omop_has_the_same_stays_deaths_readmissions_and_heart_failure(real, real_data):
    omop, csv = real("mimic4-demo-omop"), real("mimic4-demo")
    rows = pd.read_csv(real_data / "mimic4-demo-omop/visit_occurrence.csv.gz", dtype=str, index_col=0)
    original = rows.rename(index=str)["visit_source_value"].str.split("|").str[1]
    stays = omop.stays

    def readmitted(stays):
        gap = stays.groupby("subject_id")["admit_time"].shift(-1) - stays["discharge_time"]
        return stays["hadm_id"][gap <= pd.Timedelta(days=30)]

    assert set(stays["subject_id"]) == set(rows["person_id"])
    assert sorted(original[stays["hadm_id"]]) == sorted(csv.stays["hadm_id"])
    assert set(original[stays.query("died")["hadm_id"]]) == set(csv.stays.query("died")["hadm_id"])
    assert set(original[readmitted(stays)]) == set(readmitted(csv.stays))
    assert len(readmitted(stays)) == 53
    assert set(original[list(heart_failure_stays(omop))]) == heart_failure_stays(csv)

    billing = omop.events.query("kind in ('diagnosis', 'procedure')").merge(stays)
    assert (billing["known_time"] >= billing["discharge_time"]).all()
    icd = billing[billing["system"].str.startswith("ICD")]
    keys = ["hadm_id", "kind", "system", "code"]
    matched = icd.assign(hadm_id=icd["hadm_id"].map(original))[keys].merge(csv.events[keys])
    assert len(matched) == len(icd) > 3_900


def test_a_data_set_with_few_tables_and_text_results_reads(real_data, tmp_path):
    records = read_records(real_data / "diabetes130", tmp_path / "events.parquet")
    after_death = next(each.rows for each in records.provenance.findings if each.issue.startswith("Stay after"))
    assert (records.stays["subject_id"].nunique(), len(records.stays) + after_death) == (56_942, 81_069)
    assert "procedures_icd" in records.provenance.absent_tables
    assert {"Heart failure", "Hemoglobin A1c", "Metformin"} <= set(records.codes["name"])
    assert {">8", "Norm"} <= set(records.events(0, 5000, ["text"])["text"].to_pylist())


@pytest.mark.parametrize("task", ["mortality", "readmission", "heart-failure"])
def test_meds_labels_agree_with_the_tables_labels(real, task):
    def labels(name):
        stays = Timeline.of(real(name).records, Settings(population="all"))
        rows = defined_cohort(stays, offered_tasks(Settings(population="all"))[task], np.full(len(stays), "train")).rows
        return rows.join(stays.records.stays, on="stay").set_index("hadm_id")[["prediction_time", "label"]]

    meds, csv = labels("mimic4-demo-meds"), labels("mimic4-demo")
    assert meds["label"].count() > 25
    pd.testing.assert_frame_equal(meds, csv[csv.index.isin(real("mimic4-demo-meds").stays["hadm_id"])])


def test_the_demos_deaths_after_discharge_hand_overs_and_pressures_are_read(real):
    for name, deaths, days, hand_overs in ("mimic3-demo", 100, 90, 0), ("mimic4-demo", 31, 365, 3):
        stays = real(name).stays
        last = stays.groupby("subject_id").tail(1)
        assert (last["patient_death"].count(), stays["continues"].sum()) == (deaths, hand_overs)
        assert set((last["deaths_known_until"] - last["discharge_time"]).dt.days) == {days}
    assert real("mimic4-demo-omop").stays["deaths_known_until"].isna().all()
    for name in "mimic4-demo", "mimic4-demo-meds":
        vitals = real(name).events.query("kind == 'vital'")
        assert vitals["value"].notna().all() and vitals["name"].str.contains("ystolic").any()
