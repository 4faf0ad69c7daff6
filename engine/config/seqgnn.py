"""SeqGNN's settings, and its paper's presets."""

from typing import Any, Literal, Self

from pydantic import Field
from pydantic import model_validator as validator

from engine.config.fitting import FitSettings
from engine.config.section import Depth, Share, Width

Encoder = Literal["gcn", "gat", "gin", "rgcn"]
Decoder = Literal["gru", "lstm", "transformer"]
Preset = Literal["diagnosis", "readmission", "mortality"]

HEADS = 4
"""Attention heads, in GAT and in the Transformer."""


class SeqGNNSettings(FitSettings):
    learning_rate: float = Field(0.005, gt=0, le=1)
    patience: int = Field(4, ge=1)
    dim: Width = 32
    text_dim: Width = 32
    value_dim: Width = 32
    course_dim: Width = 32
    encoder: Encoder = "gin"
    encoder_layers: Depth = 1
    hidden: Width = 128
    output: Width = 64
    decoder: Decoder = "gru"
    decoder_layers: Depth = 1
    decoder_width: Width = 64
    dropout: Share = 0.2
    concept_dropout: Share = 0.3
    initial_scale: float = Field(0.02, gt=0)
    code_groups: bool = True
    value_slopes: bool = False
    interactions: bool = False
    changes: bool = False
    return_loss: float = Field(0.5, ge=0)
    direct_path: bool = True
    time_gap: bool = True
    lab_values: bool = True
    course: bool = True

    @validator(mode="after")
    def _widths_divide_among_heads(self) -> Self:
        if self.encoder == "gat" and (self.hidden % HEADS or self.output % HEADS):
            raise ValueError(f"with gat, hidden and output must be multiples of {HEADS}")
        if self.decoder == "transformer" and self.decoder_width % HEADS:
            raise ValueError(f"with transformer, decoder_width must be a multiple of {HEADS}")
        return self


_PAPER: dict[str, Any] = {
    "encoder": "gin", "hidden": 512, "output": 256, "decoder_width": 128, "text_dim": 32, "value_dim": 32,
    "dropout": 0.2, "learning_rate": 0.001, "weight_decay": 0.0, "batch_size": 256, "averaging": 0.0,
    "concept_dropout": 0.0, "initial_scale": 1.0, "code_groups": False, "direct_path": False,
    "value_slopes": False, "interactions": False, "changes": False, "return_loss": 0.0, "shrinkage": 0.0,
    "course": False,
}  # fmt: skip
PRESETS: dict[Preset, dict[str, Any]] = {
    "diagnosis": _PAPER | {"dim": 300, "encoder_layers": 5, "decoder": "transformer", "decoder_layers": 5},
    "readmission": _PAPER | {"dim": 30, "encoder_layers": 3, "decoder": "transformer", "decoder_layers": 3},
    "mortality": _PAPER | {"dim": 30, "encoder_layers": 1, "decoder": "gru", "decoder_layers": 5},
}
"""The SeqGNN paper's best configuration for each of its tasks."""
