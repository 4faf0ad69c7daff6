"""What a new study stores about each binary task's lead model: some rows' drivers, every row's embedding, and
the weight of each input."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import get_ident

import numpy as np
import pandas as pd

from engine.analysis import predictors
from engine.graph.phkg import Examples
from engine.inference.cohort_scoring import scoring_passes
from engine.inference.ensemble import Ensemble, EnsemblePart, RestoredEnsemble, chunks
from engine.inference.explain import measure_drivers
from engine.inference.input_effects import input_effects
from engine.inference.stored import lead_calibrators
from engine.jobs.devices import choose_hardware, on_device
from engine.jobs.pool import workers
from engine.models import model_class
from engine.models.contract import Shape
from engine.models.neural import NeuralModel
from engine.progress import with_progress
from engine.study import files
from engine.study.draft import Draft
from engine.study.prepared import Prepared
from engine.study.reader import Study

MAP_ROWS = 600
"""How many held-out rows the embedding map draws."""
_ROWS_A_SPAN = 64
"""How many rows a thread explains at a time. It does not follow the number of threads, so neither do the results."""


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


def add_drivers_and_embeddings(
    draft: Draft,
    study: Study,
    prepared: Prepared,
    ensembles: Mapping[tuple[str, str], Ensemble],
    explained_rows: Mapping[str, np.ndarray],
) -> None:
    """Write embeddings and drivers to the draft, of which `study` is what has been written so far.

    `ensembles` is by task and model. `explained_rows` has, for each binary task, the rows whose drivers to store.
    Those are few, and the models' libraries release the GIL, so threads finish before worker processes would start.
    """
    examples, leads = prepared.built.examples, {task: ensembles[task, study.task(task).lead] for task in explained_rows}
    spans = [(task, rows[span]) for task, rows in explained_rows.items() for span in chunks(len(rows), _ROWS_A_SPAN)]
    variants = {task: examples[task].take(rows).compact().graph.indptr[-1] for task, rows in explained_rows.items()}
    passes = sum(scoring_passes(leads[task], count) for task, count in variants.items())

    @cache
    def restored(task: str, thread: int) -> RestoredEnsemble:
        """Threads share no member, since a model may keep state between calls."""
        return leads[task].on(device)

    def drivers(task: str, rows: np.ndarray) -> list[pd.DataFrame]:
        ensemble = restored(task, get_ident())
        return measure_drivers(ensemble, examples[task].take(rows).compact(), rows, lead_calibrators(study, task))

    # With a Dask scheduler, the device that was asked for is the workers', and need not be on this machine.
    local = prepared.settings.model_copy(update={"device": "cpu"} if prepared.settings.scheduler else {})
    with on_device(choose_hardware(local, passes)) as device, ThreadPoolExecutor(workers(local)) as threads:
        for task, lead in leads.items():
            if networks := [part for part in lead.parts if issubclass(model_class(part.name), NeuralModel)]:
                draft.add_embeddings(task, _embeddings(networks[0], examples[task], study.held_out(task), device))
        tables = list(with_progress(threads.map(lambda span: drivers(*span), spans), "Explaining", len(spans)))
    for task in dict(spans):
        of_task = [table for span, table in zip(spans, tables, strict=True) if span[0] == task]
        for name, of_horizon in zip(study.up_to(task), zip(*of_task, strict=True), strict=True):
            draft.add_drivers(name, pd.concat(of_horizon, ignore_index=True))


def add_predictors(
    draft: Draft, study: Study, prepared: Prepared, ensembles: Mapping[tuple[str, str], Ensemble]
) -> None:
    """Write each task's table of predictors to the draft. Its few thousand trials are too little work for a GPU."""

    inputs_of = {task: predictors.Inputs.of(study, task, prepared.built.examples[task]) for task in study.tasks}

    def tables(task: str) -> dict[str, pd.DataFrame]:
        inputs, effects = inputs_of[task], None
        if (entry := study.task(task)).task.binary:
            effects = input_effects(ensembles[task, entry.lead].on(device), lead_calibrators(study, task), inputs)
        return predictors.predictor_tables(study, task, inputs, effects)

    local = prepared.settings.model_copy(update={"device": "cpu"})
    with on_device(local) as device, ThreadPoolExecutor(workers(local)) as threads:
        for of_task in with_progress(threads.map(tables, study.tasks), "Weighing inputs", len(study.tasks)):
            draft.add_aggregates({files.of_aggregate(predictors.NAME, name): of_task[name] for name in of_task})
