"""The diagnoses that a model knows, and their co-occurrence graph."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from engine.graph.cooccurrence import cooccurrence
from engine.graph.phkg import Concepts, Examples
from engine.models.contract import State
from engine.schema import KINDS


def _diagnoses(concepts: Concepts, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The diagnosis concepts, and the most specific token of each that is among `known`, or else 0."""
    rows = np.flatnonzero(concepts.relation == KINDS.index("diagnosis"))
    usable = concepts.tokens[rows] * np.isin(concepts.tokens[rows], known)
    return rows, usable[np.arange(len(rows)), (usable > 0).argmax(axis=1)]


def numbering(concepts: Concepts, tokens: np.ndarray) -> sparse.csr_array:
    """[concepts, codes]: 1 where a concept is read as a code. Only diagnoses are."""
    rows, token = _diagnoses(concepts, tokens)
    ones = np.ones(len(rows), np.float32)
    return sparse.csr_array((ones, (rows, np.searchsorted(tokens, token))), shape=(len(concepts), len(tokens)))


@dataclass(frozen=True)
class CodeGraph:
    tokens: np.ndarray
    """[codes], rising. A rare diagnosis goes by its group's token, or its family's. Token 0 stands for all others."""
    graph: sparse.csr_array
    """[codes, codes]: the papers' A."""

    @classmethod
    def fit(cls, train: Examples, threshold: float, min_patients: int = 1) -> Self:
        """Learn the codes from the stays that the training rows read, and not from those that give their labels."""
        train = train.compact()
        graph = train.graph
        rows, token = _diagnoses(graph.concepts, np.arange(graph.concepts.token_count))
        tokens = np.union1d([0], token[np.isin(rows, graph.concept)])
        coded = graph.matrix() @ numbering(graph.concepts, tokens)
        return cls(tokens, cooccurrence(coded, threshold, train.snapshot_patients(), min_patients))

    def state(self) -> State:
        indices = {"tokens": self.tokens, "indptr": self.graph.indptr, "neighbours": self.graph.indices}
        return {name: array.astype(np.int32) for name, array in indices.items()} | {"shares": self.graph.data}

    @classmethod
    def restored(cls, state: State) -> Self:
        shape = (len(state["tokens"]),) * 2
        return cls(state["tokens"], sparse.csr_array((state["shares"], state["neighbours"], state["indptr"]), shape))
