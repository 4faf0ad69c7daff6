"""What a search and an ablation record. Both are lists of training runs, and neither holds a patient's row."""

from abc import abstractmethod
from datetime import datetime
from itertools import product
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import tomli_w
from pydantic import BaseModel, ConfigDict, Field, model_validator

from engine.cohort.tasks import Task
from engine.config import Settings, Value
from engine.evaluation.estimate import Estimate
from engine.experiments.statistics import cohens_d, within_noise
from engine.study.migrations import FORMAT
from engine.study.settings import StoredSeqGNN

Metric = Literal["score", "auroc", "auprc"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Run(Record):
    """One fit. `Search` and `Ablation` say what its `candidate` and its `step` are."""

    candidate: int = Field(ge=0)
    step: int = Field(ge=0)
    seconds: float
    auroc: float | None = None
    auprc: float | None = None
    noise: float | None = None
    """The standard error of the score over patients, where it was asked for and could be estimated."""
    curve: list[float] = []
    """The mean of AUROC and AUPRC on the tuning patients after each epoch."""
    failure: str | None = None

    @property
    def score(self) -> float | None:
        return None if self.auroc is None or self.auprc is None else (self.auroc + self.auprc) / 2


class Setup(Record):
    """What an experiment was run on."""

    task: Task
    started: datetime
    data: str
    """A digest of the input files' fingerprints."""
    synthetic: bool
    settings: dict[str, Any]
    """The settings that chose the rows and made the graph. A file or a folder appears by its name alone."""
    local: list[str]
    """Which of those settings named a file or a folder."""
    seqgnn: StoredSeqGNN
    training_patients: int
    scored_on: str
    """Completes "scored on 150 …"."""
    scored_patients: int
    prevalence: float


class Experiment(Record):
    kind: ClassVar[str]
    format: int = FORMAT
    setup: Setup
    finished: bool = False
    runs: list[Run] = []

    @property
    @abstractmethod
    def planned(self) -> int:
        """How many runs there will be."""

    @property
    def fruitless(self) -> bool:
        return all(run.failure for run in self.runs)

    def table(self) -> pd.DataFrame:
        """One row a run, in order: its fields, `score` and `epochs`. A failed run's figures are NaN."""
        rows = [dict(run) | {"score": run.score, "epochs": len(run.curve)} for run in self.runs]
        table = pd.DataFrame(rows, columns=[*Run.model_fields, "score", "epochs"])
        types = dict.fromkeys(["score", "auroc", "auprc", "noise", "seconds"], float)
        types |= dict.fromkeys(["candidate", "step", "epochs"], int)  # type: ignore[arg-type]
        return table.astype(types).sort_values(["step", "candidate"], ignore_index=True)

    def _require_runs_within(self, candidates: int, steps: int) -> Self:
        if any(run.candidate >= candidates or run.step >= steps for run in self.runs):
            raise ValueError("a run is not part of the plan")
        return self


class Round(Record):
    trials: int
    epochs: int
    share: float
    """Of the training patients."""


def configurations(grid: dict[str, list[Value]]) -> list[dict[str, Value]]:
    """Every combination. A trial's number is its place in this list."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


class Search(Experiment):
    """A run's candidate is its trial and its step is its round. Its score is the MMA."""

    kind = "search"
    grid: dict[str, list[Value]]
    rounds: list[Round] = Field(min_length=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        return self._require_runs_within(len(configurations(self.grid)), len(self.rounds))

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
    def fruitless(self) -> bool:
        return self.best is None

    def trials(self, round: int | None = None) -> pd.DataFrame:
        """Each trial's run in one round, or else its latest, best first: `table`'s columns, the grid's settings, and
        `near`, which marks the trials within noise of the best."""
        runs, best = self.table(), self.best
        runs = runs.drop_duplicates("candidate", keep="last") if round is None else runs[runs["step"] == round]
        trials = runs.join(pd.DataFrame(configurations(self.grid)), on="candidate")
        near = within_noise(trials["score"], best.noise, best.score) if best else False
        return trials.assign(near=near).sort_values(
            ["step", "score", "candidate"], ascending=[False, False, True], ignore_index=True
        )

    def config(self, trial: int) -> str:
        """A trial as a TOML file for `heartgraph train --config`."""
        setup, defaults = self.setup, Settings.model_validate({}).model_dump(mode="json")
        changed = {key: value for key, value in setup.settings.items() if value != defaults.get(key)}
        portable = {key: value for key, value in changed.items() if key not in setup.local}
        task = {} if setup.task.rule == "file" else {"task": setup.task.name}
        seqgnn = setup.seqgnn.model_dump(exclude_none=True) | configurations(self.grid)[trial]
        notes = "".join(f"# Give the same --{key.replace('_', '-')} as the search had.\n" for key in setup.local)
        return notes + tomli_w.dumps(task | portable | {"seqgnn": seqgnn})


class Variant(Record):
    group: Literal["reference", "text", "encoder", "without"]
    name: str
    title: str


class Ablation(Experiment):
    """A run's candidate is its variant, of which the first is the full model, and its step numbers its seed."""

    kind = "ablation"
    variants: list[Variant] = Field(min_length=1)
    seeds: list[int]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        return self._require_runs_within(len(self.variants), len(self.seeds))

    @property
    def planned(self) -> int:
        return len(self.variants) * len(self.seeds)

    def effects(self, metric: Metric = "score") -> "list[Effect]":
        runs = self.table().dropna(subset=metric)
        scores = [runs.loc[runs["candidate"] == number, metric].tolist() for number in range(len(self.variants))]
        return [
            Effect(variant=variant, scores=own, d=cohens_d(own, scores[0]) if number else None)
            for number, (variant, own) in enumerate(zip(self.variants, scores, strict=True))
        ]


class Effect(Record):
    variant: Variant
    scores: list[float]
    """One for each seed that has one."""
    d: Estimate | None
    """Cohen's d against the full model, which has none itself. It is negative if the variant does worse."""

    @property
    def summary(self) -> str:
        """The mean and the standard deviation over seeds."""
        if len(self.scores) < 2:
            return f"{self.scores[0]:.3f}" if self.scores else "no score"
        return f"{np.mean(self.scores):.3f} ± {np.std(self.scores, ddof=1):.3f}"

    @property
    def d_summary(self) -> str:
        if self.d is None or self.d.value is None:
            return "not estimable" if self.d else ""
        return f"{self.d.value:.2f} ({self.d.low:.2f} to {self.d.high:.2f})"
