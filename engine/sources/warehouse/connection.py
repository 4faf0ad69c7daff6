"""One read-only connection through an ADBC driver, in standard SQL. `dialects.py` has what differs by database."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Thread
from typing import Any, ClassVar, TypeVar

import pyarrow as pa

from engine.database_url import PASSWORD_VARIABLE, DatabaseUrl
from engine.errors import DatabaseError

Result = TypeVar("Result")

PATIENCE = 30
"""Seconds to wait for a locked table."""
_CLOSING_SECONDS = 2
_INSTALL = "Reading a database needs its driver: pip install 'heartgraph[database]'."
LOCKED = "is locked, probably by a load: run this again when that has finished."
FORBIDDEN = "may not be read by this role: grant it SELECT there, and USAGE on the schema."

_CONNECTION_FAULTS = {
    r"\[Driver Manager] Could not load": "needs an ADBC driver that is not installed: see docs/reference/files.md.",
    "no password": f"needs a password: put it in {PASSWORD_VARIABLE} or ~/.pgpass.",
    "authentication failed|login failed": f"refused the user or the password: check {PASSWORD_VARIABLE} and the URL.",
    "invalid URI query|invalid connection option": "has an option that its driver does not know: correct the URL.",
    "Connection refused|timeout expired|timed out|translate host|unreachable|No route": (
        "cannot be reached: check the host, the port and that the server is running."
    ),
}
_READING_FAULTS = {
    "row-level security": "shows this role no rows: give it a row security policy.",
    "permission (was )?denied|42501": FORBIDDEN,
    "lock timeout|is locked|55P03": LOCKED,
    "canceling statement|57014": "was not read to its end, as the server cancelled the query: check its time limits.",
    "closed the connection|terminating connection|no connection|connection (reset|not open)|could not (receive|send)"
    "|SSL (SYSCALL|connection|error)": "was not read to its end, as the connection was lost: run this again.",
    "not a database|malformed": "cannot be read, as the file is damaged: copy it again.",
    "UTF-?8|22021": "holds text that is not in the database's encoding: correct it there.",
}
_OTHER_FAULT = "could not be read: select from it yourself to see the reason, which may quote a patient's values."


@dataclass(frozen=True)
class Column:
    header: str
    sql: str
    """What to select, for its values as an export would have them."""
    is_number: bool = False
    """Whether it is stored as numbers, although they come as text."""


def quoted(*names: str) -> str:
    """Return a name, or a schema's and a table's, such that no character in it is taken as SQL."""
    return ".".join('"{}"'.format(name.replace('"', '""')) for name in names if name)


def _in_background(work: Callable[[], Result]) -> Future[Result]:
    """Start work on a thread that need never end. A driver that waits for the network is deaf to Ctrl-C and SIGTERM."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def _wording(faults: Mapping[str, str], error: Exception) -> str | None:
    said = f"{getattr(error, 'sqlstate', '')} {error}".partition("Query was")[0]
    return next((words for signs, words in faults.items() if re.search(signs, said, re.IGNORECASE)), None)


class Connection:
    """A subclass must give `_connect`. The rest suits a database that follows the standard."""

    catalogue: ClassVar[str] = "SELECT TABLE_SCHEMA, TABLE_NAME, 1 FROM INFORMATION_SCHEMA.TABLES"
    """A query for each table's schema, its name, and whether it may be read."""
    begin: ClassVar[Sequence[str]] = ("BEGIN TRANSACTION",)
    """The statements after which every query sees one state of the database."""
    first_rows: ClassVar[str] = "SELECT {columns} FROM {table} LIMIT {rows}"
    batch_size: ClassVar[Mapping[str, str]] = {}
    """The driver's options for a statement that fetches a table."""

    def __init__(self, url: DatabaseUrl) -> None:
        self.url = url
        self._adbc: Any = None
        self._cursor: Any = None
        self._in_snapshot = False
        self._running: Future[Any] = _in_background(lambda: None)

    def _connect(self) -> Any:
        raise NotImplementedError

    def open(self) -> None:
        def connect() -> None:
            self._adbc = self._connect()

        try:
            self._start(connect).result()
        except ModuleNotFoundError:
            raise DatabaseError(_INSTALL) from None
        except DatabaseError:
            raise
        except Exception as error:
            reason = re.sub(
                r"^.*(failed|FATAL|Failed to connect|\[libpq\]):? +", "", str(error).partition("\n")[0]
            ).rstrip(". ")
            if any(secret and secret in reason for secret in (self.url.password, *self.url.secrets.values())):
                reason = "the driver's reason is withheld, since it quotes the URL"
            words = _wording(_CONNECTION_FAULTS, error) or f"cannot be opened: {reason}."
            raise DatabaseError(f"The database {self.url} {words}") from None

    def close(self) -> None:
        """Stop any query, and hang up. A server that no longer answers is not waited for."""

        def hang_up() -> None:
            if not self._running.done():
                with suppress(Exception):  # not every driver can
                    self._cursor.adbc_cancel()
            wait([self._running])
            for handle in filter(None, (self._cursor, self._adbc)):
                handle.close()

        wait([_in_background(hang_up)], _CLOSING_SECONDS)

    def schemas(self) -> dict[str, dict[str, bool]]:
        """Return each schema's tables and views, with whether each may be read."""
        schemas: dict[str, dict[str, bool]] = {}
        for schema, table, readable in self.rows(self.catalogue):
            schemas.setdefault(schema, {}).update({table: bool(readable)} if table else {})
        return schemas

    def columns(self, schema: str, table: str) -> list[Column]:
        (empty,) = self.batches(self.first_rows.format(columns="*", table=quoted(schema, table), rows=0))
        return [Column(header, quoted(header)) for header in empty.schema.names]

    def take_snapshot(self, queries: Mapping[str, str]) -> None:
        """Begin the transaction in which the queries will run. They are given by their tables' names."""
        self._in_snapshot = True
        for statement in self.begin:
            self.rows(statement)

    def end_snapshot(self) -> None:
        """End any transaction, and make sure that the server is still there."""
        with self.explained():
            self.rows("ROLLBACK" if self._in_snapshot else "SELECT 1")
        self._in_snapshot = False

    def expected_rows(self, query: str) -> int:
        """Return about how many rows a query has, or 0 if that is not cheap to know."""
        return 0

    def confirm_empty(self, query: str) -> None:
        """Raise the driver's error if a query may have given no rows only because they are hidden from this role."""

    def rows(self, sql: str, *parameters: str) -> list[tuple[Any, ...]]:
        self._execute(sql, parameters)
        return list(self._start(self._cursor.fetchall).result())

    def batches(self, query: str) -> Iterator[pa.RecordBatch]:
        """Yield a query's rows, in at least one batch. The next is fetched while the caller works."""
        self._execute(query, options=self.batch_size)
        reader = self._cursor.fetch_record_batch()
        schema, stream = reader.schema, iter(reader)
        coming = self._start(lambda: next(stream, pa.RecordBatch.from_pylist([], schema)))
        while (batch := coming.result()) is not None:
            coming = self._start(lambda: next(stream, None))
            yield batch

    @contextmanager
    def explained(self, table: str = "") -> Iterator[None]:
        """Turn the driver's errors into one sentence of ours. Its own may quote a row."""
        from adbc_driver_manager import Error

        try:
            yield
        except (Error, OSError, pa.ArrowException, UnicodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):  # this computer's, such as a full disk
                raise
            subject = f"The table {table}" if table else f"The database {self.url}"
            raise DatabaseError(f"{subject} {_wording(_READING_FAULTS, error) or _OTHER_FAULT}") from None

    def _execute(self, sql: str, parameters: Sequence[str] = (), options: Mapping[str, str] | None = None) -> None:
        def execute() -> None:
            if self._cursor:
                self._cursor.close()
            self._cursor = self._adbc.cursor(adbc_stmt_kwargs=options)
            self._cursor.execute(sql, parameters or None)

        self._start(execute).result()

    def _start(self, work: Callable[[], Result]) -> Future[Result]:
        wait([self._running])  # a connection does one thing at a time
        self._running = _in_background(work)
        return self._running
