import pandas as pd
import pytest

from tests.engine.sources.hospital import read, save, table


@pytest.fixture(scope="module")
def got(tmp_path_factory):
    tables = {
        "person": table("person_id,year_of_birth,month_of_birth\n-1,1950,6\n2,1940,\n3,1960,"),
        "visit_occurrence": table("""
            person_id,visit_occurrence_id,visit_concept_id,visit_start_date,visit_start_datetime,visit_end_date,visit_end_datetime,admitting_source_value,discharge_to_concept_id
            -1,10,9203,2020-01-01,2020-01-01 06:00,2020-01-01,2020-01-01 10:00,,
            -1,11,9201,2020-01-01,2020-01-01 10:00,2020-01-05,2020-01-05 10:00,,
            2,21,9201,2020-01-01,,2020-01-05,,,0
            3,31,8870,2020-01-01,2020-01-01 05:00,2020-01-07,2020-01-07 09:00,EMERGENCY ROOM,
            3,32,581385,2020-01-01,2020-01-01 06:00,2020-01-01,2020-01-01 11:00,EMERGENCY ROOM,"""),
        "condition_occurrence": table("""
            person_id,visit_occurrence_id,condition_start_date,condition_concept_id,condition_source_concept_id,condition_source_value
            -1,11,2020-01-01,7,8,local spelling
            -1,11,2020-01-01,9,8,local spelling
            -1,10,2020-01-01,7,8,
            2,21,2020-01-02,7,0,
            2,,2020-01-03,0,0,Fall"""),
        "measurement": table("""
            person_id,visit_occurrence_id,measurement_date,measurement_datetime,measurement_concept_id,value_as_number
            -1,10,2020-01-01,2020-01-01 07:00,5,4.5"""),
        "death": table("person_id,death_date\n-1,2020-01-06\n2,2020-01-05"),
    }
    folder = save(tables, tmp_path_factory.mktemp("omop"))
    (folder / "CONCEPT.csv").write_text(
        "concept_id\tconcept_name\tvocabulary_id\tconcept_code\n"
        '7\t"Congestive" heart failure\tSNOMED\t42343007\n'
        "8\tAcute systolic heart failure\tICD10CM\tI50.21\n"
    )
    return read(folder)


def test_icd_codes_come_from_the_vocabulary_once_however_many_concepts_they_map_to(got):
    assert got.of("11", "diagnosis")[["system", "code", "name", "known_time"]].to_numpy().tolist() == [
        ["ICD10", "I5021", "Acute systolic heart failure", pd.Timestamp("2020-01-05 10:00")]
    ]


def test_conditions_without_an_icd_code_are_kept_and_counted(got):
    assert got.of("21", "diagnosis")["name"].tolist() == ["Local code Fall", '"Congestive" heart failure']
    assert got.count("No ICD code") == 2


def test_an_emergency_visit_is_no_stay_but_its_labs_join_the_stay_it_led_to(got):
    assert got.count("Outpatient or emergency visit") == got.count("Code of an outpatient") == 1
    assert got.of("11", "lab")["value"].tolist() == [4.5]


def test_only_a_death_within_a_stay_ends_it(got):
    assert got.stays.query("died")[["hadm_id", "death_time"]].to_numpy().tolist() == [
        ["21", pd.Timestamp("2020-01-05 23:59:59")]
    ]


def test_an_admission_from_observation_begins_when_the_observation_ends(got):
    stays = got.stays.query("subject_id == '3'")
    assert stays["hadm_id"].tolist() == ["32", "31"]
    assert stays["admit_time"].dt.hour.tolist() == [6, 11]


def test_synthea_gives_its_inpatient_stays_with_named_measurements(real):
    got = real("synthea-omop")
    labs = got.events.query("kind == 'lab'")
    assert (got.records.provenance.source, len(got.stays)) == ("OMOP CDM 5.4", 13)
    assert labs["name"].str.startswith("Potassium").any()
    assert (labs["known_time"].dt.hour == 23).all()
