"""The committed demo."""

from pathlib import Path

from engine import api
from engine.clinic.present import HOME, IN_HOSPITAL
from engine.clinic.query import REVIEW
from engine.clinic.worklist import opening_query, worklist
from tests.dashboard.driving import checked, run_app, words

ROOT = Path(__file__).parents[1]
LISTS = {IN_HOSPITAL: "ward-round", HOME: "home-round"}


def test_it_is_small_and_whole_and_has_ample_events_and_a_drift_to_find(demo_study):
    demo_study.verify()
    assert demo_study.synthetic
    assert sum(file.stat().st_size for file in demo_study.folder.rglob("*") if file.is_file()) < 25e6
    for task in LISTS.values():
        assert demo_study.rows(task)["label"].iloc[demo_study.held_out(task)].sum() >= 200
    summaries = {task: demo_study.model(task).summary.values() for task in demo_study.tasks}
    assert not any(score.reason for scores in summaries.values() for score in scores)
    imprecise = {task for task, scores in summaries.items() if any(score.caution for score in scores)}
    assert imprecise <= {"mortality", "survival"}  # 25 MB holds too few deaths
    assert "Glucose" in str(api.monitor(demo_study, "ward-round").inputs)


def test_todays_patients_are_mostly_new_to_the_models_and_inpatients_mostly_on_one_side_of_the_threshold(demo_study):
    lists = {
        where: worklist(demo_study, task, opening_query(demo_study, task, where)).table for where, task in LISTS.items()
    }
    for table in lists.values():
        assert len(table) > 25
        assert table["cautions"].str.contains("Training patient").mean() < 0.25
    assert (lists[IN_HOSPITAL]["action"] == REVIEW).mean() < 0.5


def test_it_never_ages_and_an_inpatient_leads_on_to_next_diagnoses(demo_study, monkeypatch):
    monkeypatch.setenv("HEARTGRAPH_STUDIES", str(demo_study.folder))
    assert "In this simulated hospital it is always" in words(run_app("overview", None, {}))
    assert "If admitted again" in words(run_app("next_diagnoses", None, {}))
    first = demo_study.stays.drop_duplicates("subject_id")
    page = run_app("next_diagnoses", first["subject_id"][first["discharge_time"].isna()].iloc[0], {})
    assert "still in hospital" in words(page)
    assert "If admitted again" in words(checked(page.button[-1].click().run()))
