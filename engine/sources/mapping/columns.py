"""What a mapping can say about one column, and about when it became known."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from engine.sources.mapping.entries import Entry

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": 86_400}
CODING = ("column", "or", "file", "optional", "values", "others", "missing")
_PLAIN, _TIMING = (*CODING, "value"), ("clock", "offset", "since", "minus")
_ORIGINS = ("admission", "discharge", "patient")
_KNOWN = re.compile(r"(admission|discharge)(?: ?\+ ?(\d{1,4}(?:\.\d+)?) ?(h|hours?|d|days?))?|time")


@dataclass(frozen=True, eq=False)
class Column:
    """Where a field's text comes from, and how it is read. docs/mappings.md explains each part."""

    entry: Entry
    names: tuple[str, ...] = ()
    """The first that the table has is read. There are none for a constant."""
    constant: str = ""
    file: str | None = None
    optional: bool = False
    values: dict[str, str] = field(default_factory=dict)
    others: str | None = None
    missing: tuple[str, ...] = ()
    clock: "Column | None" = None
    seconds: int = 0
    """In one unit of an offset; 0 for a column of dates."""
    since: "str | datetime | Column" = ""
    minus: "Column | None" = None


@dataclass(frozen=True)
class Known:
    entry: Entry
    after: str
    """"admission", "discharge", "time" or, with a `column`, "column"."""
    seconds: int = 0
    column: Column | None = None


def column(entry: Entry, timed: bool = False) -> Column:
    return column_of(entry, entry.keys((*_PLAIN, *_TIMING) if timed else _PLAIN, short="column"))


def column_of(entry: Entry, keys: dict[str, Entry]) -> Column:
    if ("column" in keys) == ("value" in keys):
        entry.refuse('give either a column, as { column = "NAME" }, or one value for every row, as { value = "…" }.')
    if "value" in keys:
        return Column(entry, constant=keys["value"].text())
    if ("offset" in keys) != ("since" in keys) or ("minus" in keys and "offset" not in keys):
        entry.refuse('an offset needs its unit and its start, such as offset = "minutes", since = "admission".')
    if "clock" in keys and "offset" in keys:
        entry.refuse("give clock or offset, not both.")
    given = keys["values"].items() if "values" in keys else ()
    return Column(
        entry,
        (keys["column"].text(), *(keys["or"].texts() if "or" in keys else ())),
        file=keys["file"].text() if "file" in keys else None,
        optional="optional" in keys and keys["optional"].yes(),
        values={code: meaning.text(empty=True) for code, meaning in given},
        others=keys["others"].text(empty=True) if "others" in keys else None,
        missing=keys["missing"].texts() if "missing" in keys else (),
        clock=column(keys["clock"]) if "clock" in keys else None,
        seconds=SECONDS[keys["offset"].choice(SECONDS)] if "offset" in keys else 0,
        since=_since(keys["since"]) if "since" in keys else "",
        minus=column(keys["minus"]) if "minus" in keys else None,
    )


def _since(entry: Entry) -> "str | datetime | Column":
    if isinstance(entry.value, dict):
        return column(entry, timed=True)
    with suppress(ValueError):
        return datetime.fromisoformat(entry.text()).replace(tzinfo=None)
    if entry.text().lower() not in _ORIGINS:
        entry.refuse(f'this should be {", ".join(_ORIGINS)}, a date such as 1899-12-30, or {{ column = "NAME" }}.')
    return entry.text().lower()


def known(entry: Entry) -> Known:
    if isinstance(entry.value, dict):
        return Known(entry, "column", column=column(entry, timed=True))
    if not (found := _KNOWN.fullmatch(entry.text().lower())):
        entry.refuse(
            f'“{entry.text()}” should be "admission", "admission + 6h", "discharge", "time" for the row\'s own time, '
            'or { column = "NAME" }.'
        )
    hours = float(found[2] or 0) * (24 if (found[3] or "").startswith("d") else 1)
    return Known(entry, found[1] or "time", round(hours * 3_600))
