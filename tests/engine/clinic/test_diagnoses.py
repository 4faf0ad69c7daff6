import pytest

from engine import api
from engine.clinic.diagnoses import likely_diagnoses
from engine.clinic.drivers import drivers_of
from engine.clinic.edits import choices
from engine.clinic.focus import Focus
from engine.study.reader import Study


@pytest.fixture(scope="module")
def older_study(once, real_data):
    """The MIMIC-IV demo, which has both ICD versions, read as in format 2."""
    options = {"population": "all", "text_model": "none", "members": 1, "jobs": 1, "terminology_edition": 1}
    options |= {"tasks": ["next-diagnoses", "readmission"], "models": ["logistic", "repeat"], "min_patients": 3}
    return Study(once("edition-1-study", lambda path: api.train(real_data / "mimic4-demo", path, **options)))


def test_twins_share_one_row_in_the_patients_own_icd_version(older_study):
    table = likely_diagnoses(Focus.on(older_study, "10002428", "next-diagnoses"))
    assert {"ICD-10 I10", "ICD-10 E03.9"} <= set(table["code"][table["recurring"]])
    assert table["code"].is_unique and table["code"].str.startswith("ICD-10").all()
    assert (table["name"] != "").all() and table["risk"].is_monotonic_decreasing


def test_a_patient_who_has_no_codes_yet_is_shown_one_icd_version_too(older_study, monkeypatch):
    focus = Focus.on(older_study, "10002428", "next-diagnoses")
    monkeypatch.setattr("engine.clinic.diagnoses._coded", lambda study, stays: {})
    codes = set(likely_diagnoses(focus)["code"])
    assert len(codes & {"ICD-9 401.9", "ICD-10 I10"}) == 1


def test_an_older_studys_specimen_notes_are_no_reasons_and_cannot_be_edited(older_study):
    focus, notes = Focus.on(older_study, "10037928", "readmission"), {"I", "H", "L", "Light Green Top Hold"}
    stays = focus.stays
    assert notes <= set(older_study.codes["name"].iloc[older_study.records.events(stays.start, stays.stop)["code_id"]])
    offered, reasons = choices(focus), drivers_of(older_study, "readmission", focus.row, stays).concepts["name"]
    titles = [*offered.removable.values(), *offered.measurable.values(), *reasons]
    assert len(reasons) and notes.isdisjoint(title.partition(" (")[0] for title in titles)
    assert not [title for title in titles if "Urine (urine" in title or "urine) (" in title]
    sodium = next(key for key, title in offered.measurable.items() if title.startswith("Sodium (mEq/L"))
    assert offered.measure(sodium).possible == (70, 260)
