"""Fitted members."""

import numpy as np

from engine.study.migrations.to2 import records


def state(model: str, old: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return records.state({name.replace("visit", "stay"): array for name, array in old.items()})
