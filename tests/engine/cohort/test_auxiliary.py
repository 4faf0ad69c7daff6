import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.cohort import auxiliary as sampling
from engine.cohort.catalogue import chosen_tasks
from engine.cohort.folds import FOLDS, calibration_rows, left_out_rows, member_rows, with_folds
from engine.cohort.rows import auxiliary, usable
from engine.config import load_settings
from engine.errors import SettingsError
from engine.pipeline.prepare import read_timeline
from engine.training.splitting import Splitter

QUICK = {"task": "readmission", "model": ["logistic", "prevalence"], "text_model": "none", "jobs": 1}


@pytest.fixture(scope="module")
def timeline(simulated, tmp_path_factory):
    return read_timeline(simulated, load_settings(), tmp_path_factory.mktemp("auxiliary") / "events.parquet")


@pytest.fixture(scope="module")
def studies(once, simulated):
    """The same records, learnt from every adult and from the population alone."""
    return [
        api.open_study(once(f"from-{whom}", lambda path, w=whom: api.train(simulated, path, learn_from=w, **QUICK)))
        for whom in ("all", "population")
    ]


def rows_of(timeline, task="readmission", **options):
    settings = load_settings(task=task, **options)
    splitter, (chosen,) = Splitter.of(settings, {}), chosen_tasks(settings)
    cohort = with_folds(splitter.cohort(timeline, chosen, splitter.split(timeline, chosen)), timeline.patient, settings)
    return cohort.rows.assign(patient=timeline.patient[cohort.rows["stay"]])


def test_members_learn_from_every_training_adult_and_no_patient_is_on_two_sides(timeline):
    rows = rows_of(timeline)
    adults = timeline.adult[rows["stay"]] & rows["label"].notna() & (rows["split"] == "train")
    assert auxiliary(rows).any() and (auxiliary(rows) == adults & ~rows["in_population"]).all()
    for member in range(FOLDS):
        parts = (*member_rows(rows, member), left_out_rows(rows, member))
        assert np.array_equal(np.sort(np.concatenate(parts)), np.flatnonzero(adults))
        patients = [set(rows["patient"].iloc[part]) for part in (*parts, np.flatnonzero(rows["split"] == "test"))]
        assert len(set.union(*patients)) == sum(map(len, patients))


def test_the_population_has_the_same_splits_and_folds_whoever_else_is_learnt_from(timeline):
    wide, narrow = rows_of(timeline), rows_of(timeline, learn_from="population")
    assert "auxiliary" not in narrow and (narrow["fold"][~usable(narrow)] == -1).all()
    pd.testing.assert_frame_equal(wide[usable(wide)].drop(columns="auxiliary"), narrow[usable(narrow)])


def test_calibration_uses_the_population_unless_its_events_are_too_few(timeline):
    rows = rows_of(timeline)
    assert rows["in_population"].iloc[calibration_rows(rows, FOLDS)[0]].all()
    events = np.flatnonzero(usable(rows) & (rows["label"] == 1))
    rows.loc[events[19:], "label"] = 0
    assert np.array_equal(calibration_rows(rows, FOLDS)[0], np.flatnonzero(rows["fold"] >= 0))


def test_others_who_far_outnumber_the_population_are_sampled_whole_and_blind_to_their_future(timeline, monkeypatch):
    everyone = rows_of(timeline)
    monkeypatch.setattr(sampling, "MOST_PER_POPULATION_ROW", 0)
    monkeypatch.setattr(sampling, "ALWAYS_KEPT_ROWS", 100)
    drawn = rows_of(timeline)[auxiliary(everyone)]
    assert 90 < drawn["auxiliary"].sum() <= 100 and (drawn.groupby("patient")["auxiliary"].nunique() == 1).all()
    joins_later = drawn["patient"].isin(everyone["patient"][everyone["in_population"]])
    assert 0 < drawn["auxiliary"][joins_later].mean() < 1


def test_patients_whom_a_sample_leaves_out_of_the_population_are_not_learnt_from(timeline):
    assert not (auxiliary(rows_of(timeline, sample=30)) & rows_of(timeline)["in_population"]).any()


def test_the_papers_learn_from_their_own_cohorts():
    assert load_settings(protocol="paper").learn_from == "population"
    with pytest.raises(SettingsError, match="their own cohorts"):
        load_settings(protocol="paper", learn_from="all")


def test_both_settings_are_judged_on_the_same_rows_against_the_same_rate(studies, demo_study):
    wide, narrow = studies
    assert np.array_equal(wide.tested_rows("readmission"), narrow.tested_rows("readmission"))
    assert wide.task("readmission").flow == narrow.task("readmission").flow
    assert np.array_equal(*(study.scores("readmission", "prevalence").risk for study in studies))
    assert not np.allclose(*(study.scores("readmission").risk for study in studies))
    assert wide.task("readmission").auxiliary.rows == auxiliary(wide.rows("readmission")).sum()
    assert narrow.task("readmission").auxiliary is None and demo_study.settings.learn_from == "population"
