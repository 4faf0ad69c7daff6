"""The reader's place, the files that must match it, and hidden outcomes, in Chromium."""

import io
import os
import re
import shutil

import pandas as pd
from playwright.sync_api import expect

from engine.clinic.focus import Focus
from engine.clinic.patient import stays_of
from engine.wording import day
from tests.dashboard.driving import open_list

GIVEAWAYS = r"[Dd]ied|It happened|It did not|Readmitted|alive|got that far|Admitted since"


def press(tab, name):
    tab.page.get_by_role("button", name=name, exact=True).click()


def patients(tab):
    return tab.page.locator(".listing tbody th").all_inner_texts()


def hide_outcomes(tab):
    tab.page.get_by_text("Show what happened").click()
    expect(tab.page.get_by_label("Show what happened")).not_to_be_checked()


def test_the_list_its_file_and_next_agree_and_the_place_survives_reloads_and_back(tab):
    page = tab.open("worklist")
    heading = page.locator("h1")
    hide_outcomes(tab)
    page.get_by_role("button", name="Trend").click()
    expect(page.locator("th[aria-sort=descending]")).to_have_text("Trend")
    everyone = patients(tab)
    page.get_by_label("Search").fill("100001")  # and no Enter
    saved = pd.read_csv(io.StringIO(tab.download("Download CSV")), dtype=str)
    order = saved["subject_id"].tolist()
    expect(page.locator(".listing tbody th")).to_have_text(order[:20])
    assert order[:20] != everyone
    assert all(part in tab.saved_as for part in ("worklist", "readmission", saved["model"][0], "100001"))
    assert "100001" in saved["group"][0]

    page.locator(".listing tbody tr").first.click()
    expect(heading).to_have_text(f"Patient · {order[0]}")
    press(tab, "Next")
    expect(heading).to_have_text(f"Patient · {order[1]}")
    labs = page.get_by_test_id("stMultiSelect").locator("[data-tag]")
    tab.wait()
    labs.first.get_by_role("button").click()
    expect(page.locator(".js-plotly-plot").last.locator(".annotation-text")).to_have_count(2)
    chosen = labs.all_inner_texts()
    page.reload()
    expect(heading).to_have_text(f"Patient · {order[1]}")
    expect(labs).to_have_text(chosen)
    assert not re.search(GIVEAWAYS, tab.text)
    assert order[1] not in page.url

    tab.go("Similar patients")
    for way_back in page.go_back, page.get_by_role("link", name="Back to the patients similar").click:
        expect(page.locator(".listing tbody tr")).to_have_count(10)
        other = patients(tab)[0]
        page.locator(".listing tbody tr").first.click()
        expect(heading).to_have_text(f"Patient · {other}")
        tab.wait()
        way_back()
        expect(heading).to_have_text(f"Similar patients · {order[1]}")
    tab.go("Worklist")
    expect(page.locator(".listing tbody th")).to_have_text(order[:20])
    expect(page.get_by_label("Search")).to_have_value("100001")

    tab.go("Patient")
    page.get_by_label("Patient id").fill(order[2])  # and no Enter
    assert f"<h1>Patient {order[2]}</h1>" in tab.download("Printable summary")
    expect(heading).to_have_text(f"Patient · {order[2]}")
    assert tab.saved_as.startswith(f"patient-{order[2]}-readmission-")

    tab.open("patient", place="from-before-a-restart")
    assert "Your place could not be kept" in tab.text
    assert heading.inner_text() == "Patient"


def test_back_and_forward_pass_through_each_patient_and_page_once(tab):
    page = tab.open("worklist", "demo")
    heading, visited = page.locator("h1"), ["Worklist"]

    def arrive(step):
        step()
        expect(heading).not_to_have_text(visited[-1])
        expect(heading).to_have_text(re.compile("Home|Today|Worklist| · "))
        visited.append(tab.wait().locator("h1").inner_text())

    arrive(page.locator(".listing tbody tr").first.click)
    arrive(lambda: press(tab, "Next"))
    arrive(lambda: press(tab, "Next"))
    page.reload()
    tab.wait()
    arrive(lambda: tab.go("Worklist"))
    arrive(page.locator(".listing tbody tr").nth(7).click)
    assert len(set(visited)) == 5
    for title in visited[-2::-1]:
        page.go_back()
        expect(heading).to_have_text(title)
        tab.wait()
    for title in visited[1:3]:
        page.go_forward()
        expect(heading).to_have_text(title)
        tab.wait()


def test_next_follows_the_list_that_the_patient_was_opened_from_and_says_which(tab):
    page = tab.open("worklist", "demo")
    everyone = patients(tab)
    page.get_by_label("Search").fill(name := everyone[10].splitlines()[0])
    page.keyboard.press("Enter")
    expect(page.locator(".listing tbody tr")).to_have_count(1)
    tab.go("Patient")
    assert f"1 of 1 on the list: In hospital; matching “{name}”" in tab.text

    tab.go("Home").locator(".listing tbody tr").first.click()
    expect(page.get_by_text(re.compile(r"^1 of \d+ on the list: In hospital$"))).to_be_visible()
    press(tab, "Next")
    expect(page.locator("h1")).to_have_text(f"Patient · {everyone[1].splitlines()[0]}")


def test_a_tab_stays_open_through_a_change_of_task_and_of_model(tab):
    page = tab.open("performance", "demo")
    page.get_by_role("tab", name="Threshold").click()
    expect(page.get_by_text("Risk threshold").first).to_be_visible()
    for task in "30-day readmission", "Diagnoses at the next stay", "Ward round":
        open_list(tab.wait().get_by_role("combobox", name="Prediction"))
        page.get_by_role("option", name=task).click()
        expect(page.get_by_role("tab", name="Threshold")).to_have_count(int(not task.startswith("Diagnoses")))
    expect(tab.wait().get_by_role("tab", selected=True)).to_have_text("Threshold")
    open_list(page.get_by_role("combobox", name="Model"))
    page.get_by_role("option", name="LightGBM", exact=True).click()
    expect(tab.wait().get_by_role("tab", selected=True)).to_have_text("Threshold")
    expect(page.get_by_text("Risk threshold").first).to_be_visible()


def test_a_new_export_keeps_the_patient_without_the_edits_or_else_shows_nobody(tab, studies, awkward_study, past_study):
    patient = awkward_study.stays["subject_id"].mode()[0]
    assert stays_of(past_study, patient), "The id must mean somebody in both."
    folder = shutil.copytree(awkward_study.folder, studies / "today")
    page = tab.open("what_if", "today", patient=patient)
    open_list(page.get_by_role("combobox", name="Change a result"))
    page.get_by_role("option").nth(1).click()
    expect(page.get_by_placeholder("New value")).to_be_visible()

    os.utime(folder / "manifest.json")
    page.reload()
    expect(page.get_by_text("This is the same patient")).to_be_visible()
    tab.wait()
    assert patient in page.locator("h1").inner_text()
    assert not page.get_by_placeholder("New value").count()

    shutil.rmtree(folder)
    shutil.copytree(past_study.folder, folder)
    press(tab, "Reset")
    expect(page.get_by_text("No patient is open. Type an id")).to_be_visible()
    tab.wait()
    assert "replaced by a newer one" in tab.text
    assert not page.locator(".card").count()


def test_hidden_outcomes_stay_hidden_through_a_change_of_task_and_in_every_list(tab, past_study):
    stays, predicted = past_study.stays, past_study.rows("mortality")["stay"]
    death = stays[stays["died"] & stays["subject_id"].duplicated() & stays.index.isin(predicted)].iloc[0]
    page = tab.open("worklist", task="mortality")
    hide_outcomes(tab)
    expect(page.locator("td[data-heading=Status]").first).to_have_text("In hospital")
    assert not re.search(GIVEAWAYS, tab.wait().get_by_test_id("stMain").inner_text())

    page.get_by_role("radio", name="30-day readmission").click()
    expect(page.get_by_text("How many in 100 are readmitted")).to_be_visible()
    tab.go("Patient")
    page.get_by_label("Patient id").fill(death["subject_id"])
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text(death["subject_id"])
    before = Focus.on(past_study, death["subject_id"], "readmission", hindsight=False)
    page.get_by_role("radio", name="Death in hospital").click()
    expect(page.locator(".card.chosen")).to_contain_text("Death in hospital")
    assert f"Stay {before.stay - before.stays.start + 1} · Admitted" in tab.wait().get_by_test_id("stMain").inner_text()
    page.get_by_role("combobox", name="As of").click()
    last = f"Stay {len(before.stays)} "
    expect(page.get_by_role("option").first).to_have_text("Next prediction, if any")
    assert not page.get_by_role("option").filter(has_text=last).count()
    page.get_by_role("option").first.click()
    expect(page.get_by_text(f"Admitted {day(death['admit_time'])}")).to_be_visible()
    assert not re.search(GIVEAWAYS, tab.wait().get_by_test_id("stMain").inner_text())
    assert not re.search(GIVEAWAYS, tab.download("Printable summary").partition("<body>")[2])

    page.get_by_text("Show what happened").click()
    expect(page.locator(".card.chosen .outcome")).to_contain_text("Died during this stay")
