"""HiTANet (Luo et al., KDD 2020): a Transformer over timed stays, with a local and a global attention, fused."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from engine.config.networks import HiTANetSettings
from engine.models.contract import Shape
from engine.models.sequence import SequenceModel, SequenceNetwork, Sequences, shares

_TIME_WIDTH, _DAYS = 64, 180


class _Time(nn.Module):
    """W₂ (1 − tanh((W₁ δ / 180 + b₁)²)) + b₂. Each inner feature peaks at one span of days δ."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spans, self.mix = nn.Linear(1, _TIME_WIDTH), nn.Linear(_TIME_WIDTH, width)

    def forward(self, days: Tensor) -> Tensor:
        mixed: Tensor = self.mix(1 - self.spans(days[..., None] / _DAYS).square().tanh())
        return mixed


def _positions(count: int, width: int, device: torch.device) -> Tensor:
    """[count, width]: the Transformer's sines and cosines."""
    feature = torch.arange(width, device=device)
    angles = torch.arange(count, device=device)[:, None] / 10_000 ** (feature // 2 * 2 / width)
    return torch.where(feature % 2 == 0, angles.sin(), angles.cos())


class HiTANetNetwork(SequenceNetwork):
    """The Transformer reads the stays and one more place, whose state h* stands for the whole patient. The result is
    Σ (z₁ aₜ + z₂ bₜ) hₜ, with a = softmax(w · hₜ), b = softmax(ReLU(W h*) · tanh(time(δₜ)) / √64) and
    z = softmax(W h*)."""

    def __init__(self, shape: Shape, settings: HiTANetSettings) -> None:
        width = settings.width
        super().__init__(shape, width, width, settings.dropout)
        self.whole, self.dropout = nn.Parameter(torch.zeros(width)), nn.Dropout(settings.dropout)
        self.time, self.keys = _Time(width), _Time(_TIME_WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, settings.heads, 4 * width, dropout=0.0, batch_first=True)
            for _ in range(settings.layers)
        )
        self.local, self.query, self.fusion = (nn.Linear(width, size) for size in (1, _TIME_WIDTH, 2))

    def read(self, stays: Sequences) -> Tensor:
        (rows, count, width), gaps = stays.vectors.shape, stays.gap_days
        days = gaps @ gaps.new_ones(count, count).tril(-1)  # from each admission to the current one
        timed = self.dropout(stays.vectors) + self.time(days)
        states = torch.cat([self.whole.expand(rows, 1, -1), timed], dim=1) + _positions(count + 1, width, gaps.device)
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=pad(~stays.present, (1, 0)))
        whole, states = states[:, 0], states[:, 1:]
        by_time = self.keys(days).tanh() @ self.query(whole).relu()[..., None] / _TIME_WIDTH**0.5
        attentions = shares(torch.cat([self.local(states), by_time], dim=2), stays.present)
        fused: Tensor = attentions @ self.fusion(whole).softmax(dim=1)[..., None]
        return (fused * states).sum(dim=1)


class HiTANet(SequenceModel):
    recordable = True
    network_class = HiTANetNetwork
