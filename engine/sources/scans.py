"""One file of a table, in any format, as a query."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import pyarrow.parquet as pq

from engine.errors import DatabaseError, DataError
from engine.sources.data_files import DataFile, contents, on_disk
from engine.sources.database import Database, file_list
from engine.sources.faults import VALUE_LENGTH
from engine.sources.text_files import NoHeaderError, TextFile, column_name, open_text
from engine.sources.times import MIDNIGHT_SHARE, SAMPLE_ROWS
from engine.sources.values import literal
from engine.sources.warehouse.tables import DatabaseTable
from engine.sources.workbooks import write_sheet


@dataclass(frozen=True)
class Scan:
    file: DataFile
    path: Path
    """As it was saved, or out of its archive."""
    query: str
    headers: dict[str, str]
    """Each column's header, as the file writes it."""
    text: TextFile | None = None
    short_numbers: dict[str, int] = field(default_factory=dict)
    """By column of a sheet, the first row with a number that, as a code, may have lost zeros."""
    unfetched: Collection[str] = ()
    """The columns that were left behind when a database's table was fetched."""
    numbers: Collection[str] = ()
    """Those that it stores as numbers, although they come as text."""

    def line_of(self, database: Database, column: str, value: str, repeat: bool = False) -> str | None:
        """Say where the first cell that is `value` stands, such as "on line 5", or with `repeat` the second. A long
        value's start is enough."""
        if column not in self.headers or column in self.unfetched:
            return None
        if self.text:
            whole = len(value) < VALUE_LENGTH
            value, cells = value.strip(), self.text.cells(list(self.headers).index(column))
            lines = (n for n, cell in cells if (cell.strip() == value if whole else cell.strip().startswith(value)))
            line = next(islice(lines, repeat, None), None)
            return f"{'in row' if self.file.sheet else 'on line'} {line}" if line else None
        in_file = [name for name in self.headers if name not in self.unfetched]
        with database.connection.cursor() as cursor:
            ((row,),) = cursor.execute(
                f"""SELECT min(number, 2)[{1 + repeat}] FROM (
                    SELECT "{column}"::VARCHAR AS cell, file.file_row_number + 1 AS number
                    FROM {_parquet(self.path, in_file, numbered=True)})
                    WHERE coalesce(cell[:{VALUE_LENGTH}], '') = ?""",
                [value],
            ).fetchall()
        return f"in row {row}" if row else None


def open_scans(database: Database, files: list[DataFile], key: str | None, vocabulary: bool) -> list[Scan]:
    """Return a scan of each file. A sheet without a header is skipped as notes, unless it is as wide as the table."""
    if isinstance(files[0], DatabaseTable):
        return [_table_scan(database, files[0])]
    scans, headerless = [], []
    for file, content in contents(files):
        path = on_disk(file, content, database.scratch)
        if path.suffix.lower() == ".parquet":
            columns = database.run(f"DESCRIBE FROM {_parquet(path)}")
            headers, types = _column_names(file, [row[0] for row in columns]), [row[1] for row in columns]
            scans.append(Scan(file, path, _parquet_query(database, path, list(headers), types), headers))
            continue
        rows, short = write_sheet(path, file.sheet, file.name, database.scratch) if file.sheet else (path, {})
        try:
            text = open_text(rows, file.name, key, database.scratch)
        except NoHeaderError as error:
            if not file.sheet:
                raise
            headerless.append((error, rows))
            continue
        headers = _column_names(file, text.headers)
        names = list(headers)
        # OMOP's vocabulary is published with tabs and no quoting, and has quotation marks in its names.
        published = vocabulary and text.delimiter == "\t" and not text.quoted_header
        numbers = {names[at]: row for at, row in short.items() if row > text.title_lines + 1 and at < len(names)}
        scans.append(Scan(file, path, text.scan(names, quoted=not published), headers, text, numbers))
    for refusal, rows in headerless:
        with rows.open(encoding="utf-8") as lines:
            if not scans or lines.readline().count(",") + 1 == len(scans[0].headers):
                raise refusal
    return scans


def _table_scan(database: Database, table: DatabaseTable) -> Scan:
    """Return a scan of what has been fetched of a database's table. Before that it has all its columns, and no row."""
    if table.fault:
        raise DatabaseError(table.fault)
    headers = _column_names(table, [column.header for column in table.columns()])
    columns = dict(zip(headers, table.columns(), strict=True))
    fetched = [name for name, column in columns.items() if column.header in table.fetched]
    unfetched, rows = [], "SELECT 1 WHERE false"
    if fetched:
        unfetched = [name for name in columns if name not in fetched]
        types = [row[1] for row in database.run(f"DESCRIBE FROM {_parquet(table.path)}")]
        rows = _parquet_query(database, table.path, fetched, types)
    selected = ", ".join(f'"{name}"' if name in fetched else f'NULL::VARCHAR AS "{name}"' for name in columns)
    numbers = [name for name, column in columns.items() if column.is_number]
    return Scan(table, table.path, f"SELECT {selected} FROM ({rows})", headers, unfetched=unfetched, numbers=numbers)


def _parquet_query(database: Database, path: Path, names: list[str], types: list[str]) -> str:
    """Return a query for the file's rows, with every time on the hospital's clock. A column of dates keeps its own
    calendar. Only Arrow's schema says in which zone a column was saved."""
    rows, converted = _parquet(path, names), []
    for at, name in enumerate(names):
        if types[at] != "TIMESTAMP WITH TIME ZONE":
            continue
        utc, zone = f'"{name}"::TIMESTAMP', getattr(pq.read_schema(path).types[at], "tz", None) or "UTC"
        written = f"{utc} + INTERVAL {literal(zone)}" if zone[0] in "+-" else f'timezone({literal(zone)}, "{name}")'
        sample = f"SELECT {utc} AS utc, {written} AS written FROM {rows} WHERE {utc} NOT NULL LIMIT {SAMPLE_ROWS}"
        ((of_dates,),) = database.run(
            f"SELECT (avg(is_midnight(written)::INT) > {MIDNIGHT_SHARE}) IS true FROM ({sample})"
        )
        database.set_clock(sample)
        is_date = f"{of_dates} AND is_midnight({written})"
        converted.append(f'CASE WHEN {is_date} THEN {written} ELSE on_clock({utc}, {written}) END AS "{name}"')
    return f"SELECT * REPLACE ({', '.join(converted)}) FROM {rows}" if converted else f"SELECT * FROM {rows}"


def _parquet(path: Path, names: list[str] | None = None, numbered: bool = False) -> str:
    aliases = "({})".format(", ".join(f'"{name}"' for name in names)) if names else ""
    return f"read_parquet({file_list([path])}, file_row_number = {numbered}) AS file{aliases}"


def _column_names(file: DataFile, headers: list[str]) -> dict[str, str]:
    """Return the headers by column name. Those that differ only in signs, as "Neut %" and "Neut #" do, keep them."""
    names = [column_name(header) or f"unnamed_{position}" for position, header in enumerate(headers)]
    signs = [re.sub(r"[\w\s]", "", header).encode().hex() for header in headers]
    names = [
        f"{name}_{sign}" if sign and names.count(name) > 1 else name for name, sign in zip(names, signs, strict=True)
    ]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise DataError(f"{file.name} has two columns named {repeated}. Remove or rename one.")
    return dict(zip(names, map(str.strip, headers), strict=True))
