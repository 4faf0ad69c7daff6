"""One source table, in files of any format, with its columns as typed SQL expressions."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache, partial

import duckdb

from engine.errors import DataError
from engine.sources import times
from engine.sources.data_files import DataFile
from engine.sources.database import Database
from engine.sources.faults import VALUE_LENGTH, explained, place_mark
from engine.sources.scans import open_scans
from engine.sources.text_files import check_gzip
from engine.sources.times import MIDNIGHT_SHARE, SAMPLE_ROWS
from engine.sources.values import DateOrder, literal


class RawTable:
    """A table as the user saved it. Its methods return SQL that converts a column's text, so no type is guessed."""

    def __init__(self, database: Database, name: str, files: list[DataFile], key: str | None) -> None:
        """Open the files. The header is the line that names the column `key`, or without one the first fullest line."""
        self.name = name
        self.file = files[0].name if len(files) == 1 else f"{files[0].name} (or another file of the {name} table)"
        self._database = database
        self.date_order = database.conventions.date_order
        """If none is given, each column's own values must settle it."""
        self.either_order: set[str] = set()
        """The columns in which each date's order is settled later, by another column."""
        self._used = {key}
        self._recodings: dict[str, tuple[str, str]] = {}
        self._places: dict[str, int] = {}
        self._spelling, self._holds_dates = cache(self._sample_spelling), cache(self._sample_dates)
        self.rows = '"source {}"'.format(name.replace('"', '""'))
        """The table in a FROM clause."""
        with self.reading():
            self._parts = open_scans(database, files, key, vocabulary=name == "concept")
            self._scans = " UNION ALL BY NAME ".join(part.query for part in self._parts)
            database.run(f"CREATE VIEW {self.rows} AS {self._scans}")
            self._types = {row[0]: row[1] for row in database.run(f"DESCRIBE {self.rows}")}
        self.files = [part.file for part in self._parts]
        """Less the sheets that hold no rows of it."""
        self.headers = {name: header for part in self._parts for name, header in part.headers.items()}
        """Each column's header, as the file writes it."""
        self.by_header = {" ".join(header.lower().split()): name for name, header in self.headers.items()}
        self.decimal_comma = any(part.text and part.text.delimiter == ";" for part in self._parts)
        self._left_behind = {name for part in self._parts for name in part.unfetched}
        self._in_every_file = set.intersection(*(set(part.headers) for part in self._parts))
        if key:
            self.require(key)

    @property
    def columns(self) -> list[str]:
        return list(self._types)

    @property
    def ignored(self) -> list[str]:
        """The named columns that no expression has asked for."""
        return [name for name in self.headers if name not in self._used and not name.startswith("unnamed_")]

    @property
    def used(self) -> list[str]:
        """The columns that an expression has asked for."""
        return [name for name in self.headers if name in self._used]

    def has(self, column: str) -> bool:
        return column in self._types

    def recoded(self, recodings: Sequence[tuple[str, Callable[[str], str]]]) -> list[str]:
        """Add columns of text that SQL makes of others, and return their names. Messages name the original columns."""
        names = []
        for column, recode in recodings:
            names.append(name := f"{column} {len(self._recodings)}")
            self._recodings[name], self._types[name] = (column, recode(self.raw(column))), "VARCHAR"
            self._in_every_file.add(name)
        made = "".join(f', {sql} AS "{name}"' for name, (_, sql) in self._recodings.items())
        self._database.run(f"CREATE OR REPLACE VIEW {self.rows} AS SELECT *{made} FROM ({self._scans}) AS {self.rows}")
        return names

    def require(self, *columns: str) -> None:
        if missing := [column for column in columns if column not in self._in_every_file]:
            raise DataError(f"{self.file} has no column named {' or '.join(missing)}. Export it with that column.")

    def either(self, *columns: str) -> str:
        """Return the first of a column's possible names that this table uses."""
        return next(filter(self.has, columns), columns[0])

    def place(self, column: str) -> str:
        """Return the `place` for the macro `refuse`, whose message then names the column, the file and the line."""
        column = self._original(column)
        if column not in self._places:
            self._places[column] = len(self._database.places)
            self._database.places.append(partial(self.locate, column))
        value = f'{self.rows}."{column}"::VARCHAR' if self.has(column) else "NULL"
        return place_mark(self._places[column], value)

    def locate(self, column: str, value: str, repeat: bool = False) -> str:
        """Say where a value first stands, or with `repeat` stands again, in words that do not give it away."""
        column = self._original(column)
        for part in self._parts:
            if value and (line := part.line_of(self._database, column, value[:VALUE_LENGTH], repeat)):
                return f"Column {column} of {part.file.name}, {line},"
        return f"Column {column} of {self.file}"

    def origin(self, expression: str, value: str) -> str:
        """Say where a value first stands, given only the SQL that read it."""
        column = next((name for name in self._types if f'{self.rows}."{name}"' in expression), None)
        return self.locate(column, value) if column else self.file

    def raw(self, column: str) -> str:
        """Read a column as it is written. Here and below, a column that the table lacks is null."""
        return f"{self._column(column)}::VARCHAR" if self.has(column) else "NULL::VARCHAR"

    def text(self, column: str) -> str:
        if not self.has(column):
            return "NULL::VARCHAR"
        return f"bounded({self.raw(column)}, {self.place(column)})"

    def code(self, column: str) -> str:
        """Read text whose leading zeros matter."""
        if self._is_number(column) or any(column in part.numbers for part in self._parts):
            cause = literal("is stored as numbers, which lose a code's leading zeros. Export it again as text.")
            return f"""CASE WHEN try_cast({self.raw(column)} AS DOUBLE) IS NULL THEN {self.text(column)}
                            ELSE refuse({self.place(column)}, {cause}) END"""
        original = self._original(column)
        for part in self._parts:
            if row := part.short_numbers.get(original):
                raise DataError(
                    f"Column {original} of {part.file.name}, in row {row}, has a code stored as a number, "
                    "which loses its leading zeros and last ones. Format the column as text, and fill it in again."
                )
        return self.text(column)

    def id(self, column: str) -> str:
        if self._types.get(column, "").endswith(("INT", "INTEGER")):
            return self.raw(column)
        if exact_bits := {"FLOAT": 24, "DOUBLE": 53}.get(self._types.get(column, "")):
            cause = literal("holds ids as floating-point numbers too large to be exact. Export it again as text.")
            number = self.number(column)
            return f"""CASE WHEN abs({number}) >= {2**exact_bits} THEN refuse({self.place(column)}, {cause})
                            ELSE to_id({number}::VARCHAR, false, {self.place(column)}) END"""
        return f"to_id({self.raw(column)}, {self.decimal_comma}, {self.place(column)})"

    def time(self, column: str) -> str:
        if self._types.get(column, "").startswith(("TIMESTAMP", "DATE")):
            time = f"{self._column(column)}::TIMESTAMP"
            return f"coalesce(plausible_time({time}), to_time({time}::VARCHAR, {self.place(column)}, ''))"
        if not self.has(column):
            return "NULL::TIMESTAMP"
        if not (spelling := self._spelling(column)):
            return f"clean_time({self.raw(column)})"
        text, column_order = spelling
        order = "either" if column in self.either_order else self.date_order or column_order or ""
        return f"to_time({text}, {self.place(column)}, '{order}')"

    def dated(self, column: str, where: str = "true") -> str:
        """Read whether a time is only a date: it has no time of day, or is midnight in a column of dates."""
        if self._holds_dates(column, where):
            return f"is_midnight({self.time(column)})"
        if self._types.get(column, "").startswith("TIMESTAMP"):
            return "false"
        return f"lacks_clock({self.raw(column)})"

    def end(self, column: str) -> str:
        """Read a time, or the end of the day if it is only a date."""
        if not self.has(column):
            return "NULL::TIMESTAMP"
        return f"CASE WHEN {self.dated(column)} THEN day_end({self.time(column)}) ELSE {self.time(column)} END"

    def result(self, column: str) -> str:
        """Read a number, or null for text such as "<0.01"."""
        if self._is_number(column):
            return f"nullif({self._column(column)}::DOUBLE, 'nan'::DOUBLE)"
        if not self.has(column):
            return "NULL::DOUBLE"
        return f"to_number({self.raw(column)}, {self.decimal_comma}, {self.place(column)})"

    def number(self, column: str) -> str:
        """Read a number, and refuse anything else."""
        if not self.has(column):
            return "NULL::DOUBLE"
        cause = literal("has a value that is not a number. Correct it or leave it empty.")
        refusal = f"CASE WHEN NOT is_blank({self.raw(column)}) THEN refuse({self.place(column)}, {cause}) END"
        return f"coalesce({self.result(column)}, {refusal})"

    def age(self, column: str) -> str:
        """Read a number of years, with 90 for "> 89" and a fraction for "20 days"."""
        if self._is_number(column) or not self.has(column):
            return self.number(column)
        spelled = f"[spelled_age(words) FOR words IN [lower(tidy({self.raw(column)}))]][1]"
        return f"coalesce({self.result(column)}, {spelled}, {self.number(column)})"

    def decimal_mark(self, column: str) -> str:
        """Read which decimal mark a number seems to have, where the file could use either."""
        if not self.decimal_comma:
            return "NULL::VARCHAR"
        return rf"nullif(regexp_extract({self.raw(column)}, '^\s*[-+]?\d+([.,])\d+\s*$', 1), '')"

    def flag(self, column: str) -> str:
        return f"to_flag({self.raw(column)}, {self.place(column)})"

    def icd(self, code: str, version: str) -> tuple[str, str]:
        """Read the code system and the code."""
        self.require(code, version)
        system = f"code_system({self.raw(version)}, {self.place(version)})"
        filled = f"CASE WHEN is_filled({self.raw(code)}) THEN"
        return f"{filled} {system} END", f"{filled} {self.code(code)} END"

    def load(self, name: str, columns: str, clauses: str = "") -> None:
        """Scan the table once, into a database table."""
        with self.reading():
            self._database.run(f"CREATE TABLE {name} AS SELECT {columns} FROM {self.rows} {clauses}")

    def reading(self) -> AbstractContextManager[None]:
        """Return the context in which to run any query that reads the table, so that its errors are reworded."""
        return explained(self._database, self.file)

    def check(self) -> None:
        """Verify gzip checksums, which DuckDB does not. It takes a pass of its own over each such file."""
        for part in self._parts:
            check_gzip(part.path, part.file.name)

    def _original(self, column: str) -> str:
        return self._recodings[column][0] if column in self._recodings else column

    def _sample_spelling(self, column: str) -> tuple[str, DateOrder | None] | None:
        """Return SQL for the text of a column's times, and the date order that they show. Only a column whose first
        rows have days and months as numbers is read through for that. A short, clean column gives None, since planning
        `to_time` would take longer than reading it."""
        values = f"SELECT {self.raw(column)} AS x FROM {self.rows}"
        with self.reading():
            spelled = zoned = clean = short = None
            with suppress(duckdb.InvalidInputException):  # as below
                ((spelled, zoned, clean, short),) = self._database.run(f"""
                    SELECT bool_or(needs_order(x)), avg((local_date(x) <> nullif(x, ''))::INT) > {MIDNIGHT_SHARE},
                           count(clean_time(x)) = count(x), count(*) < {SAMPLE_ROWS}
                    FROM ({values} LIMIT {SAMPLE_ROWS})""")
            if clean and short:
                return None
            if not clean:
                with suppress(duckdb.InvalidInputException):
                    self._database.set_clock(times.zoned_values(values))
            text = f"local_date({self.raw(column)})" if zoned else self.raw(column)
            if not spelled or column in self.either_order:
                return text, None
            signs = times.OrderSigns(*self._database.run(times.OrderSigns.query(values))[0])
        return text, signs.settled(self.date_order, partial(self.locate, column))

    def _sample_dates(self, column: str, where: str) -> bool:
        """Say whether a column holds dates without times, by its first rows. Old placeholder dates have no say."""
        if not self.has(column):
            return False
        share = None
        with self.reading(), suppress(duckdb.InvalidInputException):  # the full pass meets it too, and knows its line
            ((share,),) = self._database.run(f"""
                WITH sample AS MATERIALIZED (
                    SELECT {self.time(column)} AS time FROM {self.rows} WHERE {where} LIMIT {SAMPLE_ROWS}
                )
                SELECT avg(is_midnight(time)::INT) FROM sample WHERE time > '1970-01-02'""")
        return bool(share and share > MIDNIGHT_SHARE)

    def _column(self, column: str) -> str:
        assert column not in self._left_behind, f"{column} was not fetched, and would pass for empty"
        self._used.add(column)
        return f'{self.rows}."{column}"'

    def _is_number(self, column: str) -> bool:
        return bool(re.fullmatch(r"\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*", self._types.get(column, "")))
