"""Sentence-transformer vectors for concept descriptions, cached on disk."""

import hashlib
import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from platformdirs import user_cache_path

from engine.errors import SettingsError
from engine.graph.text_model import NO_TEXT, load_model, model_identity

_PROBES = 32
"""How many stored descriptions are encoded again, to see that the model is still the same."""


def _open_cache() -> sqlite3.Connection:
    folder = Path(os.environ.get("HEARTGRAPH_CACHE") or user_cache_path("heartgraph"))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = folder / "text-vectors.sqlite"
    file.touch(mode=0o600)
    cache = sqlite3.connect(file, timeout=60)
    cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
    return cache


def _run_model(model: str, texts: list[str]) -> np.ndarray:
    vectors = load_model(model).encode(texts, batch_size=128, normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(vectors, np.float16)


def encode(model: str, texts: list[str]) -> np.ndarray:
    """Return vectors [texts, width] in half precision. The cache holds hashes of the texts, never the texts."""
    if model == NO_TEXT:
        return np.zeros((len(texts), 0), np.float16)
    identity = model_identity(model)
    keys = {text: hashlib.sha256(f"{identity}\0{text}".encode()).digest() for text in texts}
    with closing(_open_cache()) as cache:
        query = "SELECT vector FROM vectors WHERE key = ?"
        vectors = {text: row[0] for text, key in keys.items() if (row := cache.execute(query, [key]).fetchone())}
        if missing := [text for text in keys if text not in vectors]:
            vectors |= dict(zip(missing, map(np.ndarray.tobytes, _run_model(model, missing)), strict=True))
            with cache:
                cache.executemany(
                    "REPLACE INTO vectors VALUES (?, ?)", ((keys[text], vectors[text]) for text in missing)
                )
    return np.stack([np.frombuffer(vectors[text], np.float16) for text in texts])


@dataclass(frozen=True)
class TextVectors:
    """The vectors that a study keeps, so that it needs the text model only for descriptions it has never met."""

    model: str
    descriptions: pd.Index = field(default_factory=lambda: pd.Index([], dtype=str))
    vectors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float16))

    def covering(self, descriptions: pd.Series) -> Self:
        """Return these vectors, with any that `descriptions` needs added."""
        new = pd.Index(descriptions).difference(self.descriptions)
        if new.empty:
            return self
        if self.descriptions.empty:
            return type(self)(self.model, new, encode(self.model, new.tolist()))
        stride = -(-len(self.descriptions) // _PROBES)
        before = self.vectors[::stride]
        again, added = np.split(encode(self.model, [*self.descriptions[::stride], *new]), [len(before)])
        if again.shape != before.shape or not np.allclose(again, before, atol=0.01):
            raise SettingsError(
                f"The text model {self.model} is not the one this study was trained with. "
                "Give that one with --text-model."
            )
        return type(self)(self.model, self.descriptions.append(new), np.concatenate([self.vectors, added]))

    def only(self, descriptions: pd.Series) -> Self:
        kept = self.descriptions.isin(descriptions)
        return type(self)(self.model, self.descriptions[kept], self.vectors[kept])

    def of(self, descriptions: pd.Series) -> np.ndarray:
        return self.vectors[self.descriptions.get_indexer(pd.Index(descriptions))].astype(np.float32)
