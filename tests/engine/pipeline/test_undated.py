"""Records without dates are stored under a stand-in year, which never reaches a file that leaves the study."""

import json

import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.errors import DataError
from engine.study.outside_scores import read_all

STAYS = 150
MAPPING = """
lacks = "dates"

[stays]
file = "stays"
patient_id = "patient"
stay_id = "stay"
age = "age"
died = "died"
discharge_time = { column = "hours", offset = "hours", since = "admission" }

[labs]
file = "labs"
patient_id = "patient"
stay_id = "stay"
test = "test"
value = "value"
time = { column = "hours", offset = "hours", since = "admission" }
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, ids = tmp_path_factory.mktemp("undated"), np.arange(STAYS)
    stays = pd.DataFrame({"patient": ids, "stay": ids, "age": 60 + ids % 30, "died": (ids % 3 == 0).astype(int)})
    stays.assign(hours=60 + ids % 20).to_csv(folder / "stays.csv", index=False)
    labs = stays[["patient", "stay"]].assign(test="marker", value=ids % 7 + 3 * stays["died"], hours=2.5)
    labs.to_csv(folder / "labs.csv", index=False)
    (folder / "mapping.toml").write_text(MAPPING)
    return folder


@pytest.fixture(scope="module")
def study(data, tmp_path_factory):
    tasks = {"define": {"daily": {"at": "daily", "outcome": "death-in-hospital"}}, "tasks": ["mortality", "daily"]}
    options = {"population": "all", "models": ["logistic"], "members": 2, "text_model": "none", "jobs": 1}
    return api.train(data, tmp_path_factory.mktemp("trained") / "study", **tasks, **options)


@pytest.fixture(scope="module")
def risks_csv(study, data, tmp_path_factory):
    api.predict(study, data, file := tmp_path_factory.mktemp("predicted") / "risks.csv", jobs=1)
    return file


def test_predict_writes_hours_in_hospital_in_place_of_a_time(risks_csv):
    risks = pd.read_csv(risks_csv)
    assert risks["prediction_time"].isna().all() and "2200-" not in risks_csv.read_text()
    assert risks.query("task == 'mortality'")["hours_in_hospital"].tolist() == [24] * STAYS
    assert risks.query("task == 'daily' and hadm_id == 0")["hours_in_hospital"].diff().dropna().tolist() == [24, 24]


def test_fhir_has_a_resource_for_each_row_and_no_date(study, data, tmp_path):
    risks = api.predict(study, data, file := tmp_path / "risks.ndjson", jobs=1).table
    assert len({json.loads(line)["id"] for line in file.read_text().splitlines()}) == len(risks)
    assert "2200-01" not in file.read_text()


def test_rows_count_every_time_from_the_admission(study, tmp_path):
    folder = api.rows(study, tmp_path / "rows", task="mortality")["mortality"]
    tables = {file.stem: pd.read_parquet(file) for file in folder.iterdir()}
    assert tables["rows"]["hours_in_hospital"].tolist() == [24] * STAYS
    assert set(tables["snapshots"]["known_by"]) == {pd.Timedelta(hours=24)}
    assert set(tables["events"].dropna(subset="value")["taken_time"]) >= {pd.Timedelta(hours=2.5)}
    assert all(table.select_dtypes("datetime").isna().all(axis=None) for table in tables.values())


@pytest.mark.parametrize("task", ["mortality", "daily"])
def test_the_file_that_predict_writes_can_be_added_as_outside_scores(study, risks_csv, task):
    api.add_scores(study, risks_csv, "Again", task=task)
    (scores,), _ = read_all(study, task)
    assert scores.values.ravel() == pytest.approx(study.scores(task).risk[study.tested_rows(task)], abs=1e-6)


def test_scores_that_do_not_tell_a_stays_days_apart_are_refused_with_the_column_to_add(study, risks_csv):
    with pytest.raises(DataError, match="Add the column row, or hours_in_hospital"):
        api.add_scores(study, pd.read_csv(risks_csv).drop(columns="hours_in_hospital"), "Vague", task="daily")
