"""A random sample of a cohort's patients, such as the DRR paper's 10,000."""

from dataclasses import replace

import numpy as np

from engine.cohort.rows import Cohort, rows_in, usable, with_steps
from engine.cohort.splits import sampling_draws
from engine.cohort.timeline import Timeline

_DRR_PAPER = 10_000


def sampled(cohort: Cohort, timeline: Timeline) -> Cohort:
    """The patients who are not drawn leave the population. A larger sample holds every smaller one."""
    paper, size = cohort.task.paper, timeline.sample
    if size is None:
        size = _DRR_PAPER if paper and paper.name == "drr" and not cohort.task.from_file else 0
    subjects, eligible = timeline.records.stays["subject_id"].iloc[cohort.rows["stay"]], usable(cohort.rows)
    if not 0 < size < subjects[eligible].nunique():
        return cohort
    ids = subjects[eligible].drop_duplicates()
    drawn = subjects.isin(ids.iloc[np.argsort(sampling_draws(ids), kind="stable")[:size]]).to_numpy()
    rows = cohort.rows.assign(in_population=cohort.rows["in_population"] & drawn)
    cohort = replace(with_steps(cohort, timeline, {f"In a random sample of {size:,} patients": drawn}), rows=rows)
    if not cohort.task.ranked:
        return cohort
    learnt = np.flatnonzero(cohort.labels[rows_in(rows, "train")].sum(axis=0))
    return replace(cohort, outputs=[cohort.outputs[output] for output in learnt], labels=cohort.labels[:, learnt])
