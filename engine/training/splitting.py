"""From the settings' `--split` to each task's rows, for training, inspecting and experiments alike."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from engine.cohort import designs
from engine.cohort.auxiliary import with_auxiliary
from engine.cohort.designs import FEWEST_PATIENTS, Split
from engine.cohort.outcomes import as_recorded
from engine.cohort.rows import Cohort, defined_cohort, label_cohort
from engine.cohort.splits import assign_splits, sampled
from engine.cohort.temporal import as_learnt, labels_before, timeline_before
from engine.cohort.timeline import Timeline
from engine.config import Settings
from engine.config.tasks import Task
from engine.hashing import digest
from engine.sources import read_split

_FIXES = {
    "time": "Move the date, choose another --task, or use --folds.",
    "site": "Choose another site, or test every site in turn with --folds sites.",
    "file": "Move patients across, or use --folds.",
}


def cohort_of(
    timeline: Timeline,
    task: Task,
    splits: np.ndarray,
    labels: dict[str, pd.DataFrame],
    outputs: list[str] | None = None,
    moment: np.datetime64 | None = None,
) -> Cohort:
    """Return a task's cohort. Unless a trained study's `outputs` are given, `as_recorded` first adapts the task."""
    if task.from_file:
        cohort = label_cohort(timeline, task, splits, labels[task.name])
    else:
        suited = as_recorded(timeline, task) if outputs is None else task
        cohort = defined_cohort(timeline, suited, splits, outputs, moment)
    return sampled(cohort, timeline) if outputs is None else cohort


@dataclass(frozen=True)
class Splitter:
    settings: Settings
    labels: dict[str, pd.DataFrame]
    """The label files, by task."""
    given: pd.Series | None
    """The splits that a split file assigns, if there is one."""

    @classmethod
    def of(cls, settings: Settings, labels: dict[str, pd.DataFrame]) -> Self:
        choice = settings.split_choice
        return cls(settings, labels, read_split(Path(choice.value).expanduser()) if choice.kind == "file" else None)

    @property
    def recorded(self) -> str:
        """The setting as a study keeps it: for a file, its name and a digest of what it says, and never its path."""
        if self.given is None:
            return self.settings.split
        return f"{Path(self.settings.split).name} ({digest([self.given.index.tolist(), self.given.tolist()])})"

    def split(self, timeline: Timeline, task: Task) -> Split:
        choice, records = self.settings.split_choice, timeline.records
        if self.given is not None:
            return designs.by_file(timeline, self.given, Path(choice.value).name)
        if choice.kind == "time":
            return designs.by_time(timeline, np.datetime64(choice.cut, "us"))
        if choice.kind == "site":
            return designs.by_site(timeline, choice.value)
        if self.settings.folds:  # the models that the study keeps learn from everyone
            return Split(np.full(len(timeline), "train"))
        return Split(assign_splits(records.stays, self.settings, records.provenance.source, task.paper))

    def cohort(self, timeline: Timeline, task: Task, split: Split) -> Cohort:
        """Return a task's rows under a split, with any others that its models are to learn from."""
        cohort = self._divided(timeline, task, split)
        if self.settings.learn_from == "population":
            return cohort
        return with_auxiliary(cohort, timeline, every_patient_trains=bool(self.settings.folds))

    def _divided(self, timeline: Timeline, task: Task, split: Split) -> Cohort:
        splits, cut = split.of_stay, split.cut
        if cut is None:
            return designs.excluding(cohort_of(timeline, task, splits, self.labels), timeline, split.rules)
        timeline_at_cut, labels_at_cut = timeline_before(timeline, cut), {}
        if task.from_file:
            labels_at_cut[task.name] = labels_before(self.labels[task.name], task, cut, self.settings.label_days)
        cohort_at_cut = cohort_of(timeline_at_cut, task, splits, labels_at_cut)
        whole = cohort_of(timeline, cohort_at_cut.task, splits, self.labels, cohort_at_cut.outputs)
        return as_learnt(designs.excluding(whole, timeline, split.rules), cohort_at_cut, timeline_at_cut, cut)

    def require_enough(self, timeline: Timeline, cohort: Cohort) -> None:
        """A cohort that is empty whatever the split is refused as such."""
        kind, emptied = self.settings.split_choice.kind, any(not step.rows for step in cohort.flow)
        if kind != "random" and not (emptied or cohort.obstacle):
            fewest = 1 if kind == "file" else FEWEST_PATIENTS
            designs.require_enough(cohort, timeline, fewest, "The split", _FIXES[kind])
        cohort.require_training_rows()
