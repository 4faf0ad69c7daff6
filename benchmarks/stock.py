"""A preset SeqGNN as it would usually be written: stock PyG and torch layers, and sequences padded to 16 stays.

It is the reference for both the tests of the fast form and its benchmark.
"""

import copy
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, GINConv, RGCNConv

from engine.config import HEADS
from engine.graph.phkg import Examples
from engine.models import encoders
from engine.models.batch import Batch, shared_sequences
from engine.models.decoders import Block, Recurrent
from engine.models.links import tensor
from engine.models.seqgnn import SeqGNN, SeqGNNNetwork
from engine.schema import KINDS


@dataclass(frozen=True)
class StockGraph:
    """Concept nodes, then stay nodes."""

    batch: Batch
    concept: Tensor
    """Each concept node's place among the batch's concepts."""
    edge_index: Tensor


def per_stay(model: SeqGNN, examples: Examples) -> StockGraph:
    """One graph a stay, each with its own copies of its concepts, joined as PyG's loader joins graphs."""
    batch = model.prepare(examples)
    concept = batch.links.source.long()
    nodes = torch.arange(len(concept), device=concept.device)
    return StockGraph(batch, concept, torch.stack([nodes, len(nodes) + batch.links.target.long()]))


def shared(model: SeqGNN, examples: Examples) -> StockGraph:
    """One node a concept, with an `edge_index`."""
    batch = model.prepare(examples)
    nodes = torch.arange(len(batch.concepts), device=batch.concepts.device)
    return StockGraph(batch, nodes, torch.stack([batch.links.source, len(nodes) + batch.links.target]).long())


@dataclass(frozen=True)
class Padded:
    snapshot: Tensor
    """[sequences, length]."""
    sequence: Tensor
    position: Tensor
    """With `sequence`, where each row is read out."""


def padded(examples: Examples, length: int, device: str) -> Padded:
    """Rows that are prefixes of one another share a sequence here too, as one a patient would."""
    sequences = examples.compact().sequences
    tracks, sequence = shared_sequences(sequences)
    kept = np.pad(sequences[tracks].clip(0), [(0, 0), (0, length - sequences.shape[1])])
    return Padded(tensor(kept, device), tensor(sequence, device), tensor(examples.lengths - 1, device))


def _stock_layer(layer: nn.Module) -> nn.Module:
    stock: nn.Module
    if isinstance(layer, encoders.GIN):
        stock = GINConv(
            nn.Sequential(copy.deepcopy(layer.first), nn.ReLU(), copy.deepcopy(layer.second)), train_eps=True
        )
        state = {"eps": layer.eps} | {
            f"nn.{n}.{name}": value
            for n, part in ((0, layer.first), (2, layer.second))
            for name, value in part.state_dict().items()
        }
    elif isinstance(layer, encoders.GCN):
        stock = GCNConv(layer.linear.in_features, layer.linear.out_features)
        state = {"lin.weight": layer.linear.weight, "bias": layer.linear.bias}
    elif isinstance(layer, encoders.RGCN):
        stock = RGCNConv(layer.root.in_features, layer.root.out_features, len(KINDS))
        weight = layer.relations.weight.T.unflatten(0, (len(KINDS), -1))
        state = {"weight": weight, "root": layer.root.weight.T, "bias": layer.root.bias}
    else:
        assert isinstance(layer, encoders.GAT)
        stock = GATConv(layer.linear.in_features, layer.linear.out_features // HEADS, HEADS)
        state = {
            "lin.weight": layer.linear.weight,
            "att_src": layer.source[None],
            "att_dst": layer.target[None],
            "bias": layer.bias,
        }
    stock.load_state_dict(state)
    return stock


def _stock_block(block: nn.Module, dropout: float) -> nn.Module:
    assert isinstance(block, Block)
    ours = block.state_dict()
    width = len(ours["merge.0.bias"])
    stock = nn.TransformerEncoderLayer(width, HEADS, 4 * width, dropout, batch_first=True, norm_first=True)
    names = {
        "norm1.": "project.0", "self_attn.in_proj_": "project.1", "self_attn.out_proj.": "merge.0",
        "norm2.": "feed.0", "linear1.": "feed.1", "linear2.": "feed.3",
    }  # fmt: skip
    stock.load_state_dict(
        {new + part: ours[f"{old}.{part}"] for new, old in names.items() for part in ("weight", "bias")}
    )
    # Ours drops out only what each sub-layer adds, so the reference is spared the same work.
    stock.dropout, stock.self_attn.dropout = nn.Dropout(0.0), 0.0
    return stock


class StockSeqGNN(nn.Module):
    """A copy of `network`'s weights in stock layers."""

    def __init__(self, network: SeqGNNNetwork) -> None:
        super().__init__()
        self.rest = copy.deepcopy(network)
        self.inputs = self.rest.inputs
        self.layers = nn.ModuleList(_stock_layer(layer) for layer in network.encoder.layers)
        blocks: Iterable[nn.Module] = [] if isinstance(network.decoder, Recurrent) else network.decoder.blocks
        self.blocks = nn.ModuleList(_stock_block(block, network.settings.dropout) for block in blocks)

    def _stays(self, graph: StockGraph) -> Tensor:
        encoder, count = self.rest.encoder, len(graph.concept)
        nodes = torch.cat([self.inputs(graph.batch)[graph.concept], encoder.start.expand(len(graph.batch.gap), -1)])
        for depth, layer in enumerate(self.layers):
            types = [graph.batch.relation[graph.batch.links.source]] if isinstance(layer, RGCNConv) else []
            concepts, stays = layer(nodes, graph.edge_index, *types).split([count, len(nodes) - count])
            encoded: Tensor = encoder.dropout(encoder.stay_norms[depth](stays).relu())
            if depth < len(encoder.concept_norms):
                nodes = torch.cat([encoder.concept_norms[depth](concepts).relu(), encoded])
        return encoded

    def forward(self, graph: StockGraph, rows: Padded) -> Tensor:
        assert self.rest.gap
        decoder = self.rest.decoder
        states = torch.cat([self._stays(graph), self.rest.gap(graph.batch.gap[:, None])], dim=1)[rows.snapshot]
        if isinstance(decoder, Recurrent):
            states = decoder.rnn(states.transpose(0, 1))[0].transpose(0, 1)
        else:
            mask = nn.Transformer.generate_square_subsequent_mask(states.shape[1], states.device)
            states = decoder.enter(states) + decoder.positions
            for block in self.blocks:
                states = block(states, mask, is_causal=True)
            states = decoder.norm(states)
        logits: Tensor = self.rest.head(self.rest.head_dropout(states[rows.sequence, rows.position]))
        return logits
