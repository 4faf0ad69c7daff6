"""What changes from one format to the next."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

Json = dict[str, Any]


@dataclass(frozen=True)
class Step:
    manifest: Callable[[Json, Path], Json]
    """Upgrades a manifest, given also the study's folder."""
    experiment: Callable[[Json], Json]
    stored_as: Callable[[str], str]
    """Gives the name that a file had before."""
    table: Callable[[str, pd.DataFrame], pd.DataFrame]
    """Upgrades a table, given its file's name and its rows."""
    state: Callable[[str, dict[str, np.ndarray]], dict[str, np.ndarray]]
    """Upgrades one member's arrays, given also its model's name."""
    events: dict[str, pc.Expression]
    """Each new column of the events, from the stored ones. They are too many to be rewritten."""
