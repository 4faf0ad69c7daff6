"""The manifest: what a study is, how it was made, and a checksum of each of its files.

A change to what it holds needs a migration: `tests/formats/test_schema.py` says which.
"""

import json
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import BaseModel

from engine.cohort.auxiliary import AuxiliaryUse
from engine.cohort.rows import FlowStep
from engine.config.registry import About
from engine.config.tasks import Task
from engine.evaluation.band import Band
from engine.evaluation.calibration import Calibrator
from engine.evaluation.comparison import Verdict
from engine.evaluation.estimate import Estimate
from engine.hashing import digest
from engine.schema import Provenance
from engine.study.migrations import FORMAT


class ModelEntry(BaseModel, frozen=True):
    """What a study keeps about one model of one task."""

    about: About
    settings: dict[str, Any]
    """The model's own settings, as this task used them, with any preset applied."""
    seeds: list[int]
    """One for each member."""
    seconds: float
    """Fitting time, summed over the members."""
    parameters: int | None = None
    """How many the first member has, or for a blend its parts' first members together."""
    weights: tuple[float, ...] = ()
    """Of a blend's `about.parts`. It is empty where they count equally by design: in formats 1 and 2, and for codes."""
    calibrators: list[Calibrator]
    """One for each output, or one for all the codes of `next-diagnoses`."""
    band: Band
    threshold: float | None = None
    """For `next-diagnoses`: the risk at which a code counts as predicted, chosen on patients left out of training."""
    summary: dict[str, Estimate]
    """Figures on the tested rows by name, such as "auroc": pooled over any test folds, and the mean over repeats."""
    verdict: Verdict | None = None
    """Against the task's other models, on the same rows. Format 1 stored none."""


class Recalibration(BaseModel, frozen=True):
    """How a task's calibration was fitted again, on other records."""

    created: datetime
    months: tuple[str, str] | None
    """Of the first and the last prediction that it used, where dates are real."""
    fingerprints: dict[str, str]
    patients: int
    with_outcome: int
    checked_on: int
    """Other patients of the same records, on whom each model was judged `before` and `after`."""
    before: dict[str, dict[str, Estimate]]
    after: dict[str, dict[str, Estimate]]


class TaskEntry(BaseModel, frozen=True):
    task: Task
    outputs: list[str]
    flow: list[FlowStep]
    auxiliary: AuxiliaryUse | None = None
    """Only in the study that trained the models, if they also learnt from outside the population."""
    cross_fitted: bool
    """Whether each member left out other training patients, or else all had the same fixed splits."""
    models: dict[str, ModelEntry]
    bedside_scores: dict[str, str] = {}
    """By model, a note on the inputs that it lacked, or "" for none. One that lacked too many is not in `models`."""
    recalibration: Recalibration | None = None
    """Only in a folder that holds models alone. Their `summary` and `verdict` are from before it."""

    @property
    def lead(self) -> str:
        """The model whose risks clinicians see."""
        return self.task.models[0]


class Coverage(BaseModel, frozen=True):
    """How much of one kind of record the model knows."""

    kind: str
    links: int
    known_share: float
    """The share of links to concepts with an identity of their own."""
    group_share: float
    """The share of links to concepts whose code group, at least, is known."""


class AsOf(BaseModel, frozen=True):
    """The time that a list of current patients was made for. Both times are on the records' own clock."""

    time: datetime
    exported: datetime
    """The export's latest record by then, or `--data-end`."""

    @property
    def stale(self) -> bool:
        return self.time - self.exported > timedelta(days=1)


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT
    created: datetime
    settings: dict[str, Any]
    """As `stored` gives them. `Study.settings` has them as `Settings`."""
    packages: dict[str, str]
    provenance: Provenance
    coverage: list[Coverage]
    tasks: dict[str, TaskEntry]
    holds: Literal["own patients", "new patients", "no patients"]
    """Its patients: those its models were trained and tested on, others scored by the models in `origin`, or none."""
    shared_from: str | None = None
    """Where it holds only models: the `models_id` of the study that trained them, or a new one if they
    have been recalibrated or redacted."""
    as_of: AsOf | None = None
    """Where it holds only the patients who had an active prediction at one time."""
    test_folds: int = 0
    """The number of test folds in each repeat, if its models were cross-validated."""
    exact_drivers: bool = True
    """Whether a row's stored drivers cover every entry. Formats 1 and 2 stored up to 20, picked by a guess."""
    rare_entries: bool = False
    """Whether its vocabulary, outputs or weights may hold entries on under 11 patients, as formats 1 and 2 did."""
    files: dict[str, str] = {}

    def sealed(self) -> bytes:
        """Return the file's content, with a checksum of its own."""
        content = json.loads(self.model_dump_json())
        return json.dumps(content | {"checksum": digest(content)}, indent=1).encode()


def was_edited(content: dict[str, Any]) -> bool:
    """Return whether a manifest's values differ from those that were sealed. Format 1 had no seal."""
    rest = {key: value for key, value in content.items() if key != "checksum"}
    return (content["format"] > 1 or "checksum" in content) and content.get("checksum") != digest(rest)
