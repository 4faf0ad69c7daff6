"""What the author of a model needs: see `docs/reference/plugins.md`. Importing this does not import torch."""

from typing import Any

from engine.config import FitSettings, Section
from engine.config.registry import Declaration, register
from engine.graph.phkg import Examples
from engine.models.contract import Baseline, Model, Shape, State

__all__ = [
    "Baseline",
    "Declaration",
    "Examples",
    "FitSettings",
    "Model",
    "Section",
    "Shape",
    "State",
    "check_model",
    "register",
]


def check_model(name: str, **options: Any) -> None:
    """Put a model through the suite that HeartGraph's own pass, on simulated patients, offline.

    `options` are settings, as `train` takes them. An `AssertionError` names each check that fails.
    """
    from engine.plugins.checks import failures

    if failed := failures(name, options):
        raise AssertionError(f"The model {name} fails these checks:\n" + "\n".join(failed))
