"""How SeqGNN reads a stay's courses: by their summaries, and by their steps along time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from engine.config import SeqGNNSettings
from engine.graph.courses import LEVELS, SUMMARIES, WINDOWS
from engine.graph.phkg import Graph, offsets
from engine.models.links import Links, tensor

_MOST_SUMMARISED = 128
"""Summaries go through one dense product, so only this many items, the commonest, have them read. All have steps."""
_FEATURES = len(SUMMARIES) + len(LEVELS) + 1


@dataclass(frozen=True)
class CourseBatch:
    """The courses of a batch's edges. Nothing is stored for an item that a stay lacks, or for an empty window."""

    items: Tensor
    """[items]: the tokens of the items that this batch has."""
    item: Tensor
    """[courses]: a place among `items`."""
    summaries: Tensor
    links: Links
    """From the courses to the snapshots that have them."""
    edge: Tensor
    """[links]: the graph's edge."""
    steps: Links
    """From `items` to the windows of each snapshot in turn."""
    step_edge: Tensor
    moves: Tensor
    """[3, steps]: by how much a step changes its item's level, the square of that, and whether it has one at all."""

    @classmethod
    def of(cls, graph: Graph, device: str) -> Self:
        edge, snapshot, token = graph.with_courses()
        (items, item), course = np.unique(token, return_inverse=True), graph.course[edge]
        steps, sizes = graph.courses.steps(course), graph.courses.sizes(course)
        distinct, example, source = np.unique(course, return_index=True, return_inverse=True)
        level = graph.courses.level[steps].astype(np.float32)
        state = np.stack([level, level * level, np.ones_like(level)])
        moves, first = np.diff(state, prepend=np.float32(0)), offsets(sizes)[:-1]
        moves[:, first] = state[:, first]
        window = snapshot.repeat(sizes) * WINDOWS + graph.courses.window[steps]
        order, starts = np.argsort(window, kind="stable"), offsets(np.bincount(window, minlength=len(graph) * WINDOWS))
        return cls(
            items=tensor(items, device),
            item=tensor(item[example], device, torch.int32),
            summaries=tensor(graph.courses.summaries[distinct], device, torch.float16),
            links=Links.of(source, np.searchsorted(edge, graph.indptr), len(distinct), device),
            edge=tensor(edge, device, torch.int32),
            steps=Links.of(item.repeat(sizes)[order], starts, len(items), device),
            step_edge=tensor(edge.repeat(sizes)[order], device, torch.int32),
            moves=tensor(moves[:, order], device, torch.float32),
        )


def course_items(graph: Graph) -> np.ndarray:
    """The tokens of the items that have courses, the commonest first."""
    token = graph.with_courses()[2]
    counts = np.bincount(token[token > 0])
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]


class Summaries(nn.Module):
    """[snapshots, width]: an MLP of all the items' summaries and the squares of their levels, 0 for an absent item."""

    def __init__(self, items: int, width: int, dropout: float) -> None:
        super().__init__()
        self.items = min(items, _MOST_SUMMARISED)
        self.first = nn.Linear(self.items * _FEATURES, width)
        self.rest = nn.Sequential(nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, width), nn.ReLU(inplace=True))

    def by_table(self, features: Tensor, number: Tensor, links: Links, weights: Tensor | None) -> Tensor:
        """The first layer as one dense product, whose gradient is quick."""
        features, number = (values.index_select(0, links.source) for values in (features, number))
        table = features.new_zeros((len(links.offsets) - 1) * self.items, _FEATURES)
        weighted = features if weights is None else features * weights[:, None]
        table.index_add_(0, links.target * self.items + number, weighted)
        summed: Tensor = self.first(table.view(-1, self.first.in_features))
        return summed

    def by_course(self, features: Tensor, number: Tensor, links: Links, weights: Tensor | None) -> Tensor:
        """The first layer a course at a time, so that the many variants of a record in Why share the work."""
        columns = number[:, None] * _FEATURES + torch.arange(_FEATURES, device=number.device)
        courses = embedding_bag(columns, self.first.weight.T.contiguous(), per_sample_weights=features, mode="sum")
        return links.gather(courses, weights) + self.first.bias

    def forward(self, batch: CourseBatch, numbers: Tensor, weights: Tensor | None) -> Tensor:
        number, summaries = numbers.index_select(0, batch.item), batch.summaries.float()
        parts = [summaries, summaries[:, : len(LEVELS)].square(), torch.full_like(summaries[:, :1], 0.5)]
        features = torch.cat(parts, dim=1) * (number < self.items)[:, None]
        weights = None if weights is None else weights.index_select(0, batch.edge)
        first = self.by_table if self.training else self.by_course
        read: Tensor = self.rest(first(features, number.clamp(max=self.items - 1), batch.links, weights))
        return read


class Windows(nn.Module):
    """[snapshots, 2 × width]: two learned averages, along time, of the patient's state in each window.

    A state is ReLU(b_t + Σ_i (u_i x + v_i x² + w_i) + Σ_j m_j), for the items i measured by then, with x the latest
    level of each, and the items j measured in that window. Only the changes are summed, so carrying levels forward
    costs nothing. One average starts out even, and the other on the last hours.
    """

    def __init__(self, items: int, width: int) -> None:
        super().__init__()
        self.items = items
        self.vectors = nn.Parameter(torch.randn(4, items, width) * 0.1)
        self.bias = nn.Parameter(torch.zeros(WINDOWS, width))
        self.shares = nn.Parameter(torch.stack([torch.zeros(WINDOWS), torch.linspace(-4, 4, WINDOWS)]))

    def forward(self, batch: CourseBatch, numbers: Tensor, weights: Tensor | None) -> Tensor:
        vectors = self.vectors.index_select(1, numbers.clamp(max=self.items - 1)) * (numbers < self.items)[:, None]
        *lasting, passing = vectors.unbind()
        weights = None if weights is None else weights.index_select(0, batch.step_edge)
        moves = batch.moves if weights is None else batch.moves * weights
        first, second, third = map(batch.steps.gather, lasting, moves.unbind())
        carried = (first + second + third).view(-1, *self.bias.shape).cumsum(1)
        states = (carried + batch.steps.gather(passing, weights).view_as(carried) + self.bias).relu_()
        return (self.shares.softmax(1) @ states).flatten(1)


class CourseReader(nn.Module):
    """[snapshots, width]. An edge's weight applies to its item's whole course, so at 0 the item is absent."""

    def __init__(self, settings: SeqGNNSettings, tokens: int, items: np.ndarray) -> None:
        super().__init__()
        number = np.full(tokens, len(items))
        number[items] = np.arange(len(items))
        self.number = nn.Buffer(torch.tensor(number), persistent=False)
        self.summaries = Summaries(len(items), 2 * settings.course_dim, settings.dropout)
        self.windows = Windows(len(items), settings.course_dim)
        self.width = 4 * settings.course_dim

    def item_weights(self) -> list[Tensor]:
        return [self.summaries.first.weight, self.windows.vectors]

    def forward(self, batch: CourseBatch, weights: Tensor | None) -> Tensor:
        numbers = self.number.index_select(0, batch.items)
        return torch.cat([part(batch, numbers, weights) for part in (self.summaries, self.windows)], dim=1)
