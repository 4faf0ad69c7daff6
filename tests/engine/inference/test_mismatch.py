"""`predict` on exports that differ from the study's records, each in one way."""

import sys

import numpy as np
import pandas as pd
import pytest

from engine import api, cli
from engine.errors import DataError
from tests.engine.sources.hospital import save

LABS = {"NT-proBNP": (4000, 0.9, "pg/mL"), "Creatinine": (1.2, 0.3, "mg/dL"), "Sodium": (137, 0.03, "mmol/L")}


def hospital(seed, patients, prefix="P"):
    """Patients with heart failure, who return within the month more often the higher their NT-proBNP is."""
    random, stays, labs = np.random.default_rng(seed), [], []
    for patient in range(patients):
        admitted = pd.Timestamp("2022-01-01 08:00") + pd.Timedelta(hours=int(random.integers(9000)))
        person = {"patient_id": f"{prefix}{patient}", "age": random.integers(55, 88), "sex": random.choice(["F", "M"])}
        for number in range(3):
            ids, sickness = person | {"stay_id": f"{prefix}{patient}-{number}"}, random.normal(size=len(LABS))
            discharged = admitted + pd.Timedelta(days=int(random.integers(2, 9)))
            stays.append(ids | {"admit_time": admitted, "discharge_time": discharged, "died": 0})
            for (test, (middle, spread, unit)), z in zip(LABS.items(), sickness, strict=True):
                result = {"test": test, "value": round(middle * np.exp(spread * z), 2), "unit": unit}
                labs.append(ids | result | {"time": admitted + pd.Timedelta(hours=2)})
            admitted = discharged + pd.Timedelta(days=10 if sickness[0] + random.normal() > 0.3 else 90)
    stays, labs = pd.DataFrame(stays), pd.DataFrame(labs).drop(columns=["age", "sex"])
    ids = stays[["patient_id", "stay_id"]]
    return {
        "stays": stays,
        "labs": labs,
        "diagnoses": pd.concat([ids.assign(icd_code=code, icd_version=10) for code in ("I50.23", "N17.9")]),
        "medications": ids.assign(time=stays["admit_time"], drug="Furosemide"),
    }


@pytest.fixture(scope="module")
def study(once):
    def train(path):
        options = {"task": "readmission", "model": "logistic", "members": 2, "text_model": "none", "jobs": 1}
        api.train(save(hospital(0, 150), path / "history"), path / "study", **options)

    return api.open_study(once("mismatch-study", train) / "study")


@pytest.fixture(scope="module")
def predict(study, tmp_path_factory):
    def run(tables, **options):
        return api.predict(study, save(tables, tmp_path_factory.mktemp("export")), jobs=1, **options).table

    return run


NEW = hospital(1, 40, "Q")
OWN = NEW["labs"]
BNP, CREATININE = OWN["test"] == "NT-proBNP", OWN["test"] == "Creatinine"


def with_labs(**columns):
    return NEW | {"labs": OWN.assign(**columns)}


@pytest.fixture(scope="module")
def clean(predict):
    return predict(NEW)


def test_a_sound_export_has_no_warning_and_says_what_scored_it(study, clean):
    assert set(clean["warning"]) == {""} and set(clean["split"]) == {"new"}
    assert set(clean["study"]) == {study.models_id} and clean["scored_at"].nunique() == 1


def test_other_names_spellings_and_si_units_give_the_same_risks(predict, clean):
    tables = with_labs(
        test=OWN["test"].replace({"NT-proBNP": "NT proBNP", "Creatinine": "CREAT", "Sodium": "Na"}),
        unit=OWN["unit"].replace({"pg/mL": "ng/L", "mg/dL": "µmol/L", "mmol/L": "mEq/L"}),
        value=OWN["value"].mask(CREATININE, (OWN["value"] * 88.4).round(1)),
    )
    table = predict(tables | {"medications": NEW["medications"].assign(drug="LASIX 40 mg tablet")})
    assert table["risk"].tolist() == clean["risk"].tolist() and set(table["warning"]) == {""}


def test_bounded_results_stay_high(predict, clean):
    high = BNP & (OWN["value"] > 12_000)
    table = predict(with_labs(value=OWN["value"].astype(str).mask(high, ">12000")))
    sickest = clean["hadm_id"].isin(OWN["stay_id"][high])
    exact = predict(with_labs(value=OWN["value"].mask(high, 12_000)))
    assert table["risk"][sickest].mean() >= exact["risk"][sickest].mean() and set(table["warning"]) == {""}
    assert table["risk"][sickest].mean() > clean["risk"].mean()


@pytest.mark.parametrize(
    ("tables", "named"),
    [
        ({name: table for name, table in NEW.items() if name != "labs"}, "0% of these stays have labs"),
        (with_labs(stay_id=OWN["stay_id"] + "x"), r"matches no stay: labs \(360\)"),
        (with_labs(test=OWN["test"].mask(BNP, "L17")), r"lack: NT-proBNP \(pg/mL\)\. It does not know L17"),
        (with_labs(unit=OWN["unit"].mask(CREATININE)), r"lack: Creatinine \(mg/dL\)"),
        (with_labs(value=OWN["value"].mask(BNP, OWN["value"] * 1000)), "results for NT-proBNP lie far"),
        (with_labs(value=OWN["value"].mask(BNP, OWN["value"] / 1000)), "results for NT-proBNP lie far"),
        (with_labs(value=OWN["value"].mask(CREATININE, OWN["value"] * 88.4)), "results for Creatinine lie far"),
        (NEW | {"medications": NEW["medications"].assign(drug="X4711")}, "knows only 0% of these drugs"),
    ],
)
def test_a_mismatch_is_refused_by_name(predict, tables, named):
    with pytest.raises(DataError, match=f"(?s){named}.*--allow-mismatch"):
        predict(tables)


def test_an_allowed_mismatch_marks_its_rows_and_predict_says_what_it_left_out(study, tmp_path, monkeypatch, capsys):
    stays = NEW["stays"].assign(ward="7", discharge_time=NEW["stays"]["discharge_time"].mask(NEW["stays"].index == 119))
    tables = with_labs(stay_id=OWN["stay_id"] + "x") | {"stays": stays, "notes": stays}
    (tmp_path / "c.toml").write_text("allow-mismatch = true\njobs = 1")
    data, out = save(tables, tmp_path / "data"), tmp_path / "p.csv"
    arguments = ["heartgraph", "predict", study.folder, data, "--out", out, "--config", tmp_path / "c.toml"]
    monkeypatch.setattr(sys, "argv", list(map(str, arguments)))
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    assert pd.read_csv(out)["warning"].str.contains("no labs").all()
    said = " ".join(capsys.readouterr().out.split())
    assert all(words in said for words in ("Stay unknown", "notes.csv", "stays: ward", "readmission: 1 stay"))


def test_a_small_or_sicker_cohort_is_scored_and_an_odd_row_is_marked(predict):
    sicker = predict(with_labs(value=OWN["value"] * np.select([BNP, CREATININE], [2.5, 1.5], 0.97)))
    assert (sicker["warning"] == "").mean() > 0.9
    lone = predict({name: table[table["stay_id"] == "Q0-0"] for name, table in NEW.items() if name != "labs"})
    assert len(lone) == 1 and "no labs" in lone["warning"][0]
    value = OWN["value"].mask(BNP & (OWN["stay_id"] == "Q1-2"), 4e6).mask(CREATININE & (OWN["stay_id"] == "Q2-2"), 90)
    odd = predict(with_labs(value=value)).query("warning != ''").set_index("hadm_id")["warning"]
    assert odd.str.split(": ").str[1].to_dict() == {"Q1-2": "unusual NT-proBNP", "Q2-2": "unusual Creatinine"}


def test_a_patient_is_the_studys_only_on_positive_evidence(predict):
    strangers, own = hospital(2, 150), hospital(0, 30)
    assert set(predict(strangers)["split"]) == {"new"}
    assert set(predict(strangers | {"stays": strangers["stays"].drop(columns=["age", "sex"])})["split"]) == {"new"}
    renumbered = {name: table.assign(stay_id=table["stay_id"] + "b") for name, table in own.items()}
    assert "new" not in set(predict(renumbered)["split"])


def test_shared_models_check_records_too(study, tmp_path):
    shared = api.share(study, tmp_path / "shared")
    with pytest.raises(DataError, match="NT-proBNP"):
        api.predict(shared, save(with_labs(value=OWN["value"].mask(BNP, OWN["value"] * 1000)), tmp_path / "data"))
