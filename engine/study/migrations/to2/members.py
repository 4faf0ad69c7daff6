"""Fitted members."""

import numpy as np

from engine.study.migrations.to2 import models, records, terminology


def state(model: str, old: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    renamed = {name.replace("visit", "stay"): array for name, array in old.items()}
    return models.state(model, records.state(terminology.state(model, renamed)))
