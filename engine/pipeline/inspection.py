"""What reading some records found, without training anything: counts, label rates, and what was left out."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from engine.cohort.catalogue import chosen_tasks, offered_tasks
from engine.cohort.hazards import OUTCOME, censoring_weights, row_weights
from engine.cohort.horizons import by_horizon
from engine.cohort.rows import Cohort, usable
from engine.cohort.timeline import ENDLESS, Timeline
from engine.config import Settings
from engine.database_url import Data
from engine.pipeline.mapping import unrecognised_tests
from engine.pipeline.prepare import read_for_tasks, scratch_events
from engine.schema import Finding


@dataclass(frozen=True)
class Omissions:
    """The parts of the records that reached no risk."""

    set_aside: list[Finding]
    ignored_files: list[str]
    ignored_columns: dict[str, list[str]]
    too_recent: dict[str, int]
    """By task: the stays in progress that have not reached its prediction time."""


def omissions(timeline: Timeline, scored_stays: Mapping[str, ArrayLike]) -> Omissions:
    """Return what was left out of the records, given the stays that each task scored."""
    provenance = timeline.records.provenance
    in_progress = np.flatnonzero(~timeline.finished & (timeline.remaining == 0))
    return Omissions(
        [finding for finding in provenance.findings if finding.set_aside and finding.rows],
        provenance.ignored_files,
        {table: columns for table, columns in provenance.ignored_columns.items() if columns},
        {task: len(np.setdiff1d(in_progress, stays)) for task, stays in scored_stays.items()},
    )


def _at_horizon(followed: pd.DataFrame, horizon: int) -> dict[str, Any]:
    """Return the events by a horizon, and their Aalen-Johansen rate."""
    days, event = followed["days_observed"].to_numpy(), followed["event"].to_numpy()
    happened, weights = (event == OUTCOME) & (days <= horizon), censoring_weights(days, event, horizon)
    return {"positives": int(happened.sum()), "rate": np.average(happened, weights=weights) if weights.any() else None}


def _counts(cohort: Cohort) -> dict[str, Any]:
    task, rows = cohort.task, cohort.rows[usable(cohort.rows)]
    weights = None if task.horizons else row_weights(by_horizon(cohort)[0].rows)[usable(cohort.rows)]
    labels, tested = rows["label"], cohort.rows["label"].iloc[cohort.rows_in("test")]
    horizons = [{"days": days, **_at_horizon(rows, days)} for days in task.horizons if len(rows)]
    return {
        "title": task.title,
        "event": task.event,
        "predicted_at": task.predicted_at,
        "population": task.population.condition if task.population else "all",
        "rows": len(labels),
        "positives": int(labels.sum()),
        "rate": horizons[-1]["rate"]
        if horizons
        else float(np.average(labels, weights=weights))
        if len(labels)
        else None,
        "horizons": horizons,
        "test_rows": len(tested),
        "test_positives": int(tested.sum()),
        "steps": [asdict(step) for step in cohort.flow],
        "caveats": list(task.caveats),
        "refused": cohort.obstacle and f"{cohort.obstacle}.",
    }


def inspect(data: Data, settings: Settings) -> dict[str, Any]:
    """Return what `heartgraph inspect --json` prints. It covers every built-in and defined task unless the settings
    name some, or give label files."""
    tasks = chosen_tasks(settings) if settings.tasks or settings.labels else list(offered_tasks(settings).values())
    with scratch_events() as events_file:
        timeline, splitter = read_for_tasks(data, settings, tasks, events_file)
        provenance, split = timeline.records.provenance, splitter.split(timeline, tasks[0])
        return {
            "source": provenance.source,
            "synthetic": provenance.synthetic,
            "population": settings.population,
            "protocol": settings.protocol,
            "split": splitter.recorded,
            "folds": settings.folds,
            "patients": int(timeline.patient.max()) + 1,
            "visits": len(timeline),
            "registry": provenance.is_registry,
            "deaths": int((timeline.dead if provenance.is_registry else timeline.died).sum()),
            "heart_failure_visits": int(timeline.heart_failure.sum()),
            "follow_up_end": None
            if timeline.follow_up_end == ENDLESS
            else str(timeline.follow_up_end.astype("datetime64[s]")),
            "time_zone": provenance.time_zone,
            "tasks": {task.name: _counts(splitter.cohort(timeline, task, split)) for task in tasks},
            "absent_tables": provenance.absent_tables,
            "ignored_files": provenance.ignored_files,
            "ignored_columns": provenance.ignored_columns,
            "unmapped": provenance.unmapped,
            "unrecognised_tests": [
                f"{name} ({unit})" if unit else name
                for name, unit in unrecognised_tests(timeline.records)[["name", "unit"]].to_numpy()
                if settings.terminology == "standard"
            ],
            "findings": [asdict(finding) for finding in provenance.findings if finding.rows],
        }
