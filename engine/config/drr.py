"""The settings of DRR and Chet."""

from pydantic import Field

from engine.config.fitting import FitSettings
from engine.config.section import Share, Width


class DRRSettings(FitSettings):
    """DRR and its backbone, Chet."""

    learning_rate: float = Field(0.01, gt=0, le=1)
    weight_decay: float = Field(0.1, ge=0, le=100)
    patience: int = Field(3, ge=1)
    code_dim: Width = 32
    graph_dim: Width = 16
    attention_dim: Width = 16
    hidden: Width = 64
    dropout: Share = 0.3
    threshold: Share = 0.01
    """The least share of a code's co-occurrences that makes another code its neighbour."""
    direct_path: bool = True
    """Whether a patient's diagnoses lift their own outputs directly."""
    code_sums: bool = True
    """Whether each stay's vector also gets the sum of a learned vector for each of its codes."""
    mask_rate: Share = 0.1
    """The chance that training hides a diagnosis. This and the settings below are DRR's alone."""
    fusion: bool = True
    channels: Width = 8
    exact_summaries: bool = False
    """Whether fusion recomputes every absent code's features at every stay, as the paper does."""
