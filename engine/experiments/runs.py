"""What every experiment stores: a list of training runs, and no patient's row."""

from abc import abstractmethod
from datetime import datetime
from typing import Any, ClassVar, Literal, Self, get_args

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from engine.config.tasks import Task
from engine.display import Displayed
from engine.study.migrations import FORMAT

Metric = Literal["score", "auroc", "auprc", "recall_10", "oracle_f1"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Run(Record):
    """One fit. `Search` and `Ablation` say what its `candidate` and its `step` are."""

    candidate: int = Field(ge=0)
    step: int = Field(ge=0)
    seconds: float
    epochs: int = 0
    parameters: int | None = None
    auroc: float | None = None
    auprc: float | None = None
    recall_10: float | None = None
    """For the next stay's codes, this and the w-F1 (oracle count) stand in place of AUROC and AUPRC."""
    oracle_f1: float | None = None
    noise: float | None = None
    """The standard error of the score over patients, where it was asked for and could be estimated."""
    curve: list[float] = []
    """The mean of AUROC and AUPRC on the tuning patients after each epoch, where there is one."""
    failure: str | None = None

    @property
    def score(self) -> float | None:
        return self.recall_10 if self.auroc is None or self.auprc is None else (self.auroc + self.auprc) / 2


class VariedModel(Record):
    """The model that an experiment varies, so that its pages need no plug-in."""

    name: str
    title: str
    table: str
    settings: dict[str, Any]
    changed: list[str]
    """Which of those are not at their default."""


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
    model: VariedModel
    training_patients: int
    scored_on: str
    """Completes "scored on 150 …"."""
    scored_patients: int
    prevalence: float

    @property
    def measures(self) -> dict[Metric, str]:
        """The two figures that each run has, with their names."""
        if self.task.ranked:
            return {"recall_10": "Recall at 10", "oracle_f1": "w-F1 (oracle count)"}
        return {"auroc": "AUROC", "auprc": "AUPRC"}


class Experiment(Displayed, Record):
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
    def all_failed(self) -> bool:
        return all(run.failure for run in self.runs)

    def table(self) -> pd.DataFrame:
        """One row a run, in order: its fields and `score`. A failed run's figures are NaN."""
        rows = [dict(run) | {"score": run.score} for run in self.runs]
        table = pd.DataFrame(rows, columns=[*Run.model_fields, "score"])
        types = dict.fromkeys([*get_args(Metric), "noise", "seconds", "parameters"], float)
        types |= dict.fromkeys(["candidate", "step", "epochs"], int)  # type: ignore[arg-type]
        return table.astype(types).sort_values(["step", "candidate"], ignore_index=True)

    def _require_runs_within(self, candidates: int, steps: int) -> Self:
        if any(run.candidate >= candidates or run.step >= steps for run in self.runs):
            raise ValueError("a run is not part of the plan")
        return self
