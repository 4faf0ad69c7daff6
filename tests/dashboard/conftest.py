"""`tab.open("worklist", "demo")` drives a real browser against a real server; `app("worklist", study)` needs neither."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.dashboard.driving import Tab, run_app, serving


@pytest.fixture(scope="session")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        # No name resolves, so even a request that a test cannot intercept stays on this machine.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
        browser = playwright.chromium.launch(executable_path=chromium, args=[offline])
        yield browser
        browser.close()


@pytest.fixture(scope="session")
def studies(tmp_path_factory, demo_study):
    """The folder that `server` shows."""
    folder = tmp_path_factory.mktemp("studies")
    shutil.copytree(demo_study.folder, folder / "demo")
    return folder


@pytest.fixture(scope="session")
def server(studies):
    """The address of `streamlit run dashboard/Home.py`."""
    with serving(studies) as address:
        yield address


@pytest.fixture
def tab(browser, server, studies, request):
    """A fresh tab, which fails its test on any outside request. Its studies are "demo", "mimic4" and "scored", each
    copied on first use, and any `Study` that is passed in place of a name."""

    def place(study):
        name = study if isinstance(study, str) else study.name
        if not (studies / name).exists():
            source = request.getfixturevalue(f"{name}_study") if isinstance(study, str) else study
            shutil.copytree(source.folder, studies / name)
        return name

    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context:
        tab = Tab(context, server, place)
        yield tab
    assert tab.outside == []


@pytest.fixture
def app(monkeypatch):
    """`app(view, study, **session_state)` runs a page through Home.py, and gives the `AppTest`."""

    def run(view, study, **state):
        monkeypatch.setenv("HEARTGRAPH_STUDIES", os.fspath(getattr(study, "folder", study)))
        return run_app(view, state)

    return run
