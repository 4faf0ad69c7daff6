"""Causal decoders over packed steps, [steps, in] to [steps, width], and attention pooling. None computes on padding."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from engine.config import HEADS, SeqGNNSettings
from engine.models.batch import Steps


class Recurrent(nn.Module):
    """A GRU or an LSTM. The dropout between its layers is torch's: cuDNN's has one random state for the whole GPU,
    which members that train side by side would race for, and which every new seed frees."""

    def __init__(self, width_in: int, settings: SeqGNNSettings) -> None:
        super().__init__()
        cell = nn.GRU if settings.decoder == "gru" else nn.LSTM
        self.rnn = cell(width_in, settings.decoder_width, settings.decoder_layers)
        self.dropout = nn.Dropout(settings.dropout)

    def _layer(self, states: Tensor, sizes: Tensor, weights: Any) -> Tensor:
        start = states.new_zeros(1, int(sizes[0]), self.rnn.hidden_size)
        if isinstance(self.rnn, nn.GRU):
            return torch.gru(states, sizes, start, weights, True, 1, 0.0, True, False)[0]
        return torch.lstm(states, sizes, (start, start), weights, True, 1, 0.0, True, False)[0]

    def forward(self, stays: Tensor, steps: Steps) -> Tensor:
        if not (self.training and self.dropout.p and self.rnn.num_layers > 1):
            states: Tensor = self.rnn(PackedSequence(stays, steps.sizes))[0].data
            return states
        for depth, weights in enumerate(self.rnn.all_weights):
            stays = self._layer(self.dropout(stays) if depth else stays, steps.sizes, weights)
        return stays


def _softmax_sum(scores: Tensor, values: Tensor, steps: Steps) -> Tensor:
    """[steps, …, width]: for each step, the sum of the `values` [steps, …, width] at or before it, weighted by the
    softmax of the `scores` [pairs, …] of `steps.pairs`."""
    later, earlier, starts = steps.pairs
    peak = torch.segment_reduce(scores.detach(), "max", offsets=starts, unsafe=True)
    shares = (scores - peak.index_select(0, later)).exp()[..., None]
    summed = torch.zeros_like(values).index_add(0, later, shares * values.index_select(0, earlier))
    return summed / torch.segment_reduce(shares, "sum", offsets=starts, unsafe=True)


class Block(nn.Module):
    """`nn.TransformerEncoderLayer` with `norm_first` and a causal mask, attending over pairs of real steps."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))
        self.feed = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.ReLU(),
            nn.Linear(4 * width, width),
            nn.Dropout(dropout),
        )

    def forward(self, states: Tensor, steps: Steps) -> Tensor:
        later, earlier, _ = steps.pairs
        query, key, value = self.project(states).float().view(len(states), 3, HEADS, -1).unbind(1)
        scores = (query.index_select(0, later) * key.index_select(0, earlier)).sum(-1) * query.shape[-1] ** -0.5
        states = states + self.merge(_softmax_sum(scores, value, steps).flatten(1))
        updated: Tensor = states + self.feed(states)
        return updated


class Transformer(nn.Module):
    def __init__(self, width_in: int, settings: SeqGNNSettings, max_visits: int) -> None:
        super().__init__()
        width = settings.decoder_width
        self.enter = nn.Linear(width_in, width)
        self.positions = nn.Parameter(torch.randn(max_visits, width) * 0.02)
        self.blocks = nn.ModuleList(Block(width, settings.dropout) for _ in range(settings.decoder_layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, stays: Tensor, steps: Steps) -> Tensor:
        states = self.enter(stays) + self.positions.index_select(0, steps.position)
        for block in self.blocks:
            states = block(states, steps)
        normed: Tensor = self.norm(states)
        return normed


def attend(scores: Tensor, values: Tensor, steps: Steps) -> Tensor:
    """[rows, width]: the softmax-weighted sum of the `values` [steps, k, width] up to each row's own step.

    `scores` is [steps, k].
    """
    _, earlier, _ = steps.pairs
    total = scores.logsumexp(dim=1).index_select(0, earlier)
    within = (scores.softmax(dim=1)[..., None] * values).sum(dim=1)
    return _softmax_sum(total, within, steps).index_select(0, steps.readout)
