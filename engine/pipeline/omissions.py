"""What of the records did not reach a risk."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from engine.cohort.timeline import Timeline
from engine.schema import Finding


@dataclass(frozen=True)
class Omissions:
    set_aside: list[Finding]
    ignored_files: list[str]
    ignored_columns: dict[str, list[str]]
    too_recent: dict[str, int]
    """By task: the stays in progress that have not reached its prediction time."""


def omissions(timeline: Timeline, scored: Mapping[str, ArrayLike]) -> Omissions:
    """`scored` holds each task's stays."""
    provenance = timeline.records.provenance
    in_progress = np.flatnonzero(~timeline.finished & (timeline.remaining == 0))
    return Omissions(
        [finding for finding in provenance.findings if finding.set_aside and finding.rows],
        provenance.ignored_files,
        {table: columns for table, columns in provenance.ignored_columns.items() if columns},
        {task: len(np.setdiff1d(in_progress, stays)) for task, stays in scored.items()},
    )
