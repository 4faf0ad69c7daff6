"""From a data folder to cohorts, and on to a graph that is ready to train on. Nothing here needs torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from engine.cohort.catalogue import chosen_tasks, label_files, label_name
from engine.cohort.rows import Cohort
from engine.cohort.tasks import Task
from engine.cohort.timeline import Timeline
from engine.config import Settings
from engine.graph.text_model import model_identity
from engine.progress import console, stage
from engine.scratch import scratch
from engine.sources import Cutoff, fingerprint, read_labels, read_records
from engine.sources.labels import label_fingerprint
from engine.study.prepared import Prepared, with_graph
from engine.training.splitting import Splitter


@contextmanager
def scratch_events() -> Iterator[Path]:
    """A private, short-lived place for events that no study will keep."""
    with scratch() as folder:
        yield folder / "events.parquet"


def given_labels(settings: Settings, tasks: list[Task]) -> dict[str, pd.DataFrame]:
    """By task. Read these before the records, so that a bad file is refused at once."""
    return {name: read_labels(file, settings.date_order) for name, file in label_files(settings.labels, tasks).items()}


def settings_plan(settings: Settings) -> dict[str, Any]:
    """All that a run's results depend on but the records. Work is reused only under an equal plan."""
    labels = {label_name(file): label_fingerprint(file) for file in settings.labels}
    text = model_identity(settings.text_model)
    return {
        "settings": settings.identity(),
        "labels": labels,
        "text": text,
        "split": Splitter.of(settings, {}).recorded,
    }


def plan_of(data: Path, settings: Settings) -> dict[str, Any]:
    """For work that may not need the records read at all."""
    return settings_plan(settings) | {"files": fingerprint(data, settings.mapping)}


def read_timeline(
    data: Path,
    settings: Settings,
    events_file: Path,
    cutoff: Cutoff | None = None,
    trained: pd.DataFrame | None = None,
    hashed: dict[str, str] | None = None,
) -> Timeline:
    """`trained` holds a study's codes, by whose names a mapping may call tests. `hashed` is a plan's files."""
    with stage("Reading records"):
        reading = settings.date_order, settings.terminology, cutoff, settings.mapping, trained, hashed
        records = read_records(data, events_file, *reading, edition=settings.terminology_edition)
        return Timeline.of(records, settings)


def _supported(cohorts: list[Cohort]) -> list[Cohort]:
    """Of the default tasks, which nobody asked for by name. If there are none, the first is refused."""
    kept = [cohort for cohort in cohorts if not cohort.obstacle]
    for cohort in (cohort for cohort in cohorts if kept and cohort.obstacle):
        console.print(f"Leaving out the task {cohort.task.name}. {cohort.obstacle}.")
    return kept or cohorts


def prepare(data: Path, settings: Settings, events_file: Path) -> Prepared:
    """Read records, choose each task's rows and build the graph."""
    tasks = chosen_tasks(settings)
    splitter = Splitter.of(settings, given_labels(settings, tasks))
    timeline = read_timeline(data, settings, events_file)
    split = splitter.split(timeline, tasks[0])
    cohorts = [splitter.cohort(timeline, task, split) for task in tasks]
    if not (settings.tasks or settings.define or settings.labels):
        cohorts = _supported(cohorts)
    for cohort in cohorts:
        splitter.require_enough(timeline, cohort)
    recorded = settings.model_copy(update={"split": splitter.recorded})
    return replace(with_graph(recorded, timeline, split, cohorts), labels=splitter.labels)
