"""The vectors behind similar patients and the embedding map."""

import numpy as np

from engine.graph.phkg import Examples
from engine.inference.ensemble import Fitted, chunks
from engine.models.contract import Shape
from engine.models.neural import NeuralModel

MAP_ROWS = 600


def _compact(vectors: np.ndarray) -> np.ndarray:
    """Only a vector's direction is used, so eight bits an entry are plenty."""
    scaled: np.ndarray = vectors * 127 / np.abs(vectors).max(axis=1, keepdims=True, initial=1e-12)
    return scaled.round().astype(np.int8)


def embed(network: Fitted, examples: Examples, held_out: np.ndarray, device: str) -> dict[str, np.ndarray]:
    """As `Study.embeddings` describes them. Members' spaces are unrelated, so the first member speaks for all."""
    member = network.member(0, Shape.of(examples), device)
    assert isinstance(member, NeuralModel)
    parts = [member.embeddings(member.prepare(examples.take(rows))) for rows in chunks(len(examples), 4096)]
    trained = _compact(np.concatenate(parts))
    sample = np.sort(np.random.default_rng(0).permutation(held_out)[:MAP_ROWS])
    untrained = member.embeddings(member.prepare(examples.take(sample)), trained=False) if len(sample) else trained[:0]
    return {"trained": trained, "sample": sample, "untrained": _compact(untrained.astype(np.float32))}
