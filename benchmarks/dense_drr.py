"""Chet and DRR as their equations read: one patient at a time, with every code in every matrix.

This is the oracle for the tests and the reference for the benchmark. It shares only weights with the sparse form.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from engine.models.drr.layers import Fusion, GraphLayer, Transition
from engine.models.drr.model import DiagnosisNetwork


@dataclass(frozen=True)
class Stay:
    """The three sets as columns of 0 and 1, and their features, [codes, graph_dim]."""

    present: Tensor
    neighbour: Tensor
    unrelated: Tensor
    present_features: Tensor
    neighbour_features: Tensor
    unrelated_features: Tensor


def _stay(layer: GraphLayer, graph: Tensor, coded: Tensor) -> Stay:
    present = coded[:, None]
    neighbour = (coded @ graph > 0)[:, None] * (1 - present)
    unrelated = 1 - present - neighbour
    context = graph @ (present * layer.present + neighbour * layer.neighbour)
    itself = present * leaky_relu(layer.maps[0](layer.present + context))
    near = neighbour * leaky_relu(layer.maps[1 if layer.reasoning else 0](layer.neighbour + context))
    far = unrelated * layer.unrelated
    if layer.reasoning:
        far = unrelated * leaky_relu(layer.maps[2](far + graph @ far))
    return Stay(present, neighbour, unrelated, itself, near, far)


def _states(layer: Transition, stay: Stay, last: Stay | None, last_states: Tensor) -> Tensor:
    persistent = stay.present * last.present if last else stay.present
    states = torch.zeros_like(last_states)
    rows = persistent[:, 0] > 0
    states[rows] = layer.cell(stay.present_features[rows], last_states[rows])
    if last:
        rows = (stay.present - persistent)[:, 0] > 0
        was = (last.neighbour_features + last.unrelated_features)[rows]
        shares = (layer.query(was) @ layer.key(was).T / layer.key.out_features**0.5).softmax(dim=1)
        states[rows] = torch.tanh(shares @ layer.value(stay.present_features[rows]))
    return states


def _summaries(fusion: Fusion, layer: GraphLayer, graph: Tensor, stay: Stay) -> list[Tensor]:
    near, far = stay.neighbour_features, stay.unrelated_features
    if not fusion.exact:
        near = stay.neighbour * leaky_relu(layer.maps[1](layer.neighbour + graph @ layer.neighbour))
        far = stay.unrelated * leaky_relu(layer.maps[2](layer.unrelated + graph @ layer.unrelated))
    return [fusion.compress(features.T).T for features in (stay.present_features, near, far)]


def _fused(fusion: Fusion, now: list[Tensor], last: list[Tensor]) -> Tensor:
    denoised = [(now[0] @ last[x].T * fusion.scale).softmax(dim=1) @ now[x] for x in (1, 2)]
    near, far = (fusion.pool(rows)[:, 0].softmax(dim=0) @ rows for rows in denoised)
    widened: Tensor = fusion.widen(near + far)
    return widened


def dense_logits(network: DiagnosisNetwork, graph: Tensor, stays: Tensor) -> Tensor:
    """[outputs], without dropout or the direct path, from A and one patient's [stays, codes] of 0 and 1."""
    vectors: list[Tensor] = []
    last, last_summaries, states = None, None, graph.new_zeros(len(graph), network.head.in_features)
    for coded in stays:
        stay = _stay(network.graph, graph, coded)
        states = _states(network.transition, stay, last, states)
        vectors.append(states[coded > 0].amax(dim=0) if coded.any() else torch.zeros_like(states[0]))
        if network.summands is not None:
            vectors[-1] = vectors[-1] + coded @ network.summands
        if network.fusion:
            summaries = _summaries(network.fusion, network.graph, graph, stay)
            vectors.append(_fused(network.fusion, summaries, last_summaries or summaries))
            last_summaries = summaries
        last = stay
    stacked = torch.stack(vectors)
    logits: Tensor = network.head(network.importance(stacked)[:, 0].softmax(dim=0) @ stacked)
    return logits
