"""Walks through the clinicians' pages in Chromium. The `tab` fixture fails a test that makes an outside request."""

import csv
import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from engine.clinic.focus import Focus
from engine.clinic.listed import latest_predictions
from engine.clinic.patient import stays_of
from engine.clinic.people import person_of
from engine.clinic.record import changes
from engine.clinic.worklist import opening_order
from tests.dashboard.awkward import MARKUP, TASK
from tests.dashboard.driving import Tab, open_list, require_inert

_PLACES = "nodes.map(node => ({...node, ...network.canvasToDOM(network.getPosition(node.id))}))"
_LINES = """clauses => clauses.map(clause =>
    Math.round(clause.getBoundingClientRect().height / parseFloat(getComputedStyle(clause).lineHeight)))"""


def graph(tab):
    """The graph's frame, once it is drawn, and its nodes at their places on the canvas."""
    expect(tab.page.frame_locator("iframe").locator("canvas")).to_be_visible()
    frame = tab.page.locator("iframe").element_handle().content_frame()
    frame.wait_for_function("typeof scroller != 'undefined' && network.getScale() == scale()")
    return frame, frame.evaluate(_PLACES)


def tooltip(frame, node):
    frame.locator("canvas").hover(position={"x": node["x"], "y": node["y"]})
    expect(frame.locator("#tip")).to_be_visible()
    return frame.locator("#tip").inner_text()


@pytest.mark.parametrize("name", ["demo", "mimic4"])
def test_a_clinician_walks_from_the_worklist_to_a_what_if(tab, request, name):
    study = request.getfixturevalue(f"{name}_study")
    patient = opening_order(study, "ward-round" if name == "demo" else "readmission")[0]
    page = tab.open("overview", name)
    assert not page.locator("link[rel*=icon][href^=http]").count()
    page.get_by_role("button", name="Open the worklist").click()
    page.locator(".listing tbody tr").first.click()

    expect(page.locator("h1")).to_have_text(f"Patient · {person_of(study, patient).display_name}")
    tab.wait()
    risk = page.locator(".card.chosen .figure").inner_text()
    assert page.locator(".js-plotly-plot").count() == 2 + (name == "demo")  # and its risk day by day
    assert patient not in page.url

    tab.go("Stay graph")
    frame, nodes = graph(tab)
    strongest = max(nodes, key=lambda node: node["size"])
    assert f"moves the risk by {strongest['effect']} in 100" in tooltip(frame, strongest)

    tab.go("Why")
    expect(page.locator(".strip .figure")).to_have_text(risk)
    expect(page.locator(".rows").first).to_contain_text("models agree")

    tab.go("What-if")
    expect(page.locator(".pair .figure")).to_have_text([risk, risk])
    open_list(page.get_by_role("combobox", name="Remove from the record"))
    page.get_by_role("option").nth(1).click()
    expect(page.get_by_text(re.compile("The risk (moves by|does not move)"))).to_be_visible()
    tab.wait()
    assert ("Synthetic data" in tab.text) == (name == "demo")


def test_twenty_real_stays_are_readable_at_once_in_the_dark_theme(tab, mimic4_study):
    patient = mimic4_study.stays["subject_id"].mode()[0]
    tab.page.emulate_media(color_scheme="dark")
    page = tab.open("graph", "mimic4", patient=patient)
    page.get_by_text("All stays so far").click()
    unread = len(stays_of(mimic4_study, patient)) - mimic4_study.settings.max_visits
    expect(page.get_by_text(f"{unread} earlier stays that the model did not read")).to_be_visible()
    expect(page.frame_locator("iframe").locator("#graph")).to_have_css("height", re.compile(r"^[5-9]\d\dpx"))
    frame, nodes = graph(tab)
    box = frame.locator("canvas").bounding_box()
    assert all(0 < node["x"] < box["width"] and 0 < node["y"] < box["height"] for node in nodes)
    assert not frame.evaluate("network.physics.physicsEnabled")
    assert frame.evaluate("ink") == page.get_by_test_id("stApp").evaluate("app => getComputedStyle(app).color")


def test_what_if_refuses_impossible_values_reads_a_decimal_comma_keeps_its_edits_and_resets(tab):
    page = tab.open("what_if")
    for name in "Creatinine", "Age":
        page.get_by_role("combobox", name="Change a result").fill(name)
        page.get_by_role("option", name=re.compile(f"^{name}")).first.click()
        page.keyboard.press("Escape")
        expect(page.get_by_role("textbox", name=name)).to_have_value("")

    def enter(name, text, answer):
        page.get_by_role("textbox", name=name).fill(text)
        page.keyboard.press("Enter")
        expect(page.get_by_text(answer)).to_be_visible()
        return tab.wait()

    for name, impossible in ("Creatinine", "-2"), ("Age", "500"):
        assert not enter(name, impossible, "not a possible value").locator(".pair").count()
        enter(name, "", "Nothing is changed yet")
    moved = enter("Creatinine", "7.5", "The risk moves by").get_by_text("The risk moves by").inner_text()
    enter("Creatinine", "1,200", "could mean 1200 or 1.200")
    enter("Creatinine", "7,5", moved)
    page.reload()
    expect(page.get_by_text(moved)).to_be_visible()
    page.get_by_role("button", name="Reset").click()
    expect(page.get_by_text("Nothing is changed yet")).to_be_visible()
    expect(page.get_by_placeholder("New value")).to_have_count(0)


def test_on_a_phone_patients_open_at_their_id_charts_let_swipes_through_and_tooltips_fit(tab, browser, mimic4_study):
    with browser.new_context(viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True) as context:
        phone = Tab(context, tab.address, tab.place)
        page = phone.open("worklist", "mimic4")
        main, touch = page.get_by_test_id("stMain"), context.new_cdp_session(page)

        def swipe_scrolls(target):
            target.evaluate("target => target.scrollIntoView({block: 'center'})")
            before = main.evaluate("main => main.scrollTop")
            for kind, y in ("touchStart", 400), *(("touchMove", y) for y in range(420, 540, 20)), ("touchEnd", None):
                touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}] if y else []})
            page.wait_for_function(
                "top => document.querySelector('[data-testid=stMain]').scrollTop < top - 50", arg=before
            )

        page.get_by_role("button", name="Trend").tap()
        expect(page.locator("th[aria-sort]")).to_have_text("Trend")
        assert main.evaluate("main => main.scrollWidth == main.clientWidth")
        page.locator(".listing tbody tr").last.tap()
        expect(page.locator("h1")).to_contain_text("Patient ·")
        expect(phone.wait().locator("h1")).to_be_in_viewport()
        swipe_scrolls(page.locator(".js-plotly-plot").first)

        phone.open("graph", "mimic4", patient=mimic4_study.stays["subject_id"].mode()[0], task="mortality")
        frame, nodes = graph(phone)
        assert frame.evaluate("scroller.scrollWidth == scroller.clientWidth")
        assert all(0 < node["x"] < 150 for node in nodes)
        heights = sorted(node["y"] for node in nodes if node["kind"] != "stay")
        assert min(below - above for above, below in pairwise(heights)) > 18
        frame.locator("canvas").tap(position={"x": 300, "y": heights[-1]})
        tip, edge = frame.locator("#tip").bounding_box(), page.locator("iframe").bounding_box()
        assert edge["x"] <= tip["x"] < tip["x"] + tip["width"] <= edge["x"] + edge["width"]
        assert tip["y"] + tip["height"] <= edge["y"] + edge["height"]
        swipe_scrolls(page.locator("iframe"))

        clauses = phone.open("similar", "demo").locator(".introduction .clause")
        assert re.search(r"^bed \d+ ·$", "\n".join(clauses.all_inner_texts()), re.M)
        for width in range(320, 430, 10):
            page.set_viewport_size({"width": width, "height": 800})
            assert set(clauses.evaluate_all(_LINES)) == {1}
    assert phone.outside == []


def test_the_summary_prints_whole_lists_under_headings_on_one_page(tab, mimic4_study, past_study):
    for name, study in ("mimic4", mimic4_study), ("past", past_study):
        patient = study.stays["subject_id"].mode()[0]
        tab.open("patient", name, patient=patient)
        summary = tab.page.context.new_page()
        summary.set_content(tab.download("Printable summary"))
        focus = Focus.on(study, patient, "readmission")
        listed = [name for names in changes(focus.known, focus.stay).listed.values() for name in names]
        parts = [patient, "in 100", "Raises the risk", "Lowers the risk", "Since the last", *listed]
        assert [part for part in parts if " ".join(part.split()) not in summary.inner_text("body")] == []
        assert len(re.findall(rb"/Type\s*/Page\b", summary.pdf(format="Letter", prefer_css_page_size=False))) == 1
        summary.close()


def test_markup_in_names_stays_text_on_every_page_tooltip_and_export(tab, awkward_study):
    table = latest_predictions(awkward_study, "readmission")
    patient = next(id_ for id_ in table["subject_id"] if len(stays_of(awkward_study, id_)) > 2)
    markup, page = MARKUP.lower(), tab.page

    tab.open("patient", awkward_study, patient=patient)
    assert markup in page.locator(".introduction").inner_text()
    assert markup in page.locator(".changes").inner_text().lower()
    assert markup in page.locator(".annotation-text").last.text_content().lower()
    expect(page.get_by_role("radio", name=TASK)).to_be_visible()
    stays = page.get_by_role("figure", name="stays and risks over time").locator(".js-plotly-plot")
    stays.evaluate("plot => Plotly.Fx.hover(plot, [{curveNumber: 0, pointNumber: 0}])")
    expect(page.locator(".hovertext")).to_contain_text("<img")
    require_inert(page)
    summary = page.context.new_page()
    summary.set_content(tab.download("Printable summary"))
    assert markup in summary.inner_text("body").lower()
    require_inert(summary)
    summary.close()

    for title in "Why", "Next diagnoses":
        tab.go(title)
        expect(page.locator(".rows").filter(has_text="onerror").first).to_contain_text(MARKUP, ignore_case=True)
        require_inert(page)
    tab.go("Stay graph")
    expect(page.frame_locator("iframe").locator("#legend")).to_contain_text("Drugs")
    frame, nodes = graph(tab)
    assert markup in tooltip(frame, next(node for node in nodes if node["kind"] == "medication")).lower()
    require_inert(frame)

    tab.go("What-if")
    page.get_by_role("combobox", name="Change a result").fill("sodium")
    page.get_by_role("option").filter(has_text="onerror").first.click()
    page.keyboard.press("Escape")
    expect(page.get_by_test_id("stTextInput").last).to_contain_text("**b** </script>")
    require_inert(page)
    for title in "Similar patients", "Model facts", "Home", "Worklist":
        require_inert(tab.go(title))
    reasons = [row["reason"] for row in csv.DictReader(tab.download("Download CSV").splitlines())]
    assert any(reason.lower().startswith(f"'{markup}") for reason in reasons)
    assert not any(reason.startswith("=") for reason in reasons)
