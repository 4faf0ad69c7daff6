"""Fit members."""

import time
from collections.abc import Sequence
from dataclasses import astuple, fields, replace
from functools import partial

import numpy as np
import pandas as pd

from engine.cohort.folds import FOLDS, cross_fitted, member_rows
from engine.cohort.rows import Cohort
from engine.cohort.splits import fixed_splits
from engine.cohort.tasks import Task
from engine.config import Settings
from engine.config.registry import model_settings, table_of
from engine.graph.phkg import Examples
from engine.jobs.costs import records
from engine.models import model_class, new_model
from engine.models.contract import Epoch, MemberSplit, Model, Shape
from engine.models.learning import Pupil, fit_together
from engine.models.neural import NeuralModel
from engine.study.members import Member
from engine.training.shared import SharedBatches


def task_settings(settings: Settings, task: Task, model: str = "seqgnn") -> Settings:
    """The settings with one model's table as that task uses it."""
    return settings.model_copy(update={table_of(model): model_settings(model, settings, task)})


def _seeds(settings: Settings) -> list[int]:
    seeds: list[int] = np.random.SeedSequence(settings.seed).generate_state(settings.members).tolist()
    return seeds


def member_seeds(settings: Settings, model: str) -> list[int]:
    """Under fixed splits members differ only by their seeds, so a model that they do not sway has one."""
    return _seeds(settings)[: 1 if fixed_splits(settings) and not model_class(model).ensemble else None]


def member_examples(cohort: Cohort, examples: Examples, member: int = 0) -> tuple[Examples, Examples]:
    """One member's training and tuning examples. No other label reaches it."""
    train, tuning = map(examples.take, member_rows(cohort.rows, member))
    return train, tuning


def member_splits(cohort: Cohort, examples: Examples, settings: Settings) -> tuple[Examples, list[MemberSplit]]:
    """The examples that any member learns from or stops on, and each member's rows among those."""
    own = [member_rows(cohort.rows, member) for member in range(min(settings.members, FOLDS))]
    used = np.unique(np.concatenate([rows for pair in own for rows in pair]))
    places = [(np.searchsorted(used, train), np.searchsorted(used, tuning)) for train, tuning in own]
    folds = cohort.rows["fold"].to_numpy()[used] if cross_fitted(cohort.rows) else np.zeros(len(used), int)
    splits = [MemberSplit(*places[member % FOLDS], seed, folds) for member, seed in enumerate(_seeds(settings))]
    return examples.take(used), splits


def _bootstrap(examples: Examples, seed: int) -> Examples:
    """Draw patients with replacement. A patient drawn twice counts twice."""
    ids, patient = np.unique(examples.patients, return_inverse=True)
    draws = np.bincount(np.random.default_rng(seed).integers(len(ids), size=len(ids)), minlength=len(ids))[patient]
    drawn = np.flatnonzero(draws)
    return replace(examples.take(drawn), weights=(draws[drawn] / draws[drawn].mean()).astype(np.float32))


def _member(model: Model, epochs: list[Epoch], seconds: float) -> Member:
    curve = pd.DataFrame([astuple(epoch) for epoch in epochs], columns=[field.name for field in fields(Epoch)])
    state = {name: np.array(array, order="C") for name, array in model.state().items()}
    return Member(state, curve, seconds)


def fit_member(name: str, settings: Settings, train: Examples, tuning: Examples, seed: int, device: str) -> Member:
    model, started = new_model(name, settings, Shape.of(train), device), time.perf_counter()
    train = _bootstrap(train, seed) if settings.bootstrap and model.ensemble else train
    epochs = model.fit(train, tuning, seed)
    return _member(model, epochs, time.perf_counter() - started)


def fit_side_by_side(
    name: str, settings: Settings, examples: Examples, splits: Sequence[MemberSplit], device: str
) -> list[Member]:
    """For a model that `records`. Members share their batches where they can, and share the time evenly."""
    started, shared, pupils = time.perf_counter(), SharedBatches(examples), []
    for split in splits:
        model, train = new_model(name, settings, Shape.of(examples), device), examples.take(split.train)
        assert isinstance(model, NeuralModel)
        batches = partial(shared.of, split) if model.prepares_alike and not settings.bootstrap else None
        train = _bootstrap(train, split.seed) if settings.bootstrap else train
        pupils.append(Pupil(model, train, examples.take(split.tuning), split.seed, batches))
    curves = fit_together(pupils)
    seconds = (time.perf_counter() - started) / len(splits)
    return [_member(pupil.model, curve, seconds) for pupil, curve in zip(pupils, curves, strict=True)]


def fit_members(
    name: str, settings: Settings, examples: Examples, splits: Sequence[MemberSplit], device: str, cores: int = 1
) -> list[Member]:
    """Several members in one job, so that they can share work."""
    if device != "cpu" and records(name):
        return fit_side_by_side(name, settings, examples, splits, device)
    if model_class(name).ensemble:
        rows = ((examples.take(split.train), examples.take(split.tuning), split.seed) for split in splits)
        return [fit_member(name, settings, *own, device) for own in rows]
    model, started, members = new_model(name, settings, Shape.of(examples), device), time.perf_counter(), []
    model.spare_cores = cores
    for epochs in model.fit_each(examples, splits):
        members.append(_member(model, epochs, time.perf_counter() - started))
        started = time.perf_counter()
    return members
