"""Fit an ensemble's members. Studies, searches, ablations and `check_model` all come through here."""

import math
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, fields, replace
from functools import partial

import numpy as np
import pandas as pd

from engine.cohort.folds import FOLDS, cross_fitted, member_rows
from engine.cohort.rows import Cohort
from engine.cohort.splits import fixed_splits
from engine.config import Settings
from engine.config.registry import model_settings, table_of
from engine.config.tasks import Task
from engine.graph.phkg import Examples
from engine.models import model_class, new_model, uses_gpu
from engine.models.contract import Epoch, MemberSplit, Model, Shape
from engine.models.neural import LabelledBatch, NeuralModel
from engine.study.members import Member
from engine.training.loop import FitSpec, fit_together

_USUAL_EPOCHS = 7


def task_settings(settings: Settings, task: Task, model: str = "seqgnn") -> Settings:
    """The settings with one model's table as that task uses it."""
    return settings.model_copy(update={table_of(model): model_settings(model, settings, task)})


def fitting_passes(model: str, settings: Settings, rows: int) -> int:
    """About how many times fitting one member reads a row, for `choose_hardware`."""
    return rows * min(settings.epochs, _USUAL_EPOCHS) if uses_gpu(model) else rows


def can_capture(model: str) -> bool:
    """Whether a GPU can train the model's members together, from CUDA graphs."""
    kind = model_class(model)
    return issubclass(kind, NeuralModel) and kind.recordable


def _seeds(settings: Settings) -> list[int]:
    seeds: list[int] = np.random.SeedSequence(settings.seed).generate_state(settings.members).tolist()
    return seeds


def member_seeds(settings: Settings, model: str) -> list[int]:
    """Return a seed for each member. Without cross-fitting only seeds tell members apart, so a baseline has one."""
    return _seeds(settings)[: 1 if fixed_splits(settings) and not model_class(model).ensemble else None]


def member_examples(cohort: Cohort, examples: Examples) -> tuple[Examples, Examples]:
    """The first member's training and tuning examples. No other label reaches it."""
    train, tuning = map(examples.take, member_rows(cohort.rows, 0))
    return train, tuning


def member_splits(cohort: Cohort, examples: Examples, settings: Settings) -> tuple[Examples, list[MemberSplit]]:
    """Return the examples that any member trains or stops early on, and each member's rows among those."""
    cohort_rows = [member_rows(cohort.rows, member) for member in range(min(settings.members, FOLDS))]
    used = np.unique(np.concatenate([rows for pair in cohort_rows for rows in pair]))
    positions = [(np.searchsorted(used, train), np.searchsorted(used, tuning)) for train, tuning in cohort_rows]
    folds = cohort.rows["fold"].to_numpy()[used] if cross_fitted(cohort.rows) else np.zeros(len(used), int)
    splits = [MemberSplit(*positions[member % FOLDS], seed, folds) for member, seed in enumerate(_seeds(settings))]
    return examples.take(used), splits


def _bootstrap(examples: Examples, seed: int) -> Examples:
    """Draw patients with replacement. A patient drawn twice counts twice."""
    ids, patient = np.unique(examples.patients, return_inverse=True)
    draws = np.bincount(np.random.default_rng(seed).integers(len(ids), size=len(ids)), minlength=len(ids))[patient]
    drawn = np.flatnonzero(draws)
    return replace(examples.take(drawn), weights=(draws[drawn] / draws[drawn].mean()).astype(np.float32))


def _member(model: Model, epochs: list[Epoch], seconds: float) -> Member:
    curve = pd.DataFrame([astuple(epoch) for epoch in epochs], columns=[column.name for column in fields(Epoch)])
    state = {name: np.array(array, order="C") for name, array in model.state().items()}
    return Member(state, curve, seconds)


def _train_alone(model: NeuralModel, train: Examples, tuning: Examples, seed: int, capture: bool) -> list[Epoch]:
    return fit_together([FitSpec(model, train, tuning, seed)], capture)[0]


def trainable_model(name: str, settings: Settings, shape: Shape, device: str = "cpu", capture: bool = False) -> Model:
    """A new model that is ready to `fit`, for which a network needs the training loop."""
    model = new_model(name, settings, shape, device)
    if isinstance(model, NeuralModel):
        model.training_loop = partial(_train_alone, capture=capture)
    return model


def fit_member(
    name: str, settings: Settings, train: Examples, tuning: Examples, seed: int, device: str, capture: bool = False
) -> Member:
    model, started = trainable_model(name, settings, Shape.of(train), device, capture), time.perf_counter()
    train = _bootstrap(train, seed) if settings.bootstrap and model.ensemble else train
    epochs = model.fit(train, tuning, seed)
    return _member(model, epochs, time.perf_counter() - started)


@dataclass(frozen=True)
class SharedBatches:
    """Batches that an ensemble's members share on a GPU, where making them takes longer than learning from them.

    Each fold is batched by itself, so members that learn from the same rows of it get the same batches. What a member
    gets depends on its own rows alone, and not on who asked before.
    """

    examples: Examples
    _made: dict[tuple[bytes, int], list[LabelledBatch]] = field(default_factory=dict)

    def _patients(self, rows: np.ndarray) -> int:
        return len(np.unique(self.examples.patients[rows]))

    def of(self, split: MemberSplit, model: NeuralModel, patients_a_batch: int) -> list[LabelledBatch]:
        assert split.folds is not None
        folds, batches = split.folds[split.train], []
        parts = [split.train[folds == fold] for fold in np.unique(folds)]
        if self._patients(split.train) < patients_a_batch * len(parts):  # a fold is too small to fill a batch
            parts = [split.train]
        for rows in parts:
            patients = self._patients(rows)
            count = math.ceil(patients / patients_a_batch / 1.1)  # a few patients over do not make another batch
            if (key := (rows.tobytes(), count)) not in self._made:
                size = math.ceil(patients / count)
                self._made[key] = model.labelled_batches(self.examples.take(rows), size, model.settings.seed)
            batches += self._made[key]
        return batches


def fit_side_by_side(
    name: str, settings: Settings, examples: Examples, splits: Sequence[MemberSplit], device: str, capture: bool
) -> list[Member]:
    """Fit the members of a model that `can_capture` together, and divide the fitting time evenly among them."""
    started, shared, specs = time.perf_counter(), SharedBatches(examples), []
    for split in splits:
        model, train = new_model(name, settings, Shape.of(examples), device), examples.take(split.train)
        assert isinstance(model, NeuralModel)
        batches = partial(shared.of, split) if model.prepares_alike and not settings.bootstrap else None
        train = _bootstrap(train, split.seed) if settings.bootstrap else train
        specs.append(FitSpec(model, train, examples.take(split.tuning), split.seed, batches))
    curves = fit_together(specs, capture)
    seconds = (time.perf_counter() - started) / len(splits)
    return [_member(spec.model, curve, seconds) for spec, curve in zip(specs, curves, strict=True)]


def fit_members(
    name: str,
    settings: Settings,
    examples: Examples,
    splits: Sequence[MemberSplit],
    device: str,
    cores: int = 1,
    capture: bool = False,
) -> list[Member]:
    """Fit several members in one job, so that they can share work."""
    if device != "cpu" and can_capture(name):
        return fit_side_by_side(name, settings, examples, splits, device, capture)
    if model_class(name).ensemble:
        return [
            fit_member(name, settings, examples.take(split.train), examples.take(split.tuning), split.seed, device)
            for split in splits
        ]
    model, started, members = trainable_model(name, settings, Shape.of(examples), device), time.perf_counter(), []
    model.spare_cores = cores
    for epochs in model.fit_each(examples, splits):
        members.append(_member(model, epochs, time.perf_counter() - started))
        started = time.perf_counter()
    return members
