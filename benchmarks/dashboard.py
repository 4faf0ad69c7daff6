"""Time the dashboard in Chromium: `python -m benchmarks.dashboard LARGE_STUDY [OTHER_STUDY ...]`.

Every page is opened twice, in the demo and in each study, on a new server. Then the first page is timed against a bare
Streamlit page with one Plotly chart, and a switch of patient in the large study against one in the demo. Each such
pair alternates, so that other load on the machine falls on both.
"""

import argparse
import re
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import pandas as pd
from playwright.sync_api import Browser, Page

from benchmarks.browser import FINISHED, ROOT, SCRIPT, chromium, serving
from dashboard.navigation import HOME, VIEWS, MenuItem
from engine.study.reader import Study

DEMO = ROOT / "artifacts" / "demo"
CHOOSING_MS = 3000
BARE = """\
import plotly.graph_objects as go
import streamlit as st

st.title("Bare")
st.plotly_chart(go.Figure(go.Scatter(y=[1, 3, 2])))
"""


def first_page(browser: Browser, script: Path) -> tuple[float, float]:
    """Seconds until the page is whole, with nothing cached: from the command, and from the browser's request."""
    with browser.new_context() as context:
        page, start = context.new_page(), perf_counter()
        with serving(DEMO, script) as address:
            asked = perf_counter()
            page.goto(address)
            page.wait_for_function(FINISHED)
            seconds = perf_counter() - start, perf_counter() - asked
            _require(page)
    return seconds


def switch(page: Page) -> float:
    """Seconds from a click on Next until the next patient's page is whole."""
    heading = page.locator("h1").inner_text()
    start = perf_counter()
    page.get_by_role("button", name="Next", exact=True).dispatch_event("click")
    page.wait_for_function(f"old => document.querySelector('h1')?.innerText != old && ({FINISHED})()", arg=heading)
    seconds = perf_counter() - start
    _require(page)
    return seconds


def opening(page: Page, view: MenuItem) -> float:
    """Seconds from a click in the menu until the page is whole."""
    link = page.locator(".st-key-menu a").nth(list(VIEWS).index(view.module)).element_handle()
    start = perf_counter()
    link.dispatch_event("click")
    page.wait_for_function(f"title => document.title.startsWith(title) && ({FINISHED})()", arg=view.title)
    seconds = perf_counter() - start
    _require(page)
    return seconds


def first_edit(page: Page) -> float:
    """Seconds until What-if shows a new risk, for a reader who takes a while to choose what to remove."""
    page.get_by_role("combobox", name="Remove from the record").click()
    page.wait_for_timeout(CHOOSING_MS)
    start = perf_counter()
    page.get_by_role("option").nth(1).click()
    page.get_by_text(re.compile("The risk (moves|does not move)")).wait_for()
    return perf_counter() - start


def every_page(browser: Browser, folder: Path) -> pd.DataFrame:
    """In the menu's order, so that the first page to need a library pays for it. What-if is last, as it loads the
    models' libraries in the background. Home has been open before, for as long as a reader takes to choose a
    patient; `first_page` times its first opening."""
    views = sorted(VIEWS.values(), key=lambda view: (view.module == "what_if", view is HOME))
    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context, serving(folder) as address:
        page = context.new_page()
        page.goto(address)
        page.wait_for_function(FINISHED, timeout=300_000)
        page.wait_for_timeout(CHOOSING_MS)
        first = {view.title: opening(page, view) for view in views}
        first["… and its first edit"] = first_edit(page)
        return pd.DataFrame({"first": first, "again": {view.title: opening(page, view) for view in views}})


def _require(page: Page) -> None:
    if page.get_by_text("could not be drawn").count():
        raise SystemExit("A page failed, so its time would mean nothing.")


def _report(what: str, ours: float, reference: float, target: str) -> None:
    print(f"{what}: {1000 * ours:.0f} ms against {1000 * reference:.0f} ms, ratio {ours / reference:.2f} ({target})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("large", type=Path)
    parser.add_argument("others", type=Path, nargs="*", help="such as a folder from `predict --as-of --browse`")
    parser.add_argument("--starts", type=int, default=3)
    parser.add_argument("--switches", type=int, default=20)
    options = parser.parse_args()
    patients = [Study(folder).stays["subject_id"].nunique() for folder in (options.large, DEMO)]
    if Study(options.large).tasks.keys() != Study(DEMO).tasks.keys():
        print("The two studies have different tasks, so their patient pages do different amounts of work.")

    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        studies = {each.name: every_page(browser, each.resolve()) for each in (DEMO, options.large, *options.others)}
        print("Seconds to open a page (target: under 1)")
        print(pd.concat(studies, axis=1).to_string(float_format="{:.2f}".format, na_rep=""), flush=True)

        bare = Path(folder) / "bare.py"
        bare.write_text(BARE)
        starts = [[first_page(browser, script) for script in (SCRIPT, bare)] for _ in range(options.starts)]
        for part, since in enumerate(["the command", "the request"]):
            ours, reference = (median(pair[side][part] for pair in starts) for side in (0, 1))
            _report(f"Home against a bare page, from {since}", ours, reference, "target: at most 2")

        with serving(options.large.resolve()) as large, serving(DEMO) as demo:
            pages = [browser.new_page(viewport={"width": 1440, "height": 1000}) for _ in range(2)]
            for page, address in zip(pages, (large, demo), strict=True):
                page.goto(f"{address}/patient")
                page.wait_for_function(FINISHED, timeout=300_000)
            switches = [[switch(page) for page in pages] for _ in range(options.switches)]
        ours, reference = map(median, zip(*switches, strict=True))
        _report(f"Next patient, among {patients[0]:,} against {patients[1]:,}", ours, reference, "target: at most 1.5")


if __name__ == "__main__":
    main()
