"""An ensemble's members, restored and run together."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from engine.cohort.hazards import incidence_logits
from engine.config import Settings
from engine.errors import StudyError, TrainingError
from engine.evaluation.scores import Logits
from engine.graph.phkg import Examples
from engine.models import new_model
from engine.models.contract import Model, Shape, State
from engine.models.points import PointsScore
from engine.study.members import count_parameters

_LOGITS_A_CHUNK = 20_000_000
ROWS_A_CHUNK = 1024
"""How many rows are scored at once. With more, a network's arrays outgrow the CPU's cache."""
_POINTS_A_CHUNK = 32_768
"""The same for a bedside score, which spends most of its time on each chunk in looking up codes."""


@dataclass(frozen=True)
class EnsemblePart:
    """The members of one kind of model."""

    name: str
    settings: Settings
    states: list[State]

    def member(self, number: int, shape: Shape, device: str) -> Model:
        member = new_model(self.name, self.settings, shape, device)
        try:
            member.restore(self.states[number])
        except (KeyError, RuntimeError) as error:
            if "memory" in str(error):
                raise
            raise StudyError(f"The stored {self.name} does not fit the study's settings. Train it again.") from None
        return member


@dataclass(frozen=True)
class Ensemble:
    """The members of a model as plain arrays, so that they can be sent to a worker."""

    shape: Shape
    parts: list[EnsemblePart]
    """One, or for a blend several."""
    weights: tuple[float, ...] = ()
    """Of a blend's parts. Without them the parts count equally."""

    @property
    def parameters(self) -> int:
        return sum(count_parameters(part.states[0]) for part in self.parts)

    def on(self, device: str) -> "RestoredEnsemble":
        parts = [[part.member(n, self.shape, device) for n in range(len(part.states))] for part in self.parts]
        return RestoredEnsemble(parts, self.weights)


def chunks(rows: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def _logits(members: list[Model], examples: Examples) -> np.ndarray:
    """Return logits [rows, members, outputs]. They are checked, since a member may be a plug-in's. Hazards become
    the cumulative incidence at each horizon, which is all that the rest of the product knows of."""
    by_member = []
    for number, member in enumerate(members):
        if not number or not member.prepares_alike:
            prepared = member.prepare(examples)
        by_member.append(member.logits(prepared))
    logits = np.stack(by_member, axis=1, dtype=np.float32)
    if logits.shape != (len(examples), len(members), members[0].shape.outputs):
        raise TrainingError(f"{type(members[0]).__name__}.logits must give an array of [rows, outputs].")
    if not np.isfinite(logits).all():
        raise TrainingError("A model gave a score that is not a number. Train again with a lower learning_rate.")
    return incidence_logits(logits, intervals) if (intervals := members[0].shape.intervals) else logits


@dataclass(frozen=True)
class RestoredEnsemble:
    """The members of a model, ready to score on one device."""

    parts: list[list[Model]]
    weights: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        """The number of members."""
        return max(map(len, self.parts))

    @property
    def outputs(self) -> int:
        shape = self.parts[0][0].shape
        return shape.intervals or shape.outputs

    def chunked(self, examples: Examples) -> Iterator[tuple[slice, Logits]]:
        """Yield each chunk's rows and their logits. With many outputs, a chunk has fewer rows."""
        most = _POINTS_A_CHUNK if all(isinstance(part[0], PointsScore) for part in self.parts) else ROWS_A_CHUNK
        size = int(np.clip(_LOGITS_A_CHUNK // (sum(map(len, self.parts)) * self.outputs), 1, most))
        for rows in chunks(len(examples), size):
            yield rows, Logits.blended([_logits(members, examples.take(rows)) for members in self.parts], self.weights)

    def run(self, examples: Examples) -> Logits:
        members = np.empty((len(examples), self.size, self.outputs), np.float32)
        between = np.empty_like(members[:, 0]) if len(self.parts) > 1 else None
        for rows, chunk in self.chunked(examples):
            members[rows] = chunk.members
            if between is not None:
                between[rows] = chunk.between
        return Logits(members, between)

    def logits(self, examples: Examples) -> np.ndarray:
        """Return the members' logits, as [rows, members, outputs]."""
        return self.run(examples).members
