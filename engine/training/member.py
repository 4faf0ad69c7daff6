"""Fit one member."""

import time
from dataclasses import astuple, fields, replace

import numpy as np
import pandas as pd

from engine.cohort.rows import Cohort
from engine.cohort.tasks import Task
from engine.config import ModelName, Settings
from engine.graph.phkg import Examples
from engine.models import model_class
from engine.models.contract import Epoch, Shape
from engine.study.members import Member


def task_settings(settings: Settings, task: Task) -> Settings:
    """The settings for one task, with its preset applied."""
    return settings.with_preset(settings.preset or task.preset)


def member_seeds(settings: Settings, model: ModelName) -> list[int]:
    count = settings.members if model_class(model).ensemble else 1
    seeds: list[int] = np.random.SeedSequence(settings.seed).generate_state(count).tolist()
    return seeds


def learning_rows(cohort: Cohort, examples: Examples) -> tuple[Examples, Examples]:
    """The training and the tuning examples. No other label reaches a model."""
    train, tuning = (examples.take(cohort.rows_in(split)) for split in ("train", "tuning"))
    return train, tuning


def _bootstrap(examples: Examples, seed: int) -> Examples:
    """Draw patients with replacement. A patient drawn twice counts twice."""
    ids, patient = np.unique(examples.patients, return_inverse=True)
    draws = np.bincount(np.random.default_rng(seed).integers(len(ids), size=len(ids)), minlength=len(ids))[patient]
    drawn = np.flatnonzero(draws)
    return replace(examples.take(drawn), weights=(draws[drawn] / draws[drawn].mean()).astype(np.float32))


def fit_member(
    name: ModelName, settings: Settings, train: Examples, tuning: Examples, seed: int, device: str
) -> Member:
    model = model_class(name)(settings, Shape.of(train), device)
    started = time.perf_counter()
    epochs = model.fit(_bootstrap(train, seed) if settings.bootstrap and model.ensemble else train, tuning, seed)
    curve = pd.DataFrame([astuple(epoch) for epoch in epochs], columns=[field.name for field in fields(Epoch)])
    return Member(model.state(), curve, time.perf_counter() - started)
