"""A short way to write a network that reads one vector for each stay, as Dipole, StageNet and their like do."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from engine.config import FitSettings
from engine.graph.phkg import Examples
from engine.models.batch import Batch
from engine.models.contract import Shape
from engine.models.links import tensor
from engine.models.neural import Network, NeuralModel

_INITIAL_SCALE = 0.02


@dataclass(frozen=True)
class Sequences:
    """Each row's stays, oldest first, padded on the right with zeros. A row holds nothing later than its prediction,
    so a network may read it in both directions."""

    vectors: Tensor
    """[rows, stays, width]: the sum of a learned vector for each concept of the stay, its group and its family."""
    gap_days: Tensor
    """[rows, stays]: days since the previous admission."""
    present: Tensor
    """[rows, stays]: false for padding, which must not change the result."""

    def current(self, states: Tensor) -> Tensor:
        """[rows, width]: of `states` [rows, stays, width], the current stay's."""
        return states[torch.arange(len(states), device=states.device), self.present.sum(dim=1) - 1]


class SequenceNetwork(Network):
    def __init__(self, shape: Shape, width_in: int, width_out: int, dropout: float = 0.2) -> None:
        super().__init__(width_out, shape.outputs, dropout)
        self.identity = nn.Parameter(torch.randn(shape.tokens, width_in) * _INITIAL_SCALE)

    @abstractmethod
    def read(self, stays: Sequences) -> Tensor:
        """[rows, width_out], which a linear head turns into logits."""

    def shrunk(self) -> list[Tensor]:
        return [self.identity]

    def embed(self, batch: tuple[Batch, Tensor]) -> Tensor:
        graph, snapshots = batch
        vectors, present = graph.links.gather(graph.token_links.gather(self.identity)), snapshots >= 0
        own = vectors.index_select(0, snapshots.clamp(min=0).flatten()).unflatten(0, snapshots.shape).float()
        # Under autocast cuDNN would run an RNN in float16, which needs loss scaling.
        with torch.autocast(own.device.type, enabled=False):
            return self.read(Sequences(own * present[..., None], graph.gap.expm1()[snapshots] * present, present))


class SequenceModel(NeuralModel):
    prepares_alike = True
    network_class: ClassVar[Callable[[Shape, FitSettings], SequenceNetwork]]
    """Called with the shape and the model's own settings."""

    def build(self) -> SequenceNetwork:
        return type(self).network_class(self.shape, self.own)

    def batcher(self, examples: Examples) -> Callable[[Examples], tuple[Batch, Tensor]]:
        batch_of = super().batcher(examples)
        return lambda rows: (batch_of(rows), tensor(rows.compact().sequences[:, : rows.lengths.max()], self.device))
