"""Models leave a study without its patients, and without anything that rests on only a few of them."""

import json
import re
import shutil
import zlib

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from safetensors import safe_open

from engine import api
from engine.analysis.development import split_counts
from engine.analysis.reference_risks import by_risk, observed_rate, outcomes_by_risk, typical_risk
from engine.analysis.training_profile import training_profile
from engine.errors import StudyError
from engine.limits import MIN_GROUP_PATIENTS
from engine.sources import read_records
from engine.study.reader import Study
from tests.engine.commands import QUICK, heartgraph

FEW = MIN_GROUP_PATIENTS - 1
RARE, RARE_CODE = "zzrare", "V6255"
"""Every planted text holds the first."""
EXTREMES = [987.654, 19.8765]
LEVELS = 100.0137 + 1.0291 * np.arange(100)
"""A hundred patients each have one of these as their drug level."""
TASK = "readmission"
OPTIONS = QUICK | {
    "tasks": [TASK, "mortality", "next-diagnoses"],
    "models": ["lightgbm", "logistic", "prevalence", "chet", "repeat"],
    "drr": {"code_dim": 4, "graph_dim": 4, "attention_dim": 4, "hidden": 8},
    "population": "all",
    "calibration": "isotonic",
    "epochs": 1,
}
RISKS = ["hadm_id", "task", "model", "code", "risk", "low", "high"]


def plant(export):
    """Give the ten patients who come most often a text or a number of their own, in every field and every stay."""
    tables = {file.name.split(".")[0]: pd.read_csv(file, dtype=str) for file in export.iterdir()}
    stays = tables["stays"]
    chosen = stays["patient_id"].isin(stays["patient_id"].value_counts().index[:FEW])
    for column in "admission_source", "destination", "race", "insurance", "language", f"{RARE} column":
        stays.loc[chosen, column] = f"{RARE} {column}"
    ids = stays.assign(time=stays["admit_time"])[["patient_id", "stay_id", "time"]]
    others = ids[~chosen & ids["patient_id"].isin(ids["patient_id"][~chosen].unique()[: len(LEVELS)])]
    level = {"test": "Study drug level", "unit": "ng/mL"}
    added = {
        "medications": [ids[chosen].assign(drug=f"{RARE}mab")],
        "diagnoses": [ids[chosen].assign(time=None, icd_code=RARE_CODE, icd_version=9)],
        "diagnosis_names": [pd.DataFrame({"icd_code": [RARE_CODE], "icd_version": 9, "name": f"{RARE} disease"})],
        "labs": [
            ids[chosen].assign(test=f"{RARE} level", unit=f"{RARE}/L", value=EXTREMES[0]),
            ids[chosen].assign(**level, value=EXTREMES[0]),
            others.assign(**level, value=LEVELS[pd.factorize(others["patient_id"])[0]]),
            ids.assign(test="Ward note", value=np.where(chosen, f"ask dr {RARE}", "seen")),
        ],
    }
    labs = tables["labs"]
    labs.loc[labs["patient_id"].isin(ids["patient_id"][chosen]) & (labs["test"] == "Creatinine"), "value"] = "19.8765"
    for name, table in tables.items():
        pd.concat([table, *added.get(name, [])]).to_csv(export / f"{name}.csv.gz", index=False)
    (export / f"notes on {RARE}.csv").write_text("note\nnone\n")
    patients = stays["patient_id"].drop_duplicates()
    tested = (np.arange(len(patients)) % 8 == 0) & ~patients.isin(ids["patient_id"][chosen])
    return pd.DataFrame({"subject_id": patients, "split": np.where(tested, "test", "train")})


@pytest.fixture(scope="module")
def folder(once):
    """Planted `records`, a `study` of them, its `shared` models, `others` `scored` by those, and a `lenient` study."""

    def make(at):
        api.simulate(at / "records", 350, seed=1, shape="hospital")
        plant(at / "records" / "export").to_csv(split := at / f"{RARE} split.csv", index=False)
        api.simulate(at / "others", 30, seed=7, shape="hospital")
        study = api.train(at / "records", at / "study", split=split, **OPTIONS)
        api.share(study, at / "shared")
        api.predict(study, at / "others", at / "risks.parquet", allow_mismatch=True, jobs=1)
        api.predict(at / "shared", at / "others", browse=at / "scored", allow_mismatch=True, jobs=1)
        lenient = OPTIONS | {"tasks": [TASK], "models": ["logistic", "lightgbm"], "min_patients": 3}
        api.share(api.train(at / "records", at / "lenient", split=split, **lenient), at / "lenient-shared")
        binary = api.train(at / "records", at / "binary", split=split, **lenient | {"min_patients": 11})
        api.predict(binary, at / "others", browse=at / "binary-scored", allow_mismatch=True, jobs=1)

    return once("sharing", make)


def decoded(folder):
    """All that a folder's files hold, as one text in lower case, and every number in that."""
    texts, numbers = [], []
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        texts.append(str(file.relative_to(folder)))
        if file.suffix == ".parquet":
            texts.append(pd.read_parquet(file).to_csv())
        elif file.suffix == ".safetensors":
            with safe_open(file, "numpy") as opened:
                texts.append(str(opened.metadata()))
                for name in opened.keys():  # noqa: SIM118
                    array = opened.get_tensor(name)
                    if name.startswith("trees."):
                        texts.append(zlib.decompress(array.tobytes()).decode())
                    numbers.append(array.ravel())
        else:
            texts.append(json.dumps({**json.loads(file.read_text()), "files": None}))
    text = "\n".join(texts).lower()
    return text, np.concatenate([*numbers, np.array(re.findall(r"\d+\.\d+", text), float)]).astype(np.float32)


def planted_in(folder):
    text, numbers = decoded(folder)
    values = np.float32([*EXTREMES, *LEVELS])
    found = [word for word in (RARE, RARE_CODE.lower()) if word in text]
    return found + values[np.isin(values, numbers) | np.isin(values / 2, numbers)].tolist()


def said(capsys):
    return " ".join("".join(capsys.readouterr()).split())


def test_the_search_finds_what_was_planted_in_a_study(folder):
    assert {RARE, RARE_CODE.lower(), *np.float32(EXTREMES).tolist()} <= set(planted_in(folder / "study"))
    assert RARE in decoded(folder / "lenient" / "vocabulary")[0]
    assert Study(folder / "shared").vocabulary.is_measured("lab|test|study drug level|ng/ml")


@pytest.mark.parametrize("name", ["shared", "scored/origin", "binary-scored/origin", "lenient-shared"])
def test_nothing_that_ten_patients_had_goes_with_the_models(folder, name):
    Study(folder / name).verify()
    assert not planted_in(folder / name)
    text = decoded(folder / name)[0]
    assert not [stay for stay in Study(folder / "study").stays["hadm_id"] if f",{stay}," in text]
    assert ".csv" not in text
    for file in (folder / name).rglob("*.parquet"):
        assert not {"subject_id", "stay", "row"} & set(pq.read_schema(file).names)


def test_a_common_code_is_never_named_by_what_was_written_for_a_few_patients(tmp_path):
    ids = pd.DataFrame({"patient_id": range(30), "stay_id": range(30)})
    (export := tmp_path / "export").mkdir()
    stays = ids.assign(admit_time="2025-01-01 08:00", discharge_time="2025-01-05 08:00", died=0, age=70, sex="F")
    stays.to_csv(export / "stays.csv", index=False)
    agreed = ids.assign(code="I509", name=[f"A {RARE} note"] * FEW + ["Heart failure"] * (30 - FEW))
    scattered = ids.assign(code="N179", name=[f"{RARE} {patient // FEW}" for patient in range(30)])
    pd.concat([agreed, scattered]).assign(system=10).to_csv(export / "diagnoses.csv", index=False)
    (mapping := tmp_path / "mapping.toml").write_text('[diagnoses]\nname = "name"\n')
    codes = read_records(export, tmp_path / "events.parquet", mapping=mapping).codes
    assert codes.query("kind == 'diagnosis'")["name"].tolist() == ["Heart failure", "Acute kidney failure, unspecified"]


def test_usual_results_stop_short_of_a_few_patients_extremes(folder):
    usual = training_profile(Study(folder / "shared"), TASK).set_index("name")
    assert usual.loc["Study drug level", "most"] < 0.9 * EXTREMES[0]
    assert usual.loc["Creatinine", "most"] < 0.9 * EXTREMES[1]


def test_no_small_count_can_be_had_from_a_rate_a_figure_or_a_difference(folder):
    study, shared = Study(folder / "study"), Study(folder / "shared")
    assert 0 < split_counts(study, "mortality").set_index("Split").loc["Test", "With the outcome"] <= FEW
    assert typical_risk(study, "mortality") and typical_risk(shared, "mortality") is None
    assert outcomes_by_risk(shared, "mortality").empty
    assert all(figure.value is None for figure in shared.model("mortality").summary.values())
    for task, entry in shared.tasks.items():
        counts = split_counts(shared, task).drop(columns="Split")
        assert not counts.stack().between(1, FEW).any()
        totals = (counts["Predictions"].sum(), counts["Patients"].sum(), None)
        assert {(step.rows, step.patients, step.events_removed) for step in entry.flow} == {totals}
    assert shared.manifest.provenance.follow_up_end.endswith("T23:59:59")


def test_no_calibrator_has_a_patients_score_as_a_knot(folder):
    knots = Study(folder / "shared").model(TASK, "logistic").calibrators[0].knot_logits
    assert all(knot == float(f"{knot:.2g}") for knot in knots)


def test_a_band_of_risk_with_a_few_events_is_left_out_and_cannot_be_had_from_the_total():
    sizes, events = [100, 60, 80], [3, 20, 40]
    labels = np.concatenate([np.arange(size) < count for size, count in zip(sizes, events, strict=True)])
    bands = by_risk(labels, np.repeat([0.03, 0.3, 0.55], sizes), np.arange(len(labels)))
    assert bands[["patients", "value"]].to_numpy().tolist() == [[80, 0.5]]


@pytest.mark.parametrize("name", ["shared", "scored"])
def test_they_give_the_studys_risks_and_can_be_browsed_again(folder, tmp_path, name):
    again = api.predict(folder / name, folder / "others", browse=tmp_path / "again", allow_mismatch=True, jobs=1)
    before, after = (
        table[RISKS].fillna({"code": ""}) for table in (pd.read_parquet(folder / "risks.parquet"), again.table)
    )
    binary = [table[table["task"] != "next-diagnoses"].reset_index(drop=True) for table in (before, after)]
    pd.testing.assert_frame_equal(*binary, check_exact=True)
    both = before.merge(after, on=RISKS[:4]).query("task == 'next-diagnoses'")
    assert len(both) > 1000 and np.allclose(both["risk_x"], both["risk_y"], rtol=0, atol=1.1e-4)
    assert Study(tmp_path / "again").models_id == Study(folder / "study").models_id


def test_only_diagnoses_that_enough_patients_had_are_still_predicted(folder, tmp_path, capsys):
    study = Study(folder / "study")
    kept = api.share(study, tmp_path / "shared").task("next-diagnoses").outputs
    every = study.task("next-diagnoses").outputs
    assert f"ICD9:{RARE_CODE}" in set(every) - set(kept) and set(kept) < set(every)
    assert f"Left out {len(every) - len(kept)} of the {len(every)} diagnoses" in said(capsys)


def test_a_risk_is_weighed_against_the_test_patients_without_their_rows(past_study, rescored):
    assert typical_risk(rescored, TASK) == typical_risk(past_study, TASK) is not None
    band = outcomes_by_risk(rescored, TASK)["band"].iloc[0]
    observed = observed_rate(rescored, TASK, 1 / (1 + np.exp(-(band + 0.5) / 2)))
    rows = past_study.rows(TASK).assign(risk=past_study.scores(TASK).risk).iloc[past_study.held_out(TASK)]
    alike = rows[rows["risk"].between(observed.lowest, observed.highest)]
    assert observed.rate.value == pytest.approx(alike["label"].mean(), abs=0.0051)
    assert observed_rate(rescored, TASK, 0.9999).rate.value is None


def test_shared_models_say_that_they_cannot_recognise_their_own_patients(folder, capsys):
    scored = api.predict(folder / "shared", folder / "records", task=TASK, model="logistic", jobs=1)
    assert set(scored.table["split"]) == {"new"} and not scored.validation
    assert "trained on these very files" in said(capsys)


def test_share_never_replaces_a_study_and_its_folder_says_what_it_is(folder, tmp_path):
    copy = shutil.copytree(folder / "binary", tmp_path / "copy")
    for source in copy, folder / "binary":
        with pytest.raises(StudyError, match="--out"):
            api.share(source, copy, overwrite=True)
    with pytest.raises(StudyError, match="holds models and no patients"):
        api.report(folder / "shared", tmp_path / "report.html")
    shutil.copytree(folder / "shared", tmp_path / "shared")
    with pytest.raises(StudyError, match="--overwrite"):
        api.share(copy, tmp_path / "shared")
    assert "Next: heartgraph predict" in heartgraph("share", copy, "--out", tmp_path / "shared", "--overwrite").stdout
