"""Counts, label rates, and every row set aside, without training anything."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from engine.cohort.rows import Cohort, usable
from engine.cohort.tasks import built_in_tasks, chosen_tasks
from engine.cohort.timeline import ENDLESS
from engine.config import Settings
from engine.pipeline.prepare import cohort_of, read_timeline, scratch_events, split


def _counts(cohort: Cohort) -> dict[str, Any]:
    labels = cohort.rows["label"][usable(cohort.rows)]
    return {"rows": len(labels), "positives": int(labels.sum()), "steps": [asdict(step) for step in cohort.flow]}


def inspect(data: Path, settings: Settings) -> dict[str, Any]:
    """What `heartgraph inspect --json` prints. It covers every built-in task unless the settings name some."""
    tasks = chosen_tasks(settings) if settings.tasks or settings.labels else list(built_in_tasks(settings).values())
    with scratch_events() as events_file:
        timeline = read_timeline(data, settings, events_file)
        provenance, splits = timeline.records.provenance, split(timeline, tasks)
        return {
            "source": provenance.source,
            "synthetic": provenance.synthetic,
            "population": settings.population,
            "protocol": settings.protocol,
            "patients": int(timeline.patient.max()) + 1,
            "visits": len(timeline),
            "deaths": int(timeline.died.sum()),
            "heart_failure_visits": int(timeline.heart_failure.sum()),
            "follow_up_end": None
            if timeline.follow_up_end == ENDLESS
            else str(timeline.follow_up_end.astype("datetime64[s]")),
            "tasks": {task.name: _counts(cohort_of(timeline, task, splits)) for task in tasks},
            "absent_tables": provenance.absent_tables,
            "findings": [asdict(finding) for finding in provenance.findings if finding.rows],
        }
