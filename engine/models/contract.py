"""What every model provides, and so what ensembles, calibration, search and prediction rely on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from engine.config import Settings
from engine.graph.phkg import Examples

State = dict[str, np.ndarray]
"""All that fitting learned, as plain arrays. It names concepts by token, never by their row in one graph."""


@dataclass(frozen=True)
class Shape:
    """The sizes that a model's weights depend on."""

    tokens: int
    text_width: int
    outputs: int

    @classmethod
    def of(cls, examples: Examples) -> Self:
        concepts = examples.graph.concepts
        return cls(concepts.token_count, concepts.text.shape[1], examples.labels.shape[1])


@dataclass(frozen=True)
class Epoch:
    """One point of a learning curve. Tuning scores are NaN where they cannot be computed."""

    train_loss: float
    tuning_loss: float
    tuning_auroc: float
    tuning_auprc: float
    seconds: float


class Model(ABC):
    """One member. A row's logits depend on that row's sequence of snapshots and on nothing else."""

    ensemble: ClassVar[bool] = False
    """Whether seeds matter enough to train several members."""

    def __init__(self, settings: Settings, shape: Shape, device: str = "cpu") -> None:
        self.settings, self.shape, self.device = settings, shape, device

    @abstractmethod
    def fit(self, train: Examples, tuning: Examples, seed: int) -> list[Epoch]:
        """Learn from `train` and choose on `tuning`. Either may have one class, and `tuning` may be empty."""

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def restore(self, state: State) -> None: ...

    def prepare(self, examples: Examples) -> Any:
        """The inputs to `logits`, made once for all the members of an ensemble."""
        return examples

    @abstractmethod
    def logits(self, prepared: Any) -> np.ndarray:
        """[rows, outputs], finite and uncalibrated."""


class Baseline(Model):
    """A model that is fitted once and whose state is simply its `learned` arrays."""

    learned: State

    @abstractmethod
    def learn(self, train: Examples, tuning: Examples, seed: int) -> State: ...

    def fit(self, train: Examples, tuning: Examples, seed: int) -> list[Epoch]:
        self.restore(self.learn(train, tuning, seed))
        return []

    def state(self) -> State:
        return self.learned

    def restore(self, state: State) -> None:
        self.learned = state
