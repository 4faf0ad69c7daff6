"""A logistic regression for each code of the next stay. The regressions share what they learn, so rare codes gain."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from engine.config.networks import LowRankSettings
from engine.graph.phkg import Examples
from engine.models.drr.repeats import Repeats
from engine.models.links import Links, tensor
from engine.models.neural import Network, NeuralModel
from engine.models.tables import earlier_stays, token_counts

_CENTRE = -4.0
"""Of the codes' intercepts, so that their weight is learnt apart from the shared one."""
_OWN_SCALE = 2.0
"""Loosens the prior on a code's own lift."""


@dataclass(frozen=True)
class Counts:
    links: Links
    """From this stay's tokens, and then the earlier stays', to rows."""
    weights: Tensor
    """[edges]."""
    repeats: Repeats

    @classmethod
    def of(cls, examples: Examples, device: str) -> Self:
        examples = examples.compact()
        held = token_counts(examples.graph).log1p() / np.float32(np.log(2))
        x = sparse.hstack([held[examples.current], earlier_stays(examples, decay=0.5) @ held / 2], format="csr")
        links = Links.of(x.indices, x.indptr, x.shape[1], device)
        return cls(links, tensor(x.data, device, torch.float32), Repeats.of(examples, device))


class LowRankNetwork(Network):
    """logits = x U V + b, for token counts x.

    A code that the patient has had is lifted by `history · (shared + own[code] + b[code] common + x U by_record)`.
    """

    def __init__(self, tokens: int, outputs: int, settings: LowRankSettings) -> None:
        super().__init__(settings.rank, outputs, 0.0)
        self.factors = nn.Parameter(torch.randn(2 * tokens, settings.rank) * 0.02)
        self.shared, self.common = nn.Parameter(torch.ones(3)), nn.Parameter(torch.zeros(3))
        self.own, self.by_record = nn.Parameter(torch.zeros(outputs, 3)), nn.Parameter(torch.zeros(settings.rank, 3))

    def shrunk(self) -> list[Tensor]:
        return [self.factors, self.head.weight, self.own, self.by_record]

    def embed(self, batch: Counts) -> Tensor:
        return batch.links.gather(self.factors, batch.weights)

    def forward(self, batch: Counts) -> Tensor:
        summary, repeats = self.embed(batch), batch.repeats
        by_code = self.shared + _OWN_SCALE * self.own + (self.head.bias.detach() - _CENTRE)[:, None] * self.common
        weights = by_code.index_select(0, repeats.output) + (summary @ self.by_record).index_select(0, repeats.row)
        return repeats.lifted(self.head(summary), weights)


class LowRank(NeuralModel):
    prepares_alike = recordable = True
    own: LowRankSettings

    def build(self) -> LowRankNetwork:
        return LowRankNetwork(self.shape.tokens, self.shape.outputs, self.own)

    def batcher(self, examples: Examples) -> Callable[[Examples], Counts]:
        return lambda rows: Counts.of(rows, self.device)
