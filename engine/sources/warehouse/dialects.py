"""What differs between databases: how to connect, list the tables, select each type and hold one snapshot."""

import re
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from engine.database_url import DatabaseUrl
from engine.errors import DatabaseError
from engine.sources.warehouse.connection import LOCKED, PATIENCE, Column, Connection, quoted


class PostgreSQL(Connection):
    # information_schema would leave out the tables that may not be read, which would then pass for absent.
    catalogue = """
        SELECT nspname::text, relname::text,
               has_schema_privilege(space.oid, 'USAGE') AND has_any_column_privilege(relation.oid, 'SELECT')
        FROM pg_catalog.pg_namespace AS space
        LEFT JOIN pg_catalog.pg_class AS relation
               ON relnamespace = space.oid AND relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
        WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'"""
    begin = (
        "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        "SET LOCAL DateStyle = ISO",
        "SET LOCAL extra_float_digits = 1",
        "SET LOCAL synchronize_seqscans = off",  # or another's scan would decide at which row ours starts
        "SET LOCAL lock_timeout = 200",  # milliseconds: we give way before a deadlock could end the other's load
    )
    batch_size: ClassVar[Mapping[str, str]] = {"adbc.postgresql.batch_size_hint_bytes": str(16 << 20)}

    _DEFAULTS: ClassVar[dict[str, str]] = {
        "application_name": "heartgraph",
        "connect_timeout": "10",
        "keepalives_idle": "10",  # with the next two, a server that has vanished is given up after 25 seconds
        "keepalives_interval": "5",
        "keepalives_count": "3",
        "tcp_user_timeout": "25000",
    }
    _SELECTED: ClassVar[dict[str, str]] = {
        **dict.fromkeys(["smallint", "integer", "bigint"], "{0}::bigint"),
        **dict.fromkeys(["date", "timestamp without time zone"], "CASE WHEN isfinite({0}) THEN {0} END"),
        "timestamp with time zone": "CASE WHEN isfinite({0}) THEN {0}::text END",
        "numeric": "trim_scale({0})::text",
    }
    """Any other type comes as the text that COPY writes. So a `real` 3.3 is 3.3, and not 3.29999995."""
    _COLUMNS = """
        SELECT attname::text, coalesce(nullif(typbasetype, 0), atttypid)::regtype::text, typcategory = 'N'
        FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type ON pg_type.oid = atttypid
        WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
    _REPLACED = """
        SELECT relation::regclass::text
        FROM pg_catalog.pg_locks LEFT JOIN pg_catalog.pg_class ON pg_class.oid = relation
        WHERE pid = pg_backend_pid() AND relation >= 16384  -- the system's own have lower numbers
          AND nullif(relfilenode, 0) IS DISTINCT FROM pg_relation_filenode(relation)"""
    """The tables that we have locked, and whose storage is no longer what it was in our snapshot."""

    def _connect(self) -> Any:
        from adbc_driver_postgresql import dbapi

        options = self._DEFAULTS | self.url.options | {"client_encoding": "UTF8"}
        return dbapi.connect(replace(self.url, options=options).for_driver(), autocommit=True)

    def columns(self, schema: str, table: str) -> list[Column]:
        return [
            Column(header, self._SELECTED.get(kind, "{0}::text").format(quoted(header)), is_number)
            for header, kind, is_number in self.rows(self._COLUMNS, quoted(schema, table))
        ]

    def take_snapshot(self, queries: Mapping[str, str]) -> None:
        """A snapshot alone is not enough: a table that is truncated and loaded again after it is taken reads as empty.
        So every table is locked against that at once, and we start again if one was busy or has been replaced."""
        deadline = time.monotonic() + PATIENCE
        while True:
            super().take_snapshot(queries)
            if not (busy := self._lock(queries) or next((name for (name,) in self.rows(self._REPLACED)), None)):
                break
            self.end_snapshot()
            if time.monotonic() > deadline:
                raise DatabaseError(f"The table {busy} {LOCKED}")
            time.sleep(1)
        self.rows(f"SET LOCAL lock_timeout = {PATIENCE * 1000}")

    def _lock(self, queries: Mapping[str, str]) -> str | None:
        """Take a reader's lock for each query, and return the first table that is busy. LOCK TABLE would refuse a
        materialized view, and a role that may select only some columns."""
        from adbc_driver_manager import Error

        for table, query in queries.items():
            with self.explained(table):
                try:
                    self.rows(f"SELECT 1 FROM ({query}) AS wanted LIMIT 0")
                except (Error, OSError) as error:
                    if getattr(error, "sqlstate", None) == "55P03" or "lock timeout" in str(error):
                        return table
                    raise
        return None

    def expected_rows(self, query: str) -> int:
        self._execute(f"EXPLAIN {query}", options={"adbc.postgresql.use_copy": "false"})
        ((plan,), *_) = self._start(self._cursor.fetchall).result()
        return int(re.findall(r"rows=(\d+)", plan)[-1])

    def confirm_empty(self, query: str) -> None:
        """With `row_security` off, a query fails if a policy would filter any of its tables, even under a view."""
        for statement in "SET LOCAL row_security = off", query, "SET LOCAL row_security = on":
            self.rows(statement)


class SQLite(Connection):
    catalogue = "SELECT '', name, 1 FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
    batch_size: ClassVar[Mapping[str, str]] = {"adbc.sqlite.query.batch_rows": "100000"}

    # Each cell has a type of its own, and the driver fails where one differs from the first rows', even from null.
    _AS_TEXT = """coalesce(CAST(CASE WHEN typeof({0}) = 'real' AND {0} = round({0}) AND abs({0}) < 1e15
                                     THEN CAST({0} AS INTEGER) ELSE {0} END AS TEXT), '')"""
    _KEEPS_TEXT = re.compile("(?i)CHAR|CLOB|TEXT|BLOB|^$")
    """The declared types of the columns that keep text as it is. Any other turns 0389 into 389."""

    def _connect(self) -> Any:
        from adbc_driver_sqlite import dbapi

        connection = dbapi.connect(f"{_existing_file(self.url).as_uri()}?mode=ro", autocommit=True)
        connection.execute(f"PRAGMA busy_timeout = {PATIENCE * 1000}").close()
        return connection

    def columns(self, schema: str, table: str) -> list[Column]:
        declared = self.rows("SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden <> 1", table)
        return [
            # Without its table, a quoted name that is no column's would be taken as a string.
            Column(header, self._AS_TEXT.format(quoted(table, header)), not self._KEEPS_TEXT.search(kind))
            for header, kind in declared
        ]

    def expected_rows(self, query: str) -> int:
        return int(self.rows(f"SELECT count(*) FROM ({query})")[0][0])


class DuckDB(Connection):
    def _connect(self) -> Any:
        from adbc_driver_duckdb import driver_path
        from adbc_driver_manager import dbapi

        offline = dict.fromkeys(["autoinstall_known_extensions", "autoload_known_extensions"], "false")
        settings = {"path": str(_existing_file(self.url)), "access_mode": "READ_ONLY", **offline}
        return dbapi.connect(driver_path(), entrypoint="duckdb_adbc_init", db_kwargs=settings, autocommit=True)


class SqlServer(Connection):
    """Its ADBC driver is no wheel. The driver manager finds it by name, once it is installed."""

    begin = ("SET TRANSACTION ISOLATION LEVEL SNAPSHOT", "BEGIN TRANSACTION")
    first_rows = "SELECT TOP {rows} {columns} FROM {table}"

    def _connect(self) -> Any:
        from adbc_driver_manager import dbapi

        options = ({"database": self.url.database} if self.url.database else {}) | self.url.options
        return dbapi.connect("mssql", replace(self.url, database="", options=options).for_driver(), autocommit=True)


def _existing_file(url: DatabaseUrl) -> Path:
    if not (file := Path(url.database).absolute()).is_file():
        raise DatabaseError(f"There is no database at {file}: give its path, as in {url.scheme}:////data/records.db.")
    return file


DIALECTS: dict[str, type[Connection]] = {
    "postgresql": PostgreSQL,
    "sqlite": SQLite,
    "duckdb": DuckDB,
    "mssql": SqlServer,
}
