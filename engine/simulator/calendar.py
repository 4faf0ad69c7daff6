"""A hospital's place in real time: the years that its export covers, when it is taken, and what changed on the way."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time

import numpy as np

from engine.errors import SettingsError
from engine.simulator.trajectories import DAY, YEAR
from engine.simulator.variables import load_variables

Moment = str | date
Drift = Mapping[str, float] | Iterable[str] | str

MORNING = time(6)
YEARS, MOST_YEARS = 3.0, 30
# Readers take dates outside these years for placeholders.
FIRST_YEAR, LAST_YEAR = 2001, 2044
LARGEST_FACTOR = 10
_ODDS = {"readmission": "month_return", "mortality": "death_risk"}


@dataclass(frozen=True)
class HospitalCalendar:
    """A hospital's dates, in minutes since 1970. Only `exported` can change without making it another hospital."""

    opens: int
    closes: int
    exported: int
    drift_from: int
    shifts: dict[str, float]  # by variable, on the scale of its effects

    @classmethod
    def of(
        cls,
        today: Moment | None = None,
        as_of: Moment | None = None,
        years: float = YEARS,
        drift: Drift = (),
        drift_from: Moment | None = None,
    ) -> "HospitalCalendar":
        now = _minutes("today", today or datetime.now(), MORNING)
        if not 0.1 <= years <= MOST_YEARS:
            raise SettingsError(f"Cannot simulate {years:g} years. Ask for between 0.1 and {MOST_YEARS}.")
        closes = (now // DAY + 1) * DAY
        opens = closes - round(years * YEAR / DAY) * DAY
        exported = _minutes("as-of", as_of, MORNING) if as_of else now
        start = _minutes("drift-from", drift_from, time()) if drift_from else (opens + closes) // 2 // DAY * DAY
        for option, moment in {"as-of": exported, "drift-from": start}.items():
            if not opens <= moment < closes:
                raise SettingsError(
                    f"--{option} is outside the hospital's years, {_iso(opens)[:10]} to {_iso(now)[:10]}. "
                    "Give a date between them, or change --today or --years."
                )
        shifts = _shifts(drift)
        if drift_from and not shifts:
            raise SettingsError("--drift-from needs a change to date. Add one, such as --drift readmission=2.")
        return cls(opens, closes, exported, start, shifts)

    def summary(self) -> dict[str, object]:
        factors = {name: round(math.exp(self.shifts[v]), 6) for name, v in _drifting().items() if v in self.shifts}
        return {"opens": _iso(self.opens), "today": _iso(self.closes - 1)[:10]} | {
            "as_of": _iso(self.exported),
            "drift": factors,
            "drift_from": _iso(self.drift_from) if factors else None,
        }


def _iso(minutes: int) -> str:
    return str(np.datetime64(minutes, "m"))


def _minutes(option: str, moment: Moment, default_time: time) -> int:
    text = str(moment)
    try:
        parsed = (
            datetime.fromisoformat(text) if ":" in text else datetime.combine(date.fromisoformat(text), default_time)
        )
    except ValueError:
        parsed = None
    if parsed is None or parsed.tzinfo or not FIRST_YEAR <= parsed.year <= LAST_YEAR:
        raise SettingsError(
            f"--{option} should be a date from {FIRST_YEAR} to {LAST_YEAR}, such as 2026-06-01 or 2026-06-01T14:30."
        )
    return int(np.datetime64(parsed, "m").astype(np.int64))


def _drifting() -> dict[str, str]:
    """Return the variable behind each name that can drift: the odds of an outcome, or a log-normal lab."""
    return _ODDS | {v.name.replace("_", "-"): v.name for v in load_variables() if v.lab and v.log}


def _shifts(drift: Drift) -> dict[str, float]:
    asked = [drift] if isinstance(drift, str) else drift
    pairs = asked.items() if isinstance(asked, Mapping) else [change.partition("=")[::2] for change in asked]
    shifts, known = {}, _drifting()
    for name, given in pairs:
        try:
            factor = float(given)
        except ValueError:
            factor = math.nan
        if name not in known or not 1 / LARGEST_FACTOR <= factor <= LARGEST_FACTOR:
            raise SettingsError(
                f"A drift is a name and a factor from {1 / LARGEST_FACTOR} to {LARGEST_FACTOR}, such as "
                f"readmission=2. The names are {', '.join(known)}."
            )
        shifts[known[name]] = math.log(factor)
    return shifts
