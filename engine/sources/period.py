"""Whether dates are real, which of them stand for "none", and when the records end."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from engine.schema import SHIFTED_FROM, Dates
from engine.sources.database import Database

_EARLIEST = datetime(1905, 1, 1)
"""Spreadsheets and databases count days from 1904, 1900, 1899, 1858, 1840 and so on, and save "none" as day 0."""
_LATER_ORIGINS = ("1960-01-01", "1969-12-31", "1970-01-01")
"""Those of SAS and of Unix, which is a day earlier west of Greenwich."""
_FAR_FUTURE = datetime(2045, 1, 1)

_WEEK, _MONTHS = np.timedelta64(7, "D"), np.timedelta64(300, "D")
_SMALL = 30
_RECENT = 50
_CHANCE = 1e-4


@dataclass(frozen=True)
class Period:
    """The time that records cover, without their stray dates."""

    start: datetime
    end: datetime


def settle_dates(database: Database, admissions: str) -> Dates:
    """Also defines the macro `meant`, which empties placeholders such as 1900-01-01, or 2099-12-31 among real dates."""
    usual = database.run(f"SELECT quantile_disc(admit_time, 0.5) FROM {admissions} WHERE admit_time > ?", [_EARLIEST])
    typical = usual[0][0] or _EARLIEST
    dates: Dates = "shifted" if typical >= SHIFTED_FROM else "real"
    last = max(_FAR_FUTURE, typical + timedelta(days=20 * 365)) if dates == "real" else datetime.max
    database.run(f"""
        CREATE MACRO meant(t) AS
            CASE WHEN t BETWEEN '1970-01-02' AND '{last}' THEN t
                 WHEN t BETWEEN '{_EARLIEST}' AND '1970-01-01' AND t::DATE NOT IN {_LATER_ORIGINS} THEN t END""")
    return dates


def covered(admitted: np.ndarray, discharged: np.ndarray) -> Period:
    """`discharged` repeats the admission where there is no discharge."""
    mirror = admitted.max()
    start = mirror - (_end(mirror + (mirror - discharged), mirror + (mirror - admitted)) - mirror)
    return Period(*np.array([start, _end(admitted, discharged)]).tolist())


def _end(admitted: np.ndarray, discharged: np.ndarray) -> np.datetime64:
    """The last stay's time, unless a few stays lie beyond a silence that the pace of admissions cannot explain."""
    few = max(1, min(3, len(admitted) // 10), len(admitted) // 100)
    admitted, discharged = np.sort(admitted), np.sort(discharged)
    times = np.unique(np.concatenate([admitted, discharged]))
    times = times[times >= discharged[max(len(discharged) - few - 1, 0)]]
    silent = is_silence(admitted, times[:-1], times[1:])
    end: np.datetime64 = times[np.argmax(np.append(silent, True))]
    return end


def is_silence(arrivals: np.ndarray, since: np.ndarray, until: np.ndarray) -> np.ndarray:
    """Whether each span is too long to have passed, by chance, without one more of the sorted `arrivals`.

    If m random gaps took a time s, the next is longer than g with the chance (1 + g / s) ** -m.
    """
    last = np.searchsorted(arrivals, since, side="right") - 1
    gaps = np.minimum(last, _RECENT)
    longest = (since - arrivals[last - gaps]) / _WEEK * (_CHANCE ** (-1 / np.maximum(gaps, 1)) - 1)
    shortest = _MONTHS if len(arrivals) < _SMALL else _WEEK
    silent: np.ndarray = (gaps > 1) & (until - since > shortest) & ((until - since) / _WEEK > longest)
    return silent


def end_with_events(database: Database, end: datetime, events: list[str]) -> datetime:
    """Stays in progress carry the end on, for as long as each of their events follows within a week of the last."""
    if not events or not database.count("stays WHERE discharge_time IS NULL"):
        return end
    later = " UNION ALL ".join(f"SELECT stay, known_time FROM {rows} WHERE known_time > $end" for rows in events)
    days = database.run(
        f"""SELECT max(known_time) FROM ({later}) SEMI JOIN (FROM stays WHERE discharge_time IS NULL) USING (stay)
            GROUP BY known_time::DATE ORDER BY 1""",
        {"end": end},
    )
    for (time,) in days:
        if time - end > _WEEK.item():
            break
        end = time
    return end
