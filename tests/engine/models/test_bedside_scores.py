"""NEWS2 and MAGGIC against their published tables, from files through the real reader."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from engine import api
from engine.cli import app
from engine.config import load_settings
from engine.pipeline.bedside_scores import with_bedside_scores
from engine.pipeline.prepare import prepare
from engine.research.verdict import verdict_text
from tests.engine.models.scoring import points_of
from tests.engine.registries import MAPPING, QUICK, write_registry
from tests.engine.sources.hospital import save

NEWS2_BANDS = {
    ("respiratory rate", "RR", ""): {8: 3, 8.4: 3, 8.5: 1, 9: 1, 11: 1, 12: 0, 20: 0, 20.6: 2, 21: 2, 24: 2, 25: 3},
    ("oxygen saturation", "SpO2", ""): {91: 3, 92: 2, 93: 2, 94: 1, 95: 1, 96: 0, 100: 0, 0.91: 3, 0.96: 0},
    ("systolic pressure", "SBP", "mmHg"): {90: 3, 91: 2, 100: 2, 101: 1, 110: 1, 111: 0, 219: 0, 220: 3},
    ("systolic pressure", "ABP systolic", "mmHg"): {90: 3},
    ("systolic pressure", "Blood pressure", "mmHg"): {"95/60": 2},
    ("pulse", "Pulse", "bpm"): {40: 3, 41: 1, 50: 1, 51: 0, 90: 0, 91: 1, 110: 1, 111: 2, 130: 2, 131: 3},
    ("temperature", "Temp", "°C"): {35: 3, 35.04: 3, 35.1: 1, 36: 1, 36.1: 0, 38: 0, 38.1: 1, 39: 1, 39.1: 2},
    ("temperature", "8310-5", "[degF]"): {95: 3, 96.8: 1, 100.4: 0, 100.6: 1, 102.2: 1, 102.4: 2},
    ("consciousness", "GCS", ""): {15: 0, 14: 3, 3: 3},
    ("consciousness", "GCS verbal", ""): {4: 3, 5: np.nan},
    ("consciousness", "AVPU", ""): {"A": 0, "Alert": 0, "New confusion": 3, "V": 3, "Responds to pain": 3, "U": 3},
    ("consciousness", "ACVPU", ""): {1: np.nan, "not assessed": np.nan},
    ("air or oxygen", "FiO2", ""): {21: 0, 0.21: 0, 24: 2, 0.4: 2},
    ("air or oxygen", "O2 flow", "L/min"): {0: 0, 0.5: 2},
    ("air or oxygen", "O2 device", ""): {"Room air": 0, "None (Room air)": 0, "Nasal cannula": 2, "yes": 2, 0: 0, 1: 2},
    ("air or oxygen", "MechVent", ""): {1: 2},
}
MAGGIC_BANDS = {
    ("ejection fraction", "LVEF", ""): {19: 7, 20: 6, 24.9: 6, 25: 5, 29: 5, 30: 3, 34: 3, 35: 2, 39.5: 2, 40: 0},
    ("ejection fraction", "10230-1", ""): {0.3: 3, 0.35: 2, "<20": 7, ">55": 0},
    ("body mass index", "BMI", ""): {14.9: 6, 15: 5, 19.9: 5, 20: 3, 24.9: 3, 25: 2, 29.9: 2, 30: 0},
    ("creatinine", "Creatinine", "µmol/L"): {89: 0, 90: 1, 109: 1, 110: 2, 129: 2, 130: 3, 149: 3, 150: 4, 169: 4},
    ("creatinine", "Creatinine", "umol/l"): {170: 5, 209: 5, 210: 6, 249: 6, 250: 8},
    ("creatinine", "Creatinine", "mg/dL"): {1.0: 0, 1.1: 1, 1.3: 2, 2.0: 5, 2.9: 8},
    ("NYHA class", "NYHA", ""): {1: 0, 2: 2, "III": 6, "Class IV": 8, "NYHA IIIb": 6, "II-III": np.nan, 5: np.nan},
    ("smoking", "Smoking status", ""): {"Current every day smoker": 1, "Ex-smoker": 0, "Never smoked tobacco": 0},
    ("duration of heart failure", "HF duration", "years"): {1.4: 0, 1.5: 2},
}


def examples_of(folder, task, stays, vitals, **tables):
    """Each stay is a patient's only one, unless it says otherwise. No test is common enough for the vocabulary."""
    ids = {"patient_id": range(1000, 1000 + len(stays)), "stay_id": range(len(stays))}
    usual = {"admit_time": "2150-01-01 08:00", "discharge_time": "2150-01-04 08:00", "died": 0, "age": 50, "sex": "F"}
    stays = pd.DataFrame([usual | stay for stay in stays])
    stays = pd.DataFrame(ids).assign(**stays)
    results = pd.DataFrame([(*row, "2150-01-01 10:00")[:5] for row in vitals])
    tables["vitals"] = results.set_axis(["stay_id", "test", "unit", "value", "time"], axis=1)
    tables.setdefault("diagnoses", pd.DataFrame({"stay_id": stays["stay_id"], "code": "J189", "system": "ICD10"}))
    tables = {name: table.merge(stays[["patient_id", "stay_id"]]) for name, table in tables.items()}
    save({"stays": stays, **tables}, folder)
    settings = load_settings(task=task, population="all", text_model="none", min_patients=1000)
    return prepare(folder, settings, folder / "events.parquet").built.examples[task]


@pytest.mark.parametrize(
    ("score", "task", "bands"), [("news2", "mortality", NEWS2_BANDS), ("maggic", "readmission", MAGGIC_BANDS)]
)
def test_each_band_has_its_published_points_at_both_ends(tmp_path, score, task, bands):
    cases = [(*key, value, points) for key, table in bands.items() for value, points in table.items()]
    vitals = [(stay, test, unit, value) for stay, (_, test, unit, value, _) in enumerate(cases)]
    points = points_of(score, examples_of(tmp_path, task, [{}] * len(cases), vitals))
    wrong = [case for row, case in enumerate(cases) if points[case[0]][row] != pytest.approx(case[-1], nan_ok=True)]
    assert not wrong


def test_news2_adds_up_the_latest_signs_that_were_known_in_time(tmp_path):
    signs = {"RR": 22, "SpO2": 93, "O2 flow": 2, "SBP": 105, "HR": 115, "AVPU": "A", "Temp": 38.4}
    vitals = [(0, test, "", value) for test, value in signs.items()]
    vitals += [(0, "HR", "", 30, "2150-01-01 09:00"), (0, "RR", "", 16, "2150-01-02 09:00")]
    vitals += [(1, test, "", best) for test, best in {"GCS eye": 4, "GCS verbal": 5, "GCS motor": 6}.items()]
    points = points_of("news2", examples_of(tmp_path, "mortality", [{}, {}], vitals))
    assert points.loc[0].tolist() == [2, 2, 2, 1, 2, 0, 1]
    assert points.loc[1].dropna().to_dict() == {"air or oxygen": 0, "consciousness": 0}


def test_maggics_age_and_pressure_depend_on_the_ejection_fraction(tmp_path):
    ages = {54: (0, 0, 0), 55: (1, 2, 3), 59: (1, 2, 3), 60: (2, 4, 5), 64: (2, 4, 5), 65: (4, 6, 7), 69: (4, 6, 7)}
    ages |= {70: (6, 8, 9), 74: (6, 8, 9), 75: (8, 10, 12), 79: (8, 10, 12), 80: (10, 13, 15)}
    pressures = {109: (5, 3, 2), 110: (4, 2, 1), 119: (4, 2, 1), 120: (3, 1, 1), 129: (3, 1, 1), 130: (2, 1, 0)}
    pressures |= {139: (2, 1, 0), 140: (1, 0, 0), 149: (1, 0, 0), 149.5: (1, 0, 0), 150: (0, 0, 0), 200: (0, 0, 0)}
    columns = {29.5: 0, 30: 1, 39: 1, 40: 2}
    cases = [(age, pressure, ef) for age, pressure in zip(ages, pressures, strict=True) for ef in columns]
    vitals = [
        (n, test, "", value) for n, case in enumerate(cases) for test, value in (("SBP", case[1]), ("EF", case[2]))
    ]
    points = points_of("maggic", examples_of(tmp_path, "readmission", [{"age": case[0]} for case in cases], vitals))
    assert points["age"].tolist() == [ages[age][columns[ef]] for age, _, ef in cases]
    assert points["systolic pressure"].tolist() == [pressures[pressure][columns[ef]] for _, pressure, ef in cases]


def test_maggic_adds_up_a_patients_history(tmp_path):
    later = {"admit_time": "2152-01-01 08:00", "discharge_time": "2152-01-04 08:00"}
    man = {"patient_id": 0, "sex": "M"}
    stays = [man | {"age": 70}, man | {"age": 72} | later, {"patient_id": 1}]
    vitals = [(0, "EF", "%", 28), (0, "Height", "in", 70), (0, "SBP", "", 160), (0, "NYHA", "", "II")]
    now = {("Weight", "lb"): 160, ("SBP", ""): 115, ("Creatinine", "mg/dL"): 1.6, ("NYHA", ""): "III"}
    vitals += [(1, *test, value, "2152-01-02 08:00") for test, value in now.items()]
    codes = [(0, "I5022"), (0, "E119"), (0, "F17210"), (1, "J449"), (2, "Z87891")]
    drugs = [(0, "Coreg", "PO", "2150"), (1, "Entresto", "PO", "2152"), (1, "Metoprolol", "IV", "2152")]
    drugs = pd.DataFrame([*drugs, (2, "Beta-blocker", "", "2150")], columns=["stay_id", "drug", "route", "time"])
    tables = {
        "diagnoses": pd.DataFrame(codes, columns=["stay_id", "code"]).assign(system="ICD10"),
        "medications": drugs.assign(time=drugs["time"] + "-01-02 08:00"),
    }
    points = points_of("maggic", examples_of(tmp_path, "readmission", stays, vitals, **tables))
    assert points.loc[1].tolist() == [5, 6, 4, 3, 3, 6, 1, 0, 3, 2, 2, 3, 0]
    history = ["smoking", "diabetes", "COPD", "duration of heart failure", "beta blockers", "ACE inhibitors or ARBs"]
    assert points.loc[[0, 2], history].to_numpy().tolist() == [[1, 3, 0, 0, 0, 1], [0, 0, 0, 0, 0, 1]]


def test_a_score_without_its_inputs_is_not_trained_by_default_and_says_so(simulated, blend_study, tmp_path):
    assert "news2" not in blend_study.task("ward-round").models
    note = verdict_text(blend_study, "ward-round").missing_inputs
    assert note.startswith("NEWS2 was not trained, since the records lack respiratory rate, oxygen saturation,")
    settings = load_settings(task="mortality", model="news2", text_model="none")
    chosen = with_bedside_scores(prepare(simulated, settings, tmp_path / "events.parquet"))
    assert chosen.cohorts[0].task.models == ("news2",)
    assert chosen.bedside_scores["mortality"]["news2"].startswith("NEWS2 lacked respiratory rate")


def test_a_hospitals_study_is_compared_with_both_scores_and_says_what_they_lacked(tmp_path):
    data, out = tmp_path / "data", tmp_path / "study"
    api.simulate(data, 900, shape="hospital", seed=1)
    tasks = ["ward-round", "one-year-mortality"]
    default = prepare(data, load_settings(task=tasks, text_model="none"), tmp_path / "events.parquet")
    assert [cohort.task.models[-1] for cohort in with_bedside_scores(default).cohorts] == ["news2", "maggic"]

    options = [f"--task={task}" for task in tasks] + [f"--model={name}" for name in ("logistic", "news2", "maggic")]
    options += ["--population=all", "--text-model=none", "--jobs=1"]
    printed = " ".join(CliRunner().invoke(app, ["train", str(data), f"--out={out}", *options]).output.split())
    study = api.open_study(out)
    api.report(study, tmp_path / "report.html")
    for text in printed, (tmp_path / "report.html").read_text():
        assert "NEWS2 lacked air or oxygen and consciousness throughout" in text
        assert "MAGGIC lacked body mass index and NYHA class throughout; and ejection fraction in " in text
        assert "the bedside score NEWS2, which lacked some inputs here" in text
    assert study.model("one-year-mortality", "maggic").summary["auroc"].value > 0.6
    again = api.predict(study, data, task="one-year-mortality", model="maggic", jobs=1).table
    np.testing.assert_allclose(
        np.sort(again["risk"]), np.sort(study.scores("one-year-mortality", "maggic").risk), atol=1e-4
    )


def test_maggic_serves_a_registry_at_every_horizon_and_reads_its_categories(tmp_path):
    data = write_registry(tmp_path, 600, seed=3)
    table = pd.read_csv(data / "cohort.csv")
    table.assign(nyha=np.resize(["I", "II", "III", "IV"], 600), ef=30).to_csv(data / "cohort.csv", index=False)
    columns = 'ef = { name = "LVEF", unit = "%" }\n[registry.categories]\nnyha = "NYHA class"\n'
    (data / "mapping.toml").write_text(MAPPING + columns)
    study = api.train(data, tmp_path / "study", model="maggic", **QUICK | {"members": 10})
    assert "NYHA" not in study.task("survival").bedside_scores["maggic"]
    risks = np.array([study.scores(name).risk for name in study.horizons("survival").values()])
    assert (np.diff(risks, axis=0) >= 0).all()
    assert risks.mean(axis=1) == pytest.approx(pd.read_csv(tmp_path / "truth.csv").mean(), abs=0.05)
    assert study.model("survival").summary["auroc"].value > 0.55
