"""Time the dashboard in Chromium: `python -m benchmarks.dashboard LARGE_STUDY`.

The first page is timed against a bare Streamlit page with one Plotly chart, and a switch of patient in the large
study against one in the demo. Each pair alternates, so that other load on the machine falls on both.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from playwright.sync_api import Browser, Page

from benchmarks.browser import FINISHED, ROOT, SCRIPT, chromium, serving
from engine.study.reader import Study

DEMO = ROOT / "artifacts" / "demo"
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
            _require(page, "Bare" if script != SCRIPT else "Bring your own data")
    return seconds


def switch(page: Page) -> float:
    """Seconds from a click on Next until the next patient's page is whole."""
    heading = page.locator("h1").inner_text()
    start = perf_counter()
    page.get_by_role("button", name="Next", exact=True).dispatch_event("click")
    page.wait_for_function(f"old => document.querySelector('h1')?.innerText != old && ({FINISHED})()", arg=heading)
    seconds = perf_counter() - start
    _require(page, "Since the last stay")
    return seconds


def open_worklist(browser: Browser, folder: Path) -> float:
    """Seconds from a click in the menu until the list is whole, on a new server that has shown only Home."""
    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context, serving(folder) as address:
        page = context.new_page()
        page.goto(address)
        page.wait_for_function(FINISHED, timeout=300_000)
        start = perf_counter()
        page.get_by_role("link", name="Worklist").dispatch_event("click")
        page.wait_for_function(f"document.querySelector('.listing tbody tr') && ({FINISHED})()")
        return perf_counter() - start


def _require(page: Page, words: str) -> None:
    if not page.get_by_text(words).count() or page.get_by_text("could not be drawn").count():
        raise SystemExit("A page failed, so its time would mean nothing.")


def _report(what: str, ours: float, reference: float, target: str) -> None:
    print(f"{what}: {1000 * ours:.0f} ms against {1000 * reference:.0f} ms, ratio {ours / reference:.2f} ({target})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("large", type=Path, help="a study of about 50,000 patients")
    parser.add_argument("--ward", type=Path, help="a folder from `predict --as-of --browse`, of about 600 beds")
    parser.add_argument("--starts", type=int, default=5)
    parser.add_argument("--switches", type=int, default=30)
    options = parser.parse_args()
    patients = [Study(folder).stays["subject_id"].nunique() for folder in (options.large, DEMO)]
    if Study(options.large).tasks.keys() != Study(DEMO).tasks.keys():
        print("The two studies have different tasks, so their patient pages do different amounts of work.")

    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        bare = Path(folder) / "bare.py"
        bare.write_text(BARE)
        starts = [[first_page(browser, script) for script in (SCRIPT, bare)] for _ in range(options.starts)]
        for part, since in enumerate(["the command", "the request"]):
            ours, reference = (median(pair[side][part] for pair in starts) for side in (0, 1))
            _report(f"Home against a bare page, from {since}", ours, reference, "target: at most 2")

        if options.ward:
            folders = options.ward.resolve(), DEMO
            opened = [[open_worklist(browser, each) for each in folders] for _ in range(options.starts)]
            ours, reference = map(median, zip(*opened, strict=True))
            _report("The ward's worklist against the demo's", ours, reference, "target: under 1000 ms")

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
