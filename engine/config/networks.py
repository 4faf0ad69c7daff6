"""Each network's table of settings, and the presets from the papers."""

import math
from typing import Any, Literal, Self

from pydantic import Field
from pydantic import model_validator as validator

from engine.config.section import Depth, Section, Share, Width


class FitSettings(Section):
    """How a network is fitted."""

    learning_rate: float = Field(0.003, gt=0, le=1)
    """Adam's step size."""
    weight_decay: float = Field(0.0, ge=0, le=100)
    """Adam's decoupled weight decay."""
    shrinkage: float = Field(100.0, ge=0)
    """The precision of a normal prior on concept vectors, or 0 for none. Its pull fades as training rows grow."""
    batch_size: int | None = Field(None, ge=1)
    """Patients a step. By default a 32nd of the training patients, from 32 to 1,024."""
    patience: int = Field(5, ge=1)
    """Epochs without a better tuning log loss before training stops."""
    averaging: Share = 0.98
    """Decay of the running average of the weights that is kept as the member. 0 keeps the weights themselves."""

    def patients_a_batch(self, patients: int) -> int:
        return self.batch_size or min(max(patients // 32, 32), 1024)

    def planned_epochs(self, events: int) -> int:
        """The length of a one-cycle schedule, given how many patients have the rarer outcome. 0 is early stopping."""
        return 0


Encoder = Literal["gcn", "gat", "gin", "rgcn"]
Decoder = Literal["gru", "lstm", "transformer"]
Preset = Literal["diagnosis", "readmission", "mortality"]

HEADS = 4
"""Attention heads, in GAT and in the Transformer."""


class SeqGNNSettings(FitSettings):
    """The sizes of [SeqGNN](models.md#seqgnn), and its additions to the paper's network."""

    learning_rate: float = Field(0.005, gt=0, le=1)
    patience: int = Field(4, ge=1)
    averaging: Share = 0.0
    cycle_epochs: int | None = Field(None, ge=0, le=10_000)
    """The epochs over which the learning rate rises and then falls to 0. By default from 5 to 12, growing with the
    patients who have the outcome. With 0 the rate is constant, and training stops early by `patience`."""
    dim: Width = 32
    """The width of a concept's identity."""
    text_dim: Width = 32
    """The width that a concept's text vector is projected to."""
    value_dim: Width = 32
    """The width of an embedded value, and of the time gap."""
    course_dim: Width = 32
    """The width of a window's state."""
    encoder: Encoder = "gin"
    """The graph layer that gives each stay its vector."""
    encoder_layers: Depth = 1
    """The number of those layers."""
    hidden: Width = 128
    """The encoder's inner width."""
    output: Width = 64
    """The encoder's final width."""
    decoder: Decoder = "gru"
    """The network that reads a patient's stays in order."""
    decoder_layers: Depth = 1
    """The decoder's depth."""
    decoder_width: Width = 64
    """The decoder's width."""
    dropout: Share = 0.2
    """The dropout rate."""
    concept_dropout: Share = 0.3
    """The rate at which training hides codes. Context, such as age, is hidden at a third of it."""
    measurement_dropout: Share = 0.2
    """The rate at which training hides a lab or a vital sign, with its whole course."""
    measurement_scale: float = Field(0.25, ge=0)
    """What a lab's or vital sign's vector is multiplied by in the graph encoder, if courses are read too."""
    course_shrinkage: float = Field(5.0, ge=0)
    """As `shrinkage`, for each item's weights in the reader of courses."""
    initial_scale: float = Field(0.02, gt=0)
    """The standard deviation of the identities at the start."""
    code_groups: bool = True
    """Add the vectors of a concept's group and family to its identity."""
    value_slopes: bool = False
    """Learn a vector for each measured item, which its value multiplies."""
    interactions: bool = False
    """Read the products of the identities of all pairs of a stay's concepts."""
    changes: bool = False
    """Read how the measured concepts differ from the previous stay's."""
    return_loss: float = Field(0.5, ge=0)
    """The weight of a second target, whether the patient has a later stay. 0 turns it off."""
    direct_path: bool = True
    """Let the head read the current stay directly too."""
    time_gap: bool = True
    """Read the time since the previous admission, through an MLP."""
    lab_values: bool = True
    """Read each result's value, through an MLP."""
    course: bool = True
    """Read [each measured item's course](models.md#the-course-of-a-stay)."""

    def planned_epochs(self, events: int) -> int:
        return min(max(round(1.4 * events**0.25), 5), 12) if self.cycle_epochs is None else self.cycle_epochs

    def patients_a_batch(self, patients: int) -> int:
        """A cycle has few epochs, so a large cohort needs more steps in each."""
        usual = super().patients_a_batch(patients)
        return usual if self.batch_size or self.cycle_epochs == 0 else min(usual, max(32, math.isqrt(2 * patients)))

    @validator(mode="after")
    def _widths_divide_among_heads(self) -> Self:
        if self.encoder == "gat" and (self.hidden % HEADS or self.output % HEADS):
            raise ValueError(f"with gat, hidden and output must be multiples of {HEADS}")
        if self.decoder == "transformer" and self.decoder_width % HEADS:
            raise ValueError(f"with transformer, decoder_width must be a multiple of {HEADS}")
        return self


EARLY_STOPPED: dict[str, Any] = {
    "cycle_epochs": 0, "averaging": 0.98, "measurement_dropout": 0.1, "measurement_scale": 1.0, "course_shrinkage": 0.0,
}  # fmt: skip
"""SeqGNN's defaults under the paper protocol, and for a task with many outputs, whose rare ones need more epochs."""

_SEQGNN_PAPER: dict[str, Any] = {
    "encoder": "gin", "hidden": 512, "output": 256, "decoder_width": 128, "text_dim": 32, "value_dim": 32,
    "dropout": 0.2, "learning_rate": 0.001, "weight_decay": 0.0, "batch_size": 256, "averaging": 0.0,
    "concept_dropout": 0.0, "initial_scale": 1.0, "code_groups": False, "direct_path": False,
    "value_slopes": False, "interactions": False, "changes": False, "return_loss": 0.0, "shrinkage": 0.0,
    "course": False, "cycle_epochs": 0, "measurement_dropout": 0.0, "measurement_scale": 1.0, "course_shrinkage": 0.0,
}  # fmt: skip
PRESETS: dict[Preset, dict[str, Any]] = {
    "diagnosis": _SEQGNN_PAPER | {"dim": 300, "encoder_layers": 5, "decoder": "transformer", "decoder_layers": 5},
    "readmission": _SEQGNN_PAPER | {"dim": 30, "encoder_layers": 3, "decoder": "transformer", "decoder_layers": 3},
    "mortality": _SEQGNN_PAPER | {"dim": 30, "encoder_layers": 1, "decoder": "gru", "decoder_layers": 5},
}
"""The SeqGNN paper's best configuration for each of its tasks."""


class DRRSettings(FitSettings):
    """DRR and its backbone, Chet. The paper protocol has [other defaults](drr.md#settings)."""

    learning_rate: float = Field(0.01, gt=0, le=1)
    weight_decay: float = Field(0.1, ge=0, le=100)
    shrinkage: float = Field(0.0, ge=0)
    patience: int = Field(3, ge=1)
    code_dim: Width = 32
    """The width of a present code's vector, and of a neighbour's."""
    graph_dim: Width = 16
    """The width of an unrelated code's vector, and of the features."""
    attention_dim: Width = 16
    """The width of queries and keys."""
    hidden: Width = 64
    """The width of the states, and of the patient's vector."""
    dropout: Share = 0.3
    """The dropout rate before the head."""
    threshold: Share = 0.01
    """The least share of a code's co-occurrences that makes another code its neighbour."""
    direct_path: bool = True
    """Whether a patient's diagnoses lift their own outputs directly."""
    code_sums: bool = True
    """Whether each stay's vector also gets the sum of a learned vector for each of its codes."""
    mask_rate: Share = 0.1
    """The chance that training hides a diagnosis. This and the settings below are DRR's alone."""
    fusion: bool = True
    """Whether summaries of the present, neighbouring and unrelated codes give each stay a second vector."""
    channels: Width = 8
    """The rows of such a summary."""
    exact_summaries: bool = False
    """Whether fusion recomputes every absent code's features at every stay, as the paper does."""


_DRR_PAPER: dict[str, Any] = {
    "code_dim": 48, "graph_dim": 32, "attention_dim": 32, "channels": 32, "exact_summaries": True,
    "direct_path": False, "code_sums": False,
    "learning_rate": 0.01, "weight_decay": 0.0, "batch_size": 32, "averaging": 0.0, "patience": 10,
}  # fmt: skip
_ON_MIMIC_III: dict[tuple[str, bool], dict[str, Any]] = {
    ("chet", False): {"hidden": 256, "dropout": 0.45},
    ("chet", True): {"hidden": 100, "dropout": 0.0},
    ("drr", False): {"hidden": 256, "dropout": 0.45, "mask_rate": 0.6},
    ("drr", True): {"hidden": 32, "dropout": 0.0, "mask_rate": 0.0},
}


def drr_preset(model: str, binary: bool) -> dict[str, Any]:
    """The settings that the paper of `chet` or of `drr` used, for one outcome or for many codes."""
    return _DRR_PAPER | _ON_MIMIC_III[model, binary]


class LowRankSettings(FitSettings):
    learning_rate: float = Field(0.01, gt=0, le=1)
    shrinkage: float = Field(40.0, ge=0)
    patience: int = Field(2, ge=1)
    rank: Width = 16
    """How many sums of the record all the codes' regressions share."""


RIVAL_GRID: dict[str, list[float]] = {"learning_rate": [0.002, 0.008], "width": [32, 96], "dropout": [0.2, 0.5]}


class RivalSettings(FitSettings):
    """The published networks that the two papers compare with. [Rivals](rivals.md) explains the defaults."""

    learning_rate: float = Field(0.002, gt=0, le=1)
    width: Width = 32
    """The width of a stay's vector, and of the hidden states."""
    dropout: Share = 0.5
    """The dropout rate."""


class StageNetSettings(RivalSettings):
    levels: Depth = 3
    """The groups of cells that the master gates open and close together."""
    window: Depth = 10
    """How many stays the convolution reads."""


class AdaCareSettings(RivalSettings):
    width: Width = 96
    kernel: Depth = 2
    """The size of the convolutions' kernels."""
    reduction: int = Field(4, ge=1)
    """How many times narrower the middle of a recalibration is."""


class DipoleSettings(RivalSettings):
    width: Width = 96
    dropout: Share = 0.2
    attention: Literal["location", "general", "concatenation"] = "concatenation"
    """How an earlier stay's attention is scored."""


class HiTANetSettings(RivalSettings):
    layers: Depth = 1
    """The Transformer's depth."""
    heads: Depth = 4
    """The attention heads, which must divide `width`."""

    @validator(mode="after")
    def _width_divides_among_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self
