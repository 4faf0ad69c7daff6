"""Time Chet and DRR, forward and backward, against their dense form: `python -m benchmarks.drr`.

The patients are random, at the size of the papers' MIMIC-III: 4,880 codes, about 13 a stay, 32 patients a batch.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from benchmarks.dense_drr import dense_logits
from engine.config import DRRSettings, Settings
from engine.config.networks import drr_preset
from engine.graph.courses import NO_COURSES
from engine.graph.phkg import Concepts, Examples, Graph, offsets, spans
from engine.models.contract import Shape
from engine.models.drr import DRR, Chet
from engine.models.drr.codes import CodeGraph
from engine.schema import KINDS

CODES, CODES_A_STAY, PATIENTS, BATCH, DENSE_PATIENTS = 4880, 13, 6000, 32, 4
FORMS: list[tuple[str, type[Chet], dict[str, bool], int | None]] = [
    ("Chet", Chet, {}, 50),
    ("DRR", DRR, {}, 20),
    ("DRR, quick summaries", DRR, {"exact_summaries": False}, None),
]


def diagnosis_examples(coded: sparse.csr_array, lengths: np.ndarray) -> Examples:
    """A row for each patient, who has the next `lengths[patient]` stays of `coded`. Code i has token i + 1."""
    stays, codes = coded.shape
    tokens = np.zeros((codes, 3), int)
    tokens[:, 0] = np.arange(codes) + 1
    relation, nothing = np.full(codes, KINDS.index("diagnosis")), np.zeros(stays, np.float32)
    concepts = Concepts(pd.DataFrame(), relation, tokens, np.full(codes, np.nan), np.zeros((codes, 0)), codes + 1)
    value, course = np.full(coded.nnz, np.nan), np.full(coded.nnz, -1)
    graph = Graph(
        concepts, coded.indptr, coded.indices, value, np.arange(stays), nothing, nothing, nothing, course, NO_COURSES
    )
    sequences = np.full((len(lengths), lengths.max()), -1)
    sequences[np.arange(lengths.max()) < lengths[:, None]] = spans(offsets(lengths)[:-1], lengths)
    labels = sparse.csr_array(np.zeros((len(lengths), codes), np.float32))
    same = sparse.eye_array(codes, dtype=np.float32, format="csr")
    return Examples(graph, sequences, np.arange(len(lengths)), labels, np.ones(len(lengths), np.float32), same)


def _patients() -> Examples:
    """Code frequencies have a long tail, and every code occurs. Token 0 makes up the count."""
    random = np.random.default_rng(0)
    lengths = np.minimum(random.geometric(0.6, PATIENTS), 16)
    stay = np.repeat(np.arange(lengths.sum()), random.poisson(CODES_A_STAY, lengths.sum()) + 1)
    frequency = (np.arange(CODES - 1) + 10.0) ** -1.2
    code = random.choice(CODES - 1, len(stay), p=frequency / frequency.sum())
    code[random.choice(len(stay), CODES - 1, replace=False)] = np.arange(CODES - 1)
    return diagnosis_examples(sparse.csr_array((np.ones(len(stay)), (stay, code))), lengths)


def _seconds(logits: Callable[[], Tensor], repeats: int) -> float:
    """The least CPU time of a forward and backward pass."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        logits().sum().backward()
        times.append(time.process_time() - started)
    return min(times)


def _a_stay(model: Chet, patients: Examples) -> tuple[float, float]:
    """CPU seconds a stay, dense and sparse, once it is known that the two agree."""
    model.structure = model.learn_structure(patients)
    network, rows = model.build().eval(), patients.take(slice(BATCH))
    batch, graph = model.prepare(rows), torch.tensor(CodeGraph.restored(model.structure).graph.toarray())
    few = [patients.graph.matrix()[row[row >= 0]].toarray() for row in rows.sequences[:DENSE_PATIENTS]]
    histories = [torch.tensor(np.pad(stays, ((0, 0), (1, 0)))) for stays in few]

    def dense() -> Tensor:
        return torch.stack([dense_logits(network, graph, stays) for stays in histories])

    with torch.no_grad():
        torch.testing.assert_close(network(batch)[:DENSE_PATIENTS], dense(), atol=1e-4, rtol=1e-4)
    return _seconds(dense, 2) / sum(map(len, histories)), _seconds(partial(network, batch), 5) / rows.lengths.sum()


def main() -> None:
    torch.set_num_threads(1)
    patients = _patients()
    print(f"{CODES:,} codes, {np.diff(patients.graph.indptr).mean():.1f} a stay. CPU ms a stay, on one thread.")
    print(f"{'':22}{'dense':>9}{'sparse':>9}{'ratio':>8}{'target':>8}")
    for name, kind, changes, target in FORMS:
        table = DRRSettings.checked(drr_preset(kind.__name__.lower(), binary=False) | changes)
        model = kind(Settings.checked({}), Shape(CODES, 0, CODES), own=table)
        dense, fast = _a_stay(model, patients)
        print(f"{name:22}{dense * 1000:9.1f}{fast * 1000:9.2f}{dense / fast:8.0f}{target or '':>8}")


if __name__ == "__main__":
    main()
