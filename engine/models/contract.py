"""What every model provides, and so what ensembles, calibration, search and prediction rely on."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from engine.config import Section, Settings
from engine.graph.phkg import Examples
from engine.schema import KINDS, Kind

State = dict[str, np.ndarray]
"""All that fitting learned, as plain arrays. It names concepts by token, never by their row in one graph."""


@dataclass(frozen=True)
class Shape:
    """The sizes that a model's weights depend on."""

    tokens: int
    text_width: int
    outputs: int
    intervals: int = 0
    """Where the outputs are hazards, the number of horizons."""

    @classmethod
    def of(cls, examples: Examples) -> Self:
        concepts, intervals = examples.graph.concepts, len(examples.survival.horizons) if examples.survival else 0
        return cls(concepts.token_count, concepts.text.shape[1], examples.labels.shape[1], intervals)


@dataclass(frozen=True)
class Epoch:
    """One point of a learning curve. Tuning scores are NaN where they cannot be computed."""

    train_loss: float
    tuning_loss: float
    tuning_auroc: float
    tuning_auprc: float
    seconds: float


@dataclass(frozen=True)
class MemberSplit:
    """One member's rows, and its seed."""

    train: np.ndarray
    tuning: np.ndarray
    seed: int
    folds: np.ndarray | None = None
    """[examples]: the fold of every row, the member's or not."""


class Model(ABC):
    """One member. A row's logits depend on that row's sequence of snapshots and on nothing else."""

    ensemble: ClassVar[bool] = False
    """Whether seeds matter. Then members are fitted apart, and there are several even under fixed splits."""
    prepares_alike: ClassVar[bool] = False
    """Whether `prepare` uses nothing that was learnt, so that one member can prepare for the whole ensemble."""
    population_only: ClassVar[bool] = False
    """Whether it learns from the population alone, even where the other models learn from every adult."""
    reads: ClassVar[tuple[Kind, ...]] = KINDS
    """The kinds of concept that can change its logits. Explanations try no others."""

    def __init__(self, settings: Settings, shape: Shape, device: str = "cpu", own: Section | None = None) -> None:
        self.settings, self.shape, self.device = settings, shape, device
        self.own: Any = own
        """The model's table of the configuration, as the class that it declared."""
        self.spare_cores = 1
        """How many members `fit_each` may work on at once. No result may depend on it."""

    @abstractmethod
    def fit(self, train: Examples, tuning: Examples, seed: int) -> list[Epoch]:
        """Fit on `train`, validate on `tuning`, and return the learning curve. Either may have one class, and
        `tuning` may be empty."""

    def fit_each(self, examples: Examples, splits: Sequence[MemberSplit]) -> Iterator[list[Epoch]]:
        """Fit each member in turn, and yield its curve while `state` is that member's.

        Override it to share work, but let no member learn or choose by a label outside its own rows.
        """
        for split in splits:
            yield self.fit(examples.take(split.train), examples.take(split.tuning), split.seed)

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def restore(self, state: State) -> None: ...

    def prepare(self, examples: Examples) -> Any:
        """Return the input to `logits` for these rows, such as a batch."""
        return examples

    @abstractmethod
    def logits(self, prepared: Any) -> np.ndarray:
        """[rows, outputs], finite and uncalibrated."""


class Baseline(Model):
    """A model whose state is simply its `learned` arrays."""

    learned: State

    @abstractmethod
    def learn(self, train: Examples, tuning: Examples, seed: int) -> State:
        """Return all that is learnt from `train`, as a dictionary of arrays. `logits` finds it in `self.learned`."""

    def fit(self, train: Examples, tuning: Examples, seed: int) -> list[Epoch]:
        self.restore(self.learn(train, tuning, seed))
        return []

    def state(self) -> State:
        return self.learned

    def restore(self, state: State) -> None:
        self.learned = state
