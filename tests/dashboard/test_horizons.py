"""The clinicians' pages follow the chosen horizon."""

import plotly.graph_objects as go
import pytest

from engine.clinic.risks import curve_of, risk_of
from engine.figures.patient_charts import risk_curve
from engine.wording import in_100
from tests.dashboard.driving import by_label, checked, listed, saved, turn_to, words

ROW = 7


@pytest.fixture
def patient(survival_study):
    return survival_study.stays["subject_id"].iloc[survival_study.rows("survival")["stay"].iloc[ROW]]


def sentence(study, task):
    return f"{in_100(study.scores(task).risk[ROW])} {study.task(task).task.event}."


def choose(page, task):
    return checked(by_label(page.button_group, "Horizon").set_value(task).run())


def test_the_patient_page_and_its_printout_have_a_sentence_for_each_horizon(app, survival_study, patient):
    page = app("patient", survival_study, patient)
    shown, printed = words(page), saved(page, "Printable summary")[1].replace("</b>", "")
    for task in survival_study.horizons("survival").values():
        assert sentence(survival_study, task) in shown and sentence(survival_study, task) in printed


def test_the_curve_has_the_risks_their_band_and_the_typical_risks(survival_study):
    curve = curve_of(survival_study, risk_of(survival_study, "survival@90", ROW))
    traces = {trace.name: trace for trace in go.Figure(risk_curve(curve, 90).to_dict()).data}
    assert list(traces["This patient"].x) == [30, 90, 180, 365]
    assert set(traces) >= {"Typical risk", "Plausible range"}
    assert [point.typical for point in curve] == sorted(point.typical for point in curve)


def test_why_what_if_and_the_worklist_follow_the_chosen_horizon(app, survival_study, patient):
    page = choose(app("patient", survival_study, patient), "survival@90")
    assert sentence(survival_study, "survival@90") in words(turn_to(page, "why"))
    removing = by_label(turn_to(page, "what_if").multiselect, "Remove from the record")
    removing.select(next(option for option in removing.options if "Creatinine" in option)).run()
    assert "die within 90 days" in words(page) and "The risk moves by" in words(page)
    assert "die within 30 days" in words(choose(page, "survival@30")) and "The risk moves by" in words(page)
    assert "die within 30 days" in words(turn_to(page, "worklist"))
    assert not listed(page).apply(lambda column: column.str.contains("Not stored")).any(axis=None)
