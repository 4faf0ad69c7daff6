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
from engine.sources.warehouse.tables import Place, Warehouse, all_data

CLINIC, EICU = map(layout_of, shipped())  # declared in mapping/shipped/*.toml
LAYOUTS = (MIMIC, OMOP, CLINIC, MEDS)

_CHOOSE_SCHEMAS = "Say which schemas to read, by ending the URL with ?schema=NAME,NAME."

Copies = dict[str, list[list[DataFile]]]


@dataclass(frozen=True)
class Recognised:
    layout: Layout
    files: dict[str, list[DataFile]]
    roster: list[DataFile]
    """Any layout may have one beside it."""


def recognise(data: Place, mapping: SourceMapping | None = None) -> Recognised:
    """Return the layout of a folder, a file or a database, with the files of each of its tables."""
    files = all_data(data) if isinstance(data, Warehouse) else data_files(data)
    mapped = layout_of(mapping) if mapping and mapping.stands_alone else None
    described = (mapping and roster.NAME in mapping.tables) or (mapped and roster.NAME in mapped.tables)
    rosters = {} if described else find_tables(files, [roster.NAME])
    files = sorted(set(files).difference(*rosters.get(roster.NAME, [])))
    has_tables = mapped or any(layout.required.keys() <= _find(files, layout).keys() for layout in LAYOUTS)
    resources = [] if has_tables or isinstance(data, Warehouse) else fhir_files(data)
    layout = mapped or (FHIR if resources else _built_in(data, files))
    if mapping and not mapped:
        if base := next((base for base in shipped() if base.name.lower() == layout.name.lower()), None):
            layout = layout_of(mapping.over(base))
        else:
            mapping.require_no_tables(layout.name)
    tables = {"Encounter": [resources]} if resources else _find(files, layout)
    if _is_file(data) and len(files) == len(layout.required) == 1 and not tables:  # one table can only be the stays
        tables = {name: [files] for name in layout.required}
    for name in (name for name in layout.required if name not in tables):
        _refuse_faults(data)
        wanted = layout.files[name]
        hint = nearest(ANY_DATA.sub("", wanted), [file.stem for file in files])
        kind = "table or view" if isinstance(data, Warehouse) else "file or sheet"
        raise DataError(f"{data} has no {kind} named {wanted}.{hint} Add it, or correct the mapping.")
    for name, copies in (tables | rosters).items():
        if len(copies) > 1:
            first, second, *_ = (shards[0].within for shards in copies)
            fix = f"Move one away, or, if they are parts of one table, name them {name}-1 and {name}-2."
            if isinstance(data, Warehouse):
                fix = f'{_CHOOSE_SCHEMAS} A mapping can also say file = "{first}".'
            raise DataError(f"The {name} table is in {data} twice, as {first} and {second}. {fix}")
    return Recognised(layout, {name: copies[0] for name, copies in tables.items()}, rosters.get(roster.NAME, [[]])[0])


def _built_in(data: Place, files: list[DataFile]) -> Layout:
    """Return the built-in layout whose tables the files hold, or say what is missing."""
    tables_of = {layout.name: _find(files, layout) for layout in LAYOUTS}
    layout = max(LAYOUTS, key=lambda layout: len(layout.required.keys() & tables_of[layout.name].keys()))
    missing = [name for name in layout.required if name not in tables_of[layout.name]]
    if (missing or layout is MEDS) and _is_eicu(files):
        return EICU
    if missing:
        _refuse_faults(data)
    if _is_file(data) and len(files) == 1 and not any(tables_of.values()):
        return CLINIC
    other_names = (
        "For tables with other names, `heartgraph map DATA` drafts a mapping, which names a file under [stays]."
    )
    saved_as, give_one = " as CSV, Parquet or Excel", "Give the folder of just one."
    fhir = "FHIR comes as .ndjson or .json files. "
    if isinstance(data, Warehouse):
        saved_as, give_one, fhir = " as a table or a view", _CHOOSE_SCHEMAS, ""
    if len(missing) == len(layout.required):
        expected = "; ".join(f"{', '.join(layout.required)} ({layout.name})" for layout in (*LAYOUTS, EICU))
        raise DataError(f"{data} holds no known tables. It needs,{saved_as}: {expected}. {fhir}{other_names}")
    if missing:
        raise DataError(
            f"{data} looks like {layout.name} data but has no {' or '.join(missing)} table. "
            f"Add it{saved_as}. {other_names}"
        )
    for other in LAYOUTS:  # one file called "stays", or a folder called "data", does not make a second data set
        tables = tables_of[other.name].keys()
        if other not in (layout, MEDS) and other.required.keys() <= tables and len(tables) > 1:
            raise DataError(f"{data} holds both {layout.name} and {other.name} tables. {give_one}")
    return layout


def _is_file(data: Place) -> bool:
    return isinstance(data, Path) and data.is_file()


def _refuse_faults(data: Place) -> None:
    """Refuse any file that cannot be read, since it may be the table that seems to be missing."""
    if isinstance(data, Path) and (fault := next((file.fault for file in all_data(data) if file.fault), None)):
        raise DataError(fault)


def _is_eicu(files: list[DataFile]) -> bool:
    """Say whether the files are eICU's. Its tables' names are common ones, so a column decides."""
    for copy in _find(files, EICU).get("patient", [])[:1]:
        with open_database() as database, suppress(DataError):
            return RawTable(database, "patient", copy[:1], "patientunitstayid").has("uniquepid")
    return False


def _find(files: list[DataFile], layout: Layout) -> Copies:
    """Return each table's copies. A mapping may give a file's folder, archive or workbook, and its ending."""
    names = {name: layout.files.get(name, name) for name in layout.tables}
    by_path = find_tables(files, list(names.values()))
    for path in (path for path in names.values() if "/" in path and path not in by_path):
        *folders, last = path.rstrip("/").split("/")
        inside = [file for file in files if {*map(table_name, folders)} <= {*map(table_name, file.within.parts[:-1])}]
        if copies := find_tables(inside, [last]).get(last):
            by_path[path] = copies
    return {
        name: [copy for copy in by_path[path] if copy[0].file_name.lower() == path.lower().rpartition("/")[2]]
        or by_path[path]
        for name, path in names.items()
        if path in by_path
    }


def refuse_lookalikes(
    database: Database, layout: Layout, tables: dict[str, RawTable], unread: Collection[DataFile]
) -> None:
    """Refuse an unread file that has a table's name among its words and that table's columns: rows would be lost."""
    for number, file in enumerate(unread):
        words = f" {re.sub(r'[^a-z]+', ' ', file.stem.lower())} "
        for name, table in tables.items():
            if layout in (MEDS, FHIR) or file.exact_names or f" {name.replace('_', ' ')} " not in words:
                continue
            columns = []
            with suppress(DataError):
                columns = RawTable(database, f"{name} {number}", [file], layout.tables[name] or None).columns
            if set(columns) == set(table.columns):
                raise DataError(
                    f"{file.name} looks like more of the {name} table, beside {table.file}. "
                    f"To read both, name them {name}-1 and {name}-2; otherwise move one away."
                )
