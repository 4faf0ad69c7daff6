"""An ensemble's members, restored and run together."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from engine.config import ModelName, Settings
from engine.errors import StudyError, TrainingError
from engine.graph.phkg import Examples
from engine.models import model_class
from engine.models.contract import Model, Shape, State

_LOGITS_A_CHUNK = 20_000_000
_ROWS_A_CHUNK = 4096


@dataclass(frozen=True)
class Ensemble:
    """Plain data, so that it can be sent to a worker."""

    name: ModelName
    settings: Settings
    shape: Shape
    states: list[State]

    def on(self, device: str) -> "Running":
        members = [model_class(self.name)(self.settings, self.shape, device) for _ in self.states]
        for member, state in zip(members, self.states, strict=True):
            try:
                member.restore(state)
            except (KeyError, RuntimeError) as error:
                if "memory" in str(error):
                    raise
                raise StudyError(f"The stored {self.name} does not fit the study's settings. Train it again.") from None
        return Running(members)


def chunks(rows: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


@dataclass(frozen=True)
class Running:
    members: list[Model]

    def chunked_logits(self, examples: Examples) -> Iterator[tuple[slice, np.ndarray]]:
        per_row = len(self.members) * self.members[0].shape.outputs
        for rows in chunks(len(examples), int(np.clip(_LOGITS_A_CHUNK // per_row, 1, _ROWS_A_CHUNK))):
            prepared = self.members[0].prepare(examples.take(rows))
            logits = np.stack([member.logits(prepared) for member in self.members], axis=1, dtype=np.float32)
            if not np.isfinite(logits).all():
                raise TrainingError(
                    "A model gave a score that is not a number. Train again with a lower learning_rate."
                )
            yield rows, logits

    def logits(self, examples: Examples) -> np.ndarray:
        """[rows, members, outputs]."""
        logits = np.empty((len(examples), len(self.members), self.members[0].shape.outputs), np.float32)
        for rows, chunk in self.chunked_logits(examples):
            logits[rows] = chunk
        return logits
