import numpy as np
import pandas as pd
import pytest

from engine.clinic.record import PatientRecord, changes, introduction, lab_names
from engine.wording import number, per_100, points
from engine.wording.plain import diagnosis_code, results

DAY = pd.Timestamp("2024-03-01")


def at(days):
    return DAY + pd.Timedelta(days=days)


@pytest.fixture
def record():
    stays = pd.DataFrame(
        {"admit_time": [at(0), at(10)], "discharge_time": [at(3), at(15)], "died": [False, True], "number": [1, 2]},
        index=[7, 8],
    ).assign(
        death_time=[pd.NaT, at(15)],
        patient_death=at(15),
        destination=["home", "died"],
        unplanned=True,
        continues=False,
        discharge_missing=False,
        age=90.0,
        sex="F",
    )
    events = pd.DataFrame(
        [
            (7, 1, "medication", "Digoxin", np.nan, np.nan, np.nan),
            (7, 1, "lab", "Potassium", 4.0, 3.5, 5.0),
            (7, 1, "lab", "Sodium", 140, 135, 145),
            (7, 3, "diagnosis", "Gout", np.nan, np.nan, np.nan),
            (8, 10, "medication", "Furosemide", np.nan, np.nan, np.nan),
            (8, 10, "lab", "Potassium", 3.0, 3.5, 5.0),
            (8, 12, "lab", "Potassium", 6.0, 3.5, 5.0),
            (8, 10, "lab", "Sodium", 137, 135, 145),
            (8, 15, "diagnosis", "Shock", np.nan, np.nan, np.nan),
        ],
        columns=["stay", "known_time", "kind", "name", "value", "low", "high"],
    )
    same = {"key": events["name"], "code": events["name"], "bound": 0}
    same |= dict.fromkeys(["known_time", "taken_time"], events["known_time"].map(at))
    return PatientRecord(
        stays, events.assign(**same, system="ICD9", unit="mM", text=pd.Series(dtype=str), abnormal=False)
    )


def test_changes_list_what_came_and_went_and_rank_labs_by_their_range(record):
    changed = changes(record, 8)
    assert changed.interval == "7 days between the stays."
    assert changed.listed == {
        "New diagnoses": ["Shock"],
        "New drugs": ["Furosemide"],
        "Diagnoses not coded this time": ["Gout"],
        "Drugs not ordered this time": ["Digoxin"],
    }
    assert changed.labs.to_numpy().tolist() == [["Potassium", "4 mM", "6 mM, high"], ["Sodium", "140 mM", "137 mM"]]
    assert changes(record, 7) is None


def test_a_return_on_the_same_day_is_not_after_0_days(record):
    stays = record.stays.assign(admit_time=[at(0), at(3.5)])
    assert changes(PatientRecord(stays, record.events), 8).interval == "Under a day between the stays."


def test_a_diagnosis_is_no_change_from_its_twin_nor_gone_from_a_stay_that_is_not_yet_coded(record):
    events = record.events.copy()
    events.loc[events["kind"] == "diagnosis", ["system", "code"]] = [["ICD9", "5849"], ["ICD10", "N179"]]
    for kept in events, record.events.iloc[:-1]:
        assert list(changes(PatientRecord(record.stays, kept), 8).listed) == [
            "New drugs",
            "Drugs not ordered this time",
        ]


@pytest.mark.parametrize("stay", [7, 8])
def test_no_drug_is_new_or_stopped_beside_a_stay_that_has_no_drugs_on_record(record, stay):
    events = record.events.query("kind != 'medication' or stay != @stay")
    assert list(changes(PatientRecord(record.stays, events), 8).listed) == [
        "New diagnoses",
        "Diagnoses not coded this time",
    ]


def test_a_hand_over_a_missing_discharge_and_a_death_at_home_are_told_as_such(record):
    stays = record.stays.assign(continues=[False, True], discharge_missing=[True, False], died=False)
    assert "no readmission" in changes(PatientRecord(stays, record.events), 8).interval
    assert "handed over from the stay before" in introduction(stays, 8)
    assert "unplanned, discharge not recorded" in introduction(stays, 7)
    assert introduction(stays, 8).endswith("Died 16 Mar 2024, after discharge")


def test_during_a_stay_nothing_later_is_known_and_nothing_counts_as_gone(record):
    known = record.known_at(at(11))
    assert changes(known, 8).listed == {"New drugs": ["Furosemide"]}
    assert changes(known, 8).labs["now"][0] == "3 mM, low"
    assert introduction(known.stays, 8).endswith("Admitted 11 Mar 2024, unplanned, in hospital at this time")


def test_a_later_death_is_stated_beside_an_earlier_stay(record):
    assert introduction(record.stays, 7) == (
        "Female, 90+ · Stay 1 · Admitted 1 Mar 2024, unplanned, 3 days, discharged to home"
        " · Died 16 Mar 2024, during stay 2"
    )


@pytest.mark.parametrize("destination", ["discharged to home", "against advice"])
def test_a_destination_that_is_not_a_place_still_reads_as_english(record, destination):
    said = introduction(record.known_at(at(4)).stays.assign(destination=destination), 7)
    assert said.endswith(f"3 days, discharged {destination.removeprefix('discharged ')}")


def test_diagnosis_codes_are_written_with_their_dot():
    codes = [("ICD9", "4280"), ("ICD9", "486"), ("ICD9", "E8782"), ("ICD10", "E119"), ("SNOMED", "84114007")]
    written = ["ICD-9 428.0", "ICD-9 486", "ICD-9 E878.2", "ICD-10 E11.9", "SNOMED 84114007"]
    assert [diagnosis_code(*code) for code in codes] == written


def test_the_lab_furthest_out_of_range_comes_first(record):
    assert list(lab_names(record, 8).values()) == ["Potassium, mM", "Sodium, mM"]


def test_no_risk_reads_as_impossible_or_certain():
    assert [per_100(risk) for risk in (0, 0.005, 0.184, 0.9949, 1)] == ["<1", "1", "18", "99", ">99"]


def test_numbers_read_as_they_were_recorded(record):
    assert [number(np.float32(value)) for value in (3.2, 35000, 0.01)] == ["3.2", "35000", "0.01"]
    assert [points(change) for change in (0.0141, -0.0004, 0)] == ["+1.4", "−0.04", "0"]
    assert results(record.events.iloc[:0]).empty
