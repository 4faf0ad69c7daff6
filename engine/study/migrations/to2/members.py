"""Fitted members."""

import numpy as np


def state(model: str, old: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.replace("visit", "stay"): array for name, array in old.items()}
