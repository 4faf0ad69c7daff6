import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.clinic.patient import graph_of, seen_by
from engine.config import load_settings
from engine.errors import SettingsError
from engine.graph.exclusions import checked_exclusions, named
from engine.graph.vocabulary import code_keys
from engine.inference.edit import Edit
from engine.inference.whatif import what_if
from engine.schema import HOME_NAME, HOME_SYSTEM
from tests.experimenting import search

CODES = pd.DataFrame(
    [
        ("context", "context", "sex:F", "", "Female"),
        ("context", "context", "stay_days", "", "Length of stay"),
        ("diagnosis", "ICD9", "42823", "", "ICD-9 428.23"),
        ("diagnosis", "ICD10", "I110", "", "ICD-10 I11.0"),
        ("diagnosis", "ICD10", "E109", "", "ICD-10 E10.9"),
        ("diagnosis", "name", "chf", "", "CHF"),
        ("lab", "measure", "creatinine", "mg/dL", "Creatinine"),
        ("lab", "test", "creat", "", "Creat"),
        ("lab", "item", "51082", "mg/dL", "Creatinine, Urine"),
        ("medication", "drug", "furosemide, intravenous", "", "Furosemide, intravenous"),
        ("medication", "drug", "sacubitril/valsartan", "", "Sacubitril/valsartan"),
        ("outside", "lab measure", "creatinine", "mg/dL", "Creatinine (between stays)"),
        ("outside", HOME_SYSTEM + "vital measure", "weight", "kg", "Weight" + HOME_NAME),
        ("context", "category", "nyha class: iii", "", "NYHA class: III"),
        ("outside", "context visit", "emergency", "in a year", "Emergency visit (between stays)"),
        ("procedure", "ICD9", "4282", "", "Suture of esophagus"),
    ],
    columns=["kind", "system", "code", "unit", "name"],
)
FLAGS = """
date_order = "dmy"
[stays]
file = "admissions.csv"
patient_id = "Record No."
admit_time = "Admitted"
discharge_time = "Discharged"
age = "Age"
died = { column = "Outcome", values = { EXPIRED = true, "WENT HOME" = false } }
admission_type = { column = "Type", values = { E = "emergency", P = "elective" } }
diagnoses = { HF = "Heart failure", DM = "Diabetes", AF = true }
"""
LEFT_OUT = ["Creatinine", "heart failure", "drugs", "admission type", "visits", "Thoracentesis"]
QUICK = {"task": "readmission", "model": ["logistic", "lace"], "members": 2, "text_model": "none", "jobs": 1}


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        (" CREATININE", ["creatinine", "creat", "creatinine"]),
        ("creatinine, urine", ["51082"]),
        ("Lasix", ["furosemide, intravenous"]),
        ("loop diuretics", ["furosemide, intravenous"]),
        ("valsartan", ["sacubitril/valsartan"]),
        ("heart failure", ["42823", "I110", "chf"]),
        ("I50", ["42823", "chf"]),
        ("428.2", ["42823"]),
        ("42.82", ["4282"]),
        ("diabetes", ["E109"]),
        ("labs", ["creatinine", "creat", "51082", "creatinine"]),
        ("between stays", ["creatinine", "weight", "emergency"]),
        ("body weight", ["weight"]),
        ("NYHA class", ["nyha class: iii"]),
        ("gender", ["sex:F"]),
        ("LOS", ["stay_days"]),
    ],
)
def test_a_usual_name_finds_its_codes_and_no_others(name, codes):
    assert CODES["code"][named(CODES, [name])].tolist() == codes


def test_a_name_that_the_records_lack_is_refused_with_the_nearest():
    with pytest.raises(SettingsError, match=r"“creatinin”.* nearest: “Creatinine”"):
        checked_exclusions(CODES, ["labs", "creatinin"], 2)
    with pytest.raises(SettingsError, match="“lactate”"):
        checked_exclusions(CODES, ["lactate"], 2)
    with pytest.raises(SettingsError, match="nothing to read"):
        checked_exclusions(CODES, ["labs", "drugs", "diagnoses", "procedures", "context", "vitals"], 2)


@pytest.fixture(scope="module")
def study(once, simulated):
    return api.open_study(once("without", lambda path: api.train(simulated, path, without=LEFT_OUT, **QUICK)))


def test_labels_and_the_population_still_read_what_the_models_do_not(study, simulated):
    counts = api.inspect(simulated, task="readmission")["tasks"]["readmission"]
    assert [step.rows for step in study.task("readmission").flow] == [step["rows"] for step in counts["steps"]]
    assert study.rows("readmission").query("in_population")["label"].sum() == counts["positives"]
    assert study.settings.without == LEFT_OUT and not named(study.vocabulary.codes, LEFT_OUT).any()


def test_why_what_if_and_predict_agree_with_training(study, simulated, tmp_path):
    row = int(study.tested_rows("readmission")[0])
    seen = seen_by(study, "readmission", row)
    assert named(seen, LEFT_OUT).any() and not named(seen[seen["read"]], LEFT_OUT).any()
    assert not named(
        study.codes.iloc[study.drivers("readmission", row).query("code_id >= 0")["code_id"]], LEFT_OUT
    ).any()
    assert what_if(study, "readmission", row).risk == pytest.approx(study.scores("readmission").risk[row], abs=1e-5)
    with pytest.raises(SettingsError, match="does not know"):
        what_if(study, "readmission", row, [Edit("lab|measure|creatinine|mg/dl", 3.0)])
    table = api.predict(api.share(study, tmp_path / "models"), simulated, jobs=1).table
    for model in QUICK["model"]:
        assert np.allclose(table["risk"][table["model"] == model], study.scores("readmission", model).risk, atol=1e-5)


def test_a_search_in_the_studys_folder_leaves_out_what_the_study_did(study, simulated, tmp_path):
    folder = shutil.copytree(study.folder, tmp_path / "study")
    searched = search(simulated, folder, grid={"dropout": [0.0, 0.1]}, epochs=1)
    assert searched.setup.settings["without"] == LEFT_OUT
    assert tomllib.loads(searched.config(searched.best.candidate))["without"] == LEFT_OUT


def test_a_code_left_out_by_its_title_stays_out_of_records_without_that_dictionary(study):
    untitled = study.codes.assign(name="")
    left_out = code_keys(untitled)[~study.scope("readmission", untitled).counted.any(axis=1)]
    assert "procedure|ICD9|3491|" in set(left_out)


def test_neither_a_flag_that_is_left_out_nor_joining_the_population_moves_an_earlier_risk(tmp_path):
    """A stay with no flag has a code that says so, and its absence could give away the flag that is left out."""
    example = Path(__file__).parents[3] / "docs" / "mapping-example" / "admissions.csv"
    stays = pd.read_csv(example, dtype=str)
    (mapping := tmp_path / "mapping.toml").write_text(FLAGS)
    last = ~stays["Record No."].duplicated(keep="last")
    versions = {"given": stays, "no-af": stays.assign(AF="0"), "coded": stays.assign(HF=stays["HF"].mask(last, "1"))}
    for name, table in versions.items():
        (tmp_path / name).mkdir()
        table.to_csv(tmp_path / name / "admissions.csv", index=False)
    options = QUICK | {"task": ["mortality", "readmission"], "model": "logistic", "mapping": mapping}
    study = api.train(tmp_path / "given", tmp_path / "study", without="AF", **options)
    given, no_af, coded = (api.predict(study, tmp_path / name, mapping=mapping, jobs=1).table for name in versions)
    assert given["risk"].equals(no_af["risk"])
    early = given["task"] == "mortality"
    assert given["risk"][early].equals(coded["risk"][early]) and not given["risk"].equals(coded["risk"])
    assert given["in_population"][early].sum() < coded["in_population"][early].sum()


def test_a_bedside_score_loses_the_points_of_what_is_left_out(demo_study):
    study, stays = api.open_study(demo_study.folder), range(300)
    whole = graph_of(study, stays)
    study.vocabulary = study.vocabulary.leaving_out(["admission type", "visits", "earlier stays"], study.codes)
    graph = graph_of(study, stays)
    assert whole.emergency.any() and whole.emergency_visits.any() and whole.gap_days.any()
    assert not graph.emergency.any() and not graph.emergency_visits.any() and not graph.gap_days.any()
    assert load_settings(without="Earlier stays").max_visits == 1
