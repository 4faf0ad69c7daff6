"""About how long jobs take, so that the longest start first, on the faster device.

The estimates come from sizes and settings and never from a clock, so a machine always chooses alike. They need only be
right within a factor of two. `docs/performance.md` says what they rest on.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from engine.config import FitSettings, Settings
from engine.config.registry import table_of
from engine.graph.phkg import Examples
from engine.jobs.devices import cores, devices, seats
from engine.models import model_class
from engine.models.contract import Baseline
from engine.models.neural import NeuralModel

_USUAL_EPOCHS = 7
_CORE_STEP, _CARD_STEP, _CARD_START = 0.006, 0.009, 3.0
"""Seconds. A core's step takes longer for every link in its batch. A card's hardly does."""
_A_LINK = 0.55e-6
"""A core's seconds for each link from a stay to a concept, in an epoch of the default SeqGNN."""
_BASELINES = {"lightgbm": 6.0, "logistic": 3.0}
"""In such epochs, for each member and output. Other baselines take next to nothing."""
_FORWARD, _BATCHING, _REPLAYED = 0.6, 0.7, 0.02
"""In such epochs too: scoring, making batches, and an epoch of replayed steps."""


@dataclass(frozen=True)
class Size:
    patients: int
    links: int
    outputs: int

    @classmethod
    def of(cls, examples: Examples) -> "Size":
        links = examples.graph.degrees(np.unique(examples.sequences[examples.sequences >= 0])).sum()
        return cls(len(np.unique(examples.patients)), int(links), examples.labels.shape[1])


@dataclass(frozen=True)
class Cost:
    on_core: float
    on_card: float
    members: int | None = None
    """Cores fit members apart, and a card together. Scoring has none, since it can be divided at will."""


def uses_card(name: str) -> bool:
    return not issubclass(model_class(name), Baseline)


def records(name: str) -> bool:
    """Whether a card can train the model's members together, from recorded steps."""
    model = model_class(name)
    return issubclass(model, NeuralModel) and model.recordable


def _heaviness(name: str, settings: Settings) -> float:
    """Against the default SeqGNN, whose one layer works on the stays alone. Further layers work on every concept."""
    if name != "seqgnn":
        return 1.0
    width = settings.seqgnn.hidden / 128
    return width + 0.7 * (settings.seqgnn.encoder_layers - 1) * width**2


def fitting_cost(name: str, settings: Settings, train: Size, members: int = 1) -> Cost:
    epoch = train.links * _A_LINK
    if not uses_card(name):
        seconds = members * epoch * (_BASELINES[name] * train.outputs if name in _BASELINES else 0.1)
        return Cost(seconds, seconds, 1)
    own = getattr(settings, table_of(name), None)
    fitting = own if isinstance(own, FitSettings) else FitSettings.checked({})
    steps = math.ceil(train.patients / fitting.patients_a_batch(train.patients))
    epochs, work = min(settings.epochs, _USUAL_EPOCHS), epoch * _heaviness(name, settings)
    launched, batched = (min(epochs, 2), 1) if records(name) else (epochs, members)
    on_card = members * (launched * steps * _CARD_STEP + epochs * work * _REPLAYED) + batched * epoch * _BATCHING
    return Cost(members * epochs * (steps * _CORE_STEP + work), on_card, members)


def scoring_cost(parts: Iterable[tuple[str, Settings, int]], rows: Size, passes: float = 1) -> Cost:
    """For some models, each with its settings and number of members."""
    epoch, on_core, on_card = passes * rows.links * _A_LINK, 0.0, 0.0
    for name, settings, members in parts:
        work = members * epoch * _FORWARD * (_heaviness(name, settings) if uses_card(name) else 0.2)
        on_core += epoch * _BATCHING + work
        on_card += epoch * _BATCHING + (work / 10 if uses_card(name) else work)
    return Cost(on_core, on_card)


def placed(settings: Settings, costs: Sequence[Cost]) -> Settings:
    """The settings, but with the CPU in place of `auto` if the cores are likely to finish these jobs sooner."""
    if settings.device != "auto" or settings.scheduler or not costs or devices("auto") == ["cpu"]:
        return settings
    on_cores = sum(cost.on_core for cost in costs) / cores(settings)
    on_cards = sum(cost.on_card for cost in costs) / min(cores(settings), seats(settings))
    for cost in costs:
        if cost.members:
            on_cores, on_cards = max(on_cores, cost.on_core / cost.members), max(on_cards, cost.on_card)
    return settings.model_copy(update={"device": "cpu"}) if on_cores < _CARD_START + on_cards else settings
