"""What the models of a table share: one table for all the members, and one fit for each output."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy import sparse

from engine.graph.phkg import Concepts, Examples
from engine.models.contract import Baseline, Epoch, State, Turn
from engine.models.tables import table


@dataclass(frozen=True)
class Table:
    whole: sparse.csr_array
    _cuts: dict[bytes, sparse.csr_array] = field(default_factory=dict)

    def columns(self, chosen: np.ndarray) -> sparse.csr_array:
        """Members that were fitted together use the same ones, so they are picked once."""
        if (key := chosen.tobytes()) not in self._cuts:
            self._cuts[key] = self.whole[:, chosen]
        return self._cuts[key]


class Tabular(Baseline):
    prepares_alike = True
    exact_values: ClassVar[bool]

    def used_columns(self, x: sparse.csr_array, concepts: Concepts) -> np.ndarray:
        return np.flatnonzero(np.bincount(x.indices))

    @abstractmethod
    def learn_each(self, x: sparse.csr_array, labels: np.ndarray, turns: Sequence[Turn]) -> Iterator[State]:
        """Each member's state, given the used columns of all their rows, and `labels` [outputs, rows]."""

    def _states(self, parts: list[Examples], turns: Sequence[Turn]) -> Iterator[State]:
        x = sparse.vstack([self.prepare(part).whole for part in parts], format="csr")
        labels = sparse.vstack([part.labels for part in parts], format="csr")
        columns = self.used_columns(x, parts[0].graph.concepts)
        return (state | {"columns": columns} for state in self.learn_each(x[:, columns], labels.T.toarray(), turns))

    def learn(self, train: Examples, tuning: Examples, seed: int) -> State:
        turn = Turn(np.arange(len(train)), len(train) + np.arange(len(tuning)), seed)
        return next(self._states([train, tuning], [turn]))

    def fit_each(self, examples: Examples, turns: Sequence[Turn]) -> Iterator[list[Epoch]]:
        for state in self._states([examples], turns):
            self.restore(state)
            yield []

    def prepare(self, examples: Examples) -> Table:
        return Table(table(examples, self.exact_values))


def has_both_outcomes(y: np.ndarray) -> bool:
    return bool(0 < y.sum() < len(y))
