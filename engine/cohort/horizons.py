"""Each horizon of a task as a yes-or-no task of its own, which is how it is calibrated, stored, judged and shown."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from engine.cohort.hazards import OUTCOME, censoring_weights
from engine.cohort.rows import Cohort, excluded


def _at_horizon(cohort: Cohort, horizon: int) -> Cohort:
    rows, task = cohort.rows, cohort.task.at_horizon(horizon)
    days, event, weight = rows["days_observed"].to_numpy(), rows["event"].to_numpy(), np.zeros(len(rows))
    # Follow-up can differ by design between the splits, and no test patient's may shape a calibration.
    for group in rows.groupby(["split", "in_population", excluded(rows)]).indices.values():
        followed = group[~np.isnan(days[group])]
        weight[followed] = censoring_weights(days[followed], event[followed], horizon)
    happened = (event == OUTCOME) & (days <= horizon)
    rows = rows.assign(label=np.where(weight > 0, happened, np.nan).astype(np.float32), weight=weight)
    labels = sparse.csr_array(happened[:, None], dtype=np.float32)
    return replace(cohort, task=task, rows=rows, outputs=[task.name], labels=labels)


def by_horizon(cohort: Cohort) -> list[Cohort]:
    """Return a cohort for each horizon, the shortest first, or else the cohort itself. All have the same rows.
    Those censored before a horizon have no label there, and the others' `weight` makes up for it."""
    return [_at_horizon(cohort, horizon) for horizon in cohort.task.horizons] or [cohort]
