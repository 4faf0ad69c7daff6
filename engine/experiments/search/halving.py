"""Run a grid search by successive halving (Jamieson and Talwalkar 2016): every trial briefly, the best for longer."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from engine.config import FitSettings, SearchSettings, Section, Settings, Value
from engine.config.registry import declared
from engine.config.tasks import Task
from engine.errors import SettingsError
from engine.experiments.candidates import run_candidate, run_missing
from engine.experiments.running import Plan
from engine.experiments.runs import Run
from engine.experiments.search.trials import Round, Search, configurations
from engine.graph.phkg import Examples
from engine.limits import MAX_GRID_SIZE
from engine.training.members import member_seeds


def plan_rounds(trials: int, epochs: int, search: SearchSettings) -> list[Round]:
    """The rounds of a search. The last is always a full training: every patient, and up to `epochs`."""
    rounds: list[Round] = []
    while trials > search.reduction and not search.exhaustive:
        growth = 2 ** len(rounds)
        brief = Round(
            trials=trials, epochs=min(search.first_epochs * growth, epochs), share=min(search.first_share * growth, 1)
        )
        if (brief.epochs, brief.share) == (epochs, 1):
            break
        rounds.append(brief)
        trials = math.ceil(trials / search.reduction)
    return [*rounds, Round(trials=trials, epochs=epochs, share=1)]


def survivors(runs: Iterable[Run], count: int) -> list[int]:
    """The best trials of a round. A failed trial never goes on, and a tie goes to the lower number."""
    ranked = sorted((-run.score, run.candidate) for run in runs if run.score is not None)
    return sorted(trial for _, trial in ranked[:count])


_ANY_NETWORK: dict[str, list[Value]] = {"learning_rate": [0.001, 0.003, 0.01], "weight_decay": [0.0, 0.1]}


def checked_grid(search: SearchSettings, base: Section) -> dict[str, list[Value]]:
    """The grid, without repeats, once every combination is known to be a valid model."""
    if not (names := type(base).model_fields):
        raise SettingsError(f"The model {search.model} has no settings to search. Choose another --model.")
    default = declared(search.model).grid or (_ANY_NETWORK if isinstance(base, FitSettings) else {})
    if not (search.grid or default):
        raise SettingsError(f"The model {search.model} has no grid. Give [search.grid] any of {', '.join(names)}.")
    grid = search.grid or {name: values for name, values in default.items() if name not in search.fixed}
    if both := sorted(grid.keys() & search.fixed):
        raise SettingsError(f"{both[0]} is in both [search.grid] and [search.fixed]. Keep it in one.")
    if (size := math.prod(len(set(values)) for values in grid.values())) > MAX_GRID_SIZE:
        raise SettingsError(f"The grid has {size:,} trials and the limit is {MAX_GRID_SIZE:,}. Try fewer values.")
    distinct = {name: list(dict.fromkeys(values)) for name, values in grid.items()}
    trials = [base.checked(base.model_dump() | chosen) for chosen in configurations(distinct)]
    return {name: list(dict.fromkeys(getattr(trial, name) for trial in trials)) for name in grid}


def _share_of(examples: Examples, share: float, seed: int) -> Examples:
    """The examples of a share of the patients. A larger share holds every smaller one."""
    ids, patient = np.unique(examples.patients, return_inverse=True)
    rank = np.random.default_rng(seed).permutation(len(ids))
    return examples.take(np.flatnonzero(rank[patient] < share * len(ids)))


class SearchPlan(Plan[Search]):
    kind = Search

    def __init__(self, task: Task, settings: Settings, options: SearchSettings) -> None:
        super().__init__(task, settings, options)
        self.grid = checked_grid(options, self.base)
        self.rounds = plan_rounds(len(configurations(self.grid)), self.settings.epochs, options)

    def design(self) -> dict[str, Any]:
        return {"grid": self.grid, "rounds": self.rounds}

    def missing_runs(self, experiment: Search) -> Iterator[Run]:
        """Every trial has the first member's seed, so that only its settings differ."""
        trials, runs = configurations(self.grid), list(experiment.runs)
        seed, remaining = member_seeds(self.settings, self.model)[0], list(range(len(trials)))
        for step, round in enumerate(self.rounds):
            if step:
                remaining = survivors((run for run in runs if run.step == step - 1), round.trials)
            part, last = _share_of(self.train, round.share, seed), step == len(self.rounds) - 1
            candidates = (self.candidate(trial, step, trials[trial], seed, last, round.epochs) for trial in remaining)
            jobs = [(candidate, partial(run_candidate, candidate, part, self.tuning, None)) for candidate in candidates]
            for run in run_missing(jobs, runs, part, f"{self.task.name} {step + 1}/{len(self.rounds)}"):
                runs.append(run)
                yield run
