"""A database's tables, listed as a folder's files are, and fetched into files that have no name."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from engine.database_url import Data, DatabaseUrl
from engine.errors import DatabaseError
from engine.progress import Advance, counting
from engine.sources.data_files import ANY_DATA, DataFile, data_files
from engine.sources.warehouse.connection import FORBIDDEN, Column, Connection, quoted
from engine.sources.warehouse.dialects import DIALECTS

_MIXER = np.uint64(0x9E3779B97F4A7C15)
"""An odd number with no pattern in its bits, for combining hashes."""


@dataclass(frozen=True, order=True, kw_only=True)
class DatabaseTable(DataFile):
    """A table or a view. Until it is fetched it has columns and no rows; then `path` reads as a Parquet file."""

    schema: str
    table: str
    path: Path = field(default=Path(), compare=False)
    columns: Callable[[], list[Column]] = field(compare=False)
    fetched: tuple[str, ...] = field(default=(), compare=False)
    """The headers of the columns in `path`."""
    fingerprint: str = field(default="", compare=False)

    @property
    def stem(self) -> str:
        return self.table

    @property
    def form(self) -> str:
        return ""

    @property
    def name(self) -> str:
        return f"{self.schema}.{self.table}" if self.schema else self.table

    @property
    def file_name(self) -> str:
        return self.table

    @property
    def exact_names(self) -> tuple[str, ...]:
        return self.table, self.name


class Warehouse:
    """The tables in a database's chosen schemas, or in all of them. What is fetched lasts as long as `files`."""

    def __init__(self, connection: Connection, files: ExitStack) -> None:
        self._connection, self._files = connection, files
        with connection.explained():
            schemas = connection.schemas()
        chosen = dict.fromkeys(self._schema(name, schemas) for name in connection.url.schemas) or schemas
        self.tables = sorted(self._table(schema, *table) for schema in chosen for table in schemas[schema].items())

    def __str__(self) -> str:
        return str(self._connection.url)

    def fetch(
        self, wanted: Mapping[DatabaseTable, Collection[str]], folder: Path, ordered: bool
    ) -> dict[DatabaseTable, DatabaseTable]:
        """Fetch each table's wanted columns, all from one snapshot, onto the disk that holds `folder`. With `ordered`,
        the order of the rows counts in their fingerprint."""
        connection, expected = self._connection, 0
        columns = {table: [column for column in table.columns() if column.header in wanted[table]] for table in wanted}
        queries = {table: f"SELECT {_listed(columns[table])} FROM {_source(table)}" for table in wanted}
        with connection.explained():
            connection.take_snapshot({table.name: query for table, query in queries.items()})
        for table, query in queries.items():
            with connection.explained(table.name):
                expected += connection.expected_rows(query)
        with counting("Fetching rows", expected) as advance:
            fetched = {
                table: self._fetched(table, columns[table], query, folder, advance, ordered)
                for table, query in queries.items()
            }
        connection.end_snapshot()
        return fetched

    def first_rows(self, table: DatabaseTable, rows: int, folder: Path) -> DatabaseTable:
        """Return the table with its first rows, or with its `fault`. Only a lost connection is an error."""
        try:
            columns = table.columns()
            query = self._connection.first_rows.format(columns=_listed(columns), table=_source(table), rows=rows)
            with self._connection.explained():
                self._connection.take_snapshot({table.name: query})
            table = self._fetched(table, columns, query, folder, lambda rows: None, ordered=False)
        except DatabaseError as error:
            table = replace(table, fault=str(error))
        self._connection.end_snapshot()
        return table

    def _fetched(
        self, table: DatabaseTable, columns: list[Column], query: str, folder: Path, advance: Advance, ordered: bool
    ) -> DatabaseTable:
        # The system removes such a file when the process ends, however it ends.
        file = self._files.enter_context(TemporaryFile(dir=folder))  # noqa: SIM115
        headers = tuple(column.header for column in columns)
        with self._connection.explained(table.name):
            rows, checksum = _write(self._connection.batches(query), file, advance, ordered)
            if not rows:
                self._connection.confirm_empty(query)
        file.flush()
        path = Path(file.name if os.name == "nt" else f"/dev/fd/{file.fileno()}")
        fingerprint = hashlib.sha256(repr((headers, rows, checksum)).encode()).hexdigest()
        return replace(table, path=path, fetched=headers, fingerprint=fingerprint)

    def _schema(self, name: str, schemas: Collection[str]) -> str:
        if matches := [name] if name in schemas else [schema for schema in schemas if schema.lower() == name.lower()]:
            return matches[0]
        known = ", ".join(sorted(filter(None, schemas))) or "none"
        raise DatabaseError(f"The database {self} has no schema named {name} (it has {known}): correct the URL.")

    def _table(self, schema: str, table: str, readable: bool) -> DatabaseTable:
        name = f"{schema}.{table}" if schema else table
        fault = "" if readable else f"The table {name} {FORBIDDEN}"

        @cache
        def columns() -> list[Column]:
            if fault:
                raise DatabaseError(fault)
            with self._connection.explained(name):
                if listed := self._connection.columns(schema, table):
                    return listed
            raise DatabaseError(f"The table {name} has no columns.")

        return DatabaseTable(within=PurePosixPath(name), schema=schema, table=table, columns=columns, fault=fault)


Place = Path | Warehouse
"""Where tables are looked for."""


@contextmanager
def opened(data: Data) -> Iterator[Place]:
    """Connect, if `data` is a database."""
    if not isinstance(data, DatabaseUrl):
        yield data
        return
    if data.scheme not in DIALECTS:
        raise DatabaseError(f"DATA is a folder, a file, or a URL that starts with one of {', '.join(DIALECTS)}.")
    with ExitStack() as stack:
        connection = DIALECTS[data.scheme](data)
        stack.callback(connection.close)
        connection.open()
        yield Warehouse(connection, stack)


def all_data(place: Place) -> list[DataFile]:
    """List everything that someone may expect to be read."""
    return [*place.tables] if isinstance(place, Warehouse) else data_files(place, ANY_DATA)


def _listed(columns: list[Column]) -> str:
    return ", ".join(f"{column.sql} AS column_{number}" for number, column in enumerate(columns))


def _source(table: DatabaseTable) -> str:
    return quoted(table.schema, table.table)


def _write(batches: Iterator[pa.RecordBatch], file: IO[bytes], advance: Advance, ordered: bool) -> tuple[int, int]:
    """Write rows as Parquet, and return their number and their checksum. A database gives rows in no fixed order, so
    that is the sum of their hashes."""
    rows = checksum = 0
    with ExitStack() as stack:
        writer = None
        for batch in batches:
            batch = pa.record_batch([_empty_as_null(column) for column in batch.columns], batch.schema.names)
            writer = writer or stack.enter_context(pq.ParquetWriter(file, batch.schema, write_statistics=False))
            writer.write_batch(batch)
            places = [pa.array(np.arange(rows, rows + len(batch)))] if ordered else []
            rows, checksum = rows + len(batch), (checksum + int(_row_hashes(batch.columns + places).sum())) % 2**64
            advance(len(batch))
    return rows, checksum


def _empty_as_null(column: pa.Array) -> pa.Array:
    """Return a column in which empty text is missing, as it is in a CSV file."""
    if pa.types.is_string(column.type) and pc.any(empty := pc.equal(column, "")).as_py():
        return pc.if_else(empty, None, column)
    return column


def _row_hashes(columns: Iterable[pa.Array]) -> np.ndarray:
    """Return a hash of each row, which no other row changes."""
    combined = np.zeros(1, np.uint64)
    for column in columns:
        if pa.types.is_int64(column.type) or pa.types.is_timestamp(column.type):
            cells = column.view(pa.int64()).fill_null(-(2**63)).to_numpy().view(np.uint64)
        else:
            texts = column.cast(pa.string()).fill_null("").dictionary_encode()
            distinct = pd.util.hash_array(texts.dictionary.to_numpy(zero_copy_only=False), categorize=False)
            cells = distinct[texts.indices.to_numpy()]
        combined = pd.util.hash_array(combined * _MIXER + cells)
    return combined
