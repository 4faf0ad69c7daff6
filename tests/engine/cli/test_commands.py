import json
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest

from engine import cli
from engine.config import load_settings
from engine.study.reader import Study


@pytest.fixture
def run(monkeypatch, capsys):
    """Run the command in this process, and give its exit status or message, and what it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["heartgraph", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, capsys.readouterr().out

    return run


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "engine", "--help"], capture_output=True, text=True
    )
    loaded = {line.rsplit("|", 1)[-1].strip() for line in imports.stderr.splitlines()}
    assert "train" in imports.stdout and "typer" in loaded
    assert not loaded & {"numpy", "pandas", "pydantic", "duckdb", "torch", "streamlit"}


@pytest.mark.parametrize("source", ["mimic3-demo", "mimic4-demo-omop", "mimic4-demo-meds"])
def test_inspect_train_and_predict_work_on_real_records(run, real_data, tmp_path, source):
    data, study = real_data / source, tmp_path / "study"
    status, printed = run("inspect", data, "--json")
    assert status == 0 and json.loads(printed)["tasks"]["readmission"]["rows"] > 0
    quick = ["--members", 2, "--epochs", 2, "--jobs", 1, "--text-model", "none"]
    if source == "mimic3-demo":
        assert "Events removed" in run("inspect", data)[1]
        tasks = json.loads(printed)["tasks"]
        assert [tasks[name]["population"] for name in ("readmission", "heart-failure")] == ["heart failure", "all"]
    else:
        quick += ["--task", "readmission"]
    status, printed = run("train", data, "--out", study, *quick)
    assert status == 0 and "not estimable" in printed and "Uncalibrated" in printed
    assert run("predict", study, data, "--out", tmp_path / "risks.csv", "--jobs", 1)[0] == 0
    table = pd.read_csv(tmp_path / "risks.csv", dtype={"subject_id": str})
    assert table["risk"].between(0, 1).all() and set(table["subject_id"]) <= set(Study(study).stays["subject_id"])


def test_every_option_can_come_from_a_file_and_the_command_line_wins(run, simulated, tmp_path):
    config = tmp_path / "run.toml"
    config.write_text(
        'out = "study"\ntask = "mortality"\nmodel = ["prevalence"]\ntext-model = "none"\nseed = 3\njobs = 1\n'
    )
    assert run("train", simulated, "--config", config, "--seed", 4)[0] == 0
    study = Study(tmp_path / "study")
    assert list(study.tasks) == ["mortality"] and study.settings.seed == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--task", "death"], "There is no task death. Choose from mortality"),
        (["--model", "gpt"], "There is no model gpt. Install the package that provides it, or choose from adacare"),
        (["--members", 0], "members: Input should be greater than or equal to 1"),
        (["--population", "some"], "'heart-failure' or 'all'"),
        (["--device", "cuda:63"], "There is no device cuda:63"),
        (["--task", "mortality", "--model", "lace"], "lace cannot predict mortality"),
        (["--labels", "absent.csv"], "absent.csv"),
        (["--config", "absent.toml"], "Cannot read the configuration"),
        (["--data-end", "soon"], "data_end"),
    ],
)
def test_a_bad_setting_gets_a_sentence_and_leaves_nothing(run, simulated, tmp_path, options, message):
    assert message in run("train", simulated, "--out", tmp_path / "study", *options)[0]
    assert not list(tmp_path.iterdir())


def test_a_terminated_command_leaves_no_patient_data_behind(run, simulated, tmp_path, monkeypatch):
    staged = []

    def terminate(*arguments):
        staged.extend(tmp_path.rglob("*.parquet"))
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("engine.sources.records.build_codes", terminate)
    assert run("inspect", simulated)[0] == 130
    assert staged and not list(tmp_path.iterdir())


def test_a_keyword_changes_one_setting_of_a_files_table(tmp_path):
    (tmp_path / "run.toml").write_text("[seqgnn]\nencoder-layers = 3\ndim = 4\n")
    seqgnn = load_settings(tmp_path / "run.toml", seqgnn={"dim": 8}).seqgnn
    assert (seqgnn.encoder_layers, seqgnn.dim) == (3, 8)


def test_a_misspelt_setting_is_refused(run, simulated, tmp_path):
    (tmp_path / "run.toml").write_text("[seqgnn]\nlayers = 3\n")
    assert "seqgnn.layers: no such setting" in run("inspect", simulated, "--config", tmp_path / "run.toml")[0]


def test_missing_data_gets_a_sentence(run, simulated, tmp_path):
    data = shutil.copytree(simulated, tmp_path / "data")
    assert "no finished study" in run("predict", tmp_path, data, "--out", tmp_path / "p.csv")[0]
    stays = data / "hosp" / "admissions.csv.gz"
    pd.read_csv(stays).drop(columns="admittime").to_csv(stays)
    assert "admittime" in run("train", data, "--out", tmp_path / "study")[0]
    stays.unlink()
    assert "admissions" in run("inspect", data)[0]


def test_inspect_gives_each_horizon_a_rate_that_allows_for_censoring(run, registry):
    task = json.loads(run("inspect", registry, "--json")[1])["tasks"]["survival"]
    truth = pd.read_csv(registry.with_name("truth.csv")).mean()
    assert [horizon["rate"] for horizon in task["horizons"]] == pytest.approx(truth.tolist(), abs=0.04)
    assert task["positives"] / task["rows"] < truth["365"] - 0.08 < task["rate"]
    printed = run("inspect", registry)[1]
    assert "survival at 90 days" in printed and "readmission" not in printed


def test_new_patients_without_follow_up_get_risks_and_no_table_of_scores(run, survival_study, registry, tmp_path):
    patients = pd.read_csv(registry / "cohort.csv").assign(id=lambda table: table["id"] + 10**6)
    command = "predict", survival_study.folder, tmp_path / "cohort.csv", "--mapping", registry / "mapping.toml"
    command += "--model", "logistic", "--jobs", 1, "--out"
    patients.to_csv(tmp_path / "cohort.csv", index=False)
    assert "survival at 30 days" in run(*command, tmp_path / "followed.csv")[1]
    patients.drop(columns=["follow_up", "event"]).to_csv(tmp_path / "cohort.csv", index=False)
    assert "AUROC" not in run(*command, tmp_path / "new.csv")[1]
    followed, new = (pd.read_csv(tmp_path / name) for name in ("followed.csv", "new.csv"))
    assert new["label"].isna().all() and new["risk"].equals(followed["risk"])
