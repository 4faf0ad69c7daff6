"""Studies stored by a release open whole in every later one, and their models give the risks they gave."""

import shutil

import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.experiments.ablation.effects import Ablation
from engine.experiments.logbook import logbooks, mismatch
from engine.experiments.search.trials import Search
from engine.inference.whatif import what_if
from engine.research.comparison_page import one_task
from engine.research.section import View
from engine.study.reader import Study


def assert_same_risks(folder, name, records, **options):
    then = pd.read_parquet(folder / f"{name}.parquet")
    now = api.predict(folder / name, folder / records, jobs=1, **options).table
    keys = [key for key in ("subject_id", "hadm_id", "prediction_time", "task", "model", "code", "days") if key in then]
    both = then.merge(now, on=keys, how="left")
    for column in "risk", "low", "high":
        np.testing.assert_allclose(both[f"{column}_y"], both[f"{column}_x"], atol=1e-4)


def assert_whole(folder, task, table):
    """The studies verify, and keep their experiments and the comparison that was stored as `table`."""
    for name in "trained", "folds", "shared", "morning":
        Study(folder / name).verify()
    then = pd.read_parquet(folder / table)
    now = api.exhibits(folder / "folds", unmasked=True)[f"{task}/comparison/scores"].frame
    pd.testing.assert_frame_equal(now[then.columns], then, check_dtype=False, atol=1e-6)
    assert then.iloc[:, 0].str.contains("Vendor").any()
    (search,), (ablation,) = (logbooks(folder / "trained", kind) for kind in (Search, Ablation))
    assert len(search.read().trials(0)) == 2
    assert [len(effect.scores) for effect in ablation.read().effects()] == [2, 2]


@pytest.mark.parametrize(
    ("name", "records"), [("trained", "new-records"), ("clinic", "clinic-records"), ("paper", "new-records")]
)
def test_a_format_1_model_gives_the_risks_it_gave(format1, name, records):
    assert_same_risks(format1, name, records, labels=format1 / "not_home.csv" if name == "clinic" else None)


@pytest.mark.parametrize("name", ["trained", "shared"])
def test_a_format_2_model_gives_the_risks_it_gave(format2, name):
    assert_same_risks(format2, name, "new-records", allow_mismatch=True)


@pytest.mark.parametrize(
    ("name", "records"), [("trained", "new-records"), ("shared", "new-records"), ("folds", "new-registry/data")]
)
def test_a_format_3_model_gives_the_risks_it_gave(format3, name, records):
    assert_same_risks(format3, name, records, allow_mismatch=True)


def test_a_format_3_study_keeps_its_horizons_outside_scores_and_experiments(format3):
    assert_whole(format3, "survival-90", "comparison.parquet")


def test_a_format_2_blend_keeps_its_two_equal_parts_and_its_band(format2):
    study, task = Study(format2 / "trained"), "ward-round"
    blend = study.model(task)
    assert (blend.about.parts, blend.weights, blend.band.floor) == (("seqgnn", "lightgbm"), (), 0)
    assert what_if(study, task, 0).high == pytest.approx(study.scores(task).high[:1], abs=1e-5)
    assert len(study.embeddings(task)["trained"]) == len(study.rows(task))


def test_a_format_2_study_keeps_its_folds_outside_scores_and_experiments(format2, monkeypatch):
    monkeypatch.setattr("engine.evaluation.sample.RESAMPLES", 1000)  # as that release drew
    assert_whole(format2, "death-or-readmission", "folds.parquet")


def test_a_format_1_scored_study_shows_the_risks_it_stored(format1):
    study, then = Study(format1 / "scored"), pd.read_parquet(format1 / "trained.parquet")
    study.verify()
    study.origin.verify()
    for task in "mortality", "readmission", "heart-failure", "next-heart-failure":
        for model in study.task(task).models:
            own = then[(then["task"] == task) & (then["model"] == model)]
            np.testing.assert_allclose(study.scores(task, model).risk, own["risk"], atol=1e-4)


def test_a_format_1_study_keeps_its_search_and_its_ablation(format1):
    (search,), (ablation,) = (logbooks(format1 / "trained", kind) for kind in (Search, Ablation))
    assert len(search.read().trials(0)) == 4
    assert [len(effect.scores) for effect in ablation.read().effects()] == [2, 2, 2]
    for logbook in search, ablation:
        assert mismatch(logbook.read().setup, Study(format1 / "trained").manifest) is None
        assert "another split" in mismatch(logbook.read().setup, Study(format1 / "paper").manifest)


def test_an_old_experiment_matches_its_study_in_whatever_time_zone_that_was_read(format2):
    manifest, (search,) = Study(format2 / "trained").manifest, logbooks(format2 / "trained", Search)
    from_fhir, setup = (
        manifest.model_copy(update={"settings": manifest.settings | {"time_zone": "UTC"}}),
        search.read().setup,
    )
    assert mismatch(setup, from_fhir) is None
    elsewhere = setup.model_copy(update={"settings": setup.settings | {"time_zone": "Asia/Tokyo"}})
    assert "time_zone differs" in mismatch(elsewhere, from_fhir)


def test_a_format_1_study_gives_its_rows_and_takes_outside_scores_unharmed(past_study, tmp_path):
    study = Study(shutil.copytree(past_study.folder, tmp_path / "study"))
    rows = pd.read_parquet(api.rows(study, tmp_path / "rows", task="readmission")["readmission"] / "rows.parquet")
    api.add_scores(study, rows.assign(risk=study.scores("readmission").risk[rows["row"]]), "Copy", task="readmission")
    assert "Copy (outside) does about as well as" in str(one_task(study, View("readmission")))
    assert (study.folder / "manifest.json").read_bytes() == (past_study.folder / "manifest.json").read_bytes()
    study.verify()
