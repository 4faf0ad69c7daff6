"""The time that a patient's pages are about: today unless chosen, marked when earlier, and hiding what came later."""

import re

import pytest

from dashboard.navigation import VIEWS
from engine import api
from engine.clinic.focus import Focus
from engine.clinic.listed import census
from engine.clinic.present import HOME, IN_HOSPITAL
from engine.study.reader import Study
from engine.wording import day, per_100
from tests.dashboard.driving import by_label, checked, listed, saved, turn_to, words

WARD, DISCHARGE = "ward-round", "death-or-readmission"
ABOUT_A_PATIENT = ["patient", "graph", "why", "what_if", "similar", "next_diagnoses"]


@pytest.fixture(scope="module")
def today(demo_study):
    """This morning's prediction for an inpatient who has been in for some days, and had an earlier stay."""
    inpatients = census(demo_study, WARD, IN_HOSPITAL).query("day > 3 and bed != ''")["subject_id"]
    return next(focus for focus in (Focus.on(demo_study, id_, WARD) for id_ in inpatients) if len(focus.stays) > 1)


def shows_today(page, today):
    text = words(page)
    return f"{per_100(today.risk.risk)} in 100{today.risk.task.event}" in text and "An earlier time" not in text


def hide_outcomes(page):
    return checked(page.toggle(key="hindsight").set_value(False).run())


def everything_sent(page):
    return "\n".join(str(node.proto) for node in page.main if node.type != "text_area" and hasattr(node, "proto"))


@pytest.mark.parametrize("hidden", [False, True])
def test_a_page_about_an_earlier_stay_says_so_and_does_not_hold_the_others_back(app, today, hidden):
    page = app("worklist", today.study)
    page.session_state["place"].choices["hindsight"] = not hidden
    page.session_state["place"].patient = today.patient
    assert "not today" in words(turn_to(page, "next_diagnoses"))
    assert shows_today(turn_to(page, "patient"), today)


@pytest.mark.parametrize("view", ["why", "next_diagnoses"])
def test_one_click_leads_from_another_tasks_old_risk_to_todays(app, today, view):
    page = app(view, today.study, today.patient, task=DISCHARGE)
    assert "In hospital again now" in words(page)
    checked(by_label(page.button, "Back to today").click().run())
    assert "An earlier time" not in words(page)
    assert f"{per_100(today.risk.risk)} in 100" in words(page)


def test_a_ward_risk_is_not_todays_once_the_patient_is_home_but_the_risk_at_home_is(app, demo_study):
    patient = census(demo_study, DISCHARGE, HOME).query("day > 5")["subject_id"].iloc[0]
    page = app("patient", demo_study, patient, task=WARD)
    assert "not today" in words(page)
    assert "not today" in saved(page, "Printable summary")[1]
    assert "An earlier time" not in words(checked(by_label(page.button, "Back to today").click().run()))
    assert page.selectbox(key="task picker").value == "home-round"


def test_at_an_earlier_time_with_outcomes_hidden_no_page_or_file_tells_of_today(app, today):
    page = hide_outcomes(app("patient", today.study, today.patient))
    assert f"bed {today.person.bed}" in words(page)
    picker = by_label(page.selectbox, "As of")
    checked(picker.select(next(option for option in picker.options if ", day 2 " in option)).run())
    later = (mornings := today.risks_in_stay(WARD))["prediction_time"][today.days(mornings) > 2]
    giveaways = [today.person.ward, "It happened", "Still in hospital", "on the list", *map(day, later)]
    giveaways += [f"{time:%Y-%m-%d}" for time in later]
    shown = {"printout": " ".join(saved(page, "Printable summary"))}
    shown |= {view: everything_sent(turn_to(page, view)) for view in ABOUT_A_PATIENT}
    assert [(view, phrase) for view in shown for phrase in giveaways if phrase in shown[view]] == []
    assert all("An earlier time" in text for text in shown.values())
    assert page.button(key="Next patient").disabled
    assert shows_today(checked(by_label(turn_to(page, "patient").button, "Back to today").click().run()), today)


def test_from_a_patient_who_is_off_the_list_previous_and_next_go_nowhere(app, demo_study):
    page = app("patient", demo_study, census(demo_study, DISCHARGE, HOME)["subject_id"].iloc[0])
    assert "Not on the list that Previous and Next follow: In hospital" in words(page)
    assert page.button(key="Previous patient").disabled
    assert page.button(key="Next patient").disabled


def test_a_click_that_still_carries_the_old_address_is_not_taken_for_back(app, demo_study):
    page = app("patient", demo_study)
    first, old_address = page.title[0].value, dict(page.query_params)
    second = checked(page.button(key="Next patient").click().run()).title[0].value
    page.query_params = dict(old_address)
    page.text_area[0].set_value(old_address["place"])
    assert checked(page.run()).title[0].value == second != first
    page.query_params = dict(old_address)
    assert checked(page.run()).title[0].value == first


@pytest.fixture(scope="module")
def undated_study(once, real_data):
    options = {"define": {"daily": {"at": "daily", "outcome": "death-in-hospital"}}, "tasks": ["mortality", "daily"]}
    options |= {"population": "all", "models": ["seqgnn"], "members": 2, "epochs": 1, "text_model": "none", "jobs": 1}
    data = real_data / "eicu-demo"
    return Study(once("undated-study", lambda path: api.train(data, path, sample=400, **options)))


@pytest.mark.parametrize("task", ["mortality", "daily"])
def test_records_without_dates_show_days_from_admission_and_never_their_stand_in_year(app, undated_study, task):
    stays = undated_study.stays.iloc[undated_study.rows(task)["stay"].unique()]
    patient = stays["subject_id"][stays["subject_id"].duplicated()].iloc[0]
    page = app("worklist", undated_study, patient, task=task)
    assert listed(page)["As of"].str.fullmatch(r"Day \d+").all()
    shown = {"list": " ".join(saved(page, "Download CSV"))}
    assert "days_from_admission" in shown["list"]
    assert "after admission" in words(turn_to(page, "patient"))
    assert "between the stays" not in words(page)
    shown |= {label: " ".join(saved(page, label)) for label in ("Printable summary", "SVG")}
    shown["SVG"] = re.sub("<[^>]*>", " ", shown["SVG"])
    for view in VIEWS:
        shown[view] = everything_sent(turn_to(page, view)) + "".join(table.value.to_csv() for table in page.dataframe)
    measure = by_label(turn_to(page, "what_if").multiselect, "Change a result")
    shown["results"] = everything_sent(measure.set_value(measure.options[:5]).run())
    stand_in = r"[A-Z][a-z]{2} 22\d\d\b|\b22\d\d-\d\d-\d\d"
    assert {name: match[0] for name, text in shown.items() if (match := re.search(stand_in, text))} == {}
