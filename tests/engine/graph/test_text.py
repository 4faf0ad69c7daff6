import socket

import numpy as np
import pandas as pd
import pytest

from engine.config import load_settings
from engine.errors import SettingsError
from engine.graph import text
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


def test_an_unreachable_model_gets_a_message_with_the_fix(tmp_path, simulated):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HUB_OFFLINE": "1"}
    done = heartgraph("train", simulated, "--out", tmp_path / "study", "--text-model", "nobody/nothing", env=hub)
    assert done.returncode == 1
    assert "--text-model none" in done.stderr and "Traceback" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]
