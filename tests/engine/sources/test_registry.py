"""Registries, categories, and follow-up that ends for each patient."""

import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.cohort.catalogue import defined_task
from engine.cohort.timeline import Timeline
from engine.config import Settings
from engine.config.definitions import Definition
from engine.errors import DataError, HeartGraphError
from engine.sources import read_records
from engine.training.splitting import cohort_of
from tests.engine.sources.hospital import save, table
from tests.engine.sources.test_mapping import DOCS, STAYS, mapped

REGISTRY = """
[registry]
file = "cohort"
patient_id = "id"
days = "follow_up"
died = "event"
age = "age"

[registry.labs]
ef = { name = "Ejection fraction", unit = "%" }

[registry.categories]
nyha = "NYHA class"
"""
HEADER = "id,follow_up,event,age,ef,nyha"
COHORT = f"""{HEADER}
    a,0,1,70,20,III
    b,30,dead,70,25,iii
    c,31,1,70,30,2.0
    d,29,0,70,35,2
    e,30,censored,70,40,None
    f,,,70,45,NA"""


def cohort(records, outcome="death", days=30):
    task = defined_task("task", Definition(at="discharge", outcome=outcome, days=days), Settings(population="all"))
    return cohort_of(Timeline.of(records, Settings()), task, np.full(len(records.stays), "train"), {})


def labels(records, *task):
    rows = cohort(records, *task).rows
    return dict(zip(records.stays["hadm_id"][rows["stay"]], rows["label"].fillna(-1), strict=True))


def categories(records):
    rows = records.scan().to_table().to_pandas().join(records.codes, on="code_id").join(records.stays, on="stay")
    return rows.query("system == 'category'").set_index("hadm_id")


def test_a_registry_labels_deaths_to_the_day_and_leaves_the_lost_unlabelled(tmp_path):
    records = mapped(tmp_path, REGISTRY, cohort=COHORT)
    assert labels(records) == {"a": 1, "b": 1, "c": 0, "d": -1, "e": 0, "f": -1}
    assert "lost to follow-up" in cohort(records).task.caveats[0]
    assert "only 31 days after baseline" in cohort(records, "death", 60).obstacle
    assert "no stays or readmissions" in cohort(records, "readmission").obstacle
    assert set(records.codes["code"]) == {"age", "ejection-fraction", *(f"nyha class: {x}" for x in ("iii", 2, "none"))}
    names = dict.fromkeys("ab", "NYHA class: III") | dict.fromkeys("cd", "NYHA class: 2") | {"e": "NYHA class: None"}
    assert categories(records)["name"].to_dict() == names


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x,-1,0,70,1,I", "follow_up of cohort.csv, on line 3, has a negative"),
        ("x,5,2,70,1,I", "event of cohort.csv, on line 3, has a value that says neither"),
        ("x,5,unknown,70,1,I", "event of cohort.csv, on line 3, has a value that says neither"),
        ("x,soon,1,70,1,I", "follow_up of cohort.csv, on line 3, has a value that is not a number"),
        ("a,9,1,70,1,I", "id of cohort.csv, on line 3, repeats"),
        ("x,5,,70,1,I\ny,5,,70,1,I\nz,5,,70,1,I", "3 patients have a follow-up time without an event"),
    ],
)
def test_a_faulty_row_of_a_registry_is_refused_with_its_line(tmp_path, row, message):
    with pytest.raises(DataError, match=message):
        mapped(tmp_path, REGISTRY, cohort=f"{HEADER}\na,9,1,70,1,I\n{row}")


def test_two_decimal_marks_among_wide_columns_are_refused(tmp_path):
    mapping = REGISTRY.replace("[registry.labs]", "[registry.labs]\nplatelets = true")
    (tmp_path / "data").mkdir()
    table(COHORT).assign(ef="30,5", platelets="237.000").to_csv(tmp_path / "data" / "cohort.csv", sep=";", index=False)
    with pytest.raises(DataError, match="has the rarer of two decimal marks"):
        mapped(tmp_path, mapping)


def test_patients_without_ids_are_numbered_and_follow_up_may_be_in_months(tmp_path):
    mapping = REGISTRY.replace('patient_id = "id"', "").replace("days =", "months =")
    records = mapped(tmp_path, mapping, cohort=f"{HEADER}\n,0.5,1,70,20,I\n,,,,,\n,1,0,60,30,II")
    assert labels(records) == {"1": 1, "3": 0}
    assert categories(records)["name"].to_dict() == {"1": "NYHA class: I", "3": "NYHA class: II"}


def test_new_patients_of_a_registry_are_scored_without_follow_up_columns(tmp_path):
    ids = np.arange(120)
    rows = pd.DataFrame({"follow_up": 200 + 200 * (ids % 2), "event": 1 - ids % 2, "age": 50 + ids % 37})
    rows = rows.assign(ef=25 + ids % 9 + 6 * (ids % 2), nyha=ids % 3)
    for name, content in {"old": rows, "new": rows[::-1].drop(columns=["follow_up", "event"])}.items():
        (save({"cohort": content}, tmp_path / name) / "mapping.toml").write_text(REGISTRY.replace("patient_id", "#"))
    options = {"model": "logistic", "members": 2, "text_model": "none", "jobs": 1}
    study = api.train(tmp_path / "old", tmp_path / "study", **options)
    old, new = (api.predict(study, tmp_path / name, jobs=1).table for name in ("old", "new"))
    assert "new" not in set(old["split"]) and set(new["split"]) == {"new"} and new["label"].isna().all()
    assert sorted(new["risk"]) == pytest.approx(sorted(old["risk"]), abs=1e-5)
    with pytest.raises(HeartGraphError, match="no column named follow_up"):
        api.train(tmp_path / "new", tmp_path / "other", **options)


@pytest.mark.parametrize(
    ("name", "patients", "deaths", "heart_failure"),
    [("support2", 9105, 6201, 1387), ("uci-heart-failure", 299, 96, 299)],
)
def test_the_example_mappings_read_the_published_files(real_data, tmp_path, name, patients, deaths, heart_failure):
    mapping = DOCS / "registry-examples" / f"{name}.toml"
    timeline = Timeline.of(read_records(real_data / name, tmp_path / "events.parquet", mapping=mapping), Settings())
    assert (len(timeline), timeline.dead.sum(), timeline.heart_failure.sum()) == (patients, deaths, heart_failure)


def test_a_last_contact_withholds_only_the_labels_that_reach_beyond_it(tmp_path):
    visits = """
        P,V,In,Out,Dead,Seen,Class
        lost,1,2020-01-02 10:00,2020-01-06 12:00,0,2020-02-04,I
        seen,2,2020-01-02 10:00,2020-01-06 12:00,0,2020-02-05,II
        back,3,2020-01-02 10:00,2020-01-06 12:00,0,2020-01-07,
        back,4,2020-01-12 10:00,2020-01-16 12:00,0,,
        open,5,2020-01-02 10:00,2020-01-06 12:00,0,,
        last,6,2020-03-02 10:00,2020-03-06 12:00,1,,"""
    records = mapped(tmp_path, f'{STAYS}followed_until = "Seen"\n[stays.categories]\nClass = true', visits=visits)
    assert labels(records, "readmission") == {"1": -1, "2": 0, "3": 1, "4": -1, "5": 0}
    assert categories(records)["known_time"].to_dict() == dict.fromkeys("12", pd.Timestamp("2020-01-06 12:00"))


def test_a_category_of_a_wide_table_is_known_from_its_rows_time(tmp_path):
    mapping = f'{STAYS}[[wide]]\nfile = "echo"\npatient_id = "P"\ntime = "At"\n[wide.categories]\nMR = "Mitral leak"'
    visits, echo = "P,V,In,Out,Dead\na,1,2020-01-02 10:00,2020-01-06 12:00,0", "P,At,MR\na,2020-01-04 09:00,Severe"
    (row,) = categories(mapped(tmp_path, mapping, visits=visits, echo=echo)).itertuples()
    assert (row.name, row.known_time) == ("Mitral leak: Severe", pd.Timestamp("2020-01-04 09:00"))


def omop(folder, periods, people=4):
    ids = np.arange(people)
    visits = {"visit_concept_id": 9201, "visit_start_date": "2020-01-01", "visit_end_date": "2020-01-05"}
    visits = pd.DataFrame({"person_id": ids, "visit_occurrence_id": ids, "discharge_to_concept_id": 8536} | visits)
    visits.loc[0, ["visit_start_date", "visit_end_date"]] = "2020-06-01", "2020-06-05"
    tables = {
        "person": pd.DataFrame({"person_id": ids, "year_of_birth": 1950}),
        "visit_occurrence": visits,
        "condition_occurrence": table("person_id,condition_start_date,condition_concept_id\n1,2020-01-02,316139"),
        "observation_period": table(f"person_id,observation_period_start_date,observation_period_end_date\n{periods}"),
    }
    return read_records(save(tables, folder / "data"), folder / "events.parquet")


def test_omops_follow_up_ends_at_the_first_gap_between_observation_periods(tmp_path):
    periods = "1,2019-01-01,2020-01-10\n1,2020-01-11,2020-09-01\n2,2019-01-01,2020-01-10\n2,2020-01-20,2020-09-01"
    assert labels(omop(tmp_path, periods), "readmission") == {"0": -1, "1": 0, "2": -1, "3": 0}


def test_observation_periods_that_are_only_drawn_round_the_stays_end_nothing(tmp_path):
    records = omop(tmp_path, "\n".join(f"{person},2020-01-01,2020-01-05" for person in range(25)), 25)
    assert records.stays["followed_until"].isna().all()
