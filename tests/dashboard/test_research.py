import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from engine import api
from engine.research.verdict import verdict_text
from engine.study.reader import Study
from engine.wording import rounded
from tests.dashboard.driving import Tab, checked, open_list, words
from tests.engine.research.studies import MARKUP

PAGES = {
    "Cohort": ("From records to cohort", "Patients and events by split"),
    "Performance": ("ROC curve", "Not estimable"),
    "Calibration": ("Smooth reliability", "Not estimable"),
    "Uncertainty": ("Variance by outcome", "Not estimable"),
    "Model comparison": ("simpler model", "Not estimable"),
    "Embedding map": ("After training", "A map needs at least"),
}


def test_each_page_draws_charts_of_the_demo(tab):
    tab.open("cohort", "demo")
    for title, (expected, _) in PAGES.items():
        page = tab.go(title)
        page.get_by_text(expected).first.wait_for()
        tab.wait()
        assert page.locator(".js-plotly-plot .trace").count()
        assert not re.search("Imprecise|Not estimable", tab.text)


def test_each_page_explains_itself_on_a_study_too_small_to_estimate_anything(tab):
    tab.open("cohort", "mimic4", task="readmission")
    for title, (_, expected) in PAGES.items():
        tab.go(title).get_by_text(expected).first.wait_for()
        tab.wait()
        assert "Synthetic" not in tab.text
    tab.go("Cohort").get_by_role("tab", name="Table 1").click()
    tab.page.get_by_role("row", name="Sex: Female").wait_for()


def test_the_chosen_model_survives_a_task_that_lacks_it(app, past_study):
    page = app("performance", past_study, task="readmission")
    checked(page.selectbox(key="Model past readmission").set_value("lace").run())
    lace = f"AUROC{past_study.model('readmission', 'lace').summary['auroc'].value:.3f}"
    assert lace in words(page)
    for task, expected in (
        ("next-diagnoses", "oracle count"),
        ("heart-failure-subtypes", "Macro"),
        ("readmission", lace),
    ):
        assert expected in words(checked(page.selectbox(key="task picker").set_value(task).run()))


@pytest.fixture
def report(past_study, tmp_path):
    """Of one task of a study, with markup for its title and for a group's name."""
    study = api.open_study(past_study.folder)
    entry = study.task("readmission")
    entry = entry.model_copy(update={"task": entry.task.model_copy(update={"title": f"</script>'\"{MARKUP}"})})
    study.manifest = study.manifest.model_copy(update={"tasks": {"readmission": entry}})
    study.stays["insurance"] = f"='{MARKUP}"
    api.report(study, tmp_path / "report.html")
    return tmp_path / "report.html"


def test_the_report_works_offline_and_keeps_markup_as_text(browser, report):
    with browser.new_context(offline=True, viewport={"width": 400, "height": 800}) as context:
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.goto(report.as_uri())
        page.get_by_text("Calibration: subgroups").click()
        for title, drawn in ("ROC curve", "Ensemble"), ("AUROC by insurance", "<img src=x"):
            chart = page.get_by_role("img", name=title, exact=True)
            chart.scroll_into_view_if_needed()
            expect(chart).to_contain_text(drawn, timeout=60_000)
        with page.expect_download() as download:
            page.locator("figure", has_text="Performance by insurance").get_by_text("Download CSV").click()
        assert set(pd.read_csv(download.value.path())["group"]) == {f"'='{MARKUP}"}
        assert page.locator("h4", has_text=MARKUP).count()
        assert not page.locator("img").count()
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        assert (requests, errors) == ([report.as_uri()], [])


def test_home_model_facts_and_model_comparison_give_one_verdict(tab, blend_study):
    verdict = verdict_text(blend_study, "ward-round")
    assert verdict.nearest
    for view in "overview", "model_facts", "comparison":
        tab.open(view, blend_study)
        assert verdict.rival in tab.text
    assert_rows_line_up(tab.page)
    assert not re.search(r"F1 at 0.5|−0\.0+\b", tab.text)
    tab.go("Performance").get_by_role("tab", name="Known at admission").click()
    tab.page.get_by_role("row", name="Heart failure known at admission").wait_for()
    tab.wait().get_by_role("tab", name="By day of stay").click()
    tab.page.get_by_role("row", name="Day 2").wait_for()
    assert_rows_line_up(tab.wait())


def assert_rows_line_up(page):
    left, right = (
        chart.locator(".ytick").evaluate_all("ticks => ticks.map(t => [t.textContent, t.getBoundingClientRect().y])")
        for chart in page.get_by_test_id("stPlotlyChart").all()
    )
    assert len(left) > 1
    assert dict(left) == pytest.approx(dict(right), abs=1)


def test_patients_scored_by_one_model_on_one_task_get_that_models_facts(tab, past_study, simulated, tmp_path):
    api.predict(past_study, simulated, browse=tmp_path / "one", task="mortality", model="lightgbm", jobs=1)
    for view in "overview", "model_facts":
        tab.open(view, Study(tmp_path / "one"))
        assert "LightGBM" in tab.text
        assert "SeqGNN" not in tab.text
        assert "readmission" not in tab.text
    assert verdict_text(past_study, "mortality", "lightgbm").sentence in tab.text
    assert verdict_text(past_study, "mortality").sentence not in tab.text


def test_under_the_papers_protocol_mortality_is_not_said_to_be_predicted_at_24_hours(app, few, tmp_path):
    options = {"task": "mortality", "model": "prevalence", "protocol": "paper", "text_model": "none", "jobs": 1}
    assert "predicted at the end of the stay" in words(app("model_facts", api.train(few, tmp_path / "a", **options)))


def test_a_tab_and_its_choices_survive_a_return_and_a_reload_and_name_the_download(tab):
    page = tab.open("performance", task="mortality")
    assert not page.get_by_text("Decision curve").count()
    page.get_by_role("tab", name="Threshold").click()
    page.get_by_text("Decision curve").wait_for()
    tab.wait().get_by_role("slider").press("End")
    page.get_by_text("At a threshold of 99%, 0.0 of every 100").wait_for()
    for label, choice in ("Model", "LightGBM"), ("Patients", "Not known at admission"):
        open_list(tab.wait().get_by_role("combobox", name=label))
        page.get_by_role("option", name=choice).click()
    page.locator("[class*=st-key-download][class*=not-known]").first.wait_for()
    for leave in lambda: (tab.go("Home"), tab.go("Performance")), page.reload:
        leave()
        page.get_by_text("At a threshold of 99%").wait_for()
    with page.expect_download() as download:
        tab.wait().get_by_role("button", name="Download CSV").click()
    name, saved = download.value.suggested_filename, pd.read_csv(download.value.path())
    assert name == "heartgraph-net-benefit-past-death-in-hospital-lightgbm-not-known-at-admission.csv"
    assert saved.iloc[0, :4].tolist() == ["past", "Death in hospital", "LightGBM", "Not known at admission"]
    first = page.get_by_role("table").locator("tbody tr").first
    assert first.locator("td").first.inner_text() == rounded(saved["Treat everybody"][0])
    assert saved["LightGBM"].isna().any()  # masked: those thresholds are a few patients apart
    assert ">Treat everybody</text>" in tab.download("SVG")
    assert tab.saved_as.startswith("heartgraph-decision-curve-past-death-in-hospital-lightgbm")


def test_on_a_phone_a_swipe_over_a_chart_scrolls_the_page_and_a_tooltip_fits(browser, server):
    with browser.new_context(viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True) as context:
        page = Tab(context, server).open("calibration", task="readmission")
        chart, main = page.get_by_test_id("stPlotlyChart").first, page.get_by_test_id("stMain")
        chart.evaluate("chart => chart.scrollIntoView({block: 'center'})")
        for point in chart.locator(".scatterlayer .point").all()[::2]:
            point.hover(force=True)
            tip = chart.locator(".hovertext").first
            expect(tip).to_contain_text("Observed")
            box, frame = tip.bounding_box(), chart.bounding_box()
            assert frame["x"] <= box["x"] <= box["x"] + box["width"] <= frame["x"] + frame["width"]
        before, touch = main.evaluate("main => main.scrollTop"), context.new_cdp_session(page)
        for kind, y in [("touchStart", 400), *(("touchMove", y) for y in range(380, 200, -20))]:
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 220, "y": y}]})
        page.wait_for_function(f"document.querySelector('[data-testid=stMain]').scrollTop > {before + 100}")
