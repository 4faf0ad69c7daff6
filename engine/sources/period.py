"""Whether dates are real, which of them stand for "none", and when the records end."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from engine.schema import MEASURED, SHIFTED_FROM, Dates, Finding
from engine.sources.database import Database
from engine.sources.layout import Extract, Rule, apply_rules

_EARLIEST = datetime(1905, 1, 1)
"""Spreadsheets and databases count days from 1904, 1900, 1899, 1858, 1840 and so on, and save "none" as day 0."""
_LATER_ORIGINS = ("1960-01-01", "1969-12-31", "1970-01-01")
"""Day 0 of SAS and of Unix, which is a day earlier west of Greenwich."""
_FAR_FUTURE = datetime(2045, 1, 1)

_WEEK, _MONTHS = np.timedelta64(7, "D"), np.timedelta64(300, "D")
_DAY = timedelta(days=1)
_SMALL = 30
_RECENT = 50
_CHANCE = 1e-4
_CHANCE_OF_A_LULL = 0.05
"""The looser level at which admissions count as stopped, since a mistake costs only a few labels."""

OVERLONG = "(discharge_time >= admit_time + longest_stay())"
"""SQL for a stay of a year or more, which is what a mistyped year in either of its dates gives."""
_HAPPENED = "(unplanned OR died OR origin = 'emergency' OR status NOT NULL) IS true"
"""SQL for an admission that surely took place. Any other may only be booked, unless it has a real discharge."""


@dataclass(frozen=True)
class Period:
    """The time that records cover, without their stray dates."""

    start: datetime
    end: datetime


def settle_dates(database: Database, admissions: str) -> Dates:
    """Return whether dates are real or shifted. Define the macro `meant`, which empties placeholders: 1900-01-01, or
    2099-12-31 among real dates."""
    usual = database.run(f"SELECT quantile_disc(admit_time, 0.5) FROM {admissions} WHERE admit_time > ?", [_EARLIEST])
    typical = usual[0][0] or _EARLIEST
    dates: Dates = "shifted" if typical >= SHIFTED_FROM else "real"
    last = max(_FAR_FUTURE, typical + timedelta(days=20 * 365)) if dates == "real" else datetime.max
    database.run(f"""
        CREATE MACRO longest_stay() AS INTERVAL 365 DAYS;
        CREATE MACRO meant(t) AS
            CASE WHEN t BETWEEN '1970-01-02' AND '{last}' THEN t
                 WHEN t BETWEEN '{_EARLIEST}' AND '1970-01-01' AND t::DATE NOT IN {_LATER_ORIGINS} THEN t END""")
    return dates


def period_of(database: Database, rows: str = "stay_rows") -> Period:
    """The time that stays cover. Either date of an overlong stay may be the wrong one, so such stays count only if
    there are no others."""
    times = database.connection.sql(f"""
        SELECT admit_time, coalesce(discharge_time, admit_time) AS discharge_time FROM {rows}
        QUALIFY {OVERLONG} IS NOT true OR bool_and({OVERLONG} IS true) OVER ()""").fetchnumpy()
    return covered(times["admit_time"], times["discharge_time"])


def set_aside_bookings(database: Database, extract: Extract, wanted_until: datetime) -> list[Finding]:
    """Remove the admissions that lie ahead of all that is known to have happened: the planned ones, and those of no
    known type if discharges have long stopped. Those up to `wanted_until` are worth a pass over the results, which
    show how far the records really go."""
    unsure = f"NOT {_HAPPENED}" + ("" if _ends_are_expected(database) else " AND discharge_time IS NULL")
    happened = f"stay_rows WHERE admit_time NOT NULL AND NOT ({unsure})"
    if not database.count(happened):
        return []
    end = period_of(database, happened).end
    ((last,),) = database.run(f"SELECT max(admit_time) FROM stay_rows WHERE {unsure} AND admit_time > ?", [end + _DAY])
    if last is None:
        return []
    if not _stopped(database, "discharge_time", "true", end, last):
        unsure += " AND NOT unplanned"
    if database.count(f"stay_rows WHERE {unsure} AND admit_time BETWEEN '{end}' AND '{wanted_until}'"):
        end = max(end, _last_result(database, extract, unsure) or end)
    if not database.count(f"stay_rows WHERE {unsure} AND admit_time > '{end + _DAY}'"):
        return []
    booked = Rule("Admission that is only booked", "Set aside.", f"{unsure} AND admit_time > '{end}'", True)
    return apply_rules(database, extract.stays.table.name, [booked], "stay_rows")


def _ends_are_expected(database: Database) -> bool:
    """Whether the last stays' discharges are only expected: none has a destination, and all else stopped before."""
    ((arrived, last),) = database.run(
        f"""SELECT max(admit_time) FILTER ({_HAPPENED} OR destination NOT NULL OR unplanned IS NULL),
                   max(admit_time) FILTER (discharge_time NOT NULL) FROM stay_rows"""
    )
    return bool(arrived and last and last > arrived) and _stopped(database, "admit_time", "unplanned", arrived, last)


def _last_result(database: Database, extract: Extract, unsure: str) -> datetime | None:
    """The time of the latest result of a stay that is in progress or `unsure`."""
    latest: list[datetime | None] = []
    for feed in (feed for feed in extract.feeds if feed.kind in MEASURED):
        with feed.table.reading():
            latest += database.run(f"""
                SELECT max(time) FROM (SELECT {feed.subject_id} AS subject_id, {feed.time} AS time
                                       FROM {feed.rows or feed.table.rows})
                JOIN (FROM stay_rows WHERE discharge_time IS NULL OR {unsure}) USING (subject_id)
                WHERE time BETWEEN admit_time AND admit_time + INTERVAL 30 DAYS""")[0]
    return max(filter(None, latest), default=None)


def last_admission(database: Database, end: datetime) -> datetime | None:
    """The last admission, if admissions stop well before the `end`, as when an export is chosen by admission date."""
    mostly_unplanned = database.count("stay_rows WHERE unplanned") > database.count("stay_rows") / 2
    arrivals = f"admit_time <= '{end}' AND (unplanned IS NOT false OR NOT {mostly_unplanned})"
    ((last,),) = database.run(f"SELECT max(admit_time) FROM stay_rows WHERE {arrivals}")
    return last if last and _stopped(database, "admit_time", arrivals, last, end, _CHANCE_OF_A_LULL) else None


def _stopped(
    database: Database, column: str, where: str, since: datetime, until: datetime, chance: float = _CHANCE
) -> bool:
    """Whether a column's times would hardly have paused from `since` to `until`."""
    query = f"SELECT {column} FROM stay_rows WHERE {where} AND {column} NOT NULL ORDER BY 1"
    times = database.connection.sql(query).fetchnumpy()[column]
    span = np.array([[since], [until]], "datetime64[us]")
    return len(times) > 0 and bool(is_silence(times, span[0], span[1], chance).any())


def covered(admitted: np.ndarray, discharged: np.ndarray) -> Period:
    """The period of stays with these times. `discharged` repeats the admission where there is no discharge."""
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


def is_silence(arrivals: np.ndarray, since: np.ndarray, until: np.ndarray, chance: float = _CHANCE) -> np.ndarray:
    """Whether each span is too long to have passed, by chance, without one more of the sorted `arrivals`.

    If m random gaps took a time s, the next is longer than g with the chance (1 + g / s) ** -m.
    """
    last = np.searchsorted(arrivals, since, side="right") - 1
    gaps = np.minimum(last, _RECENT)
    longest = (since - arrivals[last - gaps]) / _WEEK * (chance ** (-1 / np.maximum(gaps, 1)) - 1)
    shortest = _MONTHS if len(arrivals) < _SMALL else _WEEK
    silent: np.ndarray = (gaps > 1) & (until - since > shortest) & ((until - since) / _WEEK > longest)
    return silent


def end_with_events(database: Database, end: datetime, events: list[str]) -> datetime:
    """Return the records' end, moved on by each event of a stay in progress that comes within a week of the last."""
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
