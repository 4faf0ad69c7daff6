"""Older formats are brought up to date as they are read, a step for each format. Nothing on disk changes."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from engine.study.migrations.step import Json, Step
from engine.study.migrations.to2 import TO_2
from engine.study.migrations.to3 import TO_3

_STEPS = [TO_2, TO_3]
FORMAT = len(_STEPS) + 1


@dataclass(frozen=True)
class Upgrade:
    """The steps from one stored format to today's. Each method chains the part of `Step` that has its name."""

    steps: list[Step]

    @classmethod
    def since(cls, stored: int) -> Self:
        return cls(_STEPS[stored - 1 :])

    def manifest(self, content: Json, folder: Path) -> Json:
        return reduce(lambda old, step: step.manifest(old, folder), self.steps, content) | {"format": FORMAT}

    def experiment(self, content: Json) -> Json:
        return reduce(lambda old, step: step.experiment(old), self.steps, content) | {"format": FORMAT}

    def stored_as(self, name: str) -> str:
        return reduce(lambda new, step: step.stored_as(new), reversed(self.steps), name)

    def table(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        return reduce(lambda old, step: step.table(name, old), self.steps, table)

    def state(self, model: str, state: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return reduce(lambda old, step: step.state(model, old), self.steps, state)

    @property
    def events(self) -> dict[str, pc.Expression]:
        return {name: source for step in self.steps for name, source in step.events.items()}
