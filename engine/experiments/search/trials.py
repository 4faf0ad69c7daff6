"""A grid search and its trials."""

from itertools import product
from typing import Self

import pandas as pd
import tomli_w
from pydantic import Field, model_validator

from engine.config import Settings, Value
from engine.experiments.runs import Experiment, Record, Run
from engine.experiments.statistics import within_noise


class Round(Record):
    trials: int
    epochs: int
    share: float
    """The share of the training patients that the round learns from."""


def configurations(grid: dict[str, list[Value]]) -> list[dict[str, Value]]:
    """Every combination. A trial's number is its place in this list."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


class Search(Experiment):
    """A run's candidate is its trial and its step is its round."""

    kind = "search"
    grid: dict[str, list[Value]]
    rounds: list[Round] = Field(min_length=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        return self._require_runs_within(len(configurations(self.grid)), len(self.rounds))

    @property
    def score_name(self) -> str:
        return "Recall at 10" if self.setup.task.ranked else "MMA"

    @property
    def figures(self) -> dict[str, str]:
        """The columns of `trials` that score a run, with their names."""
        return {"score": self.score_name} | {
            key: name for key, name in self.setup.measures.items() if name != self.score_name
        }

    @property
    def planned(self) -> int:
        return sum(round.trials for round in self.rounds)

    @property
    def best(self) -> Run | None:
        """The best run of the latest round, and never of a trial that failed later. In the end it is the choice."""
        failed = {run.candidate for run in self.runs if run.score is None}
        scored = [run for run in self.runs if run.candidate not in failed]
        return max(scored, key=lambda run: (run.step, run.score, -run.candidate), default=None)

    @property
    def all_failed(self) -> bool:
        return self.best is None

    def trials(self, round: int | None = None) -> pd.DataFrame:
        """Each trial's run in one round, or else its latest, best first: `table`'s columns, the grid's settings, and
        `near`, which marks the trials within noise of the best."""
        runs, best = self.table(), self.best
        runs = runs.drop_duplicates("candidate", keep="last") if round is None else runs[runs["step"] == round]
        trials = runs.join(pd.DataFrame(configurations(self.grid)), on="candidate")
        near = within_noise(trials["score"], best.noise, best.score) if best and best.score is not None else False
        return trials.assign(near=near).sort_values(
            ["step", "score", "candidate"], ascending=[False, False, True], ignore_index=True
        )

    def config(self, trial: int) -> str:
        """A trial as a TOML file for `heartgraph train --config`. The search's limit on epochs is left out."""
        setup, defaults = self.setup, Settings.model_validate({}).model_dump(mode="json")
        changed = {key: value for key, value in setup.settings.items() if value not in (defaults.get(key), None)}
        portable = {key: value for key, value in changed.items() if key not in (*setup.local, "epochs")}
        task = {} if setup.task.from_file else {"task": setup.task.name}
        task |= {} if setup.model.name == "seqgnn" else {"model": setup.model.name}  # SeqGNN is among the defaults
        model_table = {key: value for key, value in setup.model.settings.items() if value is not None}
        model_table |= configurations(self.grid)[trial]
        notes = [
            f"Trial {trial} of the search for {setup.task.name!r}. It trains that task alone, so give it a new --out.",
            *(f"Give the same --{key.replace('_', '-')} as the search had." for key in setup.local),
        ]
        return "".join(f"# {note}\n" for note in notes) + tomli_w.dumps(
            task | portable | {setup.model.table: model_table}
        )
