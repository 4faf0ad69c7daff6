"""Which layout a data folder has, and which of its files are read."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from engine.errors import DataError
from engine.sources import roster
from engine.sources.clinic import CLINIC
from engine.sources.database import Database
from engine.sources.files import ANY_DATA, DataFile, data_files, find_tables
from engine.sources.layout import Layout
from engine.sources.meds import MEDS
from engine.sources.mimic import MIMIC
from engine.sources.omop import OMOP
from engine.sources.table import Table

LAYOUTS = (MIMIC, OMOP, CLINIC, MEDS)


def recognise(data: Path) -> tuple[Layout, dict[str, list[DataFile]], list[DataFile]]:
    """The layout, the files of each of its tables, and those of the roster, which any layout may have beside it."""
    files = data_files(data)
    rosters = find_tables(files, [roster.NAME])
    files = sorted(set(files).difference(*rosters.get(roster.NAME, [])))
    found = {layout.name: find_tables(files, layout.tables) for layout in LAYOUTS}
    layout = max(LAYOUTS, key=lambda layout: len(layout.required.keys() & found[layout.name].keys()))
    tables = found[layout.name]
    missing = [name for name in layout.required if name not in tables]
    if missing and (fault := next((file.fault for file in data_files(data, ANY_DATA) if file.fault), None)):
        raise DataError(fault)
    if data.is_file() and len(files) == 1 and not any(found.values()):  # all that one table can be is the stays
        return CLINIC, {"stays": files}, []
    if len(missing) == len(layout.required):
        expected = "; ".join(f"{', '.join(layout.required)} ({layout.name})" for layout in LAYOUTS)
        raise DataError(f"{data} holds no known tables. It needs, as CSV, Parquet or Excel: {expected}.")
    if missing:
        raise DataError(
            f"{data} looks like {layout.name} data but has no {' or '.join(missing)} table. "
            "Add it as CSV, Parquet or Excel."
        )
    for other in LAYOUTS:  # one file called "stays", or a folder called "data", does not make a second data set
        held = found[other.name].keys()
        if other not in (layout, MEDS) and other.required.keys() <= held and len(held) > 1:
            raise DataError(f"{data} holds both {layout.name} and {other.name} tables. Give the folder of just one.")
    for name, copies in (tables | rosters).items():
        if len(copies) > 1:
            first, second, *_ = (shards[0].within for shards in copies)
            raise DataError(
                f"The {name} table is in {data} twice, as {first} and {second}. "
                f"Move one away, or, if they are parts of one table, name them {name}-1 and {name}-2."
            )
    return layout, {name: copies[0] for name, copies in tables.items()}, rosters.get(roster.NAME, [[]])[0]


def refuse_lookalikes(
    database: Database, layout: Layout, tables: dict[str, Table], unread: Collection[DataFile]
) -> None:
    """A file with a table's name among its words, and with that table's columns, holds rows that would be lost."""
    for number, file in enumerate(unread):
        words = f" {re.sub(r'[^a-z]+', ' ', file.stem.lower())} "
        for name, table in tables.items():
            if layout is MEDS or f" {name.replace('_', ' ')} " not in words:
                continue
            columns = []
            with suppress(DataError):
                columns = Table(database, f"{name} {number}", [file], layout.tables[name]).columns
            if set(columns) == set(table.columns):
                raise DataError(
                    f"{file.name} looks like more of the {name} table, beside {table.file}. "
                    f"To read both, name them {name}-1 and {name}-2; otherwise move one away."
                )
