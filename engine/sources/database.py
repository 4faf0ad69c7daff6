"""A private, offline DuckDB database with bounded memory, which leaves nothing behind."""

import glob
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from engine.address_space import require_address_space
from engine.clock import Offset, computer_zone, zone_with
from engine.errors import DataError
from engine.scratch import scratch
from engine.sources import times, values
from engine.sources.values import DateOrder, literal

Result = TypeVar("Result")

_MEGABYTES_PER_THREAD = 600
_MAX_THREADS = 8


@dataclass(frozen=True)
class Conventions:
    """What the user has said about how the records are written."""

    date_order: DateOrder | None = None
    time_zone: str | None = None
    usual_zone: str | None = None
    """The zone to expect in place of this computer's: that of the study which will score the records."""
    other_hospital: bool = False
    """Whether the records may come from elsewhere, so that `usual_zone` serves only for times that have a zone."""
    codes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By coded field, the meaning of each lower-case code."""


@dataclass(frozen=True)
class Database:
    connection: duckdb.DuckDBPyConnection
    scratch: Path
    conventions: Conventions
    places: list[Callable[[str], str]] = field(default_factory=list)
    """For each column that an error may name, a function from the bad value to the words for where it is."""
    offsets: set[Offset] = field(default_factory=set)
    """Samples of the times that were written with a zone."""

    @property
    def time_zone(self) -> str:
        given = self.conventions
        usual = given.usual_zone if self.offsets or not given.other_hospital else None
        return given.time_zone or zone_with(self.offsets, usual or computer_zone())

    def set_clock(self, zoned: str | None = None) -> None:
        """Define the macro `on_clock`, after noting the offsets in `zoned`, a query for `utc` and `written` times."""
        if zoned:
            samples = (
                f"SELECT min(utc), written - utc AS ahead FROM ({zoned}) WHERE ahead NOT NULL GROUP BY utc::DATE, 2"
            )
            if self.offsets >= (offsets := set(self.run(samples))):
                return
            self.offsets.update(offsets)
        self.run(times.clock_macro(self.time_zone, keeps_offsets=not self.conventions.time_zone))

    def store(self, table: pa.Table) -> str:
        """Copy a table into the database, and return its name."""
        name = f"stored_{secrets.token_hex(8)}"
        self.connection.from_arrow(table).to_table(name)
        return name

    def run(self, sql: str, parameters: object = None) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql, parameters).fetchall()

    def count(self, rows: str) -> int:
        """Count the rows in `FROM rows`."""
        return int(self.run(f"SELECT count(*) FROM {rows}")[0][0])

    def together(self, jobs: Sequence[Callable[["Database"], Result]]) -> list[Result]:
        """Run jobs at once, each on its own connection. One gzip file cannot keep every core busy, but several can."""
        cursors = [self.connection.cursor() for _ in jobs]
        with ThreadPoolExecutor() as threads:
            running = [
                threads.submit(job, replace(self, connection=cursor)) for job, cursor in zip(jobs, cursors, strict=True)
            ]
            try:
                return [job.result() for job in running]
            finally:
                while wait(running, timeout=0.01).not_done:  # a refusal does not wait for the other files
                    for cursor in cursors:
                        cursor.interrupt()
                for cursor in cursors:
                    cursor.close()


def file_list(files: list[Path]) -> str:
    """Return files as a reader's arguments, such that no character in a path is taken as a pattern or a column."""
    return f"[{', '.join(literal(glob.escape(str(path.absolute()))) for path in files)}], hive_partitioning = false"


@contextmanager
def open_database(parent: Path | None = None, conventions: Conventions | None = None) -> Iterator[Database]:
    require_address_space()
    with scratch(parent) as folder:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(folder / "spill"),
            "preserve_insertion_order": False,
            # DuckDB cannot size a gzip file, and would hold it in memory to join it: our joins put the large side
            # first. Sharing subexpressions would run the slow ways of reading a value on clean values too.
            "disabled_optimizers": "join_order,build_side_probe_side,common_subexpressions",
        }
        with duckdb.connect(config=settings) as connection:
            threads = min(connection.execute("SELECT current_setting('threads')").fetchall()[0][0], _MAX_THREADS)
            # In a notebook without ipywidgets the bar is off already, and DuckDB refuses even to set it so.
            if connection.execute("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
                connection.execute("SET enable_progress_bar = false")
            connection.execute(f"""
                SET threads = {threads + 1};  -- one more, as a thread often waits for its turn at a gzip stream
                SET memory_limit = '{max(threads, 2) * _MEGABYTES_PER_THREAD}MB';
                SET GLOBAL TimeZone = 'UTC';
                {values.MACROS}""")
            database = Database(connection, folder, conventions or Conventions())
            database.set_clock()
            database.run(times.MACROS)
            try:
                yield database
            except (duckdb.OutOfMemoryException, MemoryError):
                raise DataError("Memory ran out while reading the records. Close other programs and retry.") from None
            except (duckdb.IOException, OSError) as error:
                raise DataError(
                    f"A file could not be read or written ({error}). Check its permissions and the free disk space."
                ) from None
