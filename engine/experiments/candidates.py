"""Fit and score the candidates of a search or an ablation, each as an ensemble of one member. Only scores are kept."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from engine.config import Settings
from engine.errors import HeartGraphError
from engine.evaluation.metrics import auprc, auroc
from engine.evaluation.ranking import CodeTally, top_codes
from engine.experiments.runs import Run
from engine.experiments.statistics import mean_noise, score_noise
from engine.graph.phkg import Examples
from engine.inference.ensemble import Ensemble, EnsemblePart, RestoredEnsemble
from engine.jobs.devices import choose_hardware, is_out_of_gpu_memory
from engine.models import uses_gpu
from engine.models.contract import Shape
from engine.training.cuda_graphs import CaptureError, run_fitting_jobs
from engine.training.members import fit_member, fitting_passes

_DIGITS = 5

Metrics = tuple[dict[str, float], float | None]
"""Some fields of a `Run`, and the standard error of its score."""


@dataclass(frozen=True)
class Candidate:
    """One model to train. Its `Run` has this `number` as its `candidate`, and the same `step`."""

    number: int
    step: int
    model: str
    settings: Settings
    ranked: bool
    """Whether the outputs are the next stay's codes."""
    seed: int
    noise: bool
    """Whether to estimate the score's standard error, which can take longer than a brief fit."""


def _areas(restored: RestoredEnsemble, examples: Examples, noise: bool) -> Metrics:
    """AUROC and AUPRC, pooled over the outputs. For hazards those are the intervals that each patient entered."""
    labels, member = examples.labels.toarray(), restored.parts[0][0]
    logits = member.logits(member.prepare(examples)) if examples.survival else restored.logits(examples)[:, 0]
    observed = np.nonzero(examples.observed)
    labels, logits = labels[observed], logits[observed]
    error = score_noise(labels, logits, examples.patients[observed[0]]) if noise else None
    return {"auroc": auroc(labels, logits), "auprc": auprc(labels, logits)}, error


def _recall(restored: RestoredEnsemble, examples: Examples, noise: bool) -> Metrics:
    tally, recalls, patients = CodeTally(restored.outputs), [], []
    for rows, chunk in restored.chunked(examples):
        labels, logits = examples.labels[rows].toarray(), chunk.members[:, 0]
        counts, hits = np.count_nonzero(labels, axis=1), np.take_along_axis(labels, top_codes(logits, 10), 1).sum(1)
        tally.add(logits, labels, counts)
        recalls.extend(hits[counts > 0] / counts[counts > 0])
        patients.extend(examples.patients[rows][counts > 0])
    error = mean_noise(recalls, patients) if noise else None
    return {"recall_10": np.mean(recalls), "oracle_f1": tally.oracle_f1()}, error


def run_candidate(
    candidate: Candidate, train: Examples, tuning: Examples, scored: Examples | None, device: str, capture: bool
) -> Run:
    """Fit the candidate, and score it on `scored`, or without that on `tuning`. There a network with a curve of AUROC
    and AUPRC is scored at its best epoch, which is the SeqGNN paper's MMA."""
    model, settings, started = candidate.model, candidate.settings, time.perf_counter()
    run = Run(candidate=candidate.number, step=candidate.step, seconds=0)
    try:
        member = fit_member(model, settings, train, tuning, candidate.seed, device, capture)
        ensemble = Ensemble(Shape.of(train), [EnsemblePart(model, settings, [member.state])])
        areas = member.curve[["tuning_auroc", "tuning_auprc"]].to_numpy(float)
        curve = [] if candidate.ranked or np.isnan(areas).any() else areas.mean(axis=1).round(_DIGITS).tolist()
        if scored is None and curve:
            metrics = dict(zip(("auroc", "auprc"), areas[areas.mean(axis=1).argmax()], strict=True))
            noise = _areas(ensemble.on(device), tuning, True)[1] if candidate.noise else None
        else:
            measure = _recall if candidate.ranked else _areas
            metrics, noise = measure(ensemble.on(device), tuning if scored is None else scored, candidate.noise)
    except Exception as error:  # one configuration's failure is a result, and the others go on
        if isinstance(error, CaptureError | torch.AcceleratorError) or is_out_of_gpu_memory(error):
            raise  # the GPU's failure, which says nothing of the configuration
        # Only our own messages are known to hold no patient's values and no paths.
        failure = str(error) if isinstance(error, HeartGraphError) else f"Training ended in {type(error).__name__}."
        return run.model_copy(update={"seconds": round(time.perf_counter() - started, 3), "failure": failure})
    rounded = {name: round(float(value), _DIGITS) for name, value in metrics.items()}
    fit = {"seconds": round(member.seconds, 3), "epochs": len(member.curve), "parameters": ensemble.parameters}
    return run.model_copy(update=rounded | fit | {"noise": noise, "curve": curve})


def run_missing(
    jobs: Sequence[tuple[Candidate, Callable[..., Run]]], done: Iterable[Run], train: Examples, title: str
) -> Iterator[Run]:
    """Run the jobs that are not `done`. All of them count towards the choice of device, so a resumed run keeps it."""
    if not jobs:
        return
    first, finished = jobs[0][0], {(run.candidate, run.step) for run in done}
    missing = {key: job for candidate, job in jobs if (key := (candidate.number, candidate.step)) not in finished}
    settings = choose_hardware(first.settings, len(jobs) * fitting_passes(first.model, first.settings, len(train)))
    for _, run in run_fitting_jobs(missing, settings, title, () if uses_gpu(first.model) else missing):
        yield run
