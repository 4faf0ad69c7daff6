"""What a table's headers and first rows suggest, for a draft. Only `TableSample.codes` gives out any of its values."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Self

import pandas as pd

from engine.database_url import Data
from engine.errors import DataError
from engine.limits import MAX_SURVEYED_TABLES
from engine.sources.data_files import DataFile, data_files
from engine.sources.database import Database, open_database
from engine.sources.table import RawTable
from engine.sources.warehouse.tables import Warehouse, all_data, opened
from engine.terminology.tables import words

_ROWS = 5_000
_MOSTLY = 0.8
_FEWEST = 3
"""Rows that must share a value for it to be a code, and not something about one person."""
_DATE = (
    r"(?i)\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ]?[a-z]{3,9}[- ]?\d{2,4}\b"
    r"|[a-z]{3,9} +\d\d?,? \d{4}|(19|20)\d\d[01]\d[0-3]\d"
)
_SHAPES = {
    "date": _DATE,
    "clock": r"(?i)\d\d?:\d\d(:\d\d)?( ?[ap]m)?$",
    "flag": r"(?i)([01]([.,]0)?|y|n|yes|no|true|false)$",
    "number": r"[<>≤≥]?=? ?-?[\d.,]*\d ?%?$",
    "pressure": r"\d{2,3} ?/ ?\d{2,3}$",
    "ICD-10": r"(?i)[a-z]\d[\da-z]\.?[\da-z]{0,4}\b",
    "ICD-9": r"(?i)(\d{3}|[ve]\d{2,3})\.?\d{0,2}\b",
}
_TIMES = ("admit_time", "discharge_time", "death_time", "followed_until", "birth_date", "time", "result_time")


@cache
def hints() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("headers.toml").read_text("utf-8"))


def spaced(header: str) -> str:
    """Return a header as lower-case words, with camel case taken apart."""
    return " ".join(words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)))


def says(header: str, pattern: str) -> bool:
    return bool(re.search(pattern, spaced(header)))


@dataclass(frozen=True, eq=False)
class TableSample:
    """A table's headers and first rows."""

    file: str
    cells: pd.DataFrame
    """By header, as text, with blanks as nulls."""

    @classmethod
    def of(cls, database: Database, file: str, table: RawTable) -> Self:
        headers = {name: " ".join(header.split()) for name, header in table.headers.items() if header}
        cells = ", ".join(f"CASE WHEN NOT is_blank({raw}) THEN tidy({raw}) END" for raw in map(table.raw, headers))
        with table.reading():
            rows = database.run(f"SELECT {cells} FROM {table.rows} LIMIT {_ROWS}")
        return cls(file, pd.DataFrame(rows, columns=list(headers.values()), dtype="str"))

    @property
    def headers(self) -> list[str]:
        return list(self.cells.columns)

    @cached_property
    def has_header(self) -> bool:
        """Whether the first line is column names. If it is somebody's record, a draft must not copy it."""
        ids = "|".join(hints()["fields"][field] for field in ("patient_id", "stay_id"))
        has_values = any(re.match(_DATE, cell) or re.search(r"\d{3}|^[\d\W]+$", cell) for cell in self.headers)
        return not has_values or any(says(header, ids) for header in self.headers)

    def filled(self, header: str) -> pd.Series:
        cells = self.cells[header].dropna()
        return cells[~cells.str.lower().isin(hints()["missing"])]

    def holds(self, header: str, shape: str, share: float = _MOSTLY) -> bool:
        """Say whether at least `share` of a column's filled cells have one of the `_SHAPES`."""
        cells = self.filled(header)
        return bool(len(cells) and cells.map(lambda cell: bool(re.match(_SHAPES[shape], cell))).mean() >= share)

    def candidates(self, field: str) -> list[str]:
        """List the column with the field's own name, or else those whose header and values both suit it."""
        if exact := [name for name in self.headers if words(name) == words(field)]:
            return exact
        named = [name for name in self.headers if says(name, hints()["fields"][field])]
        if field in _TIMES:
            return [name for name in named if self.holds(name, "date") and not says(name, r"\b(id|no|number)$")]
        unsuitable = "flag" if field == "code" else "date"
        return [name for name in named if field.endswith("_id") or not self.holds(name, unsuitable)]

    def clock(self, header: str) -> str | None:
        """Find the column with a date's time of day, such as ADM_TIME beside ADM_DATE."""
        pairs = (("date", "time"), ("dt", "tm"), ("datum", "zeit"))
        wanted = [words(header.lower().replace(day, time)) for day, time in pairs if day in header.lower()]
        return next((name for name in self.headers if words(name) in wanted and self.holds(name, "clock")), None)

    def codes(self, header: str, most: int = 12) -> list[str]:
        """List the values that many rows share, in a column that has few."""
        counts = self.filled(header).value_counts()
        shared = [str(code) for code in counts.index[counts >= _FEWEST]] if len(counts) <= most else []
        return sorted(code for code in shared if len(code) <= 60 and not re.search(r"\d{5}|@|" + _DATE[4:], code))

    def missing_words(self) -> set[str]:
        """Find the well-known words for an empty cell that stand in columns of numbers or dates."""
        typed = [name for name in self.headers if self.holds(name, "number") or self.holds(name, "date")]
        return {cell for name in typed for cell in self.cells[name].dropna() if cell.lower() in hints()["missing"]}

    def date_orders(self) -> set[str]:
        """Find the orders of day and month that the dates show, with "either" if a column could go both ways."""
        orders = set()
        for header in (name for name in self.headers if self.holds(name, "date")):
            parts = self.filled(header).str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]\d{4}").dropna().astype(int)
            settled = {order for order, day in (("dmy", 0), ("mdy", 1)) if (parts[day] > 12).any()}
            orders |= settled or ({"either"} if len(parts) else set())
        return orders


def _first_files(data: Path) -> Iterator[tuple[str, DataFile]]:
    """Yield each table's name for a mapping, and its first file. Numbered files are one table."""
    tables: dict[tuple[PurePosixPath, str, str], list[DataFile]] = {}
    for file in data_files(data):
        tables.setdefault((file.within.parent, re.sub(r"[-_. ]?\d+$", "", file.stem), file.form), []).append(file)
    stems = Counter(stem.lower() for _, stem, _ in tables)
    for (folder, stem, _), files in tables.items():
        name = stem if len(files) > 1 and stem else files[0].sheet or files[0].file_name
        yield name if stems[stem.lower()] == 1 else str(folder / name), files[0]


def _first_rows(warehouse: Warehouse, folder: Path) -> Iterator[tuple[str, DataFile]]:
    """Yield each table's name for a mapping, and its first rows."""
    if (readable := sum(not table.fault for table in warehouse.tables)) > MAX_SURVEYED_TABLES:
        raise DataError(
            f"{warehouse} has {readable:,} tables that this role may read, and a draft covers {MAX_SURVEYED_TABLES}. "
            "End the URL with ?schema=NAME, for a schema that has the tables you need, or views of them."
        )
    names = Counter(table.stem.lower() for table in warehouse.tables)
    for table in warehouse.tables:
        name = table.stem if names[table.stem.lower()] == 1 else table.name
        yield name, table if table.fault else warehouse.first_rows(table, _ROWS, folder)


def samples_of(data: Data) -> tuple[list[TableSample], list[str]]:
    """Sample each table, with a sentence for each one that cannot be read."""
    samples, unread = [], []
    with opened(data) as place, open_database(None, None) as database:
        tables = _first_rows(place, database.scratch) if isinstance(place, Warehouse) else _first_files(place)
        for number, (name, file) in enumerate(tables):
            try:
                samples.append(TableSample.of(database, name, RawTable(database, str(number), [file], None)))
            except DataError as error:
                unread.append(str(error))
        unread += [file.fault for file in all_data(place) if file.fault and file.fault not in unread]
    if not samples:
        advice = " Save them as CSV, Parquet or Excel." if isinstance(data, Path) else ""
        raise DataError(unread[0] if unread else f"{data} holds no tables.{advice}")
    return samples, unread
