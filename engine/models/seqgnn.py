"""SeqGNN: a graph encoder for each visit, and a causal decoder along the patient's visits."""

import numpy as np
import torch
from torch import Tensor, nn

from engine.config import SeqGNNSettings, Settings
from engine.models.batch import Batch
from engine.models.contract import Shape
from engine.models.decoders import Recurrent, Transformer
from engine.models.encoders import GraphEncoder
from engine.models.neural import Network, NeuralModel


def _scalar_mlp(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(1, width), nn.ReLU(inplace=True), nn.Linear(width, width))


class ConceptInput(nn.Module):
    """[concepts, width]: a learned identity, the projected text vector, and the value through an MLP."""

    def __init__(self, settings: SeqGNNSettings, shape: Shape) -> None:
        super().__init__()
        self.groups = settings.code_groups
        self.identity = nn.Parameter(torch.randn(shape.tokens, settings.dim) * settings.initial_scale)
        self.text = nn.Linear(shape.text_width, settings.text_dim, bias=False) if shape.text_width else None
        self.value = _scalar_mlp(settings.value_dim) if settings.lab_values else None
        self.width = settings.dim + settings.text_dim * bool(self.text) + settings.value_dim * bool(self.value)

    def forward(self, batch: Batch) -> Tensor:
        tokens = batch.nodes.tokens[batch.concepts, : 3 if self.groups else 1]
        parts = [
            (self.identity.index_select(0, tokens.flatten()).unflatten(0, tokens.shape) * (tokens > 0)[..., None]).sum(
                1
            )
        ]
        if self.text:
            parts.append(self.text(batch.nodes.text.index_select(0, batch.concepts)))
        if self.value:
            value = batch.nodes.value[batch.concepts, None]
            parts.append(self.value(value.nan_to_num()) * ~value.isnan())
        return torch.cat(parts, dim=1)


class SeqGNNNetwork(Network):
    def __init__(self, settings: Settings, shape: Shape) -> None:
        own = settings.seqgnn
        step_width = own.output + own.value_dim * own.time_gap
        super().__init__(own.decoder_width + step_width * own.direct_path, shape.outputs, own.dropout)
        self.settings = own
        self.inputs = ConceptInput(own, shape)
        self.encoder = GraphEncoder(self.inputs.width, own)
        self.gap = _scalar_mlp(own.value_dim) if own.time_gap else None
        recurrent = own.decoder != "transformer"
        self.decoder = Recurrent(step_width, own) if recurrent else Transformer(step_width, own, settings.max_visits)

    def embed(self, batch: Batch, weights: Tensor | None = None) -> Tensor:
        if self.training and (rate := self.settings.concept_dropout):
            weights = (torch.rand(len(batch.links.source), device=batch.gap.device) >= rate) / (1 - rate)
        visits = self.encoder(self.inputs(batch), batch, weights)
        # Under autocast cuDNN would run the RNNs in float16, which needs loss scaling.
        with torch.autocast(visits.device.type, enabled=False):
            return self.decode(visits.float(), batch)

    def decode(self, visits: Tensor, batch: Batch) -> Tensor:
        if self.gap:
            visits = torch.cat([visits, self.gap(batch.gap[:, None])], dim=1)
        steps = visits.index_select(0, batch.steps.snapshot)
        states: Tensor = self.decoder(steps, batch.steps)
        if self.settings.direct_path:
            states = torch.cat([states, steps], dim=1)
        return states.index_select(0, batch.steps.readout)


class SeqGNN(NeuralModel):
    network: SeqGNNNetwork

    @property
    def fitting(self) -> SeqGNNSettings:
        return self.settings.seqgnn

    def build(self) -> SeqGNNNetwork:
        return SeqGNNNetwork(self.settings, self.shape)

    def slopes(self, batch: Batch) -> np.ndarray:
        """[edges]: the derivative of the summed logits by each edge's weight, a first guess at its influence."""
        weights = batch.gap.new_ones(len(batch.links.source), requires_grad=True)
        with torch.backends.cudnn.flags(enabled=False):  # cuDNN's RNNs have no backward pass outside training
            (slopes,) = torch.autograd.grad(self.network.head(self.network.embed(batch, weights)).sum(), weights)
        return slopes.cpu().numpy()
