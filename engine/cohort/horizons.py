"""Each horizon of a task as a yes-or-no task of its own, which is how it is calibrated, stored, judged and shown."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from engine.cohort.hazards import CENSORED, OUTCOME, censoring_weights
from engine.cohort.rows import Cohort, excluded


def _weights_by_split(rows: pd.DataFrame, days: np.ndarray, event: np.ndarray, horizon: int) -> np.ndarray:
    """Return the `censoring_weights` within each split. Follow-up can differ between splits by design, and no test
    patient's may shape a calibration."""
    weight = np.zeros(len(rows))
    for group in rows.groupby(["split", "in_population", excluded(rows)]).indices.values():
        followed = group[~np.isnan(days[group])]
        weight[followed] = censoring_weights(days[followed], event[followed], horizon)
    return weight


def _making_up_for_the_lost(cohort: Cohort) -> Cohort:
    """Weigh a yes-or-no task's rows. It drops the lost and keeps early events, which alone would inflate its risks."""
    rows = cohort.rows
    if "days_followed" not in rows:
        return cohort
    ending = np.where(rows["label"].isna(), CENSORED, OUTCOME)
    weight = _weights_by_split(rows, rows["days_followed"].to_numpy(), ending, cohort.task.days or 0)
    return replace(cohort, rows=rows.assign(weight=np.where(weight > 0, weight, 1)))


def _at_horizon(cohort: Cohort, horizon: int) -> Cohort:
    rows, task = cohort.rows, cohort.task.at_horizon(horizon)
    days, event = rows["days_observed"].to_numpy(), rows["event"].to_numpy()
    weight, happened = _weights_by_split(rows, days, event, horizon), (event == OUTCOME) & (days <= horizon)
    rows = rows.assign(label=np.where(weight > 0, happened, np.nan).astype(np.float32), weight=weight)
    labels = sparse.csr_array(happened[:, None], dtype=np.float32)
    return replace(cohort, task=task, rows=rows, outputs=[task.name], labels=labels)


def by_horizon(cohort: Cohort) -> list[Cohort]:
    """Return a cohort for each horizon, the shortest first, or else the cohort itself. All have the same rows.
    Those censored before a horizon have no label there, and the others' `weight` makes up for it."""
    return [_at_horizon(cohort, horizon) for horizon in cohort.task.horizons] or [_making_up_for_the_lost(cohort)]
