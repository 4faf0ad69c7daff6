"""From a data folder to cohorts, and on to a graph that is ready to train on. Nothing here needs torch."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from engine.cohort.rows import Cohort, built_in_cohort, label_cohort
from engine.cohort.splits import assign_splits
from engine.cohort.tasks import Task, chosen_tasks
from engine.cohort.timeline import Timeline
from engine.config import Settings
from engine.graph.build import Built, build
from engine.graph.text import TextVectors, model_identity
from engine.progress import stage
from engine.sources import fingerprint, read_labels, read_records


@dataclass(frozen=True)
class Prepared:
    timeline: Timeline
    splits: np.ndarray
    """[stays]."""
    cohorts: list[Cohort]
    built: Built


@contextmanager
def scratch_events() -> Iterator[Path]:
    """A private, short-lived place for events that no study will keep."""
    with tempfile.TemporaryDirectory(prefix="heartgraph-") as folder:
        yield Path(folder) / "events.parquet"


def given_labels(settings: Settings) -> pd.DataFrame | None:
    return read_labels(settings.labels, settings.date_order) if settings.labels else None


def plan_of(data: Path, settings: Settings) -> dict[str, Any]:
    """All that a run's results depend on. Work is reused only under an equal plan."""
    labels = given_labels(settings)
    label_sum = None if labels is None else int(pd.util.hash_pandas_object(labels, index=False).sum())
    text = model_identity(settings.text_model)
    return {"settings": settings.identity(), "files": fingerprint(data), "labels": label_sum, "text": text}


def read_timeline(data: Path, settings: Settings, events_file: Path) -> Timeline:
    with stage("Reading records"):
        return Timeline(read_records(data, events_file, settings.date_order), settings)


def split(timeline: Timeline, tasks: list[Task]) -> np.ndarray:
    records = timeline.records
    return assign_splits(records.stays, timeline.settings, records.provenance.source, tasks[0].preset is None)


def cohort_of(timeline: Timeline, task: Task, splits: np.ndarray, outputs: list[str] | None = None) -> Cohort:
    labels = given_labels(timeline.settings) if task.rule == "file" else None
    return (
        built_in_cohort(timeline, task, splits, outputs)
        if labels is None
        else label_cohort(timeline, task, splits, labels)
    )


def prepare(data: Path, settings: Settings, events_file: Path) -> Prepared:
    """Read records, choose each task's rows, fit the vocabulary on training patients and build the graph."""
    tasks = chosen_tasks(settings)
    timeline = read_timeline(data, settings, events_file)
    with stage("Building the graph"):
        splits = split(timeline, tasks)
        cohorts = [cohort_of(timeline, task, splits) for task in tasks]
        for cohort in cohorts:
            cohort.require_training_rows()
        built = build(timeline, cohorts, splits, TextVectors(settings.text_model), settings)
        return Prepared(timeline, splits, cohorts, built)
