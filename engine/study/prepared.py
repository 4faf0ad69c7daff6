"""Cohorts with their graph, ready to train on or to score. A study is made from these."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from engine.cohort.designs import Split
from engine.cohort.folds import with_folds
from engine.cohort.horizons import by_horizon
from engine.cohort.rows import Cohort, record_warnings
from engine.cohort.timeline import Timeline
from engine.config import Settings
from engine.graph.build import Built, build
from engine.graph.evidence import evidence
from engine.graph.text import TextVectors
from engine.progress import stage
from engine.study.manifest import AsOf


@dataclass(frozen=True)
class Prepared:
    settings: Settings
    timeline: Timeline
    splits: np.ndarray
    """[stays]."""
    cohorts: list[Cohort]
    built: Built
    warnings: dict[str, np.ndarray] = field(default_factory=dict)
    """With `mismatches`, what the check against a study found: by task, a warning for each row."""
    mismatches: list[str] = field(default_factory=list)
    as_of: AsOf | None = None
    labels: dict[str, pd.DataFrame] = field(default_factory=dict)
    """The label files that are trained on, by task."""
    bedside_scores: dict[str, dict[str, str]] = field(default_factory=dict)
    """By task, as `TaskEntry` has them."""

    @cached_property
    def judged(self) -> dict[str, Cohort]:
        """The cohorts by name, with one for each horizon in place of a task's that has horizons."""
        return {horizon.task.name: horizon for cohort in self.cohorts for horizon in by_horizon(cohort)}

    def rows(self, cohort: Cohort) -> pd.DataFrame:
        """Return a cohort's rows with their `evidence`, and with every warning that applies joined in `warning`."""
        name, rows = cohort.task.stem, cohort.rows.join(evidence(self.built.examples[cohort.task.stem]))
        unknowns = record_warnings(self.timeline, rows)
        stale = ["export may be out of date" if self.as_of and self.as_of.stale else ""] * len(rows)
        by_row = zip(self.warnings.get(name, [""] * len(rows)), stale, *unknowns, rows["warning"], strict=True)
        return rows.assign(warning=["; ".join(filter(None, warnings)) for warnings in by_row])


def with_graph(settings: Settings, timeline: Timeline, split: Split, cohorts: list[Cohort]) -> Prepared:
    """Fit the vocabulary on the training rows, and build the graph."""
    with stage("Building the graph"):
        cohorts = [with_folds(cohort, timeline.patient, settings) for cohort in cohorts]
        built = build(timeline, cohorts, TextVectors(settings.text_model), settings)
    return Prepared(settings, timeline, split.of_stay, cohorts, built)
