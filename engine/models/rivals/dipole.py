"""Dipole (Ma et al., KDD 2017): a GRU in each direction, and attention from the current stay to the earlier ones."""

import torch
from torch import Tensor, nn

from engine.config.networks import DipoleSettings
from engine.models.contract import Shape
from engine.models.sequence import SequenceModel, SequenceNetwork, Sequences, shares


class DipoleNetwork(SequenceNetwork):
    """With h = BiGRU(ReLU(E x + b)), the result is tanh(W [Σ aᵢ hᵢ; hₜ]), summed over the stays i before t.

    a is the softmax of w · hᵢ (location), hₜ · W hᵢ (general) or v · tanh(W [hₜ; hᵢ]) (concatenation).
    """

    def __init__(self, shape: Shape, settings: DipoleSettings) -> None:
        width, self.attention = settings.width, settings.attention
        super().__init__(shape, width, 2 * width, settings.dropout)
        self.bias, self.dropout = nn.Parameter(torch.zeros(width)), nn.Dropout(settings.dropout)
        self.onwards, self.backwards = (nn.GRU(width, width, batch_first=True) for _ in range(2))
        self.score: nn.Module
        if self.attention == "concatenation":
            self.score = nn.Sequential(nn.Linear(4 * width, width, False), nn.Tanh(), nn.Linear(width, 1, False))
        else:
            self.score = nn.Linear(2 * width, 2 * width if self.attention == "general" else 1, False)
        self.combine = nn.Linear(4 * width, 2 * width, False)

    def read(self, stays: Sequences) -> Tensor:
        vectors = self.dropout((stays.vectors + self.bias).relu())
        backwards = stays.reversed(self.backwards(stays.reversed(vectors))[0])
        states = torch.cat([self.onwards(vectors)[0], backwards], dim=2)
        now = stays.current(states)
        if self.attention == "location":
            scores = self.score(states)
        elif self.attention == "general":
            scores = states @ self.score(now)[..., None]
        else:
            scores = self.score(torch.cat([now[:, None].expand_as(states), states], dim=2))
        context = (shares(scores, stays.steps_back > 0) * states).sum(dim=1)
        return torch.tanh(self.combine(torch.cat([context, now], dim=1)))


class Dipole(SequenceModel):
    recordable = True
    network_class = DipoleNetwork
