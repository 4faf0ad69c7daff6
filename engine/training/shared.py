"""Batches that an ensemble's members share on a card, where making them takes longer than learning from them."""

import math
from dataclasses import dataclass, field

import numpy as np

from engine.graph.phkg import Examples
from engine.models.contract import MemberSplit
from engine.models.neural import LabelledBatch, NeuralModel


@dataclass(frozen=True)
class SharedBatches:
    """Each fold is dealt by itself, so members that learn from the same rows of it get the same batches.

    What a member gets depends on its own rows alone, and not on who asked before.
    """

    examples: Examples
    _dealt: dict[tuple[bytes, int], list[LabelledBatch]] = field(default_factory=dict)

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
            if (key := (rows.tobytes(), count)) not in self._dealt:
                size = math.ceil(patients / count)
                self._dealt[key] = model.labelled_batches(self.examples.take(rows), size, model.settings.seed)
            batches += self._dealt[key]
        return batches
