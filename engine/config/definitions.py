"""`[define.NAME]`: a task, as a user or the built-in file declares it."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from engine.config.section import Section

Event = Literal["death", "death-in-hospital", "readmission", "unplanned-readmission"]
Named = Literal[Event, "heart-failure", "each-subtype", "each-diagnosis"]
MOST_DAYS, MOST_HORIZONS = 36_500, 12

_SPAN = re.compile(r"admission(?: *\+ *(\d{1,4}(?:\.\d+)?) *(h|hours?|d|days?))?")
_LISTED = 8
_CODE_LISTS = '{icd10 = ["I21"], icd9 = ["410"]}'


def _bare_starts(given: object) -> tuple[str, ...]:
    starts = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(start, str) for start in starts):
        raise ValueError('write each code in quotes, such as "428", since a number loses its zeros')
    bare = tuple(str(start).replace(".", "").strip().upper() for start in starts)
    if not all(re.fullmatch(r"[A-Z0-9]+", start) for start in bare):
        raise ValueError("each should be the start of an ICD code, such as 428 or I50, with no range or wildcard")
    return bare


def _whole_codes(given: object) -> tuple[str, ...]:
    codes = given if isinstance(given, list | tuple) else [given]
    if not all(type(code) in (str, int) and str(code).strip() for code in codes):
        raise ValueError('write each code or name in quotes, such as "84114007"')
    return tuple(" ".join(str(code).lower().split()) for code in codes)


CodeStarts = Annotated[tuple[str, ...], BeforeValidator(_bare_starts)]
WholeCodes = Annotated[tuple[str, ...], BeforeValidator(_whole_codes)]


class Codes(Section):
    """A condition: the starts of its ICD codes, and its whole codes in other systems."""

    icd9: CodeStarts = ()
    icd10: CodeStarts = ()
    snomed: WholeCodes = ()
    other: WholeCodes = ()
    """Codes or names, in lower case, of diagnoses in any system but ICD-9 and ICD-10."""

    def __or__(self, other: "Codes") -> "Codes":
        return Codes(**{system: codes + getattr(other, system) for system, codes in self})

    def __str__(self) -> str:
        snomed = self.snomed if len(self.snomed) <= _LISTED else (f"({len(self.snomed)} concepts)",)
        other = tuple(f"“{name}”" for name in self.other)
        lists = {"ICD-9": self.icd9, "ICD-10": self.icd10, "SNOMED CT": snomed, "other systems": other}
        return "; ".join(f"{system} {', '.join(starts)}" for system, starts in lists.items() if starts)


def _code_lists(given: dict[str, Any]) -> Codes:
    if not set(given) <= set(Codes.model_fields) or not any(given.values()):
        raise ValueError(f"code lists need icd10, icd9, snomed or other, and nothing else, such as {_CODE_LISTS}")
    codes = Codes(**{name: (_bare_starts if "icd" in name else _whole_codes)(listed) for name, listed in given.items()})
    strays = [f"{start} is not an ICD-9 code" for start in codes.icd9 if not re.fullmatch(r"[EV\d]\d*", start)]
    strays += [f"{start} is not an ICD-10 code" for start in codes.icd10 if not start[0].isalpha()]
    strays += [f"{code} is not a SNOMED CT id" for code in codes.snomed if not code.isdecimal()]
    if strays:
        raise ValueError(f"{strays[0]}, so it would match nothing")
    return codes


def _choice(given: object, names: tuple[str, ...]) -> object:
    """Return the name among `names` that was given, or the `Codes` of a table of code lists."""
    if isinstance(given, Codes):
        return given
    if isinstance(given, dict):
        return _code_lists(given)
    if (name := re.sub(r"[ _]", "-", str(given).strip().lower())) not in names:
        raise ValueError(f"“{given}” is not one of {', '.join(names)}, or code lists such as {_CODE_LISTS}")
    return name


class Definition(Section):
    title: str | None = None
    """The task's title on every page. By default, its name."""
    event: str | None = None
    """The words that complete "18 in 100 …". By default they are made from the outcome."""
    at: str
    """When to predict: `discharge`, a span such as `admission + 24h`, `daily`, or `daily at home`."""
    outcome: tuple[Named | Codes, ...]
    """What counts as a positive: one outcome, or any of a list. Code lists, such as `{icd10 = ["I21"]}`, mean a later
    stay with such a diagnosis."""
    days: int | tuple[int, ...] | None = None
    """For how many days after discharge the outcome counts, or a list of such horizons."""
    next_stay: bool = False
    """In place of `days`: ask what the next stay is coded with, however late it comes."""
    population: Literal["heart-failure", "all"] | Codes | None = None
    """Who is judged and listed first. Code lists name another condition. By default, the study's population."""

    @property
    def hours(self) -> float | None:
        """The hours from admission to the prediction, or None unless `at` is counted from the admission."""
        span = _SPAN.fullmatch(self.at)
        return None if span is None else float(span[1] or 0) * (24 if (span[2] or "").startswith("d") else 1)

    @property
    def horizons(self) -> tuple[int, ...]:
        return self.days if isinstance(self.days, tuple) else ()

    @property
    def longest(self) -> int | None:
        """The days of the window, or of the longest horizon."""
        return self.days[-1] if isinstance(self.days, tuple) else self.days

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, values: Any) -> Any:
        if isinstance(values, cls):
            return values
        if not isinstance(values, dict):
            raise ValueError("a task is a table: put its settings under a line such as [define.ninety]")
        if unknown := [key for key in values if str(key).replace("-", "_") not in cls.model_fields]:
            raise ValueError(f"a task has no setting {unknown[0]}, only {', '.join(cls.model_fields)}")
        if "at" not in values:
            raise ValueError('say when to predict, such as at = "discharge"')
        if not values.get("outcome"):
            raise ValueError('say what to predict, such as outcome = ["death", "readmission"]')
        return values

    @field_validator("at", mode="before")
    @classmethod
    def _known_time(cls, given: object) -> str:
        at = " ".join(str(given).lower().split())
        if at not in ("discharge", "daily", "daily at home") and not _SPAN.fullmatch(at):
            raise ValueError(
                f'“{given}” should be "discharge", "daily", "daily at home", or hours or days such as "admission + 24h"'
            )
        return at

    @field_validator("outcome", mode="before")
    @classmethod
    def _known_outcomes(cls, given: object) -> object:
        several = given if isinstance(given, list | tuple) else [given]
        return tuple(dict.fromkeys(_choice(outcome, get_args(Named)) for outcome in several))

    @field_validator("population", mode="before")
    @classmethod
    def _known_population(cls, given: object) -> object:
        return None if given is None else _choice(given, ("heart-failure", "all"))

    @field_validator("days", mode="before")
    @classmethod
    def _whole_days(cls, days: object) -> object:
        several: Sequence[Any] = days if isinstance(days, list | tuple) else [days]
        if days is not None and not all(type(count) is int and 1 <= count <= MOST_DAYS for count in several):
            raise ValueError(f"should be a whole number from 1 to {MOST_DAYS:,}, without quotes, or a list of them")
        if not 1 <= len(set(several)) <= MOST_HORIZONS:
            raise ValueError(f"a list should have 1 to {MOST_HORIZONS} horizons, such as [30, 90, 180, 365]")
        return tuple(sorted(set(several))) if several is days else days

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        ranking = [outcome for outcome in self.outcome if outcome in ("each-subtype", "each-diagnosis")]
        if ranking and (len(self.outcome) > 1 or self.at != "discharge"):
            raise ValueError(f"{ranking[0]} must be the only outcome, and be predicted at discharge")
        if self.horizons and (ranking or self.at == "daily at home"):
            raise ValueError(f"{ranking[0] if ranking else self.at} takes one number of days, not a list")
        if self.next_stay:
            if self.days:
                raise ValueError("give days or next_stay, not both")
            if any(outcome in get_args(Event) for outcome in self.outcome):
                raise ValueError("next_stay asks what the next stay is coded with, so other outcomes need days instead")
        elif not self.days and (self.at in ("discharge", "daily at home") or self.outcome != ("death-in-hospital",)):
            raise ValueError(
                "say for how long after discharge the outcome counts, such as days = 30. "
                "Only death-in-hospital, predicted before discharge, needs no days"
            )
        return self

    @model_serializer(mode="wrap")
    def _as_written(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Dump the definition without its empty settings, since TOML has no null."""
        return {key: value for key, value in dump(self).items() if value is not None}
