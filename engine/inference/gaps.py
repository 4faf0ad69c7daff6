"""Whether a table lacks its latest rows, or its last patients' rows, beyond what chance explains."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from engine.cohort.timeline import DAY, Timeline

BEYOND_CHANCE, UNLIKELY = np.log(10_000), np.log(100)
"""Log likelihood ratios that a sound table reaches less than once in 10,000 times, and once in 100."""

_PERIOD_DAYS = 60
"""Only this many days of each period are counted."""
_TRICKLE = 0.05
"""The share of its usual rows that a stopped table may still show, such as orders that were entered ahead."""
_HOLIDAYS = 2
_SHORTEST_TAIL = 0.05


@dataclass(frozen=True)
class Arrivals:
    """The times at which one table's rows came. Each arises in a period: a stay, or the time at home after one."""

    timeline: Timeline
    began: np.ndarray
    """[stays]: when each period began, and when it `ended`."""
    ended: np.ndarray
    stay: np.ndarray
    """[rows]: the stay in whose period each row came, and its `time`."""
    time: np.ndarray


@dataclass(frozen=True)
class Silence:
    """The latest days, in which a table has far fewer rows than usual."""

    days: int
    share: float
    """The patient-days that have a row, as a share of those that the table's own history gives for these days."""
    evidence: float
    """The log likelihood ratio that the table has stopped."""
    evidence_despite_holidays: float
    """The same, if two of the days were holidays, as quiet as the table's quietest weekday."""


def _evidence(expected: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return each day's Poisson log likelihood ratio of a trickle against the usual rate."""
    return np.asarray((1 - _TRICKLE) * expected + np.log(_TRICKLE) * observed)


def _patient_days(arrivals: Arrivals, now: np.datetime64) -> tuple[np.ndarray, np.ndarray]:
    """Return two counts of [day of the period, days before now]: the periods that were open, and those with a row."""
    begun, first_day = arrivals.began <= now, (now - arrivals.began) // DAY
    last_age = (first_day - (now - np.minimum(arrivals.ended, now)) // DAY).clip(0, _PERIOD_DAYS - 1)
    ages, days = np.arange(_PERIOD_DAYS)[:, None], np.arange(first_day.max(initial=0) + 1)
    ending = np.zeros((_PERIOD_DAYS, len(days) + _PERIOD_DAYS))
    np.add.at(ending, (last_age[begun], first_day[begun]), 1)
    exposed = ending[::-1].cumsum(axis=0)[::-1][ages, ages + days]

    stay = arrivals.stay
    age = (first_day[stay] - (now - arrivals.time) // DAY).clip(0)
    counted = begun[stay] & (arrivals.time <= now) & (age <= last_age[stay])
    stay, age = np.divmod(pd.unique(stay[counted] * _PERIOD_DAYS + age[counted]), _PERIOD_DAYS)
    with_row = np.zeros_like(exposed)
    np.add.at(with_row, (age, first_day[stay] - age), 1)
    return exposed, with_row


def silence(arrivals: Arrivals, now: np.datetime64) -> Silence:
    """Find the days before `now` in which a table fell silent, as a CUSUM finds a change point.

    The rows that a day should have follow from the periods that were open, how long each had lasted, and the weekday.
    So an empty ward, a day without admissions and a laboratory that closes at weekends are no silence.
    """
    exposed, with_row = _patient_days(arrivals, now)
    observed = with_row.sum(axis=0)
    table_began = np.flatnonzero(observed).max(initial=0)

    def expected_from(history: slice) -> np.ndarray:
        return np.asarray(with_row[:, history].sum(axis=1) / (exposed[:, history].sum(axis=1) + 1) @ exposed)

    days = int(np.append(0, _evidence(expected_from(slice(table_began + 1)), observed)[:table_began].cumsum()).argmax())
    history, weekday = slice(days, table_began + 1), np.arange(len(observed)) % 7
    usual = expected_from(history)
    by_weekday = np.bincount(weekday[history], observed[history], 7) / (
        np.bincount(weekday[history], usual[history], 7) + 1
    )
    expected = (usual * by_weekday[weekday])[:days]
    with_holidays, busiest = expected.copy(), np.argsort(-expected)[:_HOLIDAYS]
    with_holidays[busiest] = usual[busiest] * by_weekday.min()
    evidence = (float(_evidence(counts, observed[:days]).sum()) for counts in (expected, with_holidays))
    return Silence(days, observed[:days].sum() / max(expected.sum(), 1), *evidence)


def missing_tail(ids: pd.Series, has_rows: np.ndarray) -> np.ndarray:
    """Return [patients]: those whom a file would have lost, had it been sorted by patient and cut short. They are the
    patients after the last one with a row, if those just before them had rows too often for that to be chance."""
    numbers = pd.to_numeric(ids, errors="coerce")
    order = np.argsort((ids if numbers.hasnans else numbers).to_numpy(), kind="stable")
    end, lost = np.flatnonzero(has_rows[order]).max(initial=-1) + 1, np.zeros(len(ids), bool)
    tail = order[end:]
    before = has_rows[order[max(0, end - len(tail)) : end]]
    evidence = -len(tail) * np.log1p(-before.sum() / (len(before) + 1))
    lost[tail] = evidence > BEYOND_CHANCE and len(tail) >= _SHORTEST_TAIL * len(ids)
    return lost
