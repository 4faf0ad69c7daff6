import json
import os
import select
import shutil
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from engine.config import load_settings
from engine.errors import SettingsError
from engine.graph import text
from engine.graph.text_model import model_folder
from tests.engine.commands import heartgraph

MODEL = load_settings().text_model
TEXTS = ["congestive heart failure", "left ventricular failure", "fracture of the femur"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HEARTGRAPH_CACHE", str(tmp_path / "cache"))


def test_the_real_model_puts_like_concepts_together_and_runs_once(tmp_path, monkeypatch):
    vectors = text.encode(MODEL, TEXTS).astype(float)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3
    monkeypatch.setattr(text, "_run_model", None)
    assert (text.encode(MODEL, TEXTS[::-1]) == vectors[::-1]).all()
    (file,) = (tmp_path / "cache").iterdir()
    assert b"heart failure" not in file.read_bytes()
    assert file.stat().st_mode & 0o077 == 0


def test_a_local_folder_works_and_a_changed_one_meets_no_stale_vectors(tmp_path):
    from sentence_transformers import SentenceTransformer

    model, folder = SentenceTransformer(MODEL), str(tmp_path / "model")
    model.save(folder)
    stored = text.TextVectors(folder).covering(pd.Series(TEXTS))
    assert stored.of(pd.Series(TEXTS)) == pytest.approx(model.encode(TEXTS), abs=1e-3)
    next(model.parameters()).data.neg_()
    model.save(folder)
    assert not np.allclose(text.encode(folder, TEXTS), stored.of(pd.Series(TEXTS)), atol=0.01)
    with pytest.raises(SettingsError, match="not the one this study was trained with"):
        stored.covering(pd.Series(["atrial fibrillation"]))


@pytest.fixture
def silent_hub():
    """The settings for a hub that takes connections and never answers, and a way to ask whether any came."""
    with socket.create_server(("127.0.0.1", 0)) as hub:
        address = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}", "HF_HUB_OFFLINE": "0", "NO_PROXY": "*"}
        yield address, lambda: bool(select.select([hub], [], [], 0)[0])


def test_a_cached_model_never_waits_on_the_hub(silent_hub):
    model_folder(MODEL)
    address, was_asked = silent_hub
    script = f"from engine.graph.text import encode; encode({MODEL!r}, ['new'])"
    subprocess.run([sys.executable, "-c", script], env=os.environ | address, check=True, timeout=120)
    assert not was_asked()


def test_a_changed_hub_model_of_the_same_name_is_noticed(tmp_path, monkeypatch):
    stored = text.TextVectors(MODEL).covering(pd.Series(TEXTS))
    repository = model_folder(MODEL).parents[1]
    shutil.copytree(repository, tmp_path / repository.name, ignore=shutil.ignore_patterns("blobs"))
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path))
    pooling = model_folder(MODEL) / "1_Pooling" / "config.json"
    assert pooling.is_relative_to(tmp_path)
    other = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    pooling.write_text(json.dumps(json.loads(pooling.read_text()) | other))
    with pytest.raises(SettingsError, match="not the one this study was trained with"):
        stored.covering(pd.Series(["atrial fibrillation"]))


def test_a_first_train_without_a_network_says_what_to_do_before_reading_anything(tmp_path, simulated, silent_hub):
    address, was_asked = silent_hub
    empty = {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_CACHE": str(tmp_path / "hub")}
    done = heartgraph("train", simulated, "--out", tmp_path / "study", env=address | empty, timeout=120)
    assert done.returncode == 1 and was_asked()
    assert "cannot be reached" in done.stderr and "--text-model none" in done.stderr
    assert "Traceback" not in done.stderr and "Reading" not in done.stderr + done.stdout
    assert not list(tmp_path.glob("*study*"))
