"""Score every cohort with its ensembles, as jobs."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from engine.config import Settings
from engine.graph.phkg import Examples
from engine.inference.ensemble import ROWS_A_CHUNK, Ensemble, chunks
from engine.inference.scoring import Assessment, score
from engine.jobs.devices import choose_hardware, gpus
from engine.jobs.pool import run_jobs, workers
from engine.models import uses_gpu
from engine.study.prepared import Prepared
from engine.study.reader import Study

Key = tuple[str, str]
"""A task and a model."""
_PASSES_FOR_PROCESSES = 1_000_000
"""Less scoring goes to threads, which release the GIL for most of it and need not import torch again."""


def has_network(ensemble: Ensemble) -> bool:
    return any(uses_gpu(part.name) for part in ensemble.parts)


def scoring_passes(ensemble: Ensemble, rows: int) -> int:
    """The work of scoring, for `choose_hardware`, which counts in passes of training. A member that only reads a row
    does about a fifth of one, unless it has thousands of outputs."""
    reads = rows * sum(len(part.states) for part in ensemble.parts)
    return reads // 5 if ensemble.shape.outputs == 1 or ensemble.shape.intervals else reads


def _logits(ensemble: Ensemble, examples: Examples, device: str) -> np.ndarray:
    return ensemble.on(device).logits(examples)


def _predict_in_spans(
    networks: dict[Key, Ensemble], examples: dict[str, Examples], settings: Settings, threaded: bool
) -> dict[Key, list[np.ndarray]]:
    """The logits of those networks whose rows are more than one worker's share, computed a span of rows a job."""
    share = sum(len(examples[task]) for task, _ in networks) / workers(settings)
    size = ROWS_A_CHUNK * max(1, math.ceil(share / ROWS_A_CHUNK))  # whole chunks, so that no logit depends on it
    spans = {key: chunks(len(examples[key[0]]), size) for key in networks if len(examples[key[0]]) > size}
    jobs = {
        (key, span.start): partial(_logits, networks[key], examples[key[0]].take(span))
        for key in spans
        for span in spans[key]
    }
    logits = dict(run_jobs(jobs, settings, "Predicting", threaded=threaded))
    return {key: [np.concatenate([logits.pop((key, span.start)) for span in spans[key]])] for key in spans}


def score_cohorts(prepared: Prepared, ensembles: dict[Key, Ensemble], origin: Study | None) -> dict[Key, Assessment]:
    """Return each ensemble's assessment, for each name of `prepared.judged`. `origin` is the trained study, when the
    patients are new."""
    cohorts, examples = {cohort.task.name: cohort for cohort in prepared.cohorts}, prepared.built.examples
    # Logits are passed on between jobs, except those of the next stay's codes, which are too many to keep.
    unranked = {key: ensemble for key, ensemble in ensembles.items() if not cohorts[key[0]].task.ranked}
    parts = {key: [(key[0], part.name) for part in ensemble.parts] for key, ensemble in unranked.items()}
    blends = [key for key in unranked if len(parts[key]) > 1 and unranked.keys() >= set(parts[key])]
    passes = {key: scoring_passes(ensembles[key], len(examples[key[0]])) for key in ensembles if key not in blends}
    settings = choose_hardware(prepared.settings, sum(passes.values()))
    needs_processes = prepared.settings.jobs or settings.scheduler or gpus(settings)
    if threaded := not needs_processes and sum(passes.values()) < _PASSES_FOR_PROCESSES:
        settings = settings.model_copy(update={"jobs": None})

    def assess(keys: list[Key], known_logits: dict[Key, list[np.ndarray]], description: str) -> dict[Key, Assessment]:
        jobs = dict[Key, Callable[[str], Assessment]]()
        for task, model in keys:
            trained = [origin.model(name, model) for name in origin.up_to(task)] if origin else None
            ensemble, logits = ensembles[task, model], known_logits.get((task, model))
            jobs[task, model] = partial(score, ensemble, cohorts[task], examples[task], trained, known=logits)
        cpu_only = {key for key in keys if key in known_logits or not has_network(ensembles[key])}
        return dict(run_jobs(jobs, settings, description, cpu_only, threaded=threaded))

    networks = {key: ensemble for key, ensemble in unranked.items() if len(parts[key]) == 1 and has_network(ensemble)}
    longest_first = sorted(passes, key=lambda key: (not has_network(ensembles[key]), -passes[key]))
    scored = assess(longest_first, _predict_in_spans(networks, examples, settings, threaded), "Scoring")
    scored |= assess(blends, {key: [scored[part].member_logits for part in parts[key]] for key in blends}, "Blending")
    return {
        (name, model): scored[task, model].by_horizon[number]
        for task, cohort in cohorts.items()
        for number, name in enumerate(cohort.task.horizon_names.values() or [task])
        for model in cohort.task.models
        if (task, model) in ensembles
    }
