"""The settings of DRR and Chet."""

from typing import Any

from pydantic import Field

from engine.config.fitting import FitSettings
from engine.config.section import Share, Width


class DRRSettings(FitSettings):
    """DRR and its backbone, Chet."""

    learning_rate: float = Field(0.01, gt=0, le=1)
    weight_decay: float = Field(0.1, ge=0, le=100)
    shrinkage: float = Field(0.0, ge=0)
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


_PAPER: dict[str, Any] = {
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


def published(model: str, binary: bool) -> dict[str, Any]:
    """What the paper of `chet` or of `drr` used, for one outcome or for many codes."""
    return _PAPER | _ON_MIMIC_III[model, binary]
