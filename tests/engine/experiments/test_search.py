import hashlib
import shutil
import signal
import subprocess
import sys
import time
import tomllib

import pandas as pd
import pytest
import tomli_w
from typer.testing import CliRunner

from engine import api
from engine.cli import app
from engine.config import load_settings
from engine.errors import DataError, SettingsError, StudyError, TrainingError
from engine.experiments.logbook import logbooks, mismatch
from engine.experiments.search.trials import Search
from engine.models.seqgnn import SeqGNN
from engine.pipeline.prepare import prepare
from engine.study.draft import workspace
from tests.experimenting import GRID, NARROW, QUICK, results, search


@pytest.fixture(scope="module")
def finished(simulated, tmp_path_factory):
    out = tmp_path_factory.mktemp("search") / "study"
    return out, search(simulated, out)


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "study")


@pytest.fixture
def fits(monkeypatch):
    """The training and tuning examples of each fit."""
    seen, fit = [], SeqGNN.fit
    monkeypatch.setattr(SeqGNN, "fit", lambda model, *given: seen.append(given[:2]) or fit(model, *given))
    return seen


def test_the_best_of_each_round_go_on_and_the_score_is_the_best_epochs(finished):
    experiment = finished[1]
    assert [len(experiment.trials(step)) for step in range(3)] == [8, 4, 2]
    for step, kept in [(0, 4), (1, 2)]:
        assert set(experiment.trials(step + 1)["candidate"]) == set(experiment.trials(step)["candidate"].head(kept))
    assert experiment.best.score == experiment.trials(2)["score"].max()
    assert [run.score for run in experiment.runs] == pytest.approx(
        [max(run.curve) for run in experiment.runs], abs=2e-5
    )
    assert experiment.trials()["score"].nunique() == 8


def test_a_finished_search_is_one_private_file_without_paths(finished, simulated):
    (file,) = (finished[0] / "experiments").iterdir()
    assert [path.stat().st_mode & 0o777 for path in (file, file.parent, finished[0])] == [0o600, 0o700, 0o700]
    assert str(simulated.parent) not in file.read_text()
    assert list(finished[0].parent.iterdir()) == [finished[0]]


def test_trials_see_only_training_and_tuning_patients(simulated, tmp_path, fits):
    search(simulated, tmp_path / "study", grid={"dropout": [0.0, 0.1, 0.2]})
    prepared = prepare(simulated, load_settings(task="heart-failure", text_model="none"), tmp_path / "events.parquet")
    for train, tuning in fits:
        assert {*prepared.splits[train.graph.stay], *prepared.splits[tuning.graph.stay]} == {"train"}
        assert not set(train.patients) & set(tuning.patients)
    assert len(set(fits[0][0].patients)) == pytest.approx(len(set(fits[-1][0].patients)) / 2, abs=1)


def test_the_chosen_config_trains_that_very_network_and_the_study_keeps_the_search(finished, simulated, copy, tmp_path):
    experiment, config = finished[1], tmp_path / "chosen.toml"
    config.write_text(experiment.config(experiment.best.candidate))
    study = api.train(simulated, copy, config, model="seqgnn", members=1, epochs=3, device="cpu", jobs=1)
    assert load_settings(config).epochs == load_settings().epochs != 3
    curve = study.members("heart-failure")[0].curve
    assert (curve["tuning_auroc"] + curve["tuning_auprc"]).tolist() == pytest.approx(
        [2 * score for score in experiment.best.curve], abs=2e-5
    )
    assert mismatch(experiment.setup, study.manifest) is None
    api.train(simulated, copy, config, model="prevalence", overwrite=True, jobs=1)
    assert [book.read() for book in logbooks(copy, Search)] == [experiment]


def test_another_model_is_searched_by_its_own_grid_and_its_choice_trains_it(simulated, tmp_path):
    experiment = search(simulated, tmp_path / "study", model="retain", grid=None, fixed={"weight_decay": 0}, epochs=1)
    assert list(experiment.grid) == ["learning_rate"]
    assert experiment.trials()["score"].nunique() == 3
    chosen = load_settings(tomllib.loads(experiment.config(2)))
    assert (chosen.models, chosen.retain["learning_rate"]) == (["retain"], 0.01)


def test_a_finished_search_is_reused_and_a_changed_one_is_kept_beside_it(finished, simulated, copy, fits):
    assert search(simulated, copy, members=3, models="logistic") == finished[1]
    assert not fits
    search(simulated, copy, seed=1, grid={"dropout": [0.1]})
    assert len(fits) == 1
    assert finished[1] in [book.read() for book in logbooks(copy, Search)]


def test_changed_records_never_meet_the_old_trials(simulated, tmp_path, fits):
    data, one_trial = shutil.copytree(simulated, tmp_path / "data"), {"grid": {"dropout": [0.1]}, "epochs": 1}
    search(data, tmp_path / "study", **one_trial)
    file = data / "hosp" / "prescriptions.csv.gz"
    pd.read_csv(file, dtype=str).iloc[:-1].to_csv(file, index=False)
    search(data, tmp_path / "study", **one_trial)
    assert len(fits) == len(logbooks(tmp_path / "study", Search)) == 2


def test_each_input_file_is_hashed_once(few, tmp_path, monkeypatch):
    hashed, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda file, name: hashed.append(file.name) or file_digest(file, name))
    search(few, tmp_path / "study", grid={"dropout": [0.1]}, epochs=1)
    inputs = [name for name in map(str, hashed) if name.startswith(str(few))]
    assert len(inputs) == len(set(inputs)) > 5


def test_a_killed_search_resumes_to_the_same_results(finished, simulated, tmp_path, fits):
    out = tmp_path / "study"
    options = {key: value for key, value in QUICK.items() if key != "fixed"}
    (tmp_path / "c.toml").write_text(
        tomli_w.dumps(options | {"search": {"grid": GRID, "fixed": NARROW, "reduction": 2}})
    )
    arguments = ["search", str(simulated), "--out", str(out), "--config", str(tmp_path / "c.toml")]
    with subprocess.Popen([sys.executable, "-m", "engine", *arguments]) as process:
        while len(list(out.glob("experiments/*/[0-9]*.json"))) < 2 and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    (book,) = logbooks(out, Search)
    done = len(book.read().runs)

    printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    assert len(fits) == 14 - done < 14
    assert results(book.read()) == results(finished[1])
    config = printed[printed.index("task = ") : printed.index("Next:")]
    assert tomllib.loads(config) == tomllib.loads(finished[1].config(finished[1].best.candidate))


def test_a_failed_trial_is_recorded_without_its_message_and_the_search_goes_on(simulated, tmp_path, monkeypatch):
    build = SeqGNN.build

    def fragile(model):
        if model.settings.seqgnn.encoder == "gcn":
            raise MemoryError("a patient's value")
        return build(model)

    monkeypatch.setattr(SeqGNN, "build", fragile)
    experiment = search(simulated, tmp_path / "study", exhaustive=True, epochs=1)
    failures = experiment.trials().fillna({"failure": ""}).groupby("encoder")["failure"].agg(set)
    assert failures.to_dict() == {"gcn": {"Training ended in MemoryError."}, "gin": {""}}
    with pytest.raises(TrainingError, match=r"Every run .* MemoryError"):
        search(simulated, tmp_path / "study", grid={"encoder": ["gcn"]})


def test_tuning_patients_of_one_class_get_a_sentence(simulated, tmp_path):
    stays = pd.read_csv(simulated / "hosp" / "admissions.csv.gz")
    labels = pd.DataFrame({"subject_id": stays["subject_id"], "prediction_time": stays["dischtime"]})
    labels.assign(boolean_value=False).to_csv(tmp_path / "never.csv", index=False)
    with pytest.raises(DataError, match="tuning patients for never do not include both outcomes"):
        search(simulated, tmp_path / "study", task=None, labels=tmp_path / "never.csv")
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1, "finished": true}'])
def test_a_damaged_search_gives_a_sentence_and_is_left_as_it_is(simulated, copy, content):
    (file,) = (copy / "experiments").iterdir()
    file.write_text(content)
    with pytest.raises(StudyError, match=r"damaged.*--overwrite"):
        search(simulated, copy)
    assert file.read_text() == content


def test_overwrite_repeats_a_search(finished, simulated, copy):
    next((copy / "experiments").iterdir()).write_text("")
    assert results(search(simulated, copy, overwrite=True)) == results(finished[1])


def test_a_folder_in_use_or_of_other_files_is_refused(simulated, tmp_path):
    with workspace(tmp_path / "study"), pytest.raises(StudyError, match="Another run"):
        search(simulated, tmp_path / "study")
    (tmp_path / "notes.txt").touch()
    with pytest.raises(StudyError, match="not a study"):
        search(simulated, tmp_path)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("search = 3", "should be a table"),
        ("[search]\nrounds = 3", "rounds: no such setting"),
        ("[search.fixed]\nwidth = 3", "width: no such setting"),
        ("[search]\nmodel = 'logistic'", "no settings to search"),
        ("[search]\nmodel = 'blend'", "seqgnn or lightgbm"),
        ("[search]\nmodel = 'drr'\ntask = 'mortality'", "drr cannot predict mortality"),
    ],
)
def test_a_mistake_in_the_search_table_is_named(simulated, tmp_path, config, message):
    (tmp_path / "c.toml").write_text(config)
    with pytest.raises(SettingsError, match=message):
        api.search(simulated, tmp_path / "study", tmp_path / "c.toml")
