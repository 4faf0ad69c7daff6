import tomllib

import pandas as pd
import pytest

from engine import api
from tests.engine.sources.hospital import read, save

STAYS = {"patient_id": ["1", "2"], "admit_time": "2024-01-01 08:00", "discharge_time": "2024-01-05 12:00", "died": 0}


def drafted(folder, **columns):
    return api.map(save({"admissions": pd.DataFrame(STAYS | columns)}, folder)).file


def test_drafted_urea_is_converted_once_its_unit_is_given(tmp_path):
    file = drafted(tmp_path, UREA=60, BUN=[20, 28], PA_pressure="45/20")
    assert set(tomllib.loads(file.read_text())["stays"]["labs"]) == {"UREA", "BUN"}
    file.write_text(file.read_text().replace('" }  # DECIDE: add', '", unit = "mg/dL" }  #'))
    events = read(tmp_path, terminology="standard").events.query("code == 'urea-nitrogen'")
    assert sorted(events["value"]) == pytest.approx([20, 28, 28])  # the second stay's two results are one


def test_every_yes_and_no_is_drafted_unless_it_may_be_an_outcome(tmp_path):
    diagnoses = ["HFrEF", "HFpEF", "HFmrEF", "PRIOR CMP", "CVA BLEED", "Type 2 diabetes", "Smoking", "Cholecystitis"]
    outcomes = ["readmitted_30d", "stroke_1y", "HF_rehospitalisation", "MACE"]
    flags = dict.fromkeys([*diagnoses, *outcomes, "PCI", "Beta blocker", "Furosemide"], ("yes", "no"))
    text = drafted(tmp_path, **flags).read_text()
    stays = tomllib.loads(text)["stays"]
    assert (list(stays["diagnoses"]), list(stays["procedures"])) == (diagnoses, ["PCI"])
    assert list(stays["medications"]) == ["Beta blocker", "Furosemide"]
    assert "# MACE = true" in text and all(outcome in text for outcome in outcomes)
    assert api.inspect(tmp_path, task="mortality")["heart_failure_visits"] == 1


@pytest.mark.parametrize(
    ("time", "event", "unit"),
    [("time", "DEATH_EVENT", "days"), ("futime", "fustat", "days"), ("OS_months", "Vital status", "months")],
)
def test_a_registrys_draft_reads_it_and_offers_nothing_that_came_later(tmp_path, time, event, unit):
    later = {"died_in_hospital": [0, 1] * 3, "stroke_1y": [1, 0] * 3, "total cost": range(6), "LOS": range(6)}
    columns = {time: range(20, 26), event: [0, 1] * 3, "age": 70, "sodium": 140, "NYHA": ["II", "III"] * 3, "x": 2.5}
    text = api.map(save({"cohort": pd.DataFrame(columns | later)}, tmp_path)).file.read_text()
    inputs = {"labs": {"sodium": True}, "categories": {"NYHA": True}}
    assert tomllib.loads(text)["registry"] == {"file": "cohort.csv", unit: time, "died": event, "age": "age"} | inputs
    assert [line.split()[1] for line in text.splitlines() if "use this line" in line] == ["x"]
    assert read(tmp_path).stays["patient_death"].count() == 3


def test_a_column_that_marks_the_censored_is_not_taken_for_deaths(tmp_path):
    text = api.map(
        save({"cohort": pd.DataFrame({"days": range(6), "censored": [0, 1] * 3})}, tmp_path)
    ).file.read_text()
    assert tomllib.loads(text)["registry"]["died"]["values"] == {"0": "?", "1": "?"}
