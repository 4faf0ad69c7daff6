"""How the times in a patient's record are written: as dates, or else from the admission or a baseline."""

import math
from dataclasses import dataclass

import pandas as pd

from engine import wording
from engine.study.reader import Study

_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class Calendar:
    origin: pd.Timestamp | None = None
    """The stay's admission, if its date is only a stand-in, which must never be shown. None for real dates."""
    baseline: bool = False
    """Whether the origin is a registry's baseline, so that there is no stay to speak of."""

    @property
    def dated(self) -> bool:
        return self.origin is None

    def day(self, time: pd.Timestamp) -> str:
        """Return "4 May 2026" or, without dates, "day 2"."""
        if self.origin is None:
            return wording.day(time)
        if self.baseline:
            days = math.ceil((time - self.origin) / _DAY)
            return f"day {abs(days):,} {'after' if days > 0 else 'before'} baseline" if days else "baseline"
        days = (time - self.origin) // _DAY
        return f"day {days + 1}" if days >= 0 else f"day {-days} before admission"

    def moment(self, time: pd.Timestamp) -> str:
        """Return "4 May 2026, 06:00" or, without dates, "day 2, 26 h 5 min after admission"."""
        if self.origin is None:
            return wording.moment(time)
        if self.baseline:
            return self.day(time)
        hours, minutes = divmod(abs(time - self.origin) // pd.Timedelta(minutes=1), 60)
        length = " ".join(f"{amount} {unit}" for amount, unit in ((hours, "h"), (minutes, "min")) if amount)
        if not length:
            return "admission"
        return f"{self.day(time)}, {length} after admission" if time > self.origin else f"{length} before admission"

    def stay(self, number: int) -> str:
        """Return "Stay 2" or, in a registry, "Baseline"."""
        return "Baseline" if self.baseline else f"Stay {number}"

    def position(self, time: pd.Timestamp) -> pd.Timestamp | float:
        """Return a time's place on a chart's axis: itself or, without dates, the days from admission."""
        return time if self.origin is None else (time - self.origin) / _DAY


DATED = Calendar()


def has_dates(study: Study) -> bool:
    return study.manifest.provenance.dates != "absent"


def calendar_of(study: Study, stay: int) -> Calendar:
    """Return the calendar on which the times of this stay are written."""
    return DATED if has_dates(study) else Calendar(study.stays["admit_time"].iloc[stay], study.is_registry)
