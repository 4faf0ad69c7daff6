"""From records to a finished grid search."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engine.cohort.tasks import Task
from engine.config import SearchSettings, Settings
from engine.experiments.running import Runner, conduct, experiment_tasks
from engine.experiments.runs import Run, Search, configurations
from engine.experiments.search.halving import plan_rounds
from engine.experiments.search.rounds import checked_grid, missing_trials


class _SearchRunner(Runner[Search]):
    kind = Search

    def __init__(self, task: Task, settings: Settings, own: SearchSettings) -> None:
        super().__init__(task, settings, own)
        self.grid = checked_grid(own, self.settings.seqgnn)
        self.rounds = plan_rounds(len(configurations(self.grid)), self.settings.epochs, own)

    def design(self) -> dict[str, Any]:
        return {"grid": self.grid, "rounds": self.rounds}

    def missing_runs(self, experiment: Search) -> Iterator[Run]:
        return missing_trials(experiment, self.settings, self.train, self.tuning)


def search(data: Path, out: Path, settings: Settings, own: SearchSettings, overwrite: bool = False) -> list[Search]:
    tasks = experiment_tasks(settings, own)
    return conduct(data, out, settings, [_SearchRunner(task, settings, own) for task in tasks], overwrite)
