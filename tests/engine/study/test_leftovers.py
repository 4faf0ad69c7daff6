"""However a run ends, no patient data is left behind, and nothing of the user's is lost."""

import json
import os
import signal
import subprocess
import sys
import tempfile

import pandas as pd
import pytest

from engine import api
from engine.config import read_config
from engine.errors import SettingsError
from engine.pipeline.prediction_files import as_meds, check_destination, write_predictions
from engine.scratch import scratch, sweep
from engine.study.workspace import workspace
from tests.engine.commands import QUICK, heartgraph

PAUSED = """
import sys
from engine import cli
from engine.pipeline import prepare
read = prepare.read_records
def then_wait(*arguments, **options):
    records = read(*arguments, **options)
    print(flush=True)
    sys.stdin.read()
    return records
prepare.read_records = then_wait
cli.main()
"""


@pytest.fixture
def inspecting(few, tmp_path):
    """Start the real command, with `tmp_path` as its temporary folder, and pause it once it has read the records."""

    def start(**options):
        command, pipes = [sys.executable, "-c", PAUSED, "inspect", few], subprocess.PIPE
        run = subprocess.Popen(
            command, stdin=pipes, stdout=pipes, env=os.environ | {"TMPDIR": str(tmp_path)}, **options
        )
        run.stdout.readline()
        assert list(tmp_path.rglob("*.parquet"))
        return run

    return start


def test_a_hang_up_leaves_nothing(inspecting, tmp_path):
    with inspecting(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)) as run:
        run.send_signal(signal.SIGHUP)
        assert run.wait()
    assert not list(tmp_path.iterdir())


def test_the_next_run_removes_a_killed_runs_files_and_never_a_live_ones(inspecting, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with inspecting(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as run:
        run.send_signal(signal.SIGHUP)  # as under nohup
        sweep()
        assert run.poll() is None and list(tmp_path.rglob("*.parquet"))
        run.kill()
    with scratch() as own:
        sweep()
        assert [path for path in tmp_path.iterdir() if path.is_dir()] == [own]
    assert not list(tmp_path.iterdir())


def test_a_killed_drafts_records_go_with_the_next_run_beside_it_and_a_live_drafts_stay(tmp_path):
    def draft_in(folder):
        for name in (
            "records/events.parquet",
            "tasks/t/m/member-00.safetensors",
            "origin/tasks/t/m/member-00.safetensors",
        ):
            (file := folder / ("0" * 16) / name).parent.mkdir(parents=True)
            file.touch()
        (folder / "lock").touch()
        return lambda: sorted(file.suffix for file in folder.glob("*/**/*.*"))

    foreign = draft_in(tmp_path / ".foreign.partial")
    (tmp_path / ".foreign.partial" / "another program's").touch()
    with workspace(tmp_path / "live") as folder:
        live, dead = draft_in(folder), draft_in(tmp_path / ".dead.partial")
        with workspace(tmp_path / "next"):
            assert dead() == [".safetensors"] and len(live()) == len(foreign()) == 3


@pytest.fixture(scope="module")
def predictions(few, once):
    def make(path):
        options = QUICK | {"tasks": ["readmission", "next-diagnoses"], "models": ["prevalence"]}
        api.predict(api.train(few, path / "study", **options), few, path / "all.parquet", jobs=1)

    return pd.read_parquet(once("leftover-predictions", make) / "all.parquet")


@pytest.mark.parametrize("name", ["risks.csv", "risks.parquet"])
@pytest.mark.parametrize("added", ["called", "code"])
def test_predictions_are_replaced_unasked_only_until_a_column_is_added(predictions, past_study, tmp_path, name, added):
    binary = predictions[predictions["task"] == "readmission"].drop(columns=["code", "recurring"])
    write_predictions(predictions.head(), past_study, out := tmp_path / name)
    check_destination(out, overwrite=False)
    for table in binary, as_meds(binary):
        write_predictions(table, past_study, out)
        check_destination(out, overwrite=False)
        write_predictions(table.assign(**{added: "yes"}), past_study, out)
        with pytest.raises(SettingsError, match=f"added or moved: {added}"):
            check_destination(out, overwrite=False)
        check_destination(out, overwrite=True)
    assert list(tmp_path.iterdir()) == [out] and not out.stat().st_mode & 0o077


def test_a_piped_configuration_is_used(few):
    done = heartgraph("inspect", few, "--config", "/dev/stdin", input='population = "all"\njson = true\n')
    assert json.loads(done.stdout)["population"] == "all"


def test_a_piped_configurations_paths_start_from_the_working_directory():
    reading, writing = os.pipe()
    os.write(writing, b'out = "here"')
    os.close(writing)
    assert str(read_config(f"/dev/fd/{reading}")["out"]) == "here"
    os.close(reading)
