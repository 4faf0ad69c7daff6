"""Models leave a study without its patients."""

import io
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

from engine import api
from engine.analysis.development import split_counts
from engine.analysis.reference_risks import observed_rate, outcomes_by_risk, typical_risk
from engine.errors import StudyError
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.study.reader import Study
from tests.engine.commands import QUICK, heartgraph

RARE = "zzzuniquamab"
TASK = "readmission"


@pytest.fixture(scope="module")
def folder(simulated, once):
    """A `study` in which one patient has a drug of their own, its `shared` models, and `others` scored by it."""

    def make(at):
        orders = shutil.copytree(simulated, at / "records") / "hosp" / "prescriptions.csv.gz"
        table = pd.read_csv(orders, dtype=str)
        table.loc[table["subject_id"] == table["subject_id"].iloc[0], "drug"] = RARE
        table.to_csv(orders, index=False)
        options = QUICK | {"models": ["seqgnn", "logistic"], "population": "all"}
        study = api.train(at / "records", at / "study", **options)
        api.simulate(at / "others", 30, seed=7)
        api.predict(study, at / "others", at / "risks.parquet", browse=at / "scored", jobs=1)
        api.share(study, at / "shared")

    return once("sharing", make)


def text_in(folder):
    found = io.StringIO((folder / "manifest.json").read_text())
    found.seek(0, io.SEEK_END)
    for file in folder.rglob("*.parquet"):
        pd.read_parquet(file).to_csv(found)
    return found.getvalue()


@pytest.mark.parametrize("name", ["shared", "scored/origin"])
def test_no_row_of_a_training_patient_goes_with_the_models(folder, name):
    study, models = Study(folder / "study"), folder / name
    Study(models).verify()
    text = text_in(models)
    assert not [stay for stay in study.stays["hadm_id"] if f",{stay}," in text]
    for file in models.rglob("*.parquet"):
        assert not {"subject_id", "stay", "row"} & set(pq.read_schema(file).names)
    for file in models.rglob("*.safetensors"):
        assert len(study.rows(TASK)) not in {array.shape[0] for array in load_file(file).values() if array.ndim}
    counts = split_counts(Study(models), TASK).drop(columns="Split").stack().dropna()
    assert len(counts) and not counts.between(1, MIN_GROUP_PATIENTS - 1).any()


def test_a_name_that_only_one_patient_had_stays_behind(folder):
    assert any(RARE in description for description in Study(folder / "study").text.descriptions)
    assert RARE not in text_in(folder / "shared") + text_in(folder / "scored")


@pytest.mark.parametrize("name", ["shared", "scored"])
def test_they_give_the_studys_risks_and_can_be_browsed_again(folder, tmp_path, name):
    found = api.predict(folder / name, folder / "others", browse=tmp_path / "again", jobs=1).table
    columns = ["hadm_id", "model", "risk", "low", "high"]
    pd.testing.assert_frame_equal(found[columns], pd.read_parquet(folder / "risks.parquet")[columns])
    assert Study(tmp_path / "again").models_id == Study(folder / "study").models_id


def test_a_risk_is_weighed_against_the_test_patients_without_their_rows(folder):
    study, scored = Study(folder / "study"), Study(folder / "scored")
    assert typical_risk(scored, TASK) == typical_risk(study, TASK) is not None
    assert outcomes_by_risk(scored, TASK)["patients"].min() >= MIN_GROUP_PATIENTS
    rows = study.rows(TASK).assign(risk=study.scores(TASK).risk).iloc[study.held_out(TASK)]
    found = observed_rate(scored, TASK, rows["risk"].median())
    alike = rows[rows["risk"].between(found.lowest, found.highest)]
    assert found.rate.value == pytest.approx(alike["label"].mean(), abs=0.0051)
    assert observed_rate(scored, TASK, 0.9999).rate.value is None


def test_shared_models_say_that_they_cannot_recognise_their_own_patients(folder, capsys):
    found = api.predict(folder / "shared", folder / "records", model="logistic", jobs=1)
    assert set(found.table["split"]) == {"new"} and not found.validation
    assert "trained on these very files" in " ".join("".join(capsys.readouterr()).split())


def test_share_never_replaces_a_study_and_its_folder_says_what_it_is(folder, tmp_path):
    copy = shutil.copytree(folder / "study", tmp_path / "copy")
    for source in copy, folder / "study":
        with pytest.raises(StudyError, match="--out"):
            api.share(source, copy, overwrite=True)
    with pytest.raises(StudyError, match="holds models and no patients"):
        api.report(folder / "shared", tmp_path / "report.html")
    shutil.copytree(folder / "shared", tmp_path / "shared")
    with pytest.raises(StudyError, match="--overwrite"):
        api.share(copy, tmp_path / "shared")
    assert "Next: heartgraph predict" in heartgraph("share", copy, "--out", tmp_path / "shared", "--overwrite").stdout
