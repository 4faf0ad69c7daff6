"""Graph encoders, with messages from concept to stay only.

Each layer computes what the PyG layer of the same name does on a graph with only those edges, and is tested against
it. A concept then has no neighbour but itself, so its state is computed once for the batch, and a stay's aggregation
is one sparse product in place of a message for every edge.

A layer takes concept states [concepts, in], stay states [snapshots, in] and optional edge weights, where 1 is an
ordinary edge and 0 an absent one. `concepts` and `stays` give the two kinds of node their next states.
"""

from abc import abstractmethod
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from engine.config import HEADS, SeqGNNSettings
from engine.models.batch import Batch
from engine.schema import KINDS


class Layer(nn.Module):
    @abstractmethod
    def concepts(self, concepts: Tensor) -> Tensor: ...

    @abstractmethod
    def stays(self, concepts: Tensor, stays: Tensor, batch: Batch, weights: Tensor | None) -> Tensor: ...


def _or_ones(weights: Tensor | None, batch: Batch) -> Tensor:
    return batch.gap.new_ones(len(batch.links.source)) if weights is None else weights


class GIN(Layer):
    """h' = MLP((1 + ε) h + Σ h_c). Xu et al. 2019."""

    def __init__(self, width_in: int, width_out: int, hidden: int) -> None:
        super().__init__()
        self.eps = nn.Parameter(torch.zeros(1))
        self.first, self.second = nn.Linear(width_in, hidden), nn.Linear(hidden, width_out)

    def concepts(self, concepts: Tensor) -> Tensor:
        # Scaling the weights is cheaper than scaling thousands of concepts.
        updated: Tensor = self.second(F.linear(concepts, (1 + self.eps) * self.first.weight, self.first.bias).relu_())
        return updated

    def from_sums(self, sums: Tensor, stays: Tensor) -> Tensor:
        updated: Tensor = self.second(self.first((1 + self.eps) * stays + sums).relu_())
        return updated

    def stays(self, concepts: Tensor, stays: Tensor, batch: Batch, weights: Tensor | None) -> Tensor:
        return self.from_sums(batch.links.gather(concepts, weights), stays)


class GCN(Layer):
    """h' = W (h / (n + 1) + Σ h_c / √(n + 1)) + b, for a stay with n concepts. Kipf and Welling 2017."""

    def __init__(self, width_in: int, width_out: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width_in, width_out)

    def concepts(self, concepts: Tensor) -> Tensor:
        updated: Tensor = self.linear(concepts)
        return updated

    def stays(self, concepts: Tensor, stays: Tensor, batch: Batch, weights: Tensor | None) -> Tensor:
        degree = batch.links.total(_or_ones(weights, batch))[:, None] + 1
        return self.concepts(stays / degree + batch.links.gather(concepts, weights) * degree.rsqrt())


class RGCN(Layer):
    """h' = W₀ h + Σ_r W_r mean(h_c of relation r) + b. Schlichtkrull et al. 2018."""

    def __init__(self, width_in: int, width_out: int) -> None:
        super().__init__()
        self.root = nn.Linear(width_in, width_out)
        self.relations = nn.Linear(len(KINDS) * width_in, width_out, bias=False)

    def concepts(self, concepts: Tensor) -> Tensor:
        updated: Tensor = self.root(concepts)
        return updated

    def stays(self, concepts: Tensor, stays: Tensor, batch: Batch, weights: Tensor | None) -> Tensor:
        links = batch.by_relation
        means = links.gather(concepts, weights) / links.total(_or_ones(weights, batch)).clamp(min=1)[:, None]
        updated: Tensor = self.root(stays) + self.relations(means.view(len(stays), -1))
        return updated


class GAT(Layer):
    """h' = ‖_k Σ α_kc W_k h_c + b, with α a softmax over the stay's concepts and itself. Veličković et al. 2018."""

    def __init__(self, width_in: int, width_out: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width_in, width_out, bias=False)
        self.source, self.target = (
            nn.Parameter(nn.init.xavier_uniform_(torch.empty(HEADS, width_out // HEADS))) for _ in range(2)
        )
        self.bias = nn.Parameter(torch.zeros(width_out))

    def concepts(self, concepts: Tensor) -> Tensor:
        return F.linear(concepts, self.linear.weight, self.bias)

    def stays(self, concepts: Tensor, stays: Tensor, batch: Batch, weights: Tensor | None) -> Tensor:
        links, heads = batch.links, self.linear.weight.view(HEADS, -1, concepts.shape[1])
        # W is linear, so score and sum the raw states, and apply it to the few stays in place of the many concepts.
        as_source, as_target = (torch.einsum("ho,hoi->ih", side, heads) for side in (self.source, self.target))
        target_scores = (stays @ as_target).float()
        self_loop = F.leaky_relu(target_scores + stays @ as_source, 0.2)
        source_scores = (concepts @ as_source).float().index_select(0, links.source)
        scores = F.leaky_relu(source_scores + target_scores.index_select(0, links.target), 0.2)
        peak = torch.segment_reduce(scores.detach(), "max", offsets=links.offsets, unsafe=True)
        peak = torch.maximum(peak, self_loop.detach())
        shares, self_loop = (scores - peak.index_select(0, links.target)).exp(), (self_loop - peak).exp()
        if weights is not None:
            shares = shares * weights[:, None]
        mixed = torch.stack([links.gather(concepts, share) for share in shares.unbind(1)], dim=1)
        total = (links.total(shares) + self_loop).clamp(min=1e-16)
        mixed = (mixed + self_loop[..., None] * stays[:, None]) / total[..., None]
        return torch.einsum("vhi,hoi->vho", mixed, heads).flatten(1) + self.bias


class Norm(nn.BatchNorm1d):
    """Batch normalisation that also takes a batch of one node, which has no variance, by its running statistics."""

    def forward(self, input: Tensor) -> Tensor:
        if len(input) > 1:
            return super().forward(input)
        return F.batch_norm(input, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)


def _layer(settings: SeqGNNSettings, width_in: int, width_out: int) -> Layer:
    if settings.encoder == "gin":
        return GIN(width_in, width_out, settings.hidden)
    kinds: dict[str, type[GCN | RGCN | GAT]] = {"gcn": GCN, "rgcn": RGCN, "gat": GAT}
    return kinds[settings.encoder](width_in, width_out)


class GraphEncoder(nn.Module):
    """Layers, each followed by batch normalisation and ReLU. Stays and concepts are normalised apart, since a sum
    over a hundred concepts is on another scale than one."""

    def __init__(self, width_in: int, settings: SeqGNNSettings) -> None:
        super().__init__()
        widths = [width_in, *[settings.hidden] * (settings.encoder_layers - 1), settings.output]
        # A lone layer other than GIN's has no inner width, so it runs at `hidden` and is then projected.
        projected = settings.encoder != "gin" and settings.encoder_layers == 1 and settings.hidden != settings.output
        self.project = nn.Linear(settings.hidden, settings.output) if projected else nn.Identity()
        widths[-1] = settings.hidden if projected else settings.output
        self.start = nn.Parameter(torch.zeros(width_in))
        self.layers = nn.ModuleList(_layer(settings, *pair) for pair in pairwise(widths))
        self.stay_norms = nn.ModuleList(Norm(width) for width in widths[1:])
        self.concept_norms = nn.ModuleList(Norm(width) for width in widths[1:-1])
        self.dropout = nn.Dropout(settings.dropout)
        self.reads_only_sums = settings.encoder == "gin" and settings.encoder_layers == 1

    def _activated(self, stays: Tensor, depth: int) -> Tensor:
        activated: Tensor = self.dropout(self.stay_norms[depth](stays).relu_())
        return activated

    def from_sums(self, sums: Tensor) -> Tensor:
        """What `forward` gives if it `reads_only_sums`, from the weighted sum of each snapshot's concepts."""
        (layer,) = self.layers
        assert isinstance(layer, GIN)
        return self._activated(layer.from_sums(sums, self.start), 0)

    def forward(self, concepts: Tensor, batch: Batch, weights: Tensor | None) -> Tensor:
        stays = self.start.expand(len(batch.gap), -1)
        for depth, layer in enumerate(self.layers):
            assert isinstance(layer, Layer)
            stays = self._activated(layer.stays(concepts, stays, batch, weights), depth)
            if depth < len(self.concept_norms):
                concepts = self.concept_norms[depth](layer.concepts(concepts)).relu_()
        encoded: Tensor = self.project(stays)
        return encoded
