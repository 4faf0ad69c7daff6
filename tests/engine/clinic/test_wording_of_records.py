"""Times, pressures, bands and graph labels, as a clinician reads them."""

import numpy as np
import pandas as pd
import pytest

from engine.clinic.calendar import Calendar
from engine.clinic.edits import _titles
from engine.clinic.graph_layout import caption
from engine.clinic.heart_failure import panel
from engine.clinic.patient import for_display
from engine.clinic.record import PatientRecord
from engine.wording import span

ADMITTED = pd.Timestamp("2200-01-01")


@pytest.mark.parametrize(
    ("hours", "day", "moment"),
    [
        (0, "day 1", "admission"),
        (24, "day 2", "day 2, 24 h after admission"),
        (0.25, "day 1", "day 1, 15 min after admission"),
        (-25.5, "day 2 before admission", "25 h 30 min before admission"),
    ],
)
def test_without_dates_times_count_from_the_admission(hours, day, moment):
    calendar, time = Calendar(ADMITTED), ADMITTED + pd.Timedelta(hours=hours)
    assert (calendar.day(time), calendar.moment(time), calendar.position(time)) == (day, moment, hours / 24)


@pytest.mark.parametrize(
    ("before", "last", "arrow"),
    [
        ((67, 43), (67, 36), "↓"),
        ((67, 43), (80, 43), "↑"),
        ((67, 43), (67, 43), "→"),
        ((67, 43), (80, 36), ""),
        ((67, 43), (67,), ""),
        ((67,), (67,), "→"),
    ],
)
def test_a_pressure_is_unchanged_only_if_both_its_numbers_are(before, last, arrow):
    names = "Systolic blood pressure", "Diastolic blood pressure"
    results = [
        {"taken_time": ADMITTED + pd.Timedelta(days=days), "value": float(value), "name": name, "code": name}
        for days, pressure in enumerate([before, last])
        for value, name in zip(pressure, names, strict=False)
    ]
    events = pd.DataFrame(results).assign(stay=0, kind="vital", system="name", unit="mmHg", bound=0, abnormal=False)
    events = events.assign(low=np.nan, high=np.nan, text=pd.Series(dtype=str))
    assert panel(PatientRecord(pd.DataFrame(), events), 0).readings["Blood pressure"].arrow == arrow


@pytest.mark.parametrize(
    ("low", "high", "written"),
    [(0.12, 0.25, "12 to 25"), (0.1461, 0.1528, "14.6 to 15.3"), (0, 0.0031, "under 0.4"), (0.9962, 1, "over 99.6")],
)
def test_a_band_has_two_ends_and_is_never_certain(low, high, written):
    assert span(low, high) == written


@pytest.mark.parametrize(
    "name", ["Acute on chronic systolic (congestive) heart failure", "Anaemia [of (very) old age] (old)"]
)
@pytest.mark.parametrize("ending", ["", "×3", "2.5 mg/dL, high", "(mineralocorticoid receptor antagonist)"])
def test_a_graph_label_is_never_cut_inside_a_bracket(name, ending):
    label = caption(name, ending)
    assert (label.count("("), label.count("[")) == (label.count(")"), label.count("]"))
    assert label.startswith(name.split()[0])
    assert len(label) <= 43


def test_a_graph_label_keeps_the_end_of_a_path():
    assert caption("Pulmonary › medications › bronchodilator › ipratropium") == "Ipratropium"
    assert caption("pulmonary › disorders of the airways › acute COPD exacerbation") == "Acute COPD exacerbation"


def test_a_graph_label_is_cut_between_words():
    assert caption("Metronidazole, intravenous", "(other antibiotic)") == "Metronidazole… (other antibiotic)"


def test_a_path_is_shown_without_its_sources_bars_and_an_untitled_code_is_not_named_twice():
    codes = pd.DataFrame(
        {
            "kind": ["procedure", "diagnosis"],
            "system": ["treatment", "ICD10"],
            "code": ["weaning", "R652"],
            "name": ["Pulmonary|ventilator weaning", "ICD-10 R65.2"],
            "unit": "",
        }
    )
    assert _titles(for_display(codes), codes["unit"]).tolist() == ["Pulmonary › ventilator weaning", "ICD-10 R65.2"]


def test_a_long_name_that_begins_with_a_bracket_still_has_a_label():
    assert caption("(Induced) termination of pregnancy").startswith("(Induced) termination")
    assert caption("[Patient's own supply, kept in the ward's fridge] insulin").startswith("Patient's own supply")
