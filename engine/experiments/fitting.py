"""One run of a search or an ablation. It keeps a fit's scores and discards its weights."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from engine.config import Settings
from engine.errors import HeartGraphError, TrainingError
from engine.evaluation.metrics import auprc, auroc
from engine.evaluation.ranking import CodeTally, top_codes
from engine.experiments.runs import Run
from engine.experiments.statistics import mean_noise, score_noise
from engine.graph.phkg import Examples
from engine.inference.ensemble import chunks
from engine.jobs.costs import Size, fitting_cost, placed, uses_card
from engine.jobs.pool import run_jobs
from engine.models import new_model
from engine.models.contract import Model, Shape
from engine.models.lanes import RecordingError
from engine.study.parameters import count_parameters

_DIGITS = 5
_ROWS_A_BATCH = 4096

Measured = tuple[dict[str, float], float | None]
"""Some fields of a `Run`, and the standard error of its score."""


@dataclass(frozen=True)
class Fit:
    """One model to train. Its `Run` has the same `candidate` and `step`."""

    candidate: int
    step: int
    model: str
    settings: Settings
    ranked: bool
    """Whether the outputs are the next stay's codes."""
    seed: int
    noise: bool
    """Whether to estimate the score's standard error, which can take longer than a brief fit."""


def _predictions(model: Model, examples: Examples) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Labels and logits, [rows, outputs], some rows at a time."""
    for part in map(examples.take, chunks(len(examples), _ROWS_A_BATCH)):
        if not np.isfinite(logits := model.logits(model.prepare(part))).all():
            raise TrainingError("The model's output stopped being a number. Lower learning_rate.")
        yield part.labels.toarray(), logits


def _areas(model: Model, examples: Examples, noise: bool) -> Measured:
    """Pooled over the outputs."""
    labels, logits = (np.concatenate(parts).ravel() for parts in zip(*_predictions(model, examples), strict=True))
    error = score_noise(labels, logits, examples.patients.repeat(model.shape.outputs)) if noise else None
    return {"auroc": auroc(labels, logits), "auprc": auprc(labels, logits)}, error


def _recall(model: Model, examples: Examples, noise: bool) -> Measured:
    tally, hits = CodeTally(model.shape.outputs), []
    for labels, logits in _predictions(model, examples):
        tally.add(logits, labels, np.count_nonzero(labels, axis=1))
        hits.append(np.take_along_axis(labels, top_codes(logits, 10), axis=1).sum(axis=1))
    coded = (counts := np.asarray(examples.labels.sum(axis=1))) > 0
    recalls = np.concatenate(hits)[coded] / counts[coded]
    error = mean_noise(recalls, examples.patients[coded]) if noise else None
    return {"recall_10": recalls.mean(), "oracle_f1": tally.oracle_f1()}, error


def _run(fit: Fit, train: Examples, tuning: Examples, scored: Examples | None, device: str) -> Run:
    model = new_model(fit.model, fit.settings, Shape.of(train), device)
    started = time.perf_counter()
    epochs = model.fit(train, tuning, fit.seed)
    seconds = time.perf_counter() - started
    areas = np.array([(epoch.tuning_auroc, epoch.tuning_auprc) for epoch in epochs]).reshape(-1, 2)
    curve = [] if fit.ranked or np.isnan(areas).any() else areas.mean(axis=1).round(_DIGITS).tolist()
    if scored is None and curve:
        figures = dict(zip(("auroc", "auprc"), areas[areas.mean(axis=1).argmax()], strict=True))
        noise = _areas(model, tuning, True)[1] if fit.noise else None
    else:
        figures, noise = (_recall if fit.ranked else _areas)(model, tuning if scored is None else scored, fit.noise)
    return Run(
        candidate=fit.candidate,
        step=fit.step,
        seconds=round(seconds, 3),
        epochs=len(epochs),
        parameters=count_parameters(model.state()),
        noise=noise,
        curve=curve,
    ).model_copy(update={name: round(float(value), _DIGITS) for name, value in figures.items()})


def run_fit(fit: Fit, train: Examples, tuning: Examples, scored: Examples | None, device: str) -> Run:
    """Score the fitted model on `scored`, or without that on `tuning`. There a network with a curve of AUROC and AUPRC
    is scored at its best epoch, which is the SeqGNN paper's MMA."""
    started = time.perf_counter()
    try:
        return _run(fit, train, tuning, scored, device)
    except RecordingError:
        raise  # the card's failure and not the configuration's, so the job is run again
    except Exception as error:  # one configuration's failure is a result, and the others go on
        # Only our own messages are known to hold no patient's values and no paths.
        failure = str(error) if isinstance(error, HeartGraphError) else f"Training ended in {type(error).__name__}."
        seconds = round(time.perf_counter() - started, 3)
        return Run(candidate=fit.candidate, step=fit.step, seconds=seconds, failure=failure)


def run_missing(
    jobs: Sequence[tuple[Fit, Callable[[str], Run]]], done: Iterable[Run], train: Examples, title: str
) -> Iterator[Run]:
    """The longest first. The device is chosen for all the fits, done or not, so that a resumed run chooses alike."""
    if not jobs:
        return
    size, first, finished = Size.of(train), jobs[0][0], {(run.candidate, run.step) for run in done}
    costs = [fitting_cost(fit.model, fit.settings, size) for fit, _ in jobs]
    ordered = (jobs[n] for n in sorted(range(len(jobs)), key=lambda n: -costs[n].on_core))
    missing = {key: job for fit, job in ordered if (key := (fit.candidate, fit.step)) not in finished}
    for _, run in run_jobs(missing, placed(first.settings, costs), title, () if uses_card(first.model) else missing):
        yield run
