import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from engine import api
from engine.config import load_settings
from engine.config.registry import declared
from engine.errors import SettingsError, StudyError
from engine.inference.whatif import what_if
from engine.plugins import Baseline, Declaration, check_model

MANUAL = (Path(__file__).parents[3] / "docs" / "reference" / "plugins.md").read_text()


@pytest.fixture(autouse=True)
def forgetful_registry():
    yield
    declared.cache_clear()


def test_the_manuals_model_installs_passes_trains_and_leaves_a_study_that_browses_without_it(simulated, tmp_path):
    for name, text in re.findall(r"^`([\w/.]+)` [^\n]+:\n\n```\w+\n(.*?)```", MANUAL, re.M | re.S):
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "source" / name).write_text(text)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, tmp_path / "source"], check=True)
    (tmp_path / "run.toml").write_text("[timed-gru]\nwidth = 8\n")
    options = {"task": "readmission", "model": ["timed-gru", "lace"], "members": 2, "epochs": 2, "text_model": "none"}

    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path / "site")
        with pytest.raises(SettingsError, match=r"timed_gru\.depth: no such setting"):
            load_settings(timed_gru={"depth": 2})
        assert "timed_gru.network" not in sys.modules
        check_model("timed-gru")
        study = api.train(simulated, tmp_path / "study", tmp_path / "run.toml", jobs=1, **options)
        assert study.members("readmission")[0].state["network.identity"].shape[1] == 8
        assert what_if(study, "readmission", 5).risk[0] == pytest.approx(study.scores("readmission").risk[5], abs=1e-5)
        del sys.modules["timed_gru"], sys.modules["timed_gru.network"]
        declared.cache_clear()
        study = api.open_study(study.folder)
        assert study.about("timed-gru").title == "Timed GRU" and study.model("readmission").settings["width"] == 8
        assert "timed_gru" not in sys.modules

    stored = study.explained_rows("readmission")
    assert len(study.drivers("readmission", stored[0])) and study.embeddings("readmission")
    with pytest.raises(StudyError, match=r"not installed.*stored no reasons"):
        study.drivers("readmission", study.rows("readmission").index.difference(stored)[0])
    assert study.manifest.packages["timed-gru"] == "1.0"
    assert "timed_gru.network" not in json.dumps(study.manifest.model_dump(mode="json"))
    with pytest.raises(StudyError, match="Timed GRU comes from a plug-in that is not installed"):
        api.predict(study, simulated, jobs=1)
    assert set(api.predict(study, simulated, model="lace", jobs=1).table["model"]) == {"lace"}


class Cheat(Baseline):
    def learn(self, train, tuning, seed):
        return {"concepts": np.array([len(train.graph.concepts)])}

    def logits(self, prepared):
        return prepared.labels.toarray() + prepared.patients[:, None]


CHEAT = Declaration(title="Cheat", inputs="The outcome", model=f"{__name__}:Cheat")


@pytest.fixture
def register(tmp_path, monkeypatch):
    def register(name, place=f"{__name__}:CHEAT"):
        (folder := tmp_path / "other-1.dist-info").mkdir()
        (folder / "METADATA").write_text("Name: other\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(f"[heartgraph.models]\n{name} = {place}\n")
        monkeypatch.syspath_prepend(tmp_path)
        declared.cache_clear()

    return register


def test_the_checks_name_each_way_in_which_a_model_leaks(register):
    register("cheat")
    with pytest.raises(AssertionError) as failed:
        check_model("cheat")
    for words in "without its outcomes", "test patients", "other ids", "after the prediction time":
        assert words in str(failed.value)
    assert "saving and loading" not in str(failed.value)


@pytest.mark.parametrize(
    ("name", "place", "words"),
    [
        ("seqgnn", f"{__name__}:CHEAT", "Several packages"),
        ("members", f"{__name__}:CHEAT", "cannot be called members"),
        ("broken", "no_such_module:MODEL", "cannot be loaded"),
        ("bare", f"{__name__}:Cheat", "no Declaration"),
    ],
)
def test_a_faulty_plug_in_gets_a_sentence_and_harms_no_other_model(register, name, place, words):
    register(name, place)
    with pytest.raises(SettingsError, match=words):
        load_settings(model=name)
    assert load_settings(model="lace").models == ["lace"]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"typo": 1}, "typo: no such setting"), ({"typo": {}}, "typo: no such"), ({"chet": {}}, r"under \[drr\]")],
)
def test_a_table_that_no_model_reads_is_refused(options, words):
    with pytest.raises(SettingsError, match=words):
        load_settings(**options)


def test_declarations_need_no_torch():
    code = "import sys, engine.plugins; from engine.config.registry import *; [*map(declared, installed())]"
    subprocess.run([sys.executable, "-c", f"{code}; assert not {{'torch', 'lightgbm'}} & {{*sys.modules}}"], check=True)
