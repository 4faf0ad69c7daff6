"""Chet (Lu, Han and Ning, arXiv:2112.05195), and DRR, which adds masking, unrelated codes and feature fusion."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from engine.config import DRRSettings
from engine.graph.phkg import Examples
from engine.limits import MIN_GROUP_PATIENTS
from engine.models.contract import State
from engine.models.decoders import attend
from engine.models.drr.codes import CodeGraph
from engine.models.drr.diagnoses import Batcher, Diagnoses, Sets, draw_kept
from engine.models.drr.layers import Fusion, GraphLayer, Transition
from engine.models.drr.repeats import RepeatPath
from engine.models.neural import Network, NeuralModel


class DiagnosisNetwork(Network):
    """Chet, or with `reasoning` DRR."""

    def __init__(self, codes: int, outputs: int, settings: DRRSettings, reasoning: bool) -> None:
        super().__init__(settings.hidden, outputs, settings.dropout)
        self.mask_rate = settings.mask_rate if reasoning else 0.0
        self.shrinks = settings.shrinkage > 0
        self.graph = GraphLayer(codes, settings, reasoning)
        self.transition = Transition(settings)
        self.summands = nn.Parameter(torch.randn(codes, settings.hidden) * 0.02) if settings.code_sums else None
        self.fusion = Fusion(codes, settings) if reasoning and settings.fusion else None
        self.importance = nn.Sequential(
            nn.Linear(settings.hidden, settings.attention_dim), nn.Linear(settings.attention_dim, 1, bias=False)
        )
        self.repeats = RepeatPath(outputs) if settings.direct_path else None

    def shrunk(self) -> list[Tensor]:
        """The codes' vectors, if there is a prior. Without one they decay like every other weight."""
        vectors = self.graph.present, self.graph.neighbour, self.graph.unrelated, self.summands
        return [table for table in vectors if table is not None and self.shrinks]

    def embed(self, batch: Diagnoses) -> Tensor:
        # The layers are small and bound by memory, so only the head gains from mixed precision.
        with torch.autocast(batch.code.device.type, enabled=False):
            sets = Sets.of(batch, draw_kept(batch, self.mask_rate if self.training else 0.0))
            now, before = self.graph(batch, sets)
            vectors = [self.transition(now, before, batch, sets.kept)]
            if self.summands is not None:
                vectors[0] = vectors[0] + batch.slots.gather(self.summands, sets.present)
            if self.fusion:
                vectors.append(self.fusion(self.graph, now, batch, sets))
            stays = torch.stack(vectors, dim=1)
            return attend(self.importance(stays)[..., 0], stays, batch.steps)

    def forward(self, batch: Diagnoses) -> Tensor:
        logits = super().forward(batch)
        return self.repeats(logits, batch.repeats) if self.repeats else logits


class Chet(NeuralModel):
    reads = ("diagnosis", "outside")
    recordable = True
    network: DiagnosisNetwork
    reasoning: ClassVar[bool] = False
    own: DRRSettings

    def learn_structure(self, train: Examples) -> State:
        min_patients = MIN_GROUP_PATIENTS if self.settings.min_patients >= MIN_GROUP_PATIENTS else 1
        return CodeGraph.fit(train, self.own.threshold, min_patients).state()

    def build(self) -> DiagnosisNetwork:
        return DiagnosisNetwork(len(self.structure["tokens"]), self.shape.outputs, self.own, self.reasoning)

    def batcher(self, examples: Examples) -> Batcher:
        return Batcher(CodeGraph.restored(self.structure), examples, self.device)


class DRR(Chet):
    reasoning = recordable = True
