"""Cells that hold more than one plain code or number, and words for how a stay began and ended."""

import pandas as pd
import pytest

from engine.errors import DataError
from engine.sources.words import meaning_of, weigh
from tests.engine.sources.hospital import TIDY, mimic4, read, save, table, with_rows

RESULTS = {
    ">35000": (35000, 1, True),
    ">35,000": (35000, 1, True),
    "> 35 000": (35000, 1, True),
    ">1,500": (1500, 1, True),
    "&gt;9000": (9000, 1, True),
    "≥ 450": (450, 1, True),
    "GREATER THAN 60": (60, 1, False),
    "<0.25": (0.25, -1, True),
    "<0,5": (0.5, -1, True),
    "<=5": (5, -1, False),
    "35%": (35, 0, False),
    "72 kg": (72, 0, False),
    "72 lb": (-1, 0, False),
    "35-40%": (-1, 0, False),
    "<haemolysed>": (-1, 0, False),
    "1/160": (-1, 0, False),
    "20/20": (-1, 0, False),
}
CELLS = {
    "a": ("E11.9, I50.23", "10", ["ICD10 E119", "ICD10 I5023"]),
    "b": ("['I10'; 'j189']", "10", ["ICD10 I10", "ICD10 J189"]),
    "c": ("428,0 | 0389 V66.7", "9", ["ICD9 0389", "ICD9 4280", "ICD9 V667"]),
    "d": ("I50 23", "CIM-10", ["ICD10 I5023"]),
    "e": ("E87.1", "9", ["ICD10 E871"]),
    "f": ("428.0", "10", ["ICD9 4280"]),
    "danish": ("DI509", "10", ["ICD10 I509"]),
    "quoted": ("'I11.0", "10", ["ICD10 I110"]),
    "waiting": ("PENDING", "10", []),
    **{f"g{number}": ("E880.9", "9", ["ICD9 E8809"]) for number in range(10)},
}


def with_cells(cells):
    stays = TIDY["stays"].loc[[0] * len(cells)].assign(patient_id=list(cells), stay_id=list(cells))
    codes, versions, _ = zip(*cells.values(), strict=True)
    return {"stays": stays, "diagnoses": stays[["patient_id", "stay_id"]].assign(icd_code=codes, icd_version=versions)}


@pytest.fixture(scope="module")
def got(tmp_path_factory):
    columns = "patient_id,stay_id,time,result_time,unit,low,high"
    row = table(f"{columns}\na,a,2020-01-03 06:00,2020-01-03 07:00,kg,1,450")
    labs = row.loc[[0] * len(RESULTS)].assign(test="Something", value=list(RESULTS))
    labs = pd.concat([labs, row.assign(patient_id="b", stay_id="b", test="Something", value="1", specimen="Urine")])
    vitals = row.assign(test="Cuff", value="92 / 60", unit="mmHg")
    tables = with_cells(CELLS) | {"labs": labs, "vitals": vitals}
    return read(save(tables, tmp_path_factory.mktemp("cells")), terminology="standard")


def test_bounds_and_percentages_are_numbers_and_other_text_is_not(got):
    labs = got.of("a", "lab").fillna({"value": -1})
    assert {row.text: (row.value, row.bound, row.abnormal) for row in labs.itertuples()} == RESULTS


def test_mimic_ivs_bounds_are_found_in_its_comments(tmp_path):
    tables = mimic4(TIDY)
    comments = ["<0.01.  Over 0.10 suggests MI.", ">182*.", "GREATER THAN 20 NG/ML.", "<1:40.", "Haemolysed"]
    row = tables["labevents"].iloc[[2] * len(comments)]
    tables["labevents"] = row.assign(value=None, comments=comments, itemid=range(len(comments)))
    labs = read(save(tables, tmp_path)).of("11", "lab")
    assert labs["bound"].tolist() == [-1, 1, 1, 0, 0]
    assert labs["value"].dropna().tolist() == pytest.approx([0.01, 182, 20])


def test_a_specimen_other_than_blood_is_part_of_a_tests_name(got):
    assert set(got.events.query("kind == 'lab'")["code"]) == {"something", "something (urine)"}


def test_a_pressure_is_two_vital_signs_with_both_times(got):
    vitals = got.of("a", "vital")
    assert dict(zip(vitals["code"], vitals["value"], strict=True)) == {"cuff diastolic": 60, "cuff systolic": 92}
    assert (set(vitals["taken_time"].dt.hour), set(vitals["known_time"].dt.hour)) == ({6}, {7})


def test_each_code_in_a_cell_is_read_under_the_version_that_it_fits(got):
    for stay, (_, _, codes) in CELLS.items():
        diagnoses = got.of(stay, "diagnosis")
        assert (diagnoses["system"] + " " + diagnoses["code"]).tolist() == codes
    assert (got.count("Code that shares"), got.count("Code of the other")) == (7, 2)


def test_a_version_column_that_is_often_wrong_is_not_trusted_with_a_code_of_either(tmp_path):
    with pytest.raises(DataError, match=r"icd_version column of diagnoses\.csv is wrong"):
        read(save(with_cells({"a": ("I5023", "9", []), "b": ("E871", "9", [])}), tmp_path))


def test_a_code_that_mimics_own_dictionary_lists_keeps_its_version(tmp_path):
    tables = mimic4(with_rows(TIDY, diagnoses="1,12,Z0001,9\n1,12,Z0002,9\n1,12,I10,10\n1,12,4019,10"))
    names = table("icd_code,icd_version,long_title\nZ0001,9,Filler\nZ0002,9,Other filler\n4019,9,Hypertension")
    diagnoses = read(save(tables | {"d_icd_diagnoses": names}, tmp_path)).of("12", "diagnosis")
    assert set(diagnoses.query("system == 'ICD9'")["code"]) == {"0389", "4019", "4280", "Z0001", "Z0002"}


@pytest.mark.parametrize(
    ("field", "meaning", "words"),
    [
        (
            "admission_type",
            "unplanned",
            "ew emer.|non-elective|unscheduled|urgência|akut|eu observation|non programmé|ed",
        ),
        ("admission_type", "unplanned", "emergency, non-trauma|urgent (non-emergency)|admitted on emergency|ongepland"),
        (
            "admission_type",
            "planned",
            "non-emergency|not urgent|sub-acute|geplant|programada|surgical same day admission",
        ),
        ("admission_type", "planned", "non - urgent|non\u2013urgent|not an emergency|non-urgent/emergent|no urgente"),
        ("admission_type", "unknown", "inpatient"),
        ("admission_type", None, "3|transfer|medical icu"),
        ("destination", "died", "dead/expired|20 - expired|décédé|óbito|exitus|in-hospital death|patient died|Expiry"),
        ("destination", "died", "expired - no autopsy|died, not referred|expired, to funeral home|muerte|死亡"),
        ("destination", "alive", "home|not deceased|against advice|DAMA|Discharge|patient discharged|Survivor"),
        ("destination", "died", "non-survivor|did not survive|not alive|transfer to coroner|funeral home"),
        ("destination", "died elsewhere", "expired at home|died in nursing home"),
        ("destination", None, "discharged - exp|sortie dcd|alta per xyz|transfer to ME"),
        ("destination", "leave", "therapeutic leave|home on leave|trial discharge home|still a patient"),
        ("admission_type", "unplanned", "not pre-planned|routine admission via A & E"),
        ("class", None, "Clinical Decision Unit"),
        ("destination", "alive", "hospice|rehab/distinct part hosp|chronic/long term acute care|transfer to snf"),
        ("destination", "hospital", "transfer|discharged/transferred to another short term hospital|verlegung"),
        ("destination", "hospital", "critical access hospital|anderes krankenhaus|autre hôpital"),
        ("destination", "leave", "Leave of absence|weekend pass|home leave"),
        ("destination", None, "today|EXP|7|absent without leave"),
        ("class", "inpatient", "Inpatient|Admission|Observation|Hospital admission|Emergency admission"),
        ("class", "emergency", "Emergency room admission|ED|urgent care"),
        ("class", "clinic", "Outpatient|Support OP Encounter|Appointment|Office Visit"),
        ("class", None, "Hospital Encounter|1042"),
        ("sex", "F", "f|weiblich|féminin"),
        ("sex", None, "1|2|x"),
    ],
)
def test_words_for_a_stay_mean_what_they_say(field, meaning, words):
    assert {word: meaning_of(field, word) for word in words.split("|")} == dict.fromkeys(words.split("|"), meaning)


def test_codings_that_contradict_each_other_say_nothing():
    assert weigh("destination", "Home\x1fExpired", {}) == (None, None, "Home", True, False)
    assert weigh("destination", "Home\x1fExpired", {"home": "died"}).meaning == "died"
