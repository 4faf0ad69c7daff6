"""The record between stays, as each layout gives it."""

import pandas as pd
import pytest

from engine.schema import as_in_stay
from tests.engine.sources.hospital import BIG_ID, LAYOUTS, TIDY, read, save, table, with_rows

VISITS = table(f"""
    patient_id,time,setting
    1,2019-06-01 09:00:00,Cardiology clinic
    1,2019-12-20 09:00:00,outpatient
    1,2019-12-20 15:00:00,outpatient
    1,2020-01-02 07:00:00,Emergency
    1,2020-01-10 22:00:00,ED
    {BIG_ID},2020-09-01 10:00:00,clinic
    nobody,2020-01-10 22:00:00,clinic""")
NOTED = "2019-12-20 09:00:00"
BETWEEN = with_rows(
    TIDY,
    labs="""
        1,,2019-12-26 10:00:00,Potassium,5.5,mEq/L
        1,,2020-01-12 10:00:00,Potassium,6.0,mEq/L
        1,,2020-01-26 10:00:00,Potassium,2.0,mEq/L
        nobody,,2020-01-12 10:00:00,Potassium,4.0,mEq/L""",
    medications="1,,2020-01-12 10:30:00,Bisoprolol,PO",
)


def _add(tables, name, rows):
    tables[name] = pd.concat([tables.get(name), pd.DataFrame(rows)], ignore_index=True)


def written(layout):
    tables, emergency = LAYOUTS[layout](BETWEEN), VISITS["setting"].str.startswith("E")
    who, when = VISITS["patient_id"], VISITS["time"]
    if layout == "clinic":
        tables["encounters"] = VISITS
        _add(tables, "diagnoses", [{"patient_id": "1", "time": NOTED, "icd_code": "428.0", "icd_version": "9"}])
    elif layout == "omop":
        visits = {"person_id": who, "visit_occurrence_id": VISITS.index.map("9{}".format)}
        place = emergency.map({True: "9203", False: "9202"})
        times = {"visit_start_datetime": when, "visit_end_datetime": when}
        _add(tables, "visit_occurrence", visits | times | {"visit_concept_id": place})
        noted = {"condition_start_datetime": NOTED, "condition_source_value": "428.0"}
        _add(tables, "condition_occurrence", [{"person_id": "1", "visit_occurrence_id": "91"} | noted])
    elif layout == "meds":
        code = emergency.map({True: "ED_REGISTRATION", False: "OUTPATIENT_VISIT"})
        _add(tables, "data/train/0", {"subject_id": who, "time": when, "code": code})
        _add(tables, "data/train/0", [{"subject_id": "1", "time": NOTED, "code": "DIAGNOSIS//ICD//9//4280"}])
    else:
        kind = emergency.map({True: "ED", False: "transfer"})
        _add(tables, "transfers", {"subject_id": who, "hadm_id": None, "eventtype": kind, "intime": when})
    return tables


def outside(got):
    events = got.events[got.events["kind"] == "outside"].sort_values(["known_time", "name"])
    assert events["name"].str.endswith(" (between stays)").all()
    events = as_in_stay(events).fillna({"value": 0})
    return list(
        zip(
            events["hadm_id"],
            events["known_time"].dt.strftime("%m-%d %H"),
            events["name"],
            events["value"],
            strict=True,
        )
    )


@pytest.mark.parametrize("layout", ["clinic", "omop", "meds", "mimic4"])
def test_what_happened_between_stays_is_the_next_stays_history_and_changes_no_stay(layout, tidy, tmp_path):
    got = read(save(written(layout), tmp_path))
    before = [
        ("12", "06-01 09", "Clinic visit", 1),
        ("12", "12-20 09", "Clinic visit", 2),
        ("12", "12-20 09", "ICD-9 428.0", 0),
    ]
    assert outside(got) == [
        *before * (layout != "mimic4"),
        ("12", "12-26 10", "Potassium", 5.5),
        ("11", "01-10 22", "Emergency visit", 1),
        ("11", "01-12 10", "Potassium", 6),
        ("11", "01-12 10", "Bisoprolol", 0),
        ("11", "01-26 10", "Potassium", 2),
    ]
    pd.testing.assert_frame_equal(got.stays, tidy(layout).stays)
    pd.testing.assert_frame_equal(got.events.query("kind != 'outside'").reset_index(drop=True), tidy(layout).events)
    assert got.records.provenance.follow_up_end == tidy(layout).records.provenance.follow_up_end
    assert got.count("No stay id, and no time or no stay") == 1


def test_a_problem_list_codes_no_stay_and_a_short_outpatient_stay_is_a_visit(tmp_path):
    tables = with_rows(
        TIDY,
        stays=f"{BIG_ID},29,2020-04-01 09:00:00,2020-04-01 10:00:00,0,55,M,OUTPATIENT,CLINIC,HOME",
        labs=f"{BIG_ID},29,2020-04-01 09:30:00,Sodium,128,mEq/L",
    )
    tables["diagnoses"] = table(f"""
        patient_id,stay_id,icd_code,icd_version,time
        1,11,I10,10,not read
        1,,I50.9,10,2020-01-03
        1,,E11.9,10,
        {BIG_ID},29,N18.3,10,
        {BIG_ID},,I48.0,10,2020-06-12""")
    tables["encounters"] = table("patient_id,time,setting\n1,2020-01-02,inpatient\n1,2020-01-09,no-show\n1,,clinic")
    got = read(save(tables, tmp_path))
    assert outside(got) == [
        ("12", "01-03 23", "ICD-10 I50.9", 0),
        ("22", "04-01 09", "Clinic visit", 1),
        ("22", "04-01 09", "Sodium", 128),
        ("22", "04-01 10", "ICD-10 N18.3", 0),
        ("22", "06-12 23", "ICD-10 I48.0", 0),
    ]
    assert got.count("Finished stay without diagnoses") == got.count("Inpatient, pharmacy") == 2
    assert got.records.provenance.follow_up_end == "2020-06-08T01:00:00"


def test_the_mimic_iv_demo_keeps_its_outpatient_results_and_emergency_visits(real):
    got = real("mimic4-demo")
    kept = {f.table: f.rows for f in got.records.provenance.findings if f.issue.startswith("Outside every stay")}
    assert (kept["labevents"], kept["omr"]) == (19_393, 2_522)
    assert got.count("Emergency or clinic visit") == (got.events["system"] == "context visit").sum() > 0
