"""Which layout a data folder has, and which of its files are read."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from engine.errors import DataError
from engine.sources import roster
from engine.sources.data_files import ANY_DATA, DataFile, data_files, find_tables
from engine.sources.database import Database, open_database
from engine.sources.fhir import FHIR, fhir_files
from engine.sources.layout import Layout
from engine.sources.mapping.document import SourceMapping, shipped
from engine.sources.mapping.extracting import layout_of
from engine.sources.mapping.mapped_table import table_name
from engine.sources.mapping.validation import nearest
from engine.sources.meds import MEDS
from engine.sources.mimic import MIMIC
from engine.sources.omop import OMOP
from engine.sources.table import RawTable

CLINIC, EICU = map(layout_of, shipped())
LAYOUTS = (MIMIC, OMOP, CLINIC, MEDS)

Copies = dict[str, list[list[DataFile]]]


@dataclass(frozen=True)
class Recognised:
    layout: Layout
    files: dict[str, list[DataFile]]
    roster: list[DataFile]
    """Any layout may have one beside it."""


def recognise(data: Path, mapping: SourceMapping | None = None) -> Recognised:
    files = data_files(data)
    own = layout_of(mapping) if mapping and mapping.stands_alone else None
    described = (mapping and roster.NAME in mapping.tables) or (own and roster.NAME in own.tables)
    rosters = {} if described else find_tables(files, [roster.NAME])
    files = sorted(set(files).difference(*rosters.get(roster.NAME, [])))
    resources = [] if own or any(_is_whole(files, each) for each in LAYOUTS) else fhir_files(data)
    layout = own or (FHIR if resources else _built_in(data, files))
    if mapping and not own:
        if base := next((each for each in shipped() if each.general.name.lower() == layout.name.lower()), None):
            layout = layout_of(mapping.over(base))
        else:
            mapping.require_no_tables(layout.name)
    tables = {"Encounter": [resources]} if resources else _find(files, layout)
    if data.is_file() and len(files) == len(layout.required) == 1 and not tables:  # one table can only be the stays
        tables = {name: [files] for name in layout.required}
    for name in (name for name in layout.required if name not in tables):
        _refuse_faults(data)
        wanted = layout.files[name]
        hint = nearest(ANY_DATA.sub("", wanted), [file.stem for file in files])
        raise DataError(f"{data} has no file or sheet named {wanted}.{hint} Add it, or correct the mapping.")
    for name, copies in (tables | rosters).items():
        if len(copies) > 1:
            first, second, *_ = (shards[0].within for shards in copies)
            raise DataError(
                f"The {name} table is in {data} twice, as {first} and {second}. "
                f"Move one away, or, if they are parts of one table, name them {name}-1 and {name}-2."
            )
    return Recognised(layout, {name: copies[0] for name, copies in tables.items()}, rosters.get(roster.NAME, [[]])[0])


def _is_whole(files: list[DataFile], layout: Layout) -> bool:
    return layout.required.keys() <= _find(files, layout).keys()


def _built_in(data: Path, files: list[DataFile]) -> Layout:
    found = {layout.name: _find(files, layout) for layout in LAYOUTS}
    layout = max(LAYOUTS, key=lambda layout: len(layout.required.keys() & found[layout.name].keys()))
    missing = [name for name in layout.required if name not in found[layout.name]]
    if (missing or layout is MEDS) and _is_eicu(files):
        return EICU
    if missing:
        _refuse_faults(data)
    if data.is_file() and len(files) == 1 and not any(found.values()):
        return CLINIC
    other_names = (
        "For tables with other names, `heartgraph map DATA` drafts a mapping, which names a file under [stays]."
    )
    if len(missing) == len(layout.required):
        expected = "; ".join(f"{', '.join(layout.required)} ({layout.name})" for layout in (*LAYOUTS, EICU))
        raise DataError(
            f"{data} holds no known tables. It needs, as CSV, Parquet or Excel: {expected}. "
            f"FHIR comes as .ndjson or .json files. {other_names}"
        )
    if missing:
        raise DataError(
            f"{data} looks like {layout.name} data but has no {' or '.join(missing)} table. "
            f"Add it as CSV, Parquet or Excel. {other_names}"
        )
    for other in LAYOUTS:  # one file called "stays", or a folder called "data", does not make a second data set
        held = found[other.name].keys()
        if other not in (layout, MEDS) and other.required.keys() <= held and len(held) > 1:
            raise DataError(f"{data} holds both {layout.name} and {other.name} tables. Give the folder of just one.")
    return layout


def _refuse_faults(data: Path) -> None:
    """A file that cannot be read may be the table that seems to be missing."""
    if fault := next((file.fault for file in data_files(data, ANY_DATA) if file.fault), None):
        raise DataError(fault)


def _is_eicu(files: list[DataFile]) -> bool:
    """Its tables' names are common ones, so a column decides."""
    for copy in _find(files, EICU).get("patient", [])[:1]:
        with open_database() as database, suppress(DataError):
            return RawTable(database, "patient", copy[:1], "patientunitstayid").has("uniquepid")
    return False


def _find(files: list[DataFile], layout: Layout) -> Copies:
    """A mapping may give the folder, archive or workbook that a file is in, and its ending, to tell two apart."""
    names = {name: layout.files.get(name, name) for name in layout.tables}
    found = find_tables(files, list(names.values()))
    for path in (path for path in names.values() if "/" in path and path not in found):
        *folders, last = path.rstrip("/").split("/")
        inside = [each for each in files if {*map(table_name, folders)} <= {*map(table_name, each.within.parts[:-1])}]
        if copies := find_tables(inside, [last]).get(last):
            found[path] = copies
    return {
        name: [copy for copy in found[path] if copy[0].file_name.lower() == path.lower().rpartition("/")[2]]
        or found[path]
        for name, path in names.items()
        if path in found
    }


def refuse_lookalikes(
    database: Database, layout: Layout, tables: dict[str, RawTable], unread: Collection[DataFile]
) -> None:
    """A file with a table's name among its words, and with that table's columns, holds rows that would be lost."""
    for number, file in enumerate(unread):
        words = f" {re.sub(r'[^a-z]+', ' ', file.stem.lower())} "
        for name, table in tables.items():
            if layout in (MEDS, FHIR) or f" {name.replace('_', ' ')} " not in words:
                continue
            columns = []
            with suppress(DataError):
                columns = RawTable(database, f"{name} {number}", [file], layout.tables[name] or None).columns
            if set(columns) == set(table.columns):
                raise DataError(
                    f"{file.name} looks like more of the {name} table, beside {table.file}. "
                    f"To read both, name them {name}-1 and {name}-2; otherwise move one away."
                )
