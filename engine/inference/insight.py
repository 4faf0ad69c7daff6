"""What a new study stores about each binary task's lead model: some rows' drivers, and every row's embedding."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from engine.evaluation.calibration import Calibrator
from engine.graph.phkg import Examples
from engine.inference.ensemble import Ensemble, EnsemblePart, chunks
from engine.inference.explain import measure_drivers
from engine.jobs.pool import run_jobs
from engine.models import model_class
from engine.models.contract import Shape
from engine.models.neural import NeuralModel
from engine.study.draft import Draft
from engine.study.prepared import Prepared
from engine.study.reader import Study

MAP_ROWS = 600
"""How many held-out rows the embedding map draws."""
_EXPLAINED_ROWS_A_JOB = 128
"""It does not depend on the number of workers, so neither do the results."""


def _quantised(vectors: np.ndarray) -> np.ndarray:
    """The vectors in eight bits an entry, which is plenty since only their directions are used."""
    scaled: np.ndarray = vectors * 127 / np.abs(vectors).max(axis=1, keepdims=True, initial=1e-12)
    return scaled.round().astype(np.int8)


def _embeddings(network: EnsemblePart, examples: Examples, held_out: np.ndarray, device: str) -> dict[str, np.ndarray]:
    """The arrays of `Study.embeddings`. Members' spaces are unrelated, so the first member stands for all."""
    member = network.member(0, Shape.of(examples), device)
    assert isinstance(member, NeuralModel)
    parts = [member.embeddings(member.prepare(examples.take(rows))) for rows in chunks(len(examples), 4096)]
    trained = _quantised(np.concatenate(parts))
    sample = np.sort(np.random.default_rng(0).permutation(held_out)[:MAP_ROWS])
    untrained = member.embeddings(member.prepare(examples.take(sample)), trained=False) if len(sample) else trained[:0]
    return {"trained": trained, "sample": sample, "untrained": _quantised(untrained.astype(np.float32))}


def _drivers(
    ensemble: Ensemble, examples: Examples, rows: np.ndarray, calibrator: Calibrator, device: str
) -> pd.DataFrame:
    return measure_drivers(ensemble.on(device), examples, rows, calibrator)


def add_insight(
    draft: Draft,
    study: Study,
    prepared: Prepared,
    ensembles: Mapping[tuple[str, str], Ensemble],
    explained_rows: Mapping[str, np.ndarray],
) -> None:
    """Write embeddings and drivers to the draft, of which `study` is what has been written so far.

    `ensembles` is by task and model. `explained_rows` has, for each binary task, the rows whose drivers to store.
    """
    jobs = dict[tuple[str, str, int], Callable[[str], Any]]()
    for task, rows in explained_rows.items():
        lead, examples = ensembles[task, study.task(task).lead], prepared.built.examples[task]
        if networks := [part for part in lead.parts if issubclass(model_class(part.name), NeuralModel)]:
            jobs[task, "embeddings", 0] = partial(_embeddings, networks[0], examples, study.held_out(task))
        for span in chunks(len(rows), _EXPLAINED_ROWS_A_JOB):
            arguments = lead, examples.take(rows[span]).compact(), rows[span], study.model(task).calibrators[0]
            jobs[task, "drivers", span.start] = partial(_drivers, *arguments)
    on_cores = jobs if prepared.settings.device == "auto" else ()  # too little work to start a GPU for
    results = dict(run_jobs(jobs, prepared.settings, "Explaining", on_cores))
    for task in explained_rows:
        if drivers := [results[key] for key in jobs if key[:2] == (task, "drivers")]:
            draft.add_drivers(task, pd.concat(drivers, ignore_index=True))
        if (task, "embeddings", 0) in results:
            draft.add_embeddings(task, results[task, "embeddings", 0])
