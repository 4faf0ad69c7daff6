"""From a data folder to cohorts, and on to a graph that is ready to train on. Nothing here needs torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from engine.cohort.catalogue import REGISTRY_TASK, label_files, label_name, trained_tasks
from engine.cohort.rows import Cohort
from engine.cohort.timeline import Timeline
from engine.config import Settings
from engine.config.tasks import Task
from engine.database_url import Data
from engine.graph.exclusions import checked_exclusions
from engine.graph.since_discharge import with_home_records
from engine.graph.text_model import model_identity
from engine.progress import console, stage
from engine.scratch import scratch
from engine.sources import Conventions, Cutoff, read_labels, read_records
from engine.sources.mapping.document import mapping_of
from engine.sources.side_files import label_fingerprint
from engine.study.prepared import Prepared, with_graph
from engine.study.reader import Study
from engine.training.splitting import Splitter


@contextmanager
def scratch_events() -> Iterator[Path]:
    """Yield a private, short-lived file for events that no study will keep."""
    with scratch() as folder:
        yield folder / "events.parquet"


def given_labels(settings: Settings, tasks: list[Task], timeline: Timeline | None = None) -> dict[str, pd.DataFrame]:
    """Read each task's label file, on the timeline's clock. Without a timeline, the call only checks the files."""
    conventions = Conventions(settings.date_order, timeline.records.provenance.time_zone if timeline else None)
    return {name: read_labels(file, conventions) for name, file in label_files(settings.labels, tasks).items()}


def with_default_tasks(data: Data, settings: Settings) -> Settings:
    """Return the settings with a registry's default task, if they choose none. The usual ones all need stays."""
    if settings.tasks or settings.define or settings.labels:
        return settings
    mapping = mapping_of(data, settings.mapping)
    return settings.model_copy(update={"tasks": [REGISTRY_TASK]}) if mapping and mapping.is_registry else settings


def settings_plan(settings: Settings) -> dict[str, Any]:
    """Return a run's plan: all that its results depend on but the records. Only an equal plan reuses its work."""
    return {
        "settings": settings.identity(),
        "labels": {label_name(file): label_fingerprint(file) for file in settings.labels},
        "text": model_identity(settings.text_model),
        "split": Splitter.of(settings, {}).recorded,
    }


def read_timeline(
    data: Data,
    settings: Settings,
    events_file: Path,
    cutoff: Cutoff | None = None,
    trained: Study | None = None,
    hashed: dict[str, str] | None = None,
) -> Timeline:
    """Return the records' timeline. A `trained` study lends its time zone, and its lab names for a mapping to use.
    `hashed` is the input files' hashes, if the caller has them already."""
    usual_zone, codes = (trained.manifest.provenance.time_zone, trained.vocabulary.codes) if trained else (None, None)
    conventions = Conventions(
        settings.date_order, settings.time_zone, usual_zone, bool(trained and not trained.has_patients)
    )
    with stage("Reading records"):
        options = conventions, settings.terminology, cutoff, settings.mapping, codes, hashed
        records = read_records(data, events_file, *options, edition=settings.terminology_edition)
    if not trained:  # new records need not hold what a study leaves out
        for sentence in checked_exclusions(records.codes, settings.without, settings.terminology_edition):
            console.print(sentence)
    return Timeline.of(records, settings)


def read_for_tasks(data: Data, settings: Settings, tasks: list[Task], events_file: Path) -> tuple[Timeline, Splitter]:
    """Return the records' timeline, and what divides it into cohorts. A bad label or split file is refused first."""
    splitter = Splitter.of(settings, given_labels(settings, tasks))
    timeline = read_timeline(data, settings, events_file)
    return timeline, replace(splitter, labels=given_labels(settings, tasks, timeline))


def _supported(cohorts: list[Cohort]) -> list[Cohort]:
    """Return the cohorts that the records can support. If there are none, all come back, to be refused."""
    learnable = [cohort for cohort in cohorts if not cohort.obstacle]
    for cohort in (cohort for cohort in cohorts if learnable and cohort.obstacle):
        console.print(f"Leaving out the task {cohort.task.name}. {cohort.obstacle}.")
    return learnable or cohorts


def prepare(data: Data, settings: Settings, events_file: Path) -> Prepared:
    """Read records, choose each task's rows and build the graph."""
    tasks = trained_tasks(settings)
    timeline, splitter = read_for_tasks(data, settings, tasks, events_file)
    timeline = with_home_records(timeline, tasks, settings.reads_courses)
    split = splitter.split(timeline, tasks[0])
    cohorts = [splitter.cohort(timeline, task, split) for task in tasks]
    if not (settings.tasks or settings.define or settings.labels):
        cohorts = _supported(cohorts)
    for cohort in cohorts:
        splitter.require_enough(timeline, cohort)
    stored_settings = settings.model_copy(update={"split": splitter.recorded})
    return replace(with_graph(stored_settings, timeline, split, cohorts), labels=splitter.labels)
