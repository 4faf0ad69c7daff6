"""RETAIN (Choi et al., arXiv:1608.05745): attention over stays and over features, computed in reverse time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from engine.graph.phkg import Examples
from engine.models.batch import Batch
from engine.models.contract import Shape
from engine.models.decoders import attend
from engine.models.neural import Network, NeuralModel

_WIDTH, _DROPOUT, _INITIAL_SCALE = 128, 0.4, 0.02


def _latest_first(examples: Examples) -> Examples:
    place = examples.lengths[:, None] - 1 - np.arange(examples.sequences.shape[1])
    return replace(examples, sequences=np.where(place >= 0, np.take_along_axis(examples.sequences, place, axis=1), -1))


class RetainNetwork(Network):
    """The context is Σ aₜ bₜ ⊙ vₜ, with vₜ = E xₜ, a = softmax(w · GRU₁(v)) and b = tanh(W GRU₂(v)).

    x marks the tokens of a stay's concepts, with their groups and families. Both GRUs start at the current stay.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__(_WIDTH, shape.outputs, _DROPOUT)
        self.identity = nn.Parameter(torch.randn(shape.tokens, _WIDTH) * _INITIAL_SCALE)
        self.dropout = nn.Dropout(_DROPOUT)
        self.stay_reader, self.feature_reader = nn.GRU(_WIDTH, _WIDTH), nn.GRU(_WIDTH, _WIDTH)
        self.score, self.gate = nn.Linear(_WIDTH, 1), nn.Linear(_WIDTH, _WIDTH)

    def shrunk(self) -> list[Tensor]:
        return [self.identity]

    def embed(self, batch: Batch) -> Tensor:
        concepts = batch.token_links.gather(self.identity)
        stays = self.dropout(batch.links.gather(concepts).index_select(0, batch.steps.snapshot))
        packed = PackedSequence(stays, batch.steps.sizes)
        # Under autocast cuDNN would run the GRUs in float16, which needs loss scaling.
        with torch.autocast(stays.device.type, enabled=False):
            gates = self.gate(self.feature_reader(packed)[0].data).tanh()
            return attend(self.score(self.stay_reader(packed)[0].data), (gates * stays)[:, None], batch.steps)


class Retain(NeuralModel):
    prepares_alike = recordable = True

    def build(self) -> RetainNetwork:
        return RetainNetwork(self.shape)

    def batcher(self, examples: Examples) -> Callable[[Examples], Batch]:
        batch_of = super().batcher(examples)
        return lambda rows: batch_of(_latest_first(rows))
