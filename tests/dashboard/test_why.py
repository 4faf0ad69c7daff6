"""Reasons that are measured when a page asks, and what the pages show when the model's plug-in is absent."""

import shutil

import pytest

from engine import api
from engine.clinic.listed import NO_STORED_REASON, latest_predictions
from tests.dashboard.driving import words


@pytest.fixture
def study(blend_study, tmp_path):
    """A copy, whose models no page has loaded."""
    return api.open_study(shutil.copytree(blend_study.folder, tmp_path / "unloaded"))


def patient_with(study, stored):
    table = latest_predictions(study, "ward-round")
    return table["subject_id"][table["reason"].ne(NO_STORED_REASON) == stored].iloc[0]


@pytest.mark.parametrize(("view", "sign"), [("why", "models agree"), ("graph", "Size and number show")])
def test_a_risk_with_no_stored_reason_is_measured(app, study, view, sign):
    assert sign in words(app(view, study, patient_with(study, stored=False)))


def test_without_the_plug_in_pages_show_what_is_stored_and_say_what_is_not(app, study, monkeypatch):
    monkeypatch.setattr("engine.inference.stored.installed", list)
    assert "models agree" in words(app("why", study, patient_with(study, stored=True)))
    for view in "why", "graph":
        page = app(view, study, patient_with(study, stored=False))
        assert "stored no reasons for this risk" in words(page) and "Nothing moves" not in words(page)
        assert not page.warning
