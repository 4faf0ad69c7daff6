"""Statistics of censored times: cumulative incidence, concordance, and calibration against the incidence.

`days` and `event` are those of `engine.cohort.hazards`. Here every followed row counts, so no weight is needed.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from engine.cohort.hazards import CENSORED, COMPETING, OUTCOME, censoring_weights
from engine.evaluation.estimate import Floats, Indices
from engine.evaluation.sample import Patients, Statistic, binned_weights, rate


def whole_days(days: Floats, event: Indices) -> Indices:
    """The day on which each event happened, or the last day that a censored patient completed."""
    return np.asarray(np.where(event == CENSORED, np.floor(days), np.ceil(days)), np.intp)


def incidence(days: Floats, event: Indices, at: Indices) -> Statistic:
    """The outcome's cumulative incidence by each of the days `at`: [resamples, at]. It is NaN once nobody is followed.

    This is the Aalen-Johansen estimate. Without competing deaths it is one minus Kaplan-Meier's.
    """
    steps, step = np.unique(np.minimum(whole_days(days, event), at.max() + 1), return_inverse=True)
    sums, reached = binned_weights(event * len(steps) + step, 3 * len(steps)), np.searchsorted(steps, at, "right")
    unknown = (at > steps[-1]) & (event[step == step.max()] == CENSORED).any()

    def statistic(weights: Floats) -> Floats:
        ending = sums(weights).reshape(3, len(steps), -1)
        at_risk = np.maximum(ending.sum(axis=0)[::-1].cumsum(axis=0)[::-1], 1)
        event_free = np.cumprod(1 - (ending[OUTCOME] + ending[COMPETING]) / at_risk, axis=0)
        entering = np.vstack([np.ones(len(weights)), event_free[:-1]])
        curve = np.vstack([np.zeros(len(weights)), np.cumsum(entering * ending[OUTCOME] / at_risk, axis=0)])
        return np.where(unknown, np.nan, curve[reached].T)

    return statistic


def concordance(days: Floats, event: Indices, risks: Floats, horizon: int) -> Statistic:
    """Harrell's C up to the horizon: of the pairs in which one is known to have had the outcome first, the share in
    which that one has the higher risk. Ties count half. Whoever died of something else never has the outcome.

    Pairs are counted as in a merge sort: each bit of the times' ranks sets earlier cases against later rows.
    """
    day = whole_days(days, event)
    is_case, outlasts = (event == OUTCOME) & (day <= horizon), (event == COMPETING) | (day > horizon)
    order = np.unique(np.where(outlasts, 0, 2 * day + ~is_case), return_inverse=True)[1]
    bits = int(order.max()).bit_length()
    order[outlasts] = 1 << bits
    rank = np.unique(risks, return_inverse=True)[1]
    levels = []
    for bit in range(bits + 1):
        is_later, first = (order >> bit) % 2 == 1, (order >> bit + 1) * len(risks)
        cases, later, key = np.flatnonzero(is_case & ~is_later), np.flatnonzero(is_later), first + rank
        later = later[np.argsort(key[later])]
        bounds = np.searchsorted(key[later], [first[cases], key[cases], key[cases] + 1, first[cases] + len(risks)])
        levels.append((cases, later, bounds))

    def statistic(weights: Floats) -> Floats:
        concordant, pairs = np.zeros((2, len(weights)))
        for cases, later, bounds in levels:
            start, below, tied, end = np.vstack([np.zeros(len(weights)), weights.T[later].cumsum(axis=0)])[bounds]
            concordant += np.einsum("cb,cb->b", weights.T[cases], (below + tied) / 2 - start)
            pairs += np.einsum("cb,cb->b", weights.T[cases], end - start)
        return np.asarray(concordant / pairs)

    return statistic


def incidence_by_bin(
    days: Floats, event: Indices, risks: Floats, patients: ArrayLike, bins: Indices, horizon: int
) -> pd.DataFrame:
    """The points of `binned_reliability`, with each bin's own Aalen-Johansen estimate as `observed`. A bin that is too
    small, or whose follow-up runs out, is left out."""
    points, happened = [], (event == OUTCOME) & (days <= horizon)
    for rows in (np.flatnonzero(bins == place) for place in np.unique(bins)):
        weights = censoring_weights(days[rows], event[rows], horizon)
        known = rows[weights > 0]
        observed = rate(happened[known], Patients(np.asarray(patients)[known], weights[weights > 0]))
        if observed.value is not None:
            counts = len(rows), happened[rows].sum()
            points.append((risks[rows].mean(), observed.value, observed.low, observed.high, *counts))
    return pd.DataFrame(points, columns=["risk", "observed", "low", "high", "rows", "events"])
