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
