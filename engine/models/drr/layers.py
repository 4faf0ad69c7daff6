"""The layers of Chet and DRR. m, H and L are a stay's present, neighbouring and unrelated codes; φ is LeakyReLU."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from engine.config import DRRSettings
from engine.models.drr.diagnoses import Diagnoses, Sets, at

_VALUES_A_BLOCK = 1 << 20
"""Exact summaries take a few stays at a time, so that their codes-by-features matrices stay in the cache."""


def _table(rows: int, width: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, width)))


class GraphLayer(nn.Module):
    """Features of a code in its stay, [entries, graph_dim], worked out only for the rows that are used.

    With X = (I + A)(m ⊙ M + H ⊙ N): F^m = φ(X W_m), F^H = φ(X W_H) and F^L = φ((I + A)(L ⊙ R) W_L).
    Chet has one W for the first two, and R itself in place of F^L.
    """

    def __init__(self, codes: int, settings: DRRSettings, reasoning: bool) -> None:
        super().__init__()
        width = settings.graph_dim
        self.present, self.neighbour = _table(codes, settings.code_dim), _table(codes, settings.code_dim)
        self.unrelated = _table(codes, width)
        self.maps = nn.ModuleList([nn.Linear(settings.code_dim, width)])
        if reasoning:
            self.maps.extend([nn.Linear(settings.code_dim, width), nn.Linear(width, width)])
        self.reasoning = reasoning

    def forward(self, batch: Diagnoses, sets: Sets) -> tuple[Tensor, Tensor]:
        """Each entry's F^m, and what its code was at the stay before: its row of F^H or of F^L."""
        now, before = (
            around(self.present, sets.present) + around(self.neighbour, sets.neighbour)
            for around in (batch.now, batch.before)
        )
        if self.reasoning:
            related = batch.before(self.unrelated, sets.present + sets.neighbour)
            unrelated = leaky_relu(self.maps[2](batch.graph(self.unrelated).index_select(0, batch.code) - related))
        else:
            unrelated = self.unrelated.index_select(0, batch.code)
        neighbour = leaky_relu(self.maps[1 if self.reasoning else 0](before))
        was_neighbour = at(sets.neighbour, batch.previous_slot)[:, None] > 0
        return leaky_relu(self.maps[0](now)), torch.where(was_neighbour, neighbour, unrelated)


class Transition(nn.Module):
    """Chet's transition functions: [steps, hidden], the maximum over the states of a stay's codes.

    A code that persists from the last stay updates its state with a GRU. Codes that emerge attend to one another,
    with queries and keys from what they were at the last stay. At a first stay all codes count as persistent.
    """

    def __init__(self, settings: DRRSettings) -> None:
        super().__init__()
        self.cell = nn.GRUCell(settings.graph_dim, settings.hidden)
        self.query, self.key = (nn.Linear(settings.graph_dim, settings.attention_dim) for _ in range(2))
        self.value = nn.Linear(settings.graph_dim, settings.hidden)

    def emerging(self, now: Tensor, before: Tensor, emerges: Tensor, batch: Diagnoses) -> Tensor:
        query, key, value = (at(part, batch.grid) for part in (self.query(before), self.key(before), self.value(now)))
        # A finite penalty, so that a stay in which nothing emerges gives unused numbers and not NaN.
        barred = (at(emerges, batch.grid)[:, None] - 1) * 1e9
        shares = torch.baddbmm(barred, query, key.mT, alpha=query.shape[-1] ** -0.5).softmax(dim=-1)
        return (shares @ value).flatten(0, 1).index_select(0, batch.cell).tanh()

    def forward(self, now: Tensor, before: Tensor, batch: Diagnoses, kept: Tensor) -> Tensor:
        persists = at(kept, batch.previous_entry)
        emerged = self.emerging(now, before, kept * (1 - persists), batch)
        parts = (values.split(batch.position_sizes) for values in (now, emerged, persists, batch.previous_entry))
        (first, *_), *later = zip(*parts, strict=True)
        states, start = [self.cell(first)], 0
        for features, fresh, carried, previous in later:
            last = states[-1]
            updated = self.cell(features, at(last, (previous - start).clamp(max=len(last))))
            states.append(torch.where(carried[:, None] > 0, updated, fresh))
            start += len(last)
        # States lie within ±1. Lifted by 2, they all beat the zeros of masked codes and of padding.
        highest = at((torch.cat(states) + 2) * kept[:, None], batch.grid).max(dim=1).values
        return highest - 2 * (highest > 0)


class Fusion(nn.Module):
    """DRR's global feature fusion: [steps, hidden].

    Each set is summarised as G^x = C F^x + c, [channels, graph_dim]. For x in {H, L},
    D^x = softmax(G^m (G^x of the last stay)ᵀ / √a) G^x, and its rows are pooled with weights softmax(D^x w).
    """

    def __init__(self, codes: int, settings: DRRSettings) -> None:
        super().__init__()
        self.exact, self.scale = settings.exact_summaries, settings.attention_dim**-0.5
        self.compress = nn.Linear(codes, settings.channels)
        self.pool = nn.Linear(settings.graph_dim, 1, bias=False)
        self.widen = nn.Linear(settings.graph_dim, settings.hidden)

    def exact_summaries(self, layer: GraphLayer, batch: Diagnoses, sets: Sets) -> tuple[Tensor, Tensor]:
        """C F^H and C F^L. Nearly every code is unrelated, and has features that depend on the stay."""
        (codes, width), steps = layer.unrelated.shape, len(batch.grid)
        _, for_neighbours, for_unrelated = layer.maps
        tables = torch.stack([layer.present, layer.neighbour], dim=1) @ for_neighbours.get_parameter("weight").T
        others = layer.unrelated @ for_unrelated.get_parameter("weight").T
        cells = batch.slots.source.long() * steps + batch.slots.target
        members = others.new_zeros(codes * steps, 2, dtype=torch.bool)
        members.index_copy_(0, cells, torch.stack([sets.present, sets.neighbour], dim=1) > 0)

        def summary(inputs: Tensor, affine: nn.Module, inside: Tensor) -> Tensor:
            mixed = batch.graph(inputs.flatten(1)).view_as(inputs)
            features = leaky_relu((mixed + affine.get_parameter("bias")).mul_(inside), inplace=True)
            return (self.compress.weight @ features.flatten(1)).view(-1, *inputs.shape[1:]).transpose(0, 1)

        neighbours, unrelated = [], []
        for block in members.view(codes, steps, 2).split(max(_VALUES_A_BLOCK // (codes * width), 1), dim=1):
            related = block.float()
            outside = 1 - related.sum(dim=2, keepdim=True)
            neighbours.append(summary(related @ tables, for_neighbours, related[..., 1:]))
            unrelated.append(summary(outside * others[:, None], for_unrelated, outside))
        return torch.cat(neighbours), torch.cat(unrelated)

    def quick_summaries(self, layer: GraphLayer, batch: Diagnoses, sets: Sets) -> tuple[Tensor, Tensor]:
        """The same with F^H = φ((I + A) N W_H) and F^L = φ((I + A) R W_L), which no stay changes. A summary is then
        a sum of one term for each code in the set, and L's is the sum over all codes less the few outside it."""
        neighbour, unrelated = (
            self.compress.weight.T[:, :, None] * leaky_relu(affine(batch.graph(table)))[:, None]
            for affine, table in ((layer.maps[1], layer.neighbour), (layer.maps[2], layer.unrelated))
        )
        shape = (-1, *neighbour.shape[1:])
        related = batch.slots.gather(unrelated.flatten(1), sets.present + sets.neighbour).view(shape)
        return batch.slots.gather(neighbour.flatten(1), sets.neighbour).view(shape), unrelated.sum(dim=0) - related

    def forward(self, layer: GraphLayer, now: Tensor, batch: Diagnoses, sets: Sets) -> Tensor:
        bias = self.compress.bias[:, None]
        columns = self.compress.weight.T.index_select(0, batch.code) * sets.kept[:, None]
        present = at(columns, batch.grid).mT @ at(now, batch.grid) + bias
        pooled = []
        for summary in (self.exact_summaries if self.exact else self.quick_summaries)(layer, batch, sets):
            summary = summary + bias
            scores = present @ summary.index_select(0, batch.previous_step).mT
            denoised = (scores * self.scale).softmax(dim=-1) @ summary
            pooled.append((self.pool(denoised).softmax(dim=1) * denoised).sum(dim=1))
        widened: Tensor = self.widen(pooled[0] + pooled[1])
        return widened
