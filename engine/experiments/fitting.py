"""One run of a search or an ablation. It keeps a fit's scores and discards its weights."""

import time
from dataclasses import dataclass

import numpy as np

from engine.config import Settings
from engine.errors import HeartGraphError, TrainingError
from engine.evaluation.metrics import auprc, auroc
from engine.experiments.runs import Run
from engine.experiments.statistics import score_noise
from engine.graph.phkg import Examples
from engine.models.contract import Shape
from engine.models.seqgnn import SeqGNN

_DIGITS = 5
_ROWS_A_BATCH = 4096


@dataclass(frozen=True)
class Fit:
    """One network to train. Its `Run` has the same `candidate` and `step`."""

    candidate: int
    step: int
    settings: Settings
    seed: int
    noise: bool
    """Whether to estimate the score's standard error, which can take longer than a brief fit."""


def _predictions(model: SeqGNN, examples: Examples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, logits and patients, pooled over the outputs."""
    parts = (examples.take(slice(start, start + _ROWS_A_BATCH)) for start in range(0, len(examples), _ROWS_A_BATCH))
    logits = np.concatenate([model.logits(model.prepare(part)) for part in parts])
    if not np.isfinite(logits).all():
        raise TrainingError("The network's output stopped being a number. Lower learning_rate.")
    return examples.labels.toarray().ravel(), logits.ravel(), examples.patients.repeat(logits.shape[1])


def _run(fit: Fit, train: Examples, tuning: Examples, scored: Examples | None, device: str) -> Run:
    model = SeqGNN(fit.settings, Shape.of(train), device)
    started = time.perf_counter()
    epochs = model.fit(train, tuning, fit.seed)
    seconds = time.perf_counter() - started
    areas = np.array([(epoch.tuning_auroc, epoch.tuning_auprc) for epoch in epochs])
    kept, noise = areas[areas.mean(axis=1).argmax()], None
    if scored is not None or fit.noise:
        labels, logits, patients = _predictions(model, tuning if scored is None else scored)
        kept = kept if scored is None else np.array([auroc(labels, logits), auprc(labels, logits)])
        noise = score_noise(labels, logits, patients) if fit.noise else None
    return Run(
        candidate=fit.candidate,
        step=fit.step,
        seconds=round(seconds, 3),
        auroc=round(kept[0], _DIGITS),
        auprc=round(kept[1], _DIGITS),
        noise=noise,
        curve=areas.mean(axis=1).round(_DIGITS).tolist(),
    )


def run_fit(fit: Fit, train: Examples, tuning: Examples, scored: Examples | None, device: str) -> Run:
    """Score the fitted network on `scored`, or without that, its best epoch on `tuning`, which is the paper's MMA."""
    started = time.perf_counter()
    try:
        return _run(fit, train, tuning, scored, device)
    except Exception as error:  # one configuration's failure is a result, and the others go on
        # Only our own messages are known to hold no patient's values and no paths.
        failure = str(error) if isinstance(error, HeartGraphError) else f"Training ended in {type(error).__name__}."
        seconds = round(time.perf_counter() - started, 3)
        return Run(candidate=fit.candidate, step=fit.step, seconds=seconds, failure=failure)
