"""The manifest: what a study is, how it was made, and a checksum of each of its files."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict

from engine.cohort.rows import Step
from engine.cohort.tasks import Task
from engine.config import ModelName, SeqGNNSettings, Settings
from engine.evaluation.calibration import Calibrator
from engine.evaluation.estimate import Estimate
from engine.schema import Provenance
from engine.study.migrations import FORMAT


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True)


class ModelEntry(Entry):
    seeds: list[int]
    """One for each member."""
    seconds: float
    """Fitting time, summed over the members."""
    calibrators: list[Calibrator]
    """One for each output, or one for all the codes of `next-diagnoses`."""
    threshold: float | None = None
    """For `next-diagnoses`: the risk at which a code counts as predicted, chosen on tuning patients."""
    summary: dict[str, Estimate]
    """Headline figures on the held-out rows."""


class TaskEntry(Entry):
    task: Task
    outputs: list[str]
    flow: list[Step]
    seqgnn: SeqGNNSettings
    """As this task used them, with any preset applied."""
    models: dict[ModelName, ModelEntry]

    @property
    def lead(self) -> ModelName:
        """The model whose risks clinicians see."""
        return self.task.models[0]


class Coverage(Entry):
    """How much of one kind of record the model knows."""

    kind: str
    links: int
    known_share: float
    """The share of links to concepts with an identity of their own."""
    group_share: float
    """The share of links to concepts whose code group, at least, is known."""


class Manifest(Entry):
    format: int = FORMAT
    created: datetime
    settings: Settings
    packages: dict[str, str]
    provenance: Provenance
    coverage: list[Coverage]
    tasks: dict[str, TaskEntry]
    scored: bool = False
    """Whether these are new patients, scored by the models of the study kept inside this one."""
    files: dict[str, str] = {}
