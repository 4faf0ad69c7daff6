"""`tab.open("worklist", "demo")` drives a real browser and server; `app("worklist", study)` needs neither."""

import json
import os
import shutil

import pytest

from benchmarks.browser import chromium, serving
from engine import api
from engine.study.reader import Study
from tests.dashboard.awkward import LABELS, make_awkward
from tests.dashboard.driving import Tab, run_app


@pytest.fixture(scope="session")
def awkward_data(once):
    return once("awkward-data", make_awkward)


@pytest.fixture(scope="session")
def awkward_study(once, awkward_data):
    """Trained on names full of markup, with real dates, stays in progress, and several labels a stay."""
    tasks = {"tasks": ["mortality", "readmission", "next-diagnoses"], "labels": awkward_data / LABELS}
    options = {"models": ["seqgnn"], "members": 2, "epochs": 2, "jobs": 1, "text_model": "none"}
    options["terminology"] = "source"  # or the labs would lose their awkward names
    return Study(once("awkward-study", lambda path: api.train(awkward_data, path, **tasks, **options)))


@pytest.fixture(scope="session")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def studies(tmp_path_factory, past_study):
    """The folder that `server` shows."""
    folder = tmp_path_factory.mktemp("studies")
    shutil.copytree(past_study.folder, folder / "past")
    return folder


@pytest.fixture(scope="session")
def server(studies):
    """The address of `streamlit run dashboard/Home.py`."""
    with serving(studies) as address:
        yield address


@pytest.fixture(scope="session")
def window(browser):
    """One browser window for all the tests, which so fetch and compile Streamlit's scripts only once."""
    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context:
        yield context


@pytest.fixture
def tab(window, server, studies, request):
    """A fresh tab, which fails its test on any outside request. Its studies are "past", "demo", "mimic4" and "scored",
    each copied on first use, and any `Study` that is passed in place of a name."""

    def place(study):
        name = study if isinstance(study, str) else study.name
        if not (studies / name).exists():
            source = request.getfixturevalue(f"{name}_study") if isinstance(study, str) else study
            shutil.copytree(source.folder, studies / name)
        return name

    yield (tab := Tab(window, server, place))
    window.remove_listener("request", tab.watch)
    for page in window.pages:
        page.close()
    assert tab.outside == []


@pytest.fixture
def app(monkeypatch):
    """`app(view, study, patient, **query)` runs a page through Home.py, and gives the `AppTest`."""

    def run(view, study, patient=None, **query):
        monkeypatch.setenv("HEARTGRAPH_STUDIES", os.fspath(getattr(study, "folder", study)))
        return run_app(view, patient, query)

    return run


@pytest.fixture(scope="session")
def ward(tmp_path_factory, past_study):
    """`past_study`, declared to be real."""
    folder = shutil.copytree(past_study.folder, tmp_path_factory.mktemp("real") / "ward")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["provenance"]["synthetic"] = False
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder
