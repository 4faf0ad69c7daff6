"""AdaCare (Ma et al., AAAI 2020): dilated convolutions at three time scales, recalibrated, under a GRU."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from engine.config.networks import AdaCareSettings
from engine.models.contract import Shape
from engine.models.sequence import SequenceModel, SequenceNetwork, Sequences

DILATIONS = (1, 3, 5)


def _recalibration(width: int, reduction: int) -> nn.Module:
    middle = max(1, width // reduction)
    return nn.Sequential(nn.Linear(width, middle), nn.ReLU(), nn.Linear(middle, width), nn.Sigmoid())


def _earlier(vectors: Tensor, steps: int) -> Tensor:
    """Each stay's vector from `steps` stays before, or zeros."""
    return pad(vectors, (0, 0, min(steps, vectors.shape[1]), 0))[:, : vectors.shape[1]]


class AdaCareNetwork(SequenceNetwork):
    """With c the causal convolutions of the stays' vectors v, the result is GRU([g₁(v) ⊙ v; g₂(c) ⊙ c]), where each g
    squeezes its input and gives a weight between 0 and 1 for each feature."""

    def __init__(self, shape: Shape, settings: AdaCareSettings) -> None:
        width, filters, self.kernel = settings.width, -(-settings.width // 2), settings.kernel
        super().__init__(shape, width, width, settings.dropout)
        self.dropout = nn.Dropout(settings.dropout)
        self.scales = nn.ModuleList(nn.Linear(self.kernel * width, filters) for _ in DILATIONS)
        self.weigh_stay = _recalibration(width, settings.reduction)
        self.weigh_trends = _recalibration(len(DILATIONS) * filters, settings.reduction)
        self.gru = nn.GRU(width + len(DILATIONS) * filters, width, batch_first=True)

    def trends(self, vectors: Tensor) -> Tensor:
        """The convolutions, as products with shifted copies, which is quicker on sequences this short."""
        taps = ([_earlier(vectors, tap * dilation) for tap in range(self.kernel)] for dilation in DILATIONS)
        return torch.cat(
            [scale(torch.cat(copies, dim=2)) for scale, copies in zip(self.scales, taps, strict=True)], dim=2
        )

    def read(self, stays: Sequences) -> Tensor:
        vectors = self.dropout(stays.vectors)
        trends = self.trends(vectors).relu()
        weighed = torch.cat([self.weigh_stay(vectors) * vectors, self.weigh_trends(trends) * trends], dim=2)
        return stays.current(self.gru(weighed)[0])


class AdaCare(SequenceModel):
    recordable = True
    network_class = AdaCareNetwork
