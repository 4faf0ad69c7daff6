"""A short way to write a network that reads one vector for each stay, as Dipole, StageNet and their like do."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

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

    @property
    def steps_back(self) -> Tensor:
        """[rows, stays]: 0 for the current stay, 1 for the one before, and negative for padding."""
        places = torch.arange(self.present.shape[1], device=self.present.device)
        return self.present.sum(dim=1, keepdim=True) - 1 - places

    def current(self, states: Tensor) -> Tensor:
        """[rows, width]: of `states` [rows, stays, width], the current stay's."""
        return states.gather(1, self.steps_back[:, :1, None].expand(-1, -1, states.shape[2]))[:, 0]

    def reversed(self, states: Tensor) -> Tensor:
        """`states` [rows, stays, width] with the current stay first, still padded on the right with zeros."""
        return states.gather(1, self.steps_back.clamp(min=0)[..., None].expand_as(states)) * self.present[..., None]


def shares(scores: Tensor, among: Tensor) -> Tensor:
    """The softmax of `scores` [rows, stays, heads] over the stays `among` [rows, stays]. A row with none gets zeros."""
    return scores.masked_fill(~among[..., None], torch.finfo(scores.dtype).min).softmax(dim=1) * among[..., None]


@dataclass(frozen=True)
class SequenceBatch:
    stays: Batch
    groups: list[Tensor]
    """Each is [rows, stays]: the snapshots of some of the rows, padded with -1."""
    places: Tensor
    """[rows]: where each row is, once the groups are joined."""

    @classmethod
    def of(cls, stays: Batch, rows: Examples, device: str) -> "SequenceBatch":
        """Most sequences are far shorter than the longest, so cores read them in groups of like length. A GPU would
        spend longer on the extra calls than on the padding."""
        sequences, lengths = rows.compact().sequences, rows.lengths
        size = np.ceil(np.log2(lengths)) if device == "cpu" else np.zeros(len(lengths))
        groups = [tensor(sequences[size == level, : lengths[size == level].max()], device) for level in np.unique(size)]
        return cls(stays, groups, tensor(np.argsort(np.argsort(size, kind="stable")), device))


class SequenceNetwork(Network):
    """A network that is given one vector of `width_in` for each stay. A subclass writes `read`."""

    def __init__(self, shape: Shape, width_in: int, width_out: int, dropout: float = 0.2) -> None:
        super().__init__(width_out, shape.outputs, dropout)
        self.identity = nn.Parameter(torch.randn(shape.tokens, width_in) * _INITIAL_SCALE)

    @abstractmethod
    def read(self, stays: Sequences) -> Tensor:
        """[rows, width_out], which a linear head turns into logits."""

    def shrunk(self) -> list[Tensor]:
        return [self.identity]

    def embed(self, batch: SequenceBatch) -> Tensor:
        graph, outputs = batch.stays, []
        vectors, gaps = graph.links.gather(graph.token_links.gather(self.identity)), graph.gap.expm1()
        for snapshots in batch.groups:
            present = snapshots >= 0
            padded = vectors.index_select(0, snapshots.clamp(min=0).flatten()).unflatten(0, snapshots.shape).float()
            # Under autocast cuDNN would run an RNN in float16, which needs loss scaling.
            with torch.autocast(padded.device.type, enabled=False):
                outputs.append(self.read(Sequences(padded * present[..., None], gaps[snapshots] * present, present)))
        return torch.cat(outputs).index_select(0, batch.places)


class SequenceModel(NeuralModel):
    """A model that fits a `SequenceNetwork`. A subclass sets `network_class`."""

    prepares_alike = True
    network_class: ClassVar[Callable[..., SequenceNetwork]]
    """The network's class, which is called with the shape and the model's settings."""

    def build(self) -> SequenceNetwork:
        return type(self).network_class(self.shape, self.own)

    def batcher(self, examples: Examples) -> Callable[[Examples], SequenceBatch]:
        batch_of = super().batcher(examples)
        return lambda rows: SequenceBatch.of(batch_of(rows), rows, self.device)
