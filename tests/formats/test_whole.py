"""Every page, the report and what-if work on a released study, and on one that its shared models have scored."""

import numpy as np
import pytest

from dashboard.navigation import VIEWS
from engine import api
from engine.inference.whatif import what_if
from engine.study.reader import Study
from tests.dashboard.driving import run_app, words

STUDIES = ["trained", "scored", "paper", "scored-today", "folds", "morning"]


@pytest.fixture
def study(format1, format2, format3, once, request):
    def score(path):
        shared = api.share(format1 / "scored", path.with_name("shared-format-1"))
        options = {"tasks": ["readmission", "next-diagnoses"], "models": ["seqgnn", "logistic"], "jobs": 1}
        api.predict(shared, format1 / "records", browse=path, **options)

    folder = {"folds": format2, "morning": format3}.get(request.param, format1)
    return Study(once("scored-today", score) if request.param == "scored-today" else folder / request.param)


@pytest.mark.parametrize("study", STUDIES, indirect=True)
def test_every_page_is_drawn(study, monkeypatch):
    monkeypatch.setenv("HEARTGRAPH_STUDIES", str(study.folder))
    for view in VIEWS:
        page = run_app(view, None, {})
        assert page.title or page.info or page.warning, view
        for complaint in "damaged", "holds models and no patients", "This was run on":
            assert complaint not in words(page), view


@pytest.mark.parametrize("study", STUDIES, indirect=True)
def test_the_report_covers_every_task(study, tmp_path):
    api.report(study, tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text()
    assert all(entry.task.title in report for entry in study.tasks.values())


@pytest.mark.parametrize("study", STUDIES, indirect=True)
def test_what_if_without_an_edit_gives_the_stored_risk(study):
    for task in (name for name, entry in study.tasks.items() if entry.task.binary):
        stored = study.scores(task).risk
        rows = np.unique([stored.argmin(), stored.argmax(), len(stored) // 2])
        np.testing.assert_allclose([what_if(study, task, row).risk[0] for row in rows], stored[rows], atol=1e-4)
