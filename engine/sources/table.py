"""One source table, in CSV, gzip or Parquet files, with its columns as typed SQL expressions."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from engine.errors import DataError
from engine.sources.database import Database, file_list
from engine.sources.text_files import CUT_SHORT, LONG_LINE, column_name, open_text
from engine.sources.values import REFUSAL, literal

_NOT_UTF8 = "is not UTF-8 text. Save it again as CSV UTF-8."
_SAMPLE_ROWS = 100_000
_MIDNIGHT_SHARE = 0.3
"""More than a column of times has, even of readings taken every six hours."""


class Table:
    """CSV columns are all read as text and converted here, so that no type is ever guessed."""

    def __init__(self, database: Database, name: str, files: list[Path], key: str | None) -> None:
        """`key` is a column that the table must have, by which its header is found. Without one, the header is the
        first of the fullest lines."""
        self.name = name
        self.file = files[0].name if len(files) == 1 else f"{files[0].name} (or another file of the {name} table)"
        self._database = database
        self.decimal_comma = False
        self._used = {key}
        self.headers: dict[str, str] = {}
        """Each column's header, as the file writes it."""
        self._made: dict[str, tuple[str, str]] = {}
        self.rows = '"source {}"'.format(name.replace('"', '""'))
        """The table in a FROM clause."""
        with self.reading():
            scans, columns = zip(*(self._scan(path, key) for path in files), strict=True)
            self._scans = " UNION ALL BY NAME ".join(scans)
            database.run(f"CREATE VIEW {self.rows} AS {self._scans}")
            self._types = {row[0]: row[1] for row in database.run(f"DESCRIBE {self.rows}")}
        self._shared = set.intersection(*map(set, columns))
        self.require(*[key] if key else [])

    @property
    def columns(self) -> list[str]:
        return list(self._types)

    @property
    def ignored(self) -> list[str]:
        """The named columns that no expression has asked for."""
        return [name for name in self.headers if name not in self._used and not name.startswith("unnamed_")]

    def has(self, column: str) -> bool:
        return column in self._types

    def recoded(self, column: str, recode: Callable[[str], str]) -> str:
        """Add a column of text that an expression makes of another, once for each row. Messages name the first."""
        name = f"{column} {len(self._made)}"
        self._made[name], self._types[name] = (column, recode(self.raw(column))), "VARCHAR"
        self._shared.add(name)
        made = "".join(f', {sql} AS "{name}"' for name, (_, sql) in self._made.items())
        self._database.run(f"CREATE OR REPLACE VIEW {self.rows} AS SELECT *{made} FROM ({self._scans}) AS {self.rows}")
        return name

    def require(self, *columns: str) -> None:
        if missing := [column for column in columns if column not in self._shared]:
            raise DataError(f"{self.file} has no column named {' or '.join(missing)}. Export it with that column.")

    def either(self, *columns: str) -> str:
        """The first of a column's possible names that this table uses."""
        return next(filter(self.has, columns), columns[0])

    def place(self, column: str) -> str:
        return literal(f"Column {self._made.get(column, [column])[0]} of {self.file}")

    def raw(self, column: str) -> str:
        """Like every expression below, null if the table lacks the column."""
        return f"{self._column(column)}::VARCHAR" if self.has(column) else "NULL::VARCHAR"

    def text(self, column: str) -> str:
        if not self.has(column):
            return "NULL::VARCHAR"
        return f"bounded({self.raw(column)}, {self.place(column)})"

    def code(self, column: str) -> str:
        """Text whose leading zeros matter."""
        if self._is_number(column):
            cause = literal("is stored as numbers, which lose a code's leading zeros. Export it again as text.")
            return f"CASE WHEN {self.raw(column)} IS NOT NULL THEN refuse({self.place(column)}, {cause}) END::VARCHAR"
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
            return f"coalesce(plausible_time({time}), to_time({time}::VARCHAR, {self.place(column)}))"
        return f"to_time({self.raw(column)}, {self.place(column)})" if self.has(column) else "NULL::TIMESTAMP"

    def dated(self, column: str, where: str = "true") -> str:
        """Whether a time is only a date: it has no time of day, or is midnight in a column of dates."""
        if self._holds_dates(column, where):
            return f"is_midnight({self.time(column)})"
        if self._types.get(column, "").startswith("TIMESTAMP"):
            return "false"
        return f"NOT contains({self.raw(column)}, ':')"

    def end(self, column: str) -> str:
        """A time, or the end of the day if it is only a date."""
        if not self.has(column):
            return "NULL::TIMESTAMP"
        return f"CASE WHEN {self.dated(column)} THEN day_end({self.time(column)}) ELSE {self.time(column)} END"

    def result(self, column: str) -> str:
        """A number, or null for text such as "<0.01"."""
        if self._is_number(column):
            return f"nullif({self._column(column)}::DOUBLE, 'nan'::DOUBLE)"
        if not self.has(column):
            return "NULL::DOUBLE"
        return f"to_number({self.raw(column)}, {self.decimal_comma}, {self.place(column)})"

    def number(self, column: str) -> str:
        """A number, in a column that may hold nothing else."""
        if not self.has(column):
            return "NULL::DOUBLE"
        cause = literal("has a value that is not a number. Correct it or leave it empty.")
        refusal = f"CASE WHEN NOT is_blank({self.raw(column)}) THEN refuse({self.place(column)}, {cause}) END"
        return f"coalesce({self.result(column)}, {refusal})"

    def decimal_mark(self, column: str) -> str:
        """Which decimal mark a number seems to have, where the file could use either."""
        if not self.decimal_comma:
            return "NULL::VARCHAR"
        return rf"nullif(regexp_extract({self.raw(column)}, '^\s*[-+]?\d+([.,])\d+\s*$', 1), '')"

    def flag(self, column: str) -> str:
        return f"to_flag({self.raw(column)}, {self.place(column)})"

    def icd(self, code: str, version: str) -> tuple[str, str]:
        """The code system and the code."""
        self.require(code, version)
        system = f"code_system({self.raw(version)}, {self.place(version)})"
        return f"CASE WHEN {self.raw(code)} IS NOT NULL THEN {system} END", self.code(code)

    def load(self, name: str, columns: str, clauses: str = "") -> None:
        """Scan the table once, into a database table."""
        with self.reading():
            self._database.run(f"CREATE TABLE {name} AS SELECT {columns} FROM {self.rows} {clauses}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Reword errors for the user. DuckDB's own quote the row, which is a patient's."""
        try:
            yield
        except UnicodeDecodeError:
            raise DataError(f"{self.file} {_NOT_UTF8}") from None
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise DataError(f"{self.file} {CUT_SHORT}") from None
        except (duckdb.OutOfMemoryException, duckdb.InterruptException, duckdb.BinderException, duckdb.ParserException):
            raise
        except duckdb.Error as error:
            if re.search("Could not write|Permission denied", str(error).partition("\n")[0]):
                raise
            raise DataError(self._explain(str(error))) from None

    def _holds_dates(self, column: str, where: str) -> bool:
        """Judged on the first rows, to spare a large table a second pass. Old placeholder dates have no say."""
        if not self.has(column):
            return False
        share = None
        with self.reading(), suppress(duckdb.InvalidInputException):  # the full pass meets it too, and knows its line
            ((share,),) = self._database.run(f"""
                WITH sample AS MATERIALIZED (
                    SELECT {self.time(column)} AS time FROM {self.rows} WHERE {where} LIMIT {_SAMPLE_ROWS}
                )
                SELECT avg(is_midnight(time)::INT) FROM sample WHERE time > '1970-01-02'""")
        return bool(share and share > _MIDNIGHT_SHARE)

    def _column(self, column: str) -> str:
        self._used.add(column)
        return f'{self.rows}."{column}"'

    def _explain(self, message: str) -> str:
        if refusal := re.match(f"[A-Za-z ]+: {REFUSAL}(.*)", message):
            return refusal[1]
        if "Invalid unicode" in message:
            return f"{self.file} {_NOT_UTF8}"
        if re.search("Maximum line size|Parallel CSV Reader", message):
            return f"{self.file} {LONG_LINE}"
        if "state machine" in message:
            return f"{self.file} mixes Windows and Unix line ends. Save it again with one kind."
        if line := re.search(r"CSV Error on Line: (\d+)", message):
            return (
                f"Line {line[1]} of {self.file} does not have the header's columns. Look there for a stray "
                "separator, space or quotation mark; if it is the last line, the file may have been cut short."
            )
        return f"{self.file} {CUT_SHORT}"

    def _is_number(self, column: str) -> bool:
        return bool(re.fullmatch(r"\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*", self._types.get(column, "")))

    def _scan(self, path: Path, key: str | None) -> tuple[str, list[str]]:
        """The query that reads one file, and its columns."""
        if path.suffix.lower() == ".parquet":
            rows = f"read_parquet({file_list([path])})"
            names = self._named(path, [row[0] for row in self._database.run(f"DESCRIBE FROM {rows}")])
            aliases = ", ".join(f'"{name}"' for name in names)
            return f"SELECT * FROM {rows} AS file({aliases})", names
        file = open_text(path, key, self._database.scratch)
        self.decimal_comma |= file.delimiter == ";"
        names = self._named(path, file.headers)
        # OMOP's vocabulary is published with tabs and no quoting, and has quotation marks in its names.
        published = self.name == "concept" and file.delimiter == "\t" and not file.quoted_header
        return file.scan(names, quoted=not published), names

    def _named(self, path: Path, headers: list[str]) -> list[str]:
        """Headers that differ only in their signs, as "Neut %" and "Neut #" do, are told apart by those signs."""
        names = [column_name(header) or f"unnamed_{position}" for position, header in enumerate(headers)]
        signs = [re.sub(r"[\w\s]", "", header).encode().hex() for header in headers]
        names = [
            f"{name}_{sign}" if sign and names.count(name) > 1 else name
            for name, sign in zip(names, signs, strict=True)
        ]
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise DataError(f"{path.name} has two columns named {repeated}. Remove or rename one.")
        self.headers |= dict(zip(names, map(str.strip, headers), strict=True))
        return names
