"""The clinicians' pages and the shell, through Home.py, without a browser."""

import logging
import os
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pandas as pd
import pytest

from benchmarks.browser import ROOT
from dashboard.navigation import CLINIC, HOME, VIEWS
from dashboard.shell import UNEXPECTED
from engine import api
from engine.clinic.drivers import drivers_of
from engine.clinic.edits import choices
from engine.clinic.focus import Focus
from engine.clinic.listed import latest_predictions
from engine.clinic.patient import events_of, rows_of, stays_of
from engine.clinic.worklist import opening_order
from engine.inference import whatif
from engine.inference.edit import Edit
from engine.study.reader import Study
from engine.wording import per_100, points
from tests.dashboard.awkward import TASK
from tests.dashboard.driving import by_label, checked, listed, words

PAGES = [view.module for view in [HOME, *CLINIC]]
CLINIC_FILES = ROOT / "docs" / "clinic-template"
ABOUT_A_RISK = ["patient", "graph", "why", "what_if", "similar"]


def patient_where(study, chosen):
    return study.stays["subject_id"][chosen].iloc[0]


def stay_counts(study):
    return study.stays.groupby("subject_id")["hadm_id"].transform("size")


def stored_risk(study, task, patient):
    return f"{per_100(study.scores(task).risk[rows_of(study, task, stays_of(study, patient))[-1]])} in 100"


@pytest.fixture(scope="module")
def baseline_study(once, simulated):
    """One task, led by a model with no band, drivers or embedding, under the papers' rules."""
    options = {"tasks": ["mortality"], "models": ["logistic"], "protocol": "paper", "text_model": "none", "jobs": 1}
    return Study(once("baseline-study", lambda path: api.train(simulated, path, **options)))


@pytest.fixture(scope="module")
def clinic_study(once, awkward_study):
    """A clinic's own files, scored by a model that knows few of their codes."""
    data, labels = CLINIC_FILES, once("clinic-labels", write_clinic_labels)
    return Study(
        once(
            "clinic-study",
            lambda path: api.predict(awkward_study, data, browse=path, labels=labels, allow_mismatch=True, jobs=1),
        )
    )


def write_clinic_labels(path):
    path.write_text("subject_id,prediction_time,boolean_value\nP001,2023-01-10 12:00,\n")


@pytest.mark.parametrize("view", [*ABOUT_A_RISK, "next_diagnoses"])
def test_a_patient_with_one_stay_has_every_page(app, past_study, view):
    patient = patient_where(past_study, (stay_counts(past_study) == 1) & ~past_study.stays["died"])
    page = app(view, past_study, patient)
    expected = {"patient": "first recorded stay", "why": "no earlier stay", "next_diagnoses": "If admitted again"}
    assert expected.get(view, stored_risk(past_study, "readmission", patient)) in words(page)
    assert not page.warning


@pytest.mark.parametrize("view", [*ABOUT_A_RISK, "next_diagnoses"])
def test_a_patient_without_a_prediction_gets_a_sentence(app, past_study, view):
    patient = patient_where(past_study, (stay_counts(past_study) == 1) & past_study.stays["died"])
    assert "predicted at discharge, and no stay of this patient's got that far" in words(app(view, past_study, patient))


@pytest.mark.parametrize("view", [*ABOUT_A_RISK, "next_diagnoses"])
def test_a_training_patient_is_marked_wherever_a_risk_shows(app, awkward_study, view):
    table = latest_predictions(awkward_study, "readmission")
    patient = table["subject_id"][table["cautions"].str.contains("Training")].iloc[0]
    assert "Training patient" in words(app(view, awkward_study, patient))


@pytest.mark.parametrize("view", ABOUT_A_RISK)
def test_a_stay_in_progress_can_be_browsed(app, awkward_study, view):
    table = latest_predictions(awkward_study, "mortality")
    patient = table["subject_id"][table["status"] == "In hospital"].iloc[0]
    text = words(app(view, awkward_study, patient, task="mortality"))
    assert "in hospital at this time" in text
    assert stored_risk(awkward_study, "mortality", patient) in text


def test_a_trained_study_with_a_present_opens_on_every_inpatient_and_offers_the_rest(app, awkward_study):
    page, stays = app("worklist", awkward_study, task="mortality"), awkward_study.stays
    assert set(listed(page)["Patient"]) == set(stays["subject_id"][stays["discharge_time"].isna()])
    assert "Training patient" in "".join(listed(page)["Caution"])
    checked(by_label(page.button_group, "List").set_value("All patients").run())
    assert "Discharged" in set(listed(page)["Status"])
    assert "survivors' alone" in words(page)


def test_a_search_that_finds_nobody_says_so(app, past_study):
    page = checked(app("worklist", past_study).text_input[0].input("(.*").run())
    assert "No patient matches" in words(page)


def test_each_of_several_predictions_in_one_stay_can_be_chosen(app, awkward_study):
    patient = patient_where(awkward_study, stay_counts(awkward_study) == 2)
    page = app("patient", awkward_study, patient, task=TASK)
    times = by_label(page.selectbox, "As of").options
    assert len(times) == 4
    checked(by_label(page.selectbox, "As of").select(times[1]).run())
    assert f"As of {times[1].split(' · ')[1]}" in words(page)


def test_the_chosen_stay_survives_a_change_of_task_and_the_next_patient_starts_at_their_latest(app, past_study):
    order = opening_order(past_study, "readmission")
    at = next(
        at for at, patient in enumerate(order) if min(len(stays_of(past_study, p)) for p in order[at : at + 2]) > 2
    )
    page = app("why", past_study, order[at])
    as_of = by_label(page.selectbox, "As of")
    as_of.select(as_of.options[-2]).run()
    page.button_group(key="task picker").set_value("heart-failure").run()
    assert by_label(page.selectbox, "As of").value.startswith("Stay 2 ")
    page.button_group(key="task picker").set_value("readmission").run()
    checked(page.button(key="Next patient").click().run())
    assert order[at + 1] in page.title[0].value
    assert by_label(page.selectbox, "As of").value == by_label(page.selectbox, "As of").options[0]


def test_hiding_what_happened_hides_outcomes_and_the_death(app, past_study):
    patient = patient_where(past_study, (stay_counts(past_study) > 2) & past_study.stays["died"])
    page = app("patient", past_study, patient)

    def everything():
        return words(page) + "".join(chart.proto.spec for chart in page.get("plotly_chart"))

    assert "Died" in everything()
    assert "It happened" in everything() or "It did not" in everything()
    checked(page.toggle(key="hindsight").set_value(False).run())
    assert not any(phrase in everything() for phrase in ("Died", "died", "It happened", "It did not"))


@pytest.mark.parametrize(("name", "task"), [("awkward", "readmission"), ("blend", "ward-round")])
def test_whatever_why_names_can_be_removed_with_the_same_effect(app, request, name, task):
    study = request.getfixturevalue(f"{name}_study")
    predicted = study.stays.index.isin(study.rows(task)["stay"])
    focus = Focus.on(study, patient_where(study, predicted & (study.stays.groupby("subject_id").cumcount() > 2)), task)
    found = drivers_of(study, task, focus.row, focus.stays)
    named = pd.concat([found.concepts, found.stays.assign(key="")])
    removals = {(stay, key or None): effect for stay, key, effect in named[["stay", "key", "effect"]].to_numpy()}
    assert len(removals) == len(named), "One item in one stay is one reason."
    assert set(removals) <= set(choices(focus).removable)
    page = app("what_if", study, focus.patient, task=task)
    assert words(page).count(f"{stored_risk(study, task, focus.patient)}{study.task(task).task.event}") == 2
    assert "not a treatment effect" in words(page)
    kinds = {(stay == focus.stay, key is None): (stay, key) for stay, key in reversed(removals)}
    assert len(kinds) > 1
    for removal in kinds.values():
        checked(by_label(page.multiselect, "Remove from the record").set_value([removal]).run())
        assert f"moves by **{points(-removals[removal])} in 100" in words(page)


def test_why_tells_courses_and_what_if_edits_an_early_result_of_one(app, blend_study, monkeypatch):
    for patient in opening_order(blend_study, "ward-round"):
        focus = Focus.on(blend_study, patient, "ward-round")
        found = drivers_of(blend_study, focus.task, focus.row, focus.stays).raising(5)
        if len(told := found[(found["stay"] == focus.stay) & found["result"].str.match("rose|fell")]):
            break
    driver = told.iloc[0]
    page = app("why", blend_study, patient)
    assert f"{driver['name']} {driver['result']}" in words(page)
    assert any('class="spark"' in node.proto.body for node in page.get("html"))
    assert f"{driver['name']} {driver['result']}" in words(app("patient", blend_study, patient))

    page, measure = app("what_if", blend_study, patient), choices(focus).measure(driver["key"])
    by_label(page.multiselect, "Change a result").select(driver["key"]).run()
    by_label(page.selectbox, "In place of").set_value(min(measure.recorded)).run()
    monkeypatch.setattr("dashboard.views.what_if.what_if", rerun := Mock(wraps=whatif.what_if))
    checked(page.text_input[-1].input(str(value := int(measure.possible[1]))).run())
    assert rerun.call_args.args[-1] == [Edit(driver["key"], value, taken=min(measure.recorded))]
    assert "Nothing is changed yet" in words(checked(page.button(key="Next patient").click().run()))
    assert checked(page.button(key="Previous patient").click().run()).text_input[-1].value == str(value)


def test_a_risk_that_nothing_moves_has_every_page(app, past_study, monkeypatch):
    nothing = past_study.drivers("readmission", 0).iloc[:0]
    for module in "measured", "drivers":
        monkeypatch.setattr(f"engine.clinic.{module}.measured_drivers", lambda *_: nothing)
    assert "Nothing moves the risk" in words(app("why", past_study))
    assert not any(app(view, past_study).warning for view in ("graph", "what_if"))


def test_what_if_offers_no_value_for_a_result_that_is_missing_or_in_words(app, mimic4_study):
    study, stays = mimic4_study, mimic4_study.stays
    alone = events_of(study, range(len(stays))).drop_duplicates(["stay", "key"], keep=False)
    last = alone["stay"].map(~stays["subject_id"].duplicated(keep="last") & ~stays["died"])
    worded = alone[last & (alone["kind"] == "lab") & alone["value"].isna() & alone["text"].notna()]
    result = next(each for each in worded.itertuples() if study.vocabulary.is_measured(each.key))
    patient = stays["subject_id"][result.stay]
    missing = list(choices(Focus.on(study, patient, "readmission")).measurable)[-1]
    page = app("what_if", study, patient)
    checked(by_label(page.multiselect, "Change a result").set_value([result.key, missing]).run())
    assert [box.value for box in page.text_input[1:]] == ["", ""]
    said = f"Recorded: {result.text}", "Not measured this time", "Nothing is changed"
    assert all(part in words(page) for part in said)


@pytest.mark.parametrize(
    ("view", "sentence"),
    [
        ("overview", "logistic regression"),
        ("worklist", "die during this stay"),
        ("patient", "One model, so no range"),
        ("graph", "how far a concept moves this risk"),
        ("why", "Raises the risk"),
        ("what_if", "With your changes"),
        ("similar", "learns no embedding"),
        ("next_diagnoses", "does not predict diagnoses"),
        ("model_facts", "chosen with hindsight"),
    ],
)
def test_a_retrospective_study_led_by_a_baseline_says_what_it_lacks(app, baseline_study, view, sentence):
    text = words(app(view, baseline_study, task="readmission"))
    assert sentence in text
    assert "Retrospective study" in text
    assert "Synthetic data" in text


def test_a_prediction_made_as_a_stay_ends_does_not_give_away_how_it_ended(app, baseline_study):
    died = baseline_study.stays["died"] & baseline_study.stays.index.isin(baseline_study.rows("mortality")["stay"])
    page = app("patient", baseline_study, patient_where(baseline_study, died))
    assert "died in hospital" in words(page)
    checked(page.toggle(key="hindsight").set_value(False).run())
    assert "died" not in (words(page) + page.get("plotly_chart")[0].proto.spec).lower()


def test_a_study_without_a_yes_or_no_task_still_shows_patients(app, few, tmp_path):
    study = api.train(few, tmp_path / "study", tasks=["next-diagnoses"], models=["repeat"], text_model="none", jobs=1)
    assert "Over time" in words(app("patient", study))
    assert "Recurring" in words(app("next_diagnoses", study))
    for view in "worklist", "graph", "why", "what_if", "similar":
        assert "has no task for this page" in words(app(view, study))


def test_real_patients_scored_by_a_synthetic_model_are_flagged_on_every_page(app, baseline_study, tmp_path):
    api.predict(baseline_study, CLINIC_FILES, browse=tmp_path / "study", allow_mismatch=True, jobs=1)
    for view in PAGES:
        assert "Real patients, scored by a model trained on synthetic data" in words(app(view, tmp_path))


def test_a_score_on_unknown_codes_is_flagged(app, clinic_study):
    table = latest_predictions(clinic_study, "readmission")
    flagged = table[table["cautions"].str.contains("Mostly unknown codes|Almost no data")].iloc[0]
    assert flagged["cautions"].split("; ")[-1] in words(app("patient", clinic_study, flagged["subject_id"]))


@pytest.mark.parametrize("view", [view for view in PAGES if view != "next_diagnoses"])
def test_new_patients_are_browsed_like_any_others(app, scored_study, view):
    page = app(view, scored_study)
    assert not page.warning
    assert "Synthetic" not in words(page)
    assert "Training patient" not in words(page)
    assert ("Entries the model knows" in words(page)) == (view == "model_facts")


def test_the_fifteen_subtypes_are_listed(app, past_study):
    assert words(app("next_diagnoses", past_study, task="heart-failure-subtypes")).count("ICD-9 428") == 15


@pytest.fixture(scope="module")
def damaged(tmp_path_factory, awkward_study):
    folder = shutil.copytree(awkward_study.folder, tmp_path_factory.mktemp("damaged") / "study")
    for file in folder.rglob("*.parquet"):
        file.write_bytes(file.read_bytes()[:-9])
    return folder


@pytest.mark.parametrize("view", PAGES)
def test_a_damaged_file_is_a_sentence(app, damaged, view):
    assert "is damaged" in app(view, damaged).warning[0].value


def test_a_damaged_manifest_is_a_sentence_on_every_page_and_another_study_can_be_picked(app, awkward_study, tmp_path):
    shutil.copytree(awkward_study.folder, tmp_path / "whole")
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "manifest.json").write_text("{")
    for view in VIEWS:
        assert "broken is damaged" in words(app(view, tmp_path))
    assert "How well it predicts" in words(app("overview", tmp_path).selectbox(key="study").select("whole").run())


def test_an_empty_folder_and_an_unknown_patient_are_sentences(app, past_study, tmp_path):
    assert "There is no study in" in words(app("overview", tmp_path))
    page = app("patient", past_study, "nobody")
    assert "not in the study" in words(page)
    patient = past_study.stays["subject_id"].iloc[0]
    assert patient in checked(page.text_input(key="patient id").input(f" {patient} ").run()).title[0].value


def test_a_replaced_study_that_lacks_the_patient_shows_nobody(app, awkward_study, clinic_study, tmp_path):
    folder = shutil.copytree(awkward_study.folder, tmp_path / "study")
    page = app("patient", folder)
    shutil.rmtree(folder)
    shutil.copytree(clinic_study.folder, folder)
    assert checked(page.run()).title[0].value == "Patient"
    assert "no patient is open" in words(page)


def test_an_unexpected_error_shows_and_logs_nothing_of_the_patient(app, past_study, monkeypatch, caplog):
    page = app("worklist", past_study)
    patient = past_study.stays["subject_id"].iloc[0]
    monkeypatch.setattr("dashboard.views.worklist.worklist", lambda *_: {}[patient])
    with caplog.at_level(logging.DEBUG):
        page.run()
    assert [error.value for error in page.error] == [UNEXPECTED]
    assert "KeyError on the page Worklist" in caplog.text
    assert patient not in caplog.text + words(page)


def test_no_page_waits_for_a_model_library_and_home_imports_little(blend_study):
    """The thread that would load the models is held back. The pages open on a patient whose reasons are stored."""
    program = f"""
import sys
from unittest.mock import Mock
from dashboard.components import models
from tests.dashboard.driving import run_app
def require_absent(*names):
    assert not (found := set(names) & set(sys.modules)), found
models.Thread = Mock()
run_app("overview", None, {{}})
require_absent("pyvis", "sklearn", "duckdb", "scipy.stats")
for view in {list(PAGES)}:
    run_app(view, None, {{}})
require_absent("torch", "torch_geometric", "sentence_transformers", "lightgbm")
models.Thread.assert_called_once()
models.Thread.call_args.kwargs["target"]()
assert "torch" in sys.modules
"""
    environment = {**os.environ, "HEARTGRAPH_STUDIES": str(blend_study.folder)}
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, env=environment, check=True)


def test_a_risk_that_a_short_stay_never_got_is_said_to_be_missing(app, mimic4_study):
    page = words(app("patient", mimic4_study, mimic4_study.stays["subject_id"].mode()[0]))
    assert "No risk at this point for “Death in hospital”" in page
