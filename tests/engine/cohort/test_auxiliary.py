from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.clinic.query import Query, Sort
from engine.clinic.risks import OUTSIDE, cautions
from engine.clinic.worklist import worklist
from engine.cohort import auxiliary as sampling
from engine.cohort.catalogue import chosen_tasks
from engine.cohort.folds import FOLDS, calibration_rows, left_out_rows, member_rows, with_folds
from engine.cohort.rows import auxiliary, usable
from engine.config import load_settings
from engine.errors import SettingsError
from engine.pipeline.prepare import read_timeline
from engine.research.design import among_all_adults, calibrated_on, learnt_from
from engine.research.facts_label import facts_label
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


def test_both_settings_are_judged_on_the_same_rows_against_the_same_rate(studies, past_study):
    wide, narrow = studies
    assert np.array_equal(wide.tested_rows("readmission"), narrow.tested_rows("readmission"))
    assert wide.task("readmission").flow == narrow.task("readmission").flow
    assert np.array_equal(*(study.scores("readmission", "prevalence").risk for study in studies))
    assert not np.allclose(*(study.scores("readmission").risk for study in studies))
    assert wide.task("readmission").auxiliary.rows == auxiliary(wide.rows("readmission")).sum()
    assert narrow.task("readmission").auxiliary is None and past_study.settings.learn_from == "population"


def test_the_population_is_listed_first_and_has_the_first_calls(studies):
    everyone = Query(seen=True, closed=True, died=True, outside=True)
    wide, narrow = (worklist(study, "readmission", everyone) for study in studies)
    assert wide.table["outside"].is_monotonic_increasing and "listed last" in wide.contents
    assert all(part.is_monotonic_decreasing for _, part in wide.table.groupby("outside")["risk"])
    assert narrow.table["risk"].is_monotonic_decreasing
    upwards = worklist(studies[0], "readmission", replace(everyone, sort=Sort(descending=False))).table
    assert upwards["risk"].is_monotonic_increasing
    for top in 100, len(wide.table) - 5:
        called = worklist(studies[0], "readmission", replace(everyone, top=top)).table["action"] != ""
        assert called.tolist() == (np.arange(len(called)) < top).tolist()


def test_pages_and_shared_models_say_whom_the_models_learnt_from(studies, tmp_path):
    wide, narrow = studies
    outside = int(np.flatnonzero(auxiliary(wide.rows("readmission")))[0])
    assert "learned from stays like this one" in cautions(wide, "readmission", outside, True)[OUTSIDE]
    assert "neither trained nor tested" in cautions(narrow, "readmission", outside, True)[OUTSIDE]
    assert f"{wide.task('readmission').auxiliary.rows} predictions" in learnt_from(wide, "readmission")
    assert not learnt_from(narrow, "readmission")
    shared = api.share(wide, tmp_path / "models")
    assert shared.task("readmission").auxiliary.rows is None
    assert "other adults" in " ".join(facts_label(shared, "readmission")["Made and tested on"])


def test_a_population_with_too_few_events_says_what_was_done_instead(simulated, tmp_path):
    rare = {"at": "discharge", "outcome": "readmission", "days": 30, "population": {"icd9": ["1629"]}}
    study = api.train(simulated, tmp_path / "rare", define={"rare": rare}, folds=2, **QUICK | {"task": "rare"})
    assert study.task("rare").auxiliary.calibrated and study.model("rare").calibrators[0].method == "platt"
    assert "too few events" in learnt_from(study, "rare") and "too few events" in calibrated_on(study, "rare")
    assert study.model("rare").summary["auroc"].value is None and "all held-out adults" in among_all_adults(
        study, "rare"
    )


def test_another_tool_gets_the_auxiliary_rows_to_train_on_and_never_to_test(simulated, tmp_path):
    study = api.train(simulated, tmp_path / "study", folds=2, members=2, **QUICK)
    folder = api.rows(study, tmp_path / "rows")["readmission"]
    rows, folds = (pd.read_parquet(folder / f"{name}.parquet") for name in ("rows", "folds"))
    folds = folds.merge(rows, on="row")
    assert folds.query("split == 'test'")["row"].sort_values().tolist() == study.tested_rows("readmission").tolist()
    assert set(folds.query("auxiliary")["row"]) == set(np.flatnonzero(auxiliary(study.rows("readmission"))))
    assert (folds.groupby(["fold", "subject_id"])["split"].nunique() == 1).all()
    added = api.add_scores(study, rows.assign(score=rows["row"])[["row", "score"]], "Row number")
    assert added.other_lines == rows["auxiliary"].sum()
