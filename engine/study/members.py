"""A fitted member as one file, so that it is either wholly there or not there."""

import io
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import safe_open
from safetensors.numpy import load_file

from engine.study.files import write_arrays

_RUNNING = ("running_mean", "running_var")
"""Batch normalisation's statistics, which papers do not count."""


@dataclass(frozen=True)
class Member:
    state: dict[str, np.ndarray]
    curve: pd.DataFrame
    """One row an epoch: `train_loss`, `tuning_loss`, `tuning_auroc`, `tuning_auprc`, `seconds`. Empty for baselines."""
    seconds: float


def write_member(file: Path, member: Member, inputs: str = "") -> None:
    about = {"curve": member.curve.to_csv(index=False), "seconds": str(member.seconds), "inputs": inputs}
    write_arrays(file, member.state, about)


def fitted_on(file: Path) -> str:
    with safe_open(file, "numpy") as opened:
        return str(opened.metadata()["inputs"])


def read_member(file: Path) -> Member:
    with safe_open(file, "numpy") as opened:
        about = opened.metadata()
    return Member(load_file(file), pd.read_csv(io.StringIO(about["curve"])), float(about["seconds"]))


def count_parameters(state: Mapping[str, np.ndarray]) -> int:
    """Count a member's network weights, the leaves of its boosted trees, or else its real numbers."""
    if trees := [array for name, array in state.items() if name.startswith("trees.")]:
        leaves = (re.findall(rb"^num_leaves=(\d+)", zlib.decompress(text.tobytes()), re.MULTILINE) for text in trees)
        return sum(int(count) for counts in leaves for count in counts)
    learnt = {name: array for name, array in state.items() if name.startswith("network.")} or state
    return sum(array.size for name, array in learnt.items() if array.dtype.kind == "f" and not name.endswith(_RUNNING))
