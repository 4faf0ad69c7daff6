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
    assert got.count("Outpatient or emergency visit") == len(got.of("11", "outside")) == 1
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


def test_concepts_say_which_visits_are_stays_how_they_began_and_which_go_on(tmp_path):
    visits = table("""
        person_id,visit_occurrence_id,visit_concept_id,visit_start_datetime,visit_end_datetime,visit_type_concept_id,admitted_from_concept_id,discharged_to_concept_id
        1,from emergency,9201,2020-01-01 10:00,2020-01-03 10:00,32817,8870,38004279
        1,handed over,581383,2020-01-04 20:00,2020-01-06 10:00,32817,,
        1,brief,38004207,2020-01-10 10:00,2020-01-10 10:20,32817,8536,
        1,emergency,9203,2020-01-12 06:00,2020-01-12 09:00,32817,,
        1,descendant,77,2020-01-12 10:00,2020-01-14 10:00,32817,,
        2,ongoing,9201,2020-01-12 10:00,2020-01-14 10:00,32220,,
        3,last,9201,2020-01-12 10:00,2020-01-14 10:00,32817,,""")
    tables = {
        "person": table("person_id,year_of_birth,death_datetime\n1,1950,\n2,1900,\n3,1950,2020-01-14 00:00"),
        "visit_occurrence": visits,
        "condition_occurrence": table("person_id,condition_start_date,condition_concept_id"),
        "concept_ancestor": table("ancestor_concept_id,descendant_concept_id\n9201,77\n9202,38004207"),
        "measurement": table("""
            person_id,measurement_datetime,measurement_concept_id,operator_concept_id,value_as_number,range_high
            3,2020-01-13 07:00,5,4172704,450,450
            3,2020-01-13 08:00,5,4171756,450,450"""),
    }
    got = read(save(tables, tmp_path), terminology="standard")
    stays = got.stays.set_index("hadm_id")
    assert stays.index.tolist() == ["from emergency", "handed over", "descendant", "ongoing", "last"]
    assert stays["unplanned"].tolist() == [True, pd.NA, True, pd.NA, pd.NA]
    assert [stays.index[stays[column]].tolist() for column in ("continues", "died")] == [["handed over"], ["last"]]
    assert stays.loc["ongoing", ["discharge_time", "age"]].isna().all()
    assert got.of("last", "lab")[["bound", "abnormal"]].to_numpy().tolist() == [[1, True], [-1, False]]
