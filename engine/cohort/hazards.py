"""Time to an event as discrete hazards: what models learn, the risks that follow, and each horizon's labels.

The horizons cut follow-up into intervals. A hazard is the chance of an event in an interval, for those who enter it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import log_expit

from engine.config.tasks import Task

CENSORED, OUTCOME, COMPETING = 0, 1, 2
"""How a row's follow-up ended. A death competes with any outcome that it is not part of."""


@dataclass(frozen=True)
class TimeToEvent:
    """The follow-up of some rows. Their outputs are the outcome's hazard in each interval and then, with two `causes`,
    the hazard of a competing death in each interval for those who do not have the outcome in it."""

    days: np.ndarray
    """[rows]: from discharge until the event or the end of follow-up. NaN for a row that has none."""
    event: np.ndarray
    """[rows]: `CENSORED`, `OUTCOME` or `COMPETING`."""
    horizons: tuple[int, ...]
    causes: int

    @classmethod
    def of(cls, task: Task, rows: pd.DataFrame) -> Self:
        return cls(rows["days_observed"].to_numpy(), rows["event"].to_numpy(), task.horizons, task.causes)

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, days=self.days[rows], event=self.event[rows])

    def _ends_in(self, event: int) -> np.ndarray:
        """Return [rows, intervals], true where such an event ends the follow-up."""
        interval = np.searchsorted(self.horizons, self.days)[:, None]
        return np.asarray((interval == np.arange(len(self.horizons))) & (self.event == event)[:, None])

    def labels(self) -> np.ndarray:
        """Return [rows, outputs]: 1 in the interval of a row's event."""
        return np.hstack([self._ends_in(event) for event in (OUTCOME, COMPETING)[: self.causes]], dtype=np.float32)

    def exposure(self) -> np.ndarray:
        """Return [rows, outputs]: how much each label counts. An interval counts in full if the patient outlived it or
        had an event in it, and else by the share of it that was observed, as in a life table."""
        edges, outcome = np.array([0, *self.horizons]), self._ends_in(OUTCOME)
        share = np.clip((np.nan_to_num(self.days)[:, None] - edges[:-1]) / np.diff(edges), 0, 1)
        share[outcome | self._ends_in(COMPETING)] = 1
        return np.hstack([share, share * ~outcome][: self.causes], dtype=np.float32)


def incidence_logits(hazard_logits: np.ndarray, intervals: int) -> np.ndarray:
    """Turn hazard logits [..., outputs] into those of the outcome's cumulative incidence [..., horizons].

    The sums are in logarithms, and the chance of no outcome is a sum of its own, so no risk rounds to 0 or 1."""
    outcome, competing = np.split(hazard_logits.astype(np.float64), [intervals], axis=-1)
    competing = competing if competing.shape[-1] else np.full_like(outcome, -np.inf)
    escaping = log_expit(-outcome) + log_expit(-competing)
    event_free = escaping.cumsum(axis=-1)
    entering = event_free - escaping
    incidence = np.logaddexp.accumulate(entering + log_expit(outcome), axis=-1)
    died_first = np.logaddexp.accumulate(entering + log_expit(-outcome) + log_expit(competing), axis=-1)
    return np.asarray(incidence - np.logaddexp(event_free, died_first), np.float32)


def censoring_weights(days: np.ndarray, event: np.ndarray, horizon: float) -> np.ndarray:
    """Return each row's inverse probability of being uncensored until its event or the horizon, by reverse
    Kaplan-Meier. The weighted rate of the outcome is then the Aalen-Johansen estimate.

    A row that was censored before the horizon gets 0. So does every row, if follow-up runs out before it."""
    lost = (event == CENSORED) & (days < horizon)
    times, losses = np.unique(days[lost], return_counts=True)
    outlasting = len(days) - np.searchsorted(np.sort(days), times, "right")  # an event precedes a loss at its time
    uncensored = np.cumprod(np.r_[1, outlasting / (outlasting + losses)])
    if not uncensored[-1]:
        return np.zeros(len(days))
    return np.where(lost, 0, 1 / uncensored[np.searchsorted(times, days)])


def row_weights(rows: pd.DataFrame) -> np.ndarray:
    """Return how much each row's label counts: its `censoring_weights` where patients are lost, and else 1."""
    return rows["weight"].to_numpy(float) if "weight" in rows else np.ones(len(rows))


def with_censored(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a horizon's rows with a label of 0 for the censored too, so that `rows_in` finds all who were followed."""
    return rows.assign(label=rows["label"].fillna(0).where(rows["days_observed"].notna())) if "event" in rows else rows
