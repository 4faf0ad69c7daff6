"""From a mapping to a `Layout`, which is then read as the built-in ones are."""

from functools import partial

from engine.schema import Lack
from engine.sources.database import Database
from engine.sources.layout import Deaths, Dictionary, Extract, Layout, RosterColumns, Visits
from engine.sources.mapping.document import SourceMapping
from engine.sources.mapping.feeds import feeds_of
from engine.sources.mapping.mapped_stays import MappedStays
from engine.sources.mapping.mapped_table import MappedTable, table_name
from engine.sources.mapping.registry import MappedRegistry
from engine.sources.mapping.sections import CATEGORIES, KINDS, TableMapping, implied_column
from engine.sources.table import RawTable
from engine.sources.text_files import column_name

_NAMES = {f"{kind}_names": kind for kind in KINDS.values()}
_MAX_FOLLOW_UP_DAYS = 36_500


def layout_of(mapping: SourceMapping) -> Layout:
    """Return the layout that reads the tables which a mapping describes."""
    sections = mapping.sections()
    required: dict[str, str] = {}
    optional: dict[str, str] = {}
    files, shown = {}, set()
    for section in sections:
        keys = {section.file: _key(section)} | {join.file: next(iter(join.on.values())) for join in section.join}
        for file, key in keys.items():
            name = table_name(file)
            (optional if section.optional else required).setdefault(name, key and column_name(key))
            if section.heading == "roster" and name not in files:
                shown.add(name)
            files[name] = file
    optional = {name: key for name, key in optional.items() if name not in required}
    name = mapping.name[0].lower() + mapping.name[1:]
    return Layout(name, required, optional, partial(_extract, mapping, sections), files=files, only_shown=shown)


def _key(section: TableMapping) -> str:
    """Return a header that the section's own table must have, by which its header row is found."""
    if section.join:
        return next(iter(section.join[0].on))
    certain = (column for column in section.fields.values() if len(column.names) == 1 and not column.optional)
    return next((column.names[0] for column in certain), "")


def _extract(
    mapping: SourceMapping, sections: list[TableMapping], database: Database, tables: dict[str, RawTable]
) -> Extract:
    """Return the SQL of every section whose files are there. The first section is the stays, or a registry."""
    present = [
        section
        for section in sections
        if table_name(section.file) in tables and all(table_name(join.file) in tables for join in section.join)
    ]
    sources = [MappedTable(database, tables, section, mapping.missing) for section in present]
    lacks: list[Lack] = [*mapping.lacks]
    stays: MappedStays | MappedRegistry
    if mapping.is_registry:
        stays, lacks = MappedRegistry(database, sources[0]), ["dates", "readmissions", "stays"]
    else:
        stays = MappedStays(database, sources[0], undated="dates" in lacks)
        if "deaths" not in lacks and not any(section.heading == "deaths" for section in present):
            _require_deaths(sources[0])
    unlisted = [sources[0].unlisted(column) for name, column in present[0].fields.items() if name in CATEGORIES]
    extract = Extract(
        mapping.name,
        stays.columns,
        [],
        death_follow_up_days=min(round(days), _MAX_FOLLOW_UP_DAYS) if (days := mapping.death_follow_up_days) else None,
        lacks=lacks,
        assumed=["visits"] if present[0].only or present[0].skip else [],
        unmapped=list(filter(None, unlisted)),
    )
    for source in sources:
        _add(extract, source, stays)
        extract.findings.extend(source.check())
    return extract


def _require_deaths(stays: MappedTable) -> None:
    """Refuse stays that do not say who died, since such records would give every patient a low risk."""
    fields = stays.section.fields
    if stays.has(fields.get("died")) or stays.has(fields.get("death_time")):
        return
    if "died" in fields:
        stays.table.require(column_name(fields["died"].names[0]))
    if not stays.has(fields.get("destination")):
        stays.section.place.refuse(
            "say who died, with died, death_time, destination or [deaths]. If that is not known, put "
            'lacks = ["deaths"] at the top.'
        )


def _roster(source: MappedTable, patient: str) -> RosterColumns:
    """Return a roster's columns. Only a file that is named as one shows its further columns unasked, since a table made
    for another purpose may hold much that a ward should not see."""
    section, table = source.section, source.table
    name = source.read(section.fields.get("name"))
    number, ward, bed = (source.id(section.fields.get(key)) for key in ("record_number", "ward", "bed"))
    unasked = table.name == "roster" and "show" not in section.model_fields_set
    headers = [table.headers[column] for column in table.ignored] if unasked else section.show
    further = {header: source.read(implied_column(section.place.at("show"), column=header)) for header in headers}
    return RosterColumns(table, patient, name, number, ward, bed, further, source.rows)


def _add(extract: Extract, source: MappedTable, stays: MappedStays | MappedRegistry) -> None:
    """Add one section's rows to the part of `extract` that its heading names."""
    name, table, field = source.section.heading, source.table, source.section.fields.get
    if name in _NAMES:
        code = source.code(source.section.fields["code"])
        system, title = source.system(source.section.fields["system"], code), source.read(field("name"))
        extract.dictionaries.append(Dictionary(_NAMES[name], table, system, code, title, source.rows))
        return
    patient, stay = stays.ids(source)
    if name == "deaths":
        extract.deaths.append(Deaths(table, patient, source.moment(field("death_time")).end, rows=source.rows))
    elif name == "encounters":
        when, setting = source.moment(field("time")), source.read(field("setting"))
        extract.visits.append(Visits(table, patient, when.time, when.dated, setting, rows=source.rows))
    elif name == "roster":
        extract.rosters.append(_roster(source, patient))
    else:
        feeds, names = feeds_of(source, patient, stay)
        extract.feeds.extend(feeds)
        extract.dictionaries.extend(names)
