"""What the models of a table share: one table for all the members, and one fit for each output."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
from scipy import sparse

from engine.graph.phkg import Examples
from engine.models.contract import Baseline, Epoch, State, Turn
from engine.models.tables import table


class Tabular(Baseline):
    exact_values: ClassVar[bool]
    fewest_rows: ClassVar[int] = 1
    """Rows in which a column must be filled to be used."""

    @abstractmethod
    def learn_each(self, x: sparse.csr_array, labels: np.ndarray, turns: Sequence[Turn]) -> Iterator[State]:
        """Each member's state, given the used columns of all their rows, and `labels` [outputs, rows]."""

    def _states(self, x: sparse.csr_array, labels: sparse.csr_array, turns: Sequence[Turn]) -> Iterator[State]:
        columns = np.flatnonzero(np.bincount(x.indices) >= self.fewest_rows)
        return (state | {"columns": columns} for state in self.learn_each(x[:, columns], labels.T.toarray(), turns))

    def learn(self, train: Examples, tuning: Examples, seed: int) -> State:
        x = sparse.vstack([self.prepare(train), self.prepare(tuning)], format="csr")
        turn = Turn(np.arange(len(train)), len(train) + np.arange(len(tuning)), seed)
        return next(self._states(x, sparse.vstack([train.labels, tuning.labels], format="csr"), [turn]))

    def fit_each(self, examples: Examples, turns: Sequence[Turn]) -> Iterator[list[Epoch]]:
        for state in self._states(self.prepare(examples), examples.labels, turns):
            self.restore(state)
            yield []

    def prepare(self, examples: Examples) -> sparse.csr_array:
        return table(examples, self.exact_values)


def has_both_outcomes(y: np.ndarray) -> bool:
    return bool(0 < y.sum() < len(y))
