"""This morning's ward: the lists, the names and the patient's panel."""

import io
import re
import shutil
import time

import pandas as pd
import pytest
import streamlit as st
from playwright.sync_api import expect

from engine import api
from engine.clinic.focus import Focus
from engine.clinic.heart_failure import panel
from engine.clinic.present import HOME as AT_HOME
from engine.clinic.present import IN_HOSPITAL, export_age
from engine.clinic.query import Query
from engine.clinic.worklist import worklist
from engine.research.verdict import as_tested
from engine.study.reader import Study
from engine.wording import day, per_100, trend
from tests.dashboard.driving import by_label, checked, listed, open_list, require_inert, words
from tests.dashboard.guarded import ALLOWED, logged, secrets
from tests.dashboard.morning import NAME, NUMBER, TODAY, TOMORROW, Morning, make_morning
from tests.engine.mornings import HOME, WARD


@pytest.fixture(scope="module")
def morning(once, mornings):
    return Morning(once("ward-morning", lambda path: make_morning(path, mornings)))


@pytest.fixture(scope="module")
def study(morning):
    return Study(morning.folder / "morning")


def rows(page):
    return page.locator(".listing tbody tr")


def ids(page):
    return rows(page).evaluate_all("rows => rows.map(row => row.dataset.patient)")


def printed(tab, button):
    paper = tab.page.context.new_page()
    paper.set_content(tab.download(button))
    require_inert(paper)
    assert "quill" not in (tab.saved_as + paper.title()).lower()
    return paper


def test_the_lists_hold_the_living_who_are_there_now_and_each_filter_counts_whom_it_drops(morning, study):
    inside, stays = morning.inpatients(), morning.latest_stays()
    table = worklist(study, WARD, Query(where=IN_HOSPITAL)).table.set_index("subject_id")
    assert table["day"].to_dict() == ((TODAY.normalize() - inside["admit_time"].dt.normalize()).dt.days + 1).to_dict()
    home = worklist(study, HOME, Query(where=AT_HOME)).table
    assert set(home["subject_id"]) == set(stays.index[stays["discharge_time"] > TODAY - pd.Timedelta(days=30)])
    assert (home["bed"] == "").all()

    codes = morning.table("diagnoses").query("icd_code.str.match('I50|428|I11.?0|I13.?[02]')")
    assert set(table.index[table["heart_failure"]]) == set(codes["patient_id"]) & set(inside.index)
    ward = table["ward"][table["heart_failure"]].iloc[0]
    narrowed, there = (
        worklist(study, WARD, Query(where=IN_HOSPITAL, wards=(ward,), heart_failure=True)),
        table["ward"] == ward,
    )
    without = (there & ~table["heart_failure"]).sum()
    assert narrowed.left_out == {
        "on other wards": (~there).sum(),
        "not yet coded, who may have new heart failure": without,
    }
    assert len(narrowed.table) == len(table) - sum(narrowed.left_out.values()) > 0

    for hours, stale in (3, False), (72, True):
        sentence, is_stale = export_age(study, TODAY + pd.Timedelta(hours=hours))
        assert (is_stale, "three days old" in sentence) == (stale, stale)


def test_the_panel_holds_what_was_known_at_the_time_from_stays_and_between_them(morning, study):
    def known(time):
        focus = Focus.on(study, morning.patient, WARD, time, hindsight=True)
        return panel(focus.known, focus.stay)

    now, before = known(TODAY), known(TODAY - pd.Timedelta(days=1))
    assert (now.readings["Potassium"].last.text, now.readings["Potassium"].arrow) == ("11.5 mEq/L", "↑")
    assert not before.readings["Potassium"].last.text.startswith("11.5")
    assert (now.readings["BNP"].last.text, now.readings["BNP"].last.where) == ("9000 pg/mL", "between stays")
    assert re.fullmatch(r"\d+/\d+ mmHg", now.readings["Blood pressure"].last.text)
    assert "empagliflozin" in before.drugs["SGLT2 inhibitor"].text.lower()


def test_home_leads_with_the_top_of_todays_list_or_with_what_shared_models_lack(app, morning, study, tmp_path):
    home = app("overview", study)
    assert listed(home)["Patient"].tolist() == listed(app("worklist", study))["Patient"].head(5).tolist()
    assert f"{len(morning.inpatients())} patients in hospital" in words(home)
    assert "Patients may have been admitted, gone home or died since" in words(home)

    trained = Study(morning.folder / "study")
    shared = api.share(trained, tmp_path / "shared")
    text = words(app("overview", shared))
    assert "holds models and no patients" in text
    assert as_tested(shared, WARD).sentence in text


def test_an_old_study_has_the_panel_and_a_list_of_the_past(app, past_study):
    assert re.search(r"Creatinine [\d.]+ mg/dL", words(app("patient", past_study)).partition("Ejection fraction")[2])
    page = app("worklist", past_study)
    assert "Recently home" not in str(page.button_group)
    assert re.search(r"Left out: [\d,]+ who have died; [\d,]+ whom the model learned from", words(page))


def test_drugs_are_grouped_by_class_in_the_graph_and_on_its_page(app, morning, study):
    assert "group|medication|drug|class loop diuretic" in study.vocabulary.tokens
    table = app("graph", study, morning.patient).dataframe[0].value
    assert table["Drug class"][table["Concept"].str.startswith("Dapagliflozin")].tolist() == ["SGLT2 inhibitor"]


def test_names_need_sign_in_and_stay_out_of_the_log(app, morning, study, monkeypatch, tmp_path):
    monkeypatch.setattr(st, "user", {})
    monkeypatch.setattr("dashboard.access.read_secrets", lambda: secrets(tmp_path / "log"))
    for view in "overview", "worklist", "patient":
        page = app(view, study, morning.patient)
        assert page.title[0].value == "Sign in"
        assert "Quill" not in "".join(str(getattr(node, "proto", "")) for node in page.main)
    claims = {"is_logged_in": True, "email": ALLOWED, "email_verified": True, "iat": time.time()}
    monkeypatch.setattr(st, "user", claims | {"exp": time.time() + 300})
    app("overview", study)
    assert (ALLOWED, "worklist", None) in logged(tmp_path / "log")
    page = checked(app("worklist", study).text_input[0].input("quillfeather").run())
    assert listed(page)["Patient"].tolist() == [f"{NAME} {NUMBER}"]
    checked(page.button(key="download ward list").click().run())
    page = checked(app("patient", study, "nobody").text_input(key="patient id").input(NUMBER.lower()).run())
    assert "Quillfeather" in page.title[0].value
    assert checked(page.text_input(key="patient id").input("e").run()).title[0].value == "Patient"
    assert "Search the worklist for the one you mean" in words(page)
    assert {(ALLOWED, "ward list export", None), (ALLOWED, "patient", morning.patient)} <= set(logged(tmp_path / "log"))
    assert "quill" not in (tmp_path / "log").read_text().lower()


@pytest.mark.parametrize("back_to_latest", [True, False])
def test_a_new_morning_shows_its_risk_unless_the_reader_chose_an_earlier_time(
    app, morning, study, tmp_path, back_to_latest
):
    folder = shutil.copytree(study.folder, tmp_path / "ward")
    page = app("patient", folder, morning.patient)
    latest, yesterday = by_label(page.selectbox, "As of").options[:2]
    assert "An earlier time" in words(by_label(page.selectbox, "As of").select(yesterday).run())
    if back_to_latest:
        assert "An earlier time" not in words(by_label(page.selectbox, "As of").select(latest).run())
    morning.replace_with_tomorrow(folder)
    text = words(checked(page.run()))
    assert ("with the new risks" in text, "An earlier time" not in text) == (back_to_latest, back_to_latest)
    if not back_to_latest:
        assert f"as of {yesterday.split(' · ')[1]}, not today" in text
        text = words(checked(by_label(page.button, "Back to today").click().run()))
    assert f"As of {day(TOMORROW)}" in text
    assert f"{per_100(Focus.on(Study(folder), morning.patient, WARD).risk.risk)} in 100" in text


def test_a_team_filters_prints_and_opens_its_list_and_the_page_follows_the_next_morning(tab, studies, morning, study):
    patient, roster = morning.patient, morning.table("roster").set_index("patient_id")
    shutil.copytree(study.folder, studies / "daily")
    page = tab.open("worklist", "daily")
    assert set(ids(page)) == set(morning.inpatients().index)
    assert "it ends on 3 Jun 2026" in tab.text
    risks = Focus.on(study, patient, WARD).risks_in_stay(WARD)["risk"].tolist()
    row, ward = page.locator(f"tr[data-patient='{patient}']"), roster["ward"][patient]
    parts = NAME, NUMBER, f"{ward}\nbed {roster['bed'][patient]}", trend(*risks[-2:]), "Records unlike the study's"
    assert [part for part in parts if part not in row.inner_text()] == []

    page.get_by_role("radio", name="Recently home").click()
    expect(page.get_by_role("button", name="Days home")).to_be_visible()
    assert "Not yet coded" in page.locator(".listing").inner_text()
    page.get_by_label("Search").fill("quillfeather, zoe")
    expect(page.get_by_text("The search finds 1 patient under “In hospital”")).to_be_visible()
    page.get_by_role("radio", name="In hospital").click()
    expect(rows(page)).to_have_count(1)
    saved = pd.read_csv(io.StringIO(tab.download("Download CSV")), dtype=str)
    assert saved["record_number"].tolist() == [NUMBER]
    assert "quill" not in (tab.saved_as + page.url).lower()
    page.get_by_label("Search").fill("")
    open_list(page.get_by_role("combobox", name="Ward"))
    page.get_by_role("option", name=ward).click()
    page.keyboard.press("Escape")
    elsewhere = (roster["ward"][morning.inpatients().index] != ward).sum()
    expect(page.get_by_text(f"Left out: {elsewhere} on other wards.")).to_be_visible()
    page.get_by_role("button", name="Ward and bed").click()
    expect(page.locator("th[aria-sort]")).to_have_text("Ward and bed")
    beds = roster["bed"][roster["ward"] == ward].astype(int).sort_values()
    with printed(tab, "Printable list") as paper:
        assert ids(paper) == ids(page) == beds.index.tolist()
        assert all(part in paper.inner_text("body") for part in (*parts, "Notes", "on other wards"))

    row.click()
    expect(page.locator("h1")).to_contain_text("Patient · Zoë Quillfeather")
    require_inert(tab.wait())
    assert all(part in tab.text for part in (f"Record {NUMBER}", "9000 pg/mL", "has a value far outside it"))
    assert "quill" not in (page.url + page.title() + page.locator("h1").get_attribute("id")).lower()
    drawn = page.locator(".js-plotly-plot").first.evaluate("plot => plot.data.at(-1).text")
    assert [re.search(r"<b>(.*) in 100", text)[1] for text in drawn] == list(map(per_100, risks))
    with printed(tab, "Printable summary") as paper:
        assert all(part in paper.inner_text("body") for part in (NAME, NUMBER, "SGLT2 inhibitor"))

    morning.replace_with_tomorrow(studies / "daily")
    expect(page.locator(".card.chosen")).to_contain_text(f"As of {day(TOMORROW)}")  # with no click
    assert "Quillfeather" in tab.wait().locator("h1").inner_text()
    open_list(page.get_by_role("combobox", name="As of"))
    page.get_by_role("option").nth(2).click()
    expect(page.locator(".panel")).not_to_contain_text("11.5")
    tab.go("Worklist")
    tomorrow = morning.table("roster", TOMORROW)
    assert set(ids(page)) == set(tomorrow["patient_id"][tomorrow["ward"] == ward])
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator(".listing tbody tr").first).to_have_css("display", "flex")
    assert page.locator(".listing").evaluate("list => list.scrollWidth == list.clientWidth")
