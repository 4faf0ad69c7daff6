import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from engine import api
from engine.errors import SettingsError
from engine.spreadsheet import spreadsheet_csv
from tests.engine.commands import QUICK

COLUMNS = ["subject_id", "hadm_id", "task", "model", "prediction_time", "risk", "low", "high", "label"]


def test_predicting_the_studys_own_records_gives_its_stored_risks(real_data, mimic4_study, tmp_path):
    predictions = api.predict(mimic4_study, real_data / "mimic4-demo", tmp_path / "p.parquet", jobs=1)
    table = pd.read_parquet(tmp_path / "p.parquet")
    assert list(table.columns[:9]) == COLUMNS and table["subject_id"].dtype == "int64"
    for (task, model), own in table.groupby(["task", "model"]):
        assert own["risk"].to_numpy() == pytest.approx(mimic4_study.scores(task, model).risk, abs=1e-6)
    assert ((table["low"] <= table["risk"] + 1e-9) & (table["risk"] <= table["high"] + 1e-9)).all()
    mortality = table.query("task == 'mortality' and model == 'seqgnn'")
    assert (len(mortality), mortality["in_population"].sum(), mortality["label"].sum()) == (245, 81, 14)
    assert "new" not in set(table["split"])
    assert all(summary["auroc"].value is None for summary in predictions.validation.values())


def test_a_later_export_of_the_same_patients_is_not_an_external_validation(real_data, mimic4_study, tmp_path):
    for name in ("admissions", "patients", "diagnoses_icd"):
        table = pd.read_csv(real_data / "mimic4-demo" / "hosp" / f"{name}.csv.gz", dtype=str)
        table.assign(**{"hadm_id": "9" + table["hadm_id"]} if "hadm_id" in table else {}).to_csv(
            tmp_path / f"{name}.csv"
        )
    table = api.predict(mimic4_study, tmp_path, model="lace", allow_mismatch=True, jobs=1).table
    assert set(table["task"]) == {"readmission"} and "new" not in set(table["split"])
    patients = pd.read_csv(tmp_path / "patients.csv", index_col=0)
    patients.assign(gender=patients["gender"].map({"F": "M", "M": "F"})).to_csv(tmp_path / "patients.csv")
    assert set(api.predict(mimic4_study, tmp_path, model="lace", allow_mismatch=True, jobs=1).table["split"]) == {"new"}


def test_a_tiny_study_says_what_it_cannot_estimate_or_calibrate(mimic4_study):
    for task in mimic4_study.tasks:
        model = mimic4_study.model(task)
        assert all(figure.value is None and "Not estimable" in figure.reason for figure in model.summary.values())
        assert "Uncalibrated" in model.calibrators[0].reason and not mimic4_study.scores(task).calibrated


def test_another_source_is_scored_with_a_measure_of_how_much_is_known(scored_study):
    known = {coverage.kind: coverage.known_share for coverage in scored_study.manifest.coverage}
    grouped = {coverage.kind: coverage.group_share for coverage in scored_study.manifest.coverage}
    assert 0.2 < known["diagnosis"] < known["lab"] < 1 and grouped["lab"] > 0.9
    # Few code groups have 11 patients in so small a study, but they cover ICD-9 nearly as well as its own records.
    trained = {coverage.kind: coverage.group_share for coverage in scored_study.origin.manifest.coverage}
    assert grouped["diagnosis"] > 0.85 * trained["diagnosis"] > 0.4
    assert set(scored_study.rows("mortality")["split"]) == {"new"} and len(scored_study.held_out("mortality")) == 40
    assert not scored_study.origin.has_patients and not scored_study.synthetic


def test_real_patients_scored_by_synthetic_models_are_real_and_stay_out_of_their_study(real_data, past_study, tmp_path):
    api.predict(past_study, real_data / "mimic3-demo", browse=tmp_path / "new", task="mortality", jobs=1)
    assert past_study.synthetic and not api.open_study(tmp_path / "new").synthetic
    with pytest.raises(SettingsError, match="would replace the trained study"):
        api.predict(past_study, real_data / "mimic3-demo", browse=past_study.folder, overwrite=True)


def test_new_patients_with_outcomes_give_an_external_validation(simulated, past_study):
    predictions = api.predict(past_study, simulated, task=["heart-failure", "next-diagnoses"], jobs=1)
    assert predictions.validation["heart-failure", "seqgnn"]["auroc"].low > 0.7
    assert predictions.validation["next-diagnoses", "drr"]["recall_10"].low > 0.4
    assert predictions.table.query("task == 'next-diagnoses'")["code"].str.startswith("ICD9:").all()


def test_a_stay_in_progress_is_scored_and_thin_or_foreign_records_are_flagged(simulated, past_study, tmp_path):
    data = shutil.copytree(simulated, tmp_path / "data")
    stays = pd.read_csv(data / "hosp/admissions.csv.gz", dtype=str).drop_duplicates("subject_id")
    unfinished = dict.fromkeys(["dischtime", "deathtime", "hospital_expire_flag", "discharge_location"])
    stays.assign(**unfinished).to_csv(data / "hosp/admissions.csv.gz")
    pd.read_csv(data / "hosp/patients.csv.gz").drop(columns="dod").to_csv(data / "hosp/patients.csv.gz")
    diagnoses = pd.read_csv(data / "hosp/diagnoses_icd.csv.gz", dtype=str)
    diagnoses[diagnoses["hadm_id"].isin(stays["hadm_id"])].to_csv(data / "hosp/diagnoses_icd.csv.gz")
    (data / "hosp/labevents.csv.gz").unlink()
    drugs = pd.read_csv(data / "hosp/prescriptions.csv.gz", dtype=str)
    drugs = drugs[drugs["hadm_id"] != stays["hadm_id"].iloc[0]]
    drugs.assign(drug="X" + drugs["drug"]).to_csv(data / "hosp/prescriptions.csv.gz")
    table = api.predict(
        past_study, data, model="seqgnn", task=["mortality", "readmission"], allow_mismatch=True, jobs=1
    ).table
    assert set(table["task"]) == {"mortality"} and len(table) == len(stays) and table["label"].isna().all()
    warnings = table.set_index("hadm_id")["warning"]
    assert warnings[int(stays["hadm_id"].iloc[0])].endswith("; almost no data")
    assert warnings.mode()[0].endswith("; mostly unknown codes") and warnings.str.contains("no labs").all()


def test_a_label_file_trains_and_predicts_on_diabetes130(real_data, tmp_path):
    data, labels = real_data / "diabetes130", real_data / "diabetes130" / "readmitted_30d.parquet"
    few = pd.read_parquet(labels).query("subject_id % 7 == 0")
    few.to_parquet(tmp_path / labels.name)
    study = api.train(data, tmp_path / "study", **QUICK | {"tasks": None, "labels": tmp_path / labels.name})
    assert study.model("readmitted_30d").summary["auroc"].low > 0.55
    with pytest.raises(SettingsError, match="--labels"):
        api.predict(study, data)
    api.predict(study, data, tmp_path / "meds.parquet", labels=tmp_path / labels.name, meds=True, jobs=1)
    written = pq.read_table(tmp_path / "meds.parquet")
    assert dict(zip(written.schema.names, written.schema.types, strict=True)) == {
        "subject_id": pa.int64(),
        "prediction_time": pa.timestamp("us"),
        "boolean_value": pa.bool_(),
        "predicted_boolean_value": pa.bool_(),
        "predicted_boolean_probability": pa.float32(),
    }
    assert len(written.to_pandas().merge(few)) == len(few)


def test_predictions_never_replace_another_kind_of_file(simulated, past_study, tmp_path):
    (tmp_path / "admissions.csv").write_text("subject_id,hadm_id\n1,2\n")
    with pytest.raises(SettingsError, match="holds something else"):
        api.predict(past_study, simulated, tmp_path / "admissions.csv")


def test_the_paper_protocol_trains_the_papers_preset_on_its_own_graph(few, tmp_path):
    options = QUICK | {"tasks": ["mortality"], "protocol": "paper", "epochs": 1, "seqgnn": {"hidden": 16}}
    study = api.train(few, tmp_path / "study", **options)
    used = study.model("mortality").settings
    assert study.retrospective and (used["decoder_layers"], used["hidden"], used["interactions"]) == (5, 16, False)
    assert "context" not in {coverage.kind for coverage in study.manifest.coverage}
    table = api.predict(study, few, jobs=1).table
    assert table["retrospective"].all()
    assert table["risk"].to_numpy() == pytest.approx(study.scores("mortality").risk, abs=1e-6)


def test_seeds_reproduce_whatever_the_number_of_jobs(few, tmp_path):
    runs = {"serial": {}, "parallel": {"jobs": 2}, "bootstrap": {"bootstrap": True}}
    found = [api.train(few, tmp_path / name, **QUICK | run).scores("readmission").logits for name, run in runs.items()]
    np.testing.assert_array_equal(found[0], found[1])
    assert not np.allclose(found[0], found[2]) and not np.allclose(found[0][:, 0], found[0][:, 1])


def test_formulas_stay_text_in_csv_and_negative_ids_stay_ids():
    table = pd.DataFrame({"=name": ["=1+1", " @a", "-2+3", "-42", None], "risk": [-0.5, 1, 2, 3, 4]})
    assert spreadsheet_csv(table).decode().splitlines() == [
        "'=name,risk",
        "'=1+1,-0.5",
        "' @a,1.0",
        "'-2+3,2.0",
        "-42,3.0",
        ",4.0",
    ]


def test_a_file_that_is_refused_leaves_the_browse_folder_unwritten(simulated, past_study, tmp_path):
    options = {"task": ["mortality", "readmission"], "model": "prevalence", "jobs": 1}
    with pytest.raises(SettingsError, match="holds one binary task"):
        api.predict(past_study, simulated, tmp_path / "risks.parquet", browse=tmp_path / "ward", meds=True, **options)
    assert not list(tmp_path.iterdir())
