"""StageNet (Gao et al., WWW 2020): an LSTM that senses changes of stage, and a convolution weighted by them."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from engine.config.networks import StageNetSettings
from engine.models.contract import Shape
from engine.models.sequence import SequenceModel, SequenceNetwork, Sequences

_REDUCTION = 6


class StageNetNetwork(SequenceNetwork):
    """The cells are in ordered levels. Master gates, f̃ = cumsum(softmax(·)) and ĩ likewise from the other end, keep the
    high levels and rewrite the low ones; an ordinary LSTM works where they overlap. The change of stage is 1 − mean(f̃).

    The latest states are weighted by the softmax of the summed changes, convolved, recalibrated by their mean, and
    added to the current state.
    """

    def __init__(self, shape: Shape, settings: StageNetSettings) -> None:
        self.levels, self.window = settings.levels, settings.window
        width = self.levels * -(-settings.width // self.levels)
        super().__init__(shape, settings.width, width, settings.dropout)
        self.dropout = nn.Dropout(settings.dropout)
        self.from_stay = nn.Linear(settings.width + 1, 2 * self.levels + 4 * width)
        self.from_state = nn.Linear(width, 2 * self.levels + 4 * width, False)
        self.convolution, middle = nn.Linear(self.window * width, width), max(1, width // _REDUCTION)
        self.theme = nn.Sequential(nn.Linear(width, middle), nn.ReLU(), nn.Linear(middle, width), nn.Sigmoid())

    def stages(self, stays: Sequences) -> Tensor:
        """[rows, stays, width + 1]: each stay's state, and its change of stage."""
        inputs = torch.cat([self.dropout(stays.vectors), stays.gap_days.log1p()[..., None] / 4], dim=2)
        state = inputs.new_zeros(len(inputs), self.head.in_features)
        cell, outputs = state.unflatten(1, (self.levels, -1)), []
        order = inputs.new_ones(self.levels, self.levels).triu()  # a product, since CUDA's cumsum is not repeatable
        for from_stay in self.from_stay(inputs).unbind(dim=1):
            summed = from_stay + self.from_state(state)
            keeping, writing, gates = summed.tensor_split([self.levels, 2 * self.levels], dim=1)
            keep, write = (keeping.softmax(dim=1) @ order)[..., None], (writing.softmax(dim=1) @ order.T)[..., None]
            forget, admit, show, fresh = gates.unflatten(1, (4, self.levels, -1)).unbind(dim=1)
            both = keep * write
            kept = (keep - both + both * forget.sigmoid()) * cell
            cell = kept + (write - both + both * admit.sigmoid()) * fresh.tanh()
            state = (show.sigmoid() * cell.tanh()).flatten(1)
            outputs.append(torch.cat([state, 1 - keep.mean(dim=1)], dim=1))
        return torch.stack(outputs, dim=1)

    def read(self, stays: Sequences) -> Tensor:
        latest = stays.reversed(self.stages(stays))[:, : self.window]
        latest = pad(latest, (0, 0, 0, self.window - latest.shape[1]))
        states, changes = latest[..., :-1], latest[..., -1]
        summed = changes @ changes.new_ones(self.window, self.window).tril()
        weighted = summed.softmax(dim=1)[..., None] * states
        patterns: Tensor = self.theme(weighted.mean(dim=1)) * self.convolution(weighted.flatten(1))
        return patterns + states[:, 0]


class StageNet(SequenceModel):
    recordable = True
    network_class = StageNetNetwork
