"""SeqGNN: a graph encoder and a reader of courses for each stay, and a causal decoder along the patient's stays."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from engine.config import FitSettings, SeqGNNSettings, Settings
from engine.graph.phkg import Examples
from engine.models.batch import Batch
from engine.models.contract import Shape, State
from engine.models.course import CourseReader, course_items
from engine.models.decoders import Recurrent, Transformer
from engine.models.encoders import GraphEncoder, Norm
from engine.models.neural import LabelledBatch, Network, NeuralModel
from engine.schema import KINDS, MEASURED


def _mlp(width_in: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width_in, width), nn.ReLU(inplace=True), nn.Linear(width, width))


class ConceptInput(nn.Module):
    """[concepts, width]: a learned identity, the projected text vector, and the value through an MLP.

    The identity is the sum of the concept's own vector, its group's and its family's, and of its item's slope times
    its value. The paper's MLP is shared by all items, so without the slope a value could not say which item it is of.
    """

    def __init__(self, settings: SeqGNNSettings, shape: Shape, items: np.ndarray) -> None:
        super().__init__()
        self.groups, scale = settings.code_groups, settings.initial_scale
        self.identity = nn.Parameter(torch.randn(shape.tokens, settings.dim) * scale)
        sloped = settings.value_slopes and settings.lab_values
        self.slopes = nn.Parameter(torch.randn(len(items) + 1, settings.dim) * scale) if sloped else None
        self.item = nn.Buffer(torch.tensor(np.searchsorted(items, np.arange(shape.tokens))), persistent=False)
        self.text = nn.Linear(shape.text_width, settings.text_dim, bias=False) if shape.text_width else None
        self.value = _mlp(1, settings.value_dim) if settings.lab_values else None
        if self.value:
            for parameter in self.value[2].parameters():
                parameter.data *= min(1.0, 5 * scale)
        self.width = settings.dim + (settings.text_dim if self.text else 0) + (settings.value_dim if self.value else 0)

    def _identities(self, batch: Batch) -> Tensor:
        identities = (batch.token_links if self.groups else batch.identity_links).gather(self.identity)
        if self.slopes is None:
            return identities
        slopes = self.slopes.index_select(0, self.item[batch.nodes.tokens[batch.concepts[batch.measured], 1]])
        return identities.index_add(0, batch.measured, slopes * batch.values.asinh())

    def _values(self, batch: Batch) -> list[Tensor]:
        if not self.value:
            return []
        values = self.value(batch.values)
        return [values.new_zeros(len(batch.concepts), values.shape[1]).index_copy(0, batch.measured, values)]

    def forward(self, batch: Batch) -> Tensor:
        text = [self.text(batch.nodes.text.index_select(0, batch.concepts))] if self.text else []
        return torch.cat([self._identities(batch), *text, *self._values(batch)], dim=1)

    def summed(self, batch: Batch, weights: Tensor) -> Tensor:
        """Return [snapshots, width]: the weighted sum of each snapshot's concepts. The text's projection is linear, so
        it is applied to the few sums in place of the many concepts."""
        text = [self.text(batch.node_links.gather(batch.nodes.text, weights))] if self.text else []
        identities, *values = (
            batch.links.gather(part, weights) for part in [self._identities(batch), *self._values(batch)]
        )
        return torch.cat([identities, *text, *values], dim=1)


class Interactions(nn.Module):
    """[snapshots, output]: the sum, over all pairs of a stay's concepts, of the product of their identities.

    As in a factorisation machine, (Σ x)² − Σ x² gives it at the cost of two sums.
    """

    def __init__(self, settings: SeqGNNSettings) -> None:
        super().__init__()
        self.dim = settings.dim
        self.project = nn.Sequential(Norm(settings.dim), nn.Linear(settings.dim, settings.output))

    def forward(self, concepts: Tensor, batch: Batch, weights: Tensor | None) -> Tensor:
        identity = concepts[:, : self.dim]
        squares = batch.links.gather(identity.square(), None if weights is None else weights.square())
        pairs: Tensor = self.project(batch.links.gather(identity, weights).square() - squares)
        return pairs


class Changes(nn.Module):
    """[steps, output]: an MLP of how the measured concepts differ from the previous stay's; 0 at a first stay."""

    def __init__(self, width_in: int, settings: SeqGNNSettings) -> None:
        super().__init__()
        self.mlp = _mlp(width_in, settings.output)

    def forward(self, concepts: Tensor, batch: Batch) -> Tensor:
        measured = batch.links.gather(concepts * batch.is_measured[:, None])
        later, previous = batch.steps.consecutive
        change = self.mlp(measured.index_select(0, later) - measured.index_select(0, previous))
        return pad(change, (0, 0, len(batch.steps.snapshot) - len(later), 0))


class SeqGNNNetwork(Network):
    def __init__(self, settings: Settings, shape: Shape, structure: State) -> None:
        seqgnn = settings.seqgnn
        has_courses = seqgnn.course and len(structure["course_items"])
        course = CourseReader(seqgnn, shape.tokens, structure["course_items"]) if has_courses else None
        step_width = seqgnn.output + (seqgnn.value_dim if seqgnn.time_gap else 0) + (course.width if course else 0)
        head_width = seqgnn.decoder_width + (step_width if seqgnn.direct_path else 0)
        super().__init__(head_width, shape.outputs, seqgnn.dropout)
        self.settings, self.course = seqgnn, course
        self.inputs = ConceptInput(seqgnn, shape, structure["items"])
        self.encoder = GraphEncoder(self.inputs.width, seqgnn)
        self.interactions = Interactions(seqgnn) if seqgnn.interactions else None
        self.changes = Changes(self.inputs.width, seqgnn) if seqgnn.changes else None
        self.gap = _mlp(1, seqgnn.value_dim) if seqgnn.time_gap else None
        recurrent = seqgnn.decoder != "transformer"
        self.decoder = (
            Recurrent(step_width, seqgnn) if recurrent else Transformer(step_width, seqgnn, settings.max_visits)
        )
        self.return_head = nn.Linear(self.head.in_features, 1) if seqgnn.return_loss else None
        other_rates = dict.fromkeys(MEASURED, seqgnn.measurement_dropout) | {"context": seqgnn.concept_dropout / 3}
        rates = [other_rates.get(kind, seqgnn.concept_dropout) for kind in KINDS]
        self.hides, self.dropout_rates = any(rates), nn.Buffer(torch.tensor(rates), persistent=False)
        # A stay's many results would drown its few codes in the encoder's sum, and their courses are read apart.
        scales = [seqgnn.measurement_scale if course and kind in MEASURED else 1.0 for kind in KINDS]
        self.scales = nn.Buffer(torch.tensor(scales), persistent=False)

    def shrunk(self) -> list[Tensor]:
        return [self.inputs.identity, *([self.inputs.text.weight] if self.inputs.text else [])]

    def priors(self, fitting: FitSettings) -> list[tuple[list[Tensor], float]]:
        """Adam moves a rare test's weights as fast as a common one's, so without a prior they fit a few patients."""
        courses = self.course.item_weights() if self.course else []
        return [*super().priors(fitting), (courses, self.settings.course_shrinkage)]

    def _dropped(self, batch: Batch) -> Tensor:
        """Random edge weights that hide some concepts. Codes are many and weak, so they are hidden more often than
        measurements and the stay's own facts."""
        rate = self.dropout_rates.index_select(0, batch.edge_relation)
        return (torch.rand_like(rate) >= rate) / (1 - rate)

    def _encode(self, batch: Batch, edge_weights: Tensor | None) -> Tensor:
        """Return [steps, output]. The variants of a record in Why share few concepts among many snapshots, so only
        training gains by summing first."""
        if self.training and self.encoder.reads_only_sums and not (self.interactions or self.changes):
            scales = self.scales.index_select(0, batch.edge_relation)
            sums = self.inputs.summed(batch, scales if edge_weights is None else scales * edge_weights)
            return self.encoder.from_sums(sums).index_select(0, batch.steps.snapshot)
        concepts = self.inputs(batch) * self.scales.index_select(0, batch.relation)[:, None]
        stays = self.encoder(concepts, batch, edge_weights)
        if self.interactions:
            stays = stays + self.interactions(concepts, batch, edge_weights)
        steps: Tensor = stays.index_select(0, batch.steps.snapshot)
        return steps + self.changes(concepts, batch) if self.changes else steps

    def embed(self, batch: Batch) -> Tensor:
        """Return [rows, width]: concepts are encoded into snapshots, which the decoder reads in order of stay."""
        edge_weights = self._dropped(batch) if self.training and self.hides else None
        steps = self._encode(batch, edge_weights)
        if self.course:
            courses = self.course(batch.courses, edge_weights)
            steps = torch.cat([steps, courses.index_select(0, batch.steps.snapshot)], dim=1)
        # Under autocast cuDNN would run the RNNs in float16, which needs loss scaling.
        with torch.autocast(steps.device.type, enabled=False):
            return self._decode(steps.float(), batch)

    def _decode(self, steps: Tensor, batch: Batch) -> Tensor:
        if self.gap:
            steps = torch.cat([steps, self.gap(batch.gap[batch.steps.snapshot, None])], dim=1)
        states: Tensor = self.decoder(steps, batch.steps)
        if self.settings.direct_path:
            states = torch.cat([states, steps], dim=1)
        return states.index_select(0, batch.steps.readout)

    def losses(self, labelled: LabelledBatch) -> tuple[Tensor, Tensor | float]:
        """The task's loss, and that of a second, commoner outcome: whether the patient ever comes back."""
        vectors = self.head_dropout(self.embed(labelled.batch))
        loss = labelled.loss(self.head(vectors).float())
        if self.return_head is None or labelled.returns is None:
            return loss, 0.0
        weights = labelled.weights[:, :1]
        side = binary_cross_entropy_with_logits(self.return_head(vectors).float(), labelled.returns, weights)
        return loss, self.settings.return_loss * side


class SeqGNN(NeuralModel):
    prepares_alike = recordable = True
    network: SeqGNNNetwork

    @property
    def fitting(self) -> SeqGNNSettings:
        return self.settings.seqgnn

    def learn_structure(self, train: Examples) -> State:
        """The tokens of the items that have value bins, which alone need a slope, and of those that have courses."""
        concepts = train.graph.concepts
        items = np.unique(concepts.tokens[~np.isnan(concepts.value), 1])
        return {"items": items, "course_items": course_items(train.compact().graph)}

    def build(self) -> SeqGNNNetwork:
        return SeqGNNNetwork(self.settings, self.shape, self.structure)
