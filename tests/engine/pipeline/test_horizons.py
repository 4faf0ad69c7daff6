"""A study with several horizons, through each command."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.analysis.development import split_counts
from engine.analysis.reference_risks import typical_risk
from engine.errors import SettingsError
from engine.inference.whatif import what_if
from engine.study.outside_scores import read_all
from tests.engine.registries import HORIZONS, QUICK, write_registry

MODELS = ["blend", "seqgnn", "lightgbm", "logistic", "prevalence"]


@pytest.fixture(scope="module")
def predicted(survival_study, registry):
    return api.predict(survival_study, registry, jobs=1).table


def curves(study, model, name="risk"):
    return np.column_stack([getattr(study.scores(task, model), name) for task in study.horizons("survival").values()])


@pytest.mark.parametrize("model", MODELS)
def test_each_model_has_the_true_mean_risk_at_each_horizon_though_many_are_censored(survival_study, registry, model):
    truth = pd.read_csv(registry.with_name("truth.csv"))
    assert survival_study.rows("survival")["label"].mean() > truth["365"].mean() + 0.15  # without the censored
    assert curves(survival_study, model).mean(axis=0) == pytest.approx(
        truth.mean().to_numpy(), abs=0.06
    )  # 240 rows calibrate
    for name in "low", "risk", "high":
        assert (np.diff(curves(survival_study, model, name)) >= 0).all()


def test_a_task_is_listed_once_and_its_horizons_share_their_members(survival_study):
    assert list(survival_study.tasks) == ["survival"]
    assert survival_study.horizons("survival@90") == {
        30: "survival@30",
        90: "survival@90",
        180: "survival@180",
        365: "survival",
    }
    assert {name.split("/")[1] for name in survival_study.manifest.files if "member-" in name} == {"survival"}
    assert survival_study.model("survival@180").summary["auroc"].value > 0.65


def test_predict_gives_the_stored_risks_in_a_row_for_each_horizon(survival_study, predicted):
    blend = predicted[predicted["model"] == "blend"]
    assert set(predicted["task"]) == {"survival"}
    for name in "low", "risk", "high":
        by_days = blend.pivot(index="subject_id", columns="days", values=name)
        assert tuple(by_days) == HORIZONS
        np.testing.assert_allclose(by_days, curves(survival_study, "blend", name), atol=1e-4)
    labels = blend.loc[blend["days"] == 90, "label"].to_numpy(float, na_value=np.nan)
    np.testing.assert_array_equal(labels, survival_study.rows("survival@90")["label"])


def test_fhir_has_a_prediction_for_each_horizon(survival_study, simulated, tmp_path):
    define = {"back": {"at": "discharge", "outcome": "readmission", "days": [30, 90], "population": "all"}}
    study = api.train(simulated, tmp_path / "study", define=define, model="logistic", **QUICK)
    table = api.predict(study, simulated, tmp_path / "risks.ndjson", jobs=1).table
    resources = [json.loads(line) for line in (tmp_path / "risks.ndjson").read_text().splitlines()]
    assert len(resources) == len(table) / 2
    short, long = resources[0]["prediction"]
    periods = [
        pd.Timestamp(part["whenPeriod"]["end"]) - pd.Timestamp(part["whenPeriod"]["start"]) for part in (short, long)
    ]
    assert [period.round("D").days for period in periods] == [30, 90]
    assert short["probabilityDecimal"] <= long["probabilityDecimal"]
    assert short["rationale"].endswith("are readmitted within 30 days.")
    with pytest.raises(SettingsError, match="several horizons"):
        api.predict(study, simulated, tmp_path / "risks.parquet", meds=True, jobs=1)


def test_why_and_what_if_follow_the_horizon(survival_study):
    tasks, row = list(survival_study.horizons("survival").values()), int(survival_study.explained_rows("survival")[0])
    rerun = [what_if(survival_study, task, row).risk[0] for task in tasks]
    assert rerun == pytest.approx(curves(survival_study, "blend")[row], abs=1e-4)
    unexplained = int(np.setdiff1d(np.arange(500), survival_study.explained_rows("survival"))[0])
    for chosen in row, unexplained:
        assert len({survival_study.drivers(task, chosen)["effect"].abs().max().round(4) for task in tasks}) == 4


def test_shared_models_give_the_same_risks(survival_study, registry, predicted, tmp_path):
    shared = api.share(survival_study, tmp_path / "shared")
    again = api.predict(shared, registry, browse=tmp_path / "browsed", model="blend", jobs=1).table
    np.testing.assert_allclose(again["risk"], predicted.loc[predicted["model"] == "blend", "risk"], atol=1e-6)
    assert len(api.open_study(tmp_path / "browsed").scores("survival@30").risk) == len(again) / 4


def test_the_censored_stay_in_the_flow_and_in_the_counts_of_each_split(survival_study):
    for task in survival_study.horizons("survival").values():
        assert survival_study.task(task).flow[-1].patients == 1000
        assert split_counts(survival_study, task)["Patients"].sum() == 1000


def test_shared_models_do_not_tell_of_a_few_deaths_between_two_horizons(registry, tmp_path):
    define = {"close": {"at": "discharge", "outcome": "death", "days": [90, 120, 365]}}
    study = api.train(registry, tmp_path / "study", define=define, model="logistic", **QUICK)
    assert 0 < np.ptp([split_counts(study, task)["With the outcome"][1] for task in ("close@90", "close@120")]) < 11
    shared = api.share(study, tmp_path / "shared")
    assert split_counts(shared, "close@120")["With the outcome"].isna()[1]
    assert typical_risk(shared, "close@120") is shared.model("close@120").summary["prevalence"].value is None
    auroc = shared.model("close@120").summary["auroc"]
    assert auroc.value and "only" not in auroc.caution
    assert typical_risk(shared, "close@90") and typical_risk(shared, "close")


def test_recalibration_mends_every_horizon_and_keeps_the_risks_rising(survival_study, tmp_path):
    sicker = write_registry(tmp_path / "sicker", 1500, seed=2, hazard=2.5)
    models = api.recalibrate(survival_study, sicker, tmp_path / "models", jobs=1)
    table = api.predict(models, sicker, model="blend", jobs=1).table.pivot(
        index="subject_id", columns="days", values="risk"
    )
    assert table.mean().to_numpy() == pytest.approx(
        pd.read_csv(sicker.with_name("truth.csv")).mean().to_numpy(), abs=0.05
    )
    assert (np.diff(table) >= 0).all()


def test_another_tool_gets_the_follow_up_and_adds_scores_for_each_horizon(survival_study, tmp_path):
    study = api.open_study(shutil.copytree(survival_study.folder, tmp_path / "study"))
    folder = api.rows(study, tmp_path / "rows")["survival"]
    rows, labels = (pd.read_parquet(folder / f"{name}.parquet") for name in ("rows", "labels"))
    assert len(rows) == len(study.rows("survival")) > (labels["days"] == 365).sum()
    assert {"days_observed", "event"} <= set(rows) and "label" not in rows
    scores = labels[["row", "days"]].assign(risk=0.2 + 0.6 * labels["label"])
    with pytest.raises(SettingsError, match="with --days"):
        api.add_scores(study, scores[scores["days"] == 90].drop(columns="days"), "Oracle")
    assert api.add_scores(study, scores[scores["days"] == 90].drop(columns="days"), "Oracle", days=90).horizons == (90,)
    assert api.add_scores(study, scores, "Oracle", overwrite=True).horizons == HORIZONS
    (outside,), _ = read_all(study, "survival@30")
    np.testing.assert_array_equal(
        outside.values.ravel() > 0.5, study.rows("survival@30")["label"][study.tested_rows("survival@30")]
    )
    assert len(api.remove_scores(study, "Oracle", task="survival")) == 4


def test_horizons_beyond_follow_up_are_dropped_and_folds_keep_the_risks_rising(tmp_path):
    short = write_registry(tmp_path / "short", 300, seed=3, longest=200)
    study = api.train(short, tmp_path / "study", model="logistic", folds=2, **QUICK)
    assert list(study.horizons("survival")) == [30, 90, 180]
    assert "no risk at 365 days" in study.task("survival").task.caveats[0]
    risks = [study.tested_scores(task).risk for task in study.horizons("survival").values()]
    assert (np.diff(risks, axis=0) >= 0).all()


def test_a_search_scores_the_hazards(registry, tmp_path):
    (search,) = api.search(registry, tmp_path / "study", grid={"dim": [8, 16]}, epochs=1, text_model="none", jobs=1)
    assert all(run.auroc and not run.failure for run in search.runs)


def test_a_yes_or_no_task_makes_up_for_the_lost_patients_that_it_drops(tmp_path):
    data = write_registry(tmp_path, 3000, seed=2, longest=300)
    define = {"death": {"at": "discharge", "outcome": "death", "days": 180}}
    study = api.train(data, tmp_path / "study", {"define": define}, model="logistic", **QUICK)
    truth = pd.read_csv(tmp_path / "truth.csv")["180"].mean()
    assert study.rows("death")["label"].mean() > truth + 0.15
    inspected = api.inspect(data, {"define": define}, task="death")["tasks"]["death"]["rate"]
    assert [study.scores("death").risk.mean(), inspected] == pytest.approx([truth] * 2, abs=0.03)
    assert typical_risk(study, "death") == pytest.approx(truth, abs=0.06)  # from the test patients alone
