"""Which layout a data folder has, and which of its files are read."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from engine.errors import DataError
from engine.sources import roster
from engine.sources.clinic import CLINIC
from engine.sources.database import Database
from engine.sources.files import data_files, find_tables
from engine.sources.layout import Layout
from engine.sources.meds import MEDS
from engine.sources.mimic import MIMIC
from engine.sources.omop import OMOP
from engine.sources.table import Table

LAYOUTS = (MIMIC, OMOP, CLINIC, MEDS)


def recognise(data: Path) -> tuple[Layout, dict[str, list[Path]], list[Path]]:
    """The layout, the files of each of its tables, and those of the roster, which any layout may have beside it."""
    try:
        files = data_files(data)
    except OSError as error:
        raise DataError(
            f"{error.filename} cannot be opened as a folder ({error.strerror}). Give the folder that holds the tables."
        ) from None
    rosters = find_tables(data, files, [roster.NAME])
    files = sorted(set(files).difference(*rosters.get(roster.NAME, [])))
    found = {layout.name: find_tables(data, files, layout.tables) for layout in LAYOUTS}
    layout = max(LAYOUTS, key=lambda layout: len(layout.required.keys() & found[layout.name].keys()))
    tables = found[layout.name]
    missing = [name for name in layout.required if name not in tables]
    if len(missing) == len(layout.required):
        expected = "; ".join(f"{', '.join(layout.required)} ({layout.name})" for layout in LAYOUTS)
        raise DataError(f"{data} holds no known tables. It needs, as .csv, .csv.gz or .parquet files: {expected}.")
    if missing:
        raise DataError(
            f"{data} looks like {layout.name} data but has no {' or '.join(missing)} table. "
            "Add it as .csv, .csv.gz or .parquet."
        )
    for other in LAYOUTS:  # one file called "stays", or a folder called "data", does not make a second data set
        held = found[other.name].keys()
        if other not in (layout, MEDS) and other.required.keys() <= held and len(held) > 1:
            raise DataError(f"{data} holds both {layout.name} and {other.name} tables. Give the folder of just one.")
    for name, copies in (tables | rosters).items():
        if len(copies) > 1:
            first, second, *_ = (shards[0].relative_to(data).as_posix() for shards in copies)
            raise DataError(
                f"The {name} table is in {data} twice, as {first} and {second}. "
                f"Move one away, or, if they are parts of one table, put them in a folder named {name}."
            )
    return layout, {name: copies[0] for name, copies in tables.items()}, rosters.get(roster.NAME, [[]])[0]


def refuse_lookalikes(database: Database, layout: Layout, tables: dict[str, Table], unread: Collection[Path]) -> None:
    """A file with a table's name among its words, and with that table's columns, holds rows that would be lost."""
    for number, path in enumerate(unread):
        words = f" {re.sub(r'[^a-z]+', ' ', path.name.lower())}"
        for name, table in tables.items():
            if layout is MEDS or f" {name.replace('_', ' ')} " not in words:
                continue
            columns = []
            with suppress(DataError):
                columns = Table(database, f"{name} {number}", [path], layout.tables[name]).columns
            if set(columns) == set(table.columns):
                raise DataError(
                    f"{path.name} looks like more of the {name} table, beside {table.file}. "
                    f"To read both, put them in a folder named {name}; otherwise move one away."
                )
