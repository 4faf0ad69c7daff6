import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from engine import api
from engine.analysis.predictors import _from_records, predictors
from engine.analysis.publication import for_publication
from engine.cli.tables import show_study
from engine.clinic.patient import seen_by
from engine.cohort.rows import usable
from engine.evaluation.leakage import flag_signals, is_suspicious, value_signals
from engine.research.predictors_page import leak_warning

QUICK = {"model": "logistic", "members": 2, "text_model": "none", "jobs": 1, "population": "all"}
MAPPING = """
[stays]
patient_id = "id"
stay_id = "id"
admit_time = "admitted"
discharge_time = "discharged"
died = "died"
age = "age"
sex = "sex"

[stays.labs]
known = "admission + 6h"
follow_up = true
creatinine = { unit = "mg/dL" }
nearly_all = true

[stays.diagnoses]
gout = true
very_rare = true

[labs]
patient_id = "id"
stay_id = "id"
test = { value = "sodium" }
unit = { value = "mmol/L" }
value = "value"
time = "time"
"""


@pytest.fixture(scope="module")
def leaky(once):
    """Death in hospital on 400 stays, whose `follow_up` gives it away as a registry's follow-up time does."""

    def make(path):
        random, data = np.random.default_rng(0), path.with_name("leaky-records")
        data.mkdir(exist_ok=True)
        died, number = random.random(400) < 0.3, np.arange(400)
        admitted = pd.Timestamp("2020-01-01") + pd.to_timedelta(number * 25, "h")
        stays = {"id": number, "admitted": admitted, "died": died, "age": 70, "sex": np.where(number % 2, "F", "M")}
        stays["discharged"] = admitted + pd.to_timedelta(random.integers(48, 200, 400), "h")
        stays["follow_up"] = random.normal(150 - 75 * died, 50).round()
        stays["creatinine"] = random.lognormal(0.2 * died, 0.3).round(2)
        stays["nearly_all"] = np.where(number < 4, np.nan, random.random(400))
        stays |= {"gout": number % 4 == 0, "very_rare": number < 3}
        pd.DataFrame(stays).to_csv(data / "stays.csv", index=False)
        taken = admitted + pd.to_timedelta(random.integers(1, 1200, 400), "min")
        labs = pd.DataFrame({"id": number, "value": random.integers(130, 145, 400), "time": taken})
        labs.to_csv(data / "labs.csv", index=False)
        (data / "mapping.toml").write_text(MAPPING)
        at_the_end = {"at": "admission + 24h", "outcome": "death-in-hospital"}
        api.train(data, path, define={"death": at_the_end}, **QUICK)

    return api.open_study(once("leaky", make))


def test_an_input_that_gives_the_outcome_away_is_named_and_weighs_most(leaky, capsys):
    table = predictors(leaky, "death")
    assert table["input"][table["suspicious"]].tolist() == [table["input"][0]] == ["Follow_up"]
    assert table["weight"][0] > 5 * table.set_index("input")["weight"]["Sodium"]
    show_study(leaky)
    assert "--without Follow_up" in " ".join(capsys.readouterr().out.split())


def test_a_time_that_the_mapping_only_declares_is_marked(leaky):
    table = predictors(leaky, "death").set_index("input")
    assert table.loc["Creatinine", ["known", "declared"]].tolist() == ["Six hours after admission", True]
    assert table.loc["Sodium", ["known", "declared"]].tolist() == ["When recorded", False]
    assert table.loc["Age", ["known", "declared"]].tolist() == ["At admission", False]
    assert "Gout" not in table.index  # coded at discharge, which is after the prediction


def test_no_small_count_is_published_or_shared(leaky, tmp_path):
    assert predictors(leaky, "death").set_index("input")["rows"]["Nearly_all"] == 396
    shared = api.share(leaky, tmp_path / "models")
    for study in for_publication(leaky), shared:
        table = predictors(study, "death").set_index("input")
        assert table.loc["Nearly_all", ["rows", "share"]].isna().all() and "patients" not in table
    assert "Follow_up" in leak_warning(shared, "death")


def test_the_export_has_the_table_with_its_warning(leaky):
    table = api.exhibits(leaky)["death/predictors/predictors"]
    assert "suspiciously well" in table.caption and "Six hours after admission (declared)" in set(table.shown["Known"])
    assert table.shown.set_index("Input")["Rows"]["Nearly_all"] == "Nearly all"


def test_table_one_describes_a_mapped_tables_own_columns_even_before_they_are_inputs(leaky):
    table = api.exhibits(leaky)["death/cohort/baseline-characteristics-by-outcome"].shown.set_index("Characteristic")
    assert table["All"]["gout"] == "100 (25.0%)" and "Follow_up" in table.index and "very_rare" not in table.index
    assert table["Missing"]["Nearly_all"] == "Suppressed"


def test_an_older_study_lists_its_inputs_without_weights_and_publishes_no_rare_one(past_study):
    table = predictors(past_study, "mortality")
    assert table["weight"].isna().all() and not table["suspicious"].any() and not table["declared"].any()
    rare = table[table["patients"] < 11]
    assert len(rare) and not predictors(for_publication(past_study), "mortality")["input"].isin(rare["input"]).any()


def test_counts_agree_with_what_each_row_read(past_study):
    rows = np.flatnonzero(usable(past_study.rows("readmission")))[:25]
    study = api.open_study(past_study.folder)
    study.rows("readmission")["in_population"] = study.rows("readmission").index.isin(rows)
    read = [set(seen_by(study, "readmission", row).query("read")["name"]) for row in rows]
    table = _from_records(study, "readmission").set_index("input")
    for name in "Creatinine", "NTproBNP", "Lactate":
        assert table["rows"][name] == sum(name in names for names in read)


def test_single_input_aurocs_are_scikit_learns():
    random = np.random.default_rng(0)
    labels, values = random.random(300) < 0.3, random.integers(5, size=300).astype(float)
    values -= labels
    assert value_signals(np.zeros(300, int), values, labels)["auroc"][0] == pytest.approx(
        roc_auc_score(labels, -values)
    )
    has = np.column_stack([values > 2, labels & (labels.cumsum() <= 25)])
    signals = flag_signals(sparse.csr_array(has), labels)
    assert signals["auroc"][0] == pytest.approx(roc_auc_score(labels, ~has[:, 0]))
    assert is_suspicious(signals, np.full(2, 0.8)).tolist() == [False, True]  # rare, but the outcome always follows
