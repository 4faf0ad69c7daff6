"""Whatever goes wrong, nothing is lost and the message names the cause."""

import hashlib
import json
import resource
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from engine import api, hashing
from engine.errors import StudyError, TrainingError
from engine.models.neural import LabelledBatch
from engine.pipeline import training
from engine.study.reader import Study, find_studies
from engine.study.workspace import require_room, workspace
from engine.training import ensembles as fitting
from tests.engine.commands import QUICK, heartgraph

BASELINES = QUICK | {"models": ["logistic", "prevalence"]}


@pytest.fixture(scope="module")
def finished(few, once):
    return Study(once("quick-study", lambda path: api.train(few, path, **QUICK)))


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "study")


def logits(study):
    return study.scores("readmission").logits


def test_a_study_is_private_and_holds_only_plain_formats(finished):
    paths = [finished.folder, *finished.folder.rglob("*")]
    assert {path.suffix for path in paths if path.is_file()} == {".json", ".parquet", ".safetensors"}
    assert not any(path.stat().st_mode & 0o077 for path in paths)


def test_an_existing_study_is_replaced_only_on_request_and_the_users_files_stay(few, copy):
    (copy / "notes.txt").write_text("mine")
    with pytest.raises(StudyError, match="--overwrite"):
        api.train(few, copy, **BASELINES)
    assert Study(copy).task("readmission").lead == "seqgnn"
    assert api.train(few, copy, overwrite=True, **BASELINES).task("readmission").lead == "logistic"
    assert (copy / "notes.txt").read_text() == "mine"
    assert not list(copy.glob("tasks/*/seqgnn")) and list(copy.parent.iterdir()) == [copy]


def test_a_folder_that_is_not_a_study_is_never_replaced(few):
    with pytest.raises(StudyError, match="not a study"):
        api.train(few, few, overwrite=True, **BASELINES)


def test_somebody_elses_manifest_does_not_make_a_folder_a_study(few, tmp_path):
    data = shutil.copytree(few, tmp_path / "records")
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.raises(StudyError, match="not a study"):
        api.train(data, tmp_path, overwrite=True, **BASELINES)


def test_the_working_directory_is_not_swapped_from_under_the_user(few, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StudyError, match="folder inside it"):
        api.train(few, ".", **BASELINES)


def test_real_patients_never_go_where_git_would_commit_them(real_data, tmp_path, monkeypatch):
    monkeypatch.setattr("engine.study.draft._COMMITTED", tmp_path / "demo")
    with pytest.raises(StudyError, match="committed to git"):
        api.train(real_data / "mimic3-demo", tmp_path / "demo", **BASELINES)
    assert not list(tmp_path.iterdir())


def test_a_study_inside_its_data_folder_is_not_read_as_data(real_data, finished, tmp_path):
    data = shutil.copytree(real_data / "mimic4-demo-meds", tmp_path / "data", copy_function=shutil.copyfile)
    data.chmod(0o700)
    shutil.copytree(finished.folder, data / "study")
    assert api.inspect(data)["visits"] == 37


def test_a_second_run_on_one_study_is_refused(few, tmp_path):
    with workspace(tmp_path / "study"), pytest.raises(StudyError, match="Another run"):
        api.train(few, tmp_path / "study", **BASELINES)


KILLED = """
import os, pkgutil, signal, sys
from engine import api, hashing
from tests.engine.commands import QUICK
owner, name = sys.argv[3].rsplit(".", 1)
real = getattr(owner := pkgutil.resolve_name(owner), name)
def then_die(*arguments, **options):
    real(*arguments, **options)
    if name != "rename" or str(arguments[1]).endswith("replaced"):
        os.kill(os.getpid(), signal.SIGKILL)
setattr(owner, name, then_die)
api.train(sys.argv[1], sys.argv[2], overwrite=True, **QUICK)
"""


@pytest.mark.parametrize(
    ("after", "fitted_again"),
    [
        ("engine.pipeline.prepare.read_records", 2),
        ("engine.study.draft.Draft.add_member", 1),
        ("engine.study.draft.Draft.add_scores", 0),
        ("pathlib.Path.rename", 0),
    ],
)
def test_a_killed_run_resumes_to_the_same_study(few, finished, copy, monkeypatch, after, fitted_again):
    assert subprocess.run([sys.executable, "-c", KILLED, few, copy, after]).returncode == -signal.SIGKILL
    with workspace(copy):
        Study(copy).verify()
    fits, fit = [], fitting.fit_members
    monkeypatch.setattr(fitting, "fit_members", lambda *given, **named: fits.append(1) or fit(*given, **named))
    np.testing.assert_array_equal(logits(api.train(few, copy, overwrite=True, **QUICK)), logits(finished))
    assert len(fits) == fitted_again
    assert list(copy.parent.iterdir()) == [copy]


@pytest.mark.parametrize("change", ["setting", "file"])
def test_a_changed_setting_or_file_meets_no_stale_member(few, tmp_path, monkeypatch, change):
    data, options = shutil.copytree(few, tmp_path / "data"), dict(BASELINES)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(training.ScoredCohorts, "of", None)
        api.train(data, tmp_path / "study", **options)
    assert {file.suffix for file in (tmp_path / ".study.partial").glob("*/**/*.*")} == {".safetensors"}
    if change == "file":
        (data / "hosp" / "prescriptions.csv.gz").unlink()
    else:
        options["population"] = "all"
    resumed, fresh = (api.train(data, tmp_path / name, **options) for name in ("study", "fresh"))
    np.testing.assert_array_equal(logits(resumed), logits(fresh))


@pytest.mark.parametrize("room", [20_000, 200_000])
def test_a_full_disk_gets_a_sentence_and_leaves_the_study_whole(few, copy, room):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    options = ["--overwrite", "--text-model", "none", "--model", "prevalence", "--jobs", "1"]
    no_bytecode = {"PYTHONDONTWRITEBYTECODE": "1"}  # Python would leave a truncated .pyc, which breaks later runs
    done = heartgraph("train", few, "--out", copy, *options, env=no_bytecode, preexec_fn=small_disk)
    assert done.returncode == 1 and "disk" in done.stderr and "Traceback" not in done.stderr
    Study(copy).verify()


def test_a_loss_that_turns_nan_stops_the_run(few, tmp_path, monkeypatch):
    loss = LabelledBatch.loss
    monkeypatch.setattr(LabelledBatch, "loss", lambda labelled, logits: loss(labelled, logits) * float("nan"))
    with pytest.raises(TrainingError, match="learning_rate"):
        api.train(few, tmp_path / "study", **QUICK)
    assert not list(tmp_path.iterdir())


def test_a_reader_sees_the_old_study_or_the_new_one_and_never_a_mixture(few, copy):
    opened, leads = Study(copy), set()
    writer = threading.Thread(target=api.train, args=(few, copy), kwargs={"overwrite": True, **BASELINES})
    writer.start()
    while writer.is_alive():
        assert find_studies(copy.parent) in ([copy], [])
        try:
            study = Study(copy)
            leads.add((study.task("readmission").lead, logits(study).shape[1]))
        except StudyError:
            pass  # the instant of the swap
        writer.join(0.02)
    assert ("seqgnn", 2) in leads and leads <= {("seqgnn", 2), ("logistic", 2)}
    with pytest.raises(StudyError, match="replaced since"):
        logits(opened)


def test_an_open_study_never_reads_a_replacements_events(copy, tmp_path):
    api.simulate(tmp_path / "others", 60, seed=9)
    records = Study(copy).timeline.records
    begun, before = records.scan(), records.events(0, len(records.stays))
    api.train(tmp_path / "others", copy, overwrite=True, **QUICK | {"models": ["prevalence"]})
    assert begun.to_table().equals(before)
    with pytest.raises(StudyError, match="replaced since"):
        records.events(0, 1)


def test_training_hashes_each_input_once(few, tmp_path, monkeypatch):
    hashed, digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda file, kind: hashed.append(Path(file.name)) or digest(file, kind))
    api.train(few, tmp_path / "study", **BASELINES)
    inputs = [file for file in hashed if file.is_relative_to(few)]
    assert len(inputs) == len(set(inputs)) > 5


def test_members_from_other_code_are_fitted_again(few, tmp_path, monkeypatch):
    source = shutil.copytree(Path(hashing.__file__).parent / "models", tmp_path / "engine" / "models")
    monkeypatch.setattr(hashing, "__file__", str(source.parent / "hashing.py"))
    fits, fit = [], fitting.fit_members
    monkeypatch.setattr(fitting, "fit_members", lambda *given, **named: fits.append(1) or fit(*given, **named))
    monkeypatch.setattr(training.ScoredCohorts, "of", None)

    def newly_fitted():
        fits.clear()
        with pytest.raises(TypeError):
            api.train(few, tmp_path / "study", **QUICK | {"models": ["prevalence"]})
        return len(fits)

    assert (first := newly_fitted()) and not newly_fitted()
    (source / "rates.py").write_text("edited")
    assert newly_fitted() == first


@pytest.mark.parametrize(
    "lost", ["vocabulary", "manifest.json", "vocabulary manifest.json", "records tasks vocabulary"]
)
def test_a_damaged_study_can_be_overwritten(copy, lost):
    for path in map(copy.joinpath, lost.split()):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(StudyError, match="--overwrite"):
        require_room(copy, overwrite=False)
    require_room(copy, overwrite=True)


@pytest.mark.parametrize(
    "edit",
    [
        lambda content: content["provenance"].update(synthetic=False),
        lambda content: content["tasks"]["readmission"]["models"]["seqgnn"]["calibrators"][0].update(intercept=3),
        lambda content: content.pop("checksum"),
        lambda content: content.update(format=1),
    ],
)
def test_an_edited_manifest_is_noticed_and_one_laid_out_anew_is_not(copy, edit):
    content = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(content, sort_keys=True))
    Study(copy)
    edit(content)
    (copy / "manifest.json").write_text(json.dumps(content))
    with pytest.raises(StudyError, match=r"manifest\.json is not as it was written"):
        Study(copy)


def test_every_missing_or_altered_file_is_named(copy):
    for name in Study(copy).manifest.files:
        content = (copy / name).read_bytes()
        (copy / name).write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        with pytest.raises(StudyError, match=f"{name} is not as it was written"):
            Study(copy).verify()
        (copy / name).unlink()
        with pytest.raises(StudyError, match=f"{name} is missing"):
            Study(copy).verify()
        (copy / name).write_bytes(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"format": 99}', "newer HeartGraph"), ('{"format": 1}', "damaged"), ("[]", "damaged"), ("{", "damaged")],
)
def test_a_newer_or_broken_manifest_gets_a_sentence(copy, content, message):
    (copy / "manifest.json").write_text(content)
    with pytest.raises(StudyError, match=message):
        Study(copy)


def test_a_study_cannot_make_us_read_outside_its_folder(copy, tmp_path):
    stays = copy / "records" / "stays.parquet"
    stays.symlink_to(stays.rename(tmp_path / "elsewhere.parquet"))
    with pytest.raises(StudyError, match="outside its own folder"):
        _ = Study(copy).stays
    manifest = Study(copy).manifest
    outside = {"../elsewhere.parquet": manifest.files["records/stays.parquet"]}
    (copy / "manifest.json").write_bytes(manifest.model_copy(update={"files": outside}).sealed())
    with pytest.raises(StudyError, match="outside its own folder"):
        Study(copy).verify()
