import pandas as pd
import pytest
from playwright.sync_api import expect

from engine import api
from engine.study.reader import Study
from tests.dashboard.driving import checked, words
from tests.engine.research.studies import MARKUP

PAGES = {
    "Cohort": ("From records to cohort", "Patients and events by split"),
    "Performance": ("ROC curve", "Not estimable"),
    "Calibration": ("Smooth reliability", "Not estimable"),
    "Uncertainty": ("Variance by outcome", "Not estimable"),
    "Model comparison": ("simple model", "Not estimable"),
    "Embedding map": ("After training", "A map needs at least"),
}


def test_each_page_draws_charts_of_the_demo(tab):
    tab.open("cohort", task="readmission")
    for title, (expected, _) in PAGES.items():
        page = tab.go(title)
        page.get_by_text(expected).first.wait_for()
        tab.wait()
        assert page.locator(".js-plotly-plot .trace").count()


def test_each_page_explains_itself_on_a_study_too_small_to_estimate_anything(tab):
    tab.open("cohort", "mimic4", task="readmission")
    for title, (_, expected) in PAGES.items():
        tab.go(title).get_by_text(expected).first.wait_for()
        tab.wait()
        assert "Synthetic" not in tab.text


def test_only_the_open_tab_is_drawn_and_its_threshold_moves_the_workload(tab):
    page = tab.open("performance", task="readmission")
    assert not page.get_by_text("Decision curve").count()
    page.get_by_role("tab", name="Threshold").click()
    page.get_by_text("Decision curve").wait_for()
    tab.wait().get_by_role("slider").press("End")
    page.get_by_text("At a threshold of 99%, 0.0 of every 100").wait_for()
    with page.expect_download() as download:
        tab.wait().get_by_role("button", name="Download CSV").click()
    assert {"Treat everybody", "SeqGNN", "LACE"} <= set(pd.read_csv(download.value.path()))


def test_the_chosen_model_survives_a_task_that_lacks_it(app, demo_study):
    page = app("performance", demo_study, task="readmission")
    checked(page.selectbox(key="Model demo readmission").set_value("lace").run())
    lace = f"AUROC{demo_study.model('readmission', 'lace').summary['auroc'].value:.3f}"
    assert lace in words(page)
    for task, expected in (
        ("next-diagnoses", "oracle count"),
        ("heart-failure-subtypes", "Macro"),
        ("readmission", lace),
    ):
        assert expected in words(checked(page.selectbox(key="task picker").set_value(task).run()))


@pytest.fixture
def report(demo_study, tmp_path):
    """Of one task of the demo, with markup for its title and for a group's name."""
    study = Study(demo_study.folder)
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
