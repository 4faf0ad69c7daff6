"""From a mapping to a layout."""

from functools import partial

from engine.sources.database import Database
from engine.sources.layout import Deaths, Dictionary, Extract, Layout, RosterColumns, Visits
from engine.sources.mapping.document import SourceMapping
from engine.sources.mapping.feeds import feeds_of
from engine.sources.mapping.mapped_stays import MappedStays
from engine.sources.mapping.mapped_table import MappedTable, table_name
from engine.sources.mapping.sections import CATEGORIES, KINDS, TableMapping
from engine.sources.table import RawTable
from engine.sources.text_files import column_name

_NAMES = {f"{kind}_names": kind for kind in KINDS.values()}


def layout_of(mapping: SourceMapping) -> Layout:
    sections = mapping.sections()
    required: dict[str, str] = {}
    optional: dict[str, str] = {}
    files, shown = {}, set()
    for section in sections:
        keys = {section.file: _key(section)} | {join.file: join.pairs[0][1].names[0] for join in section.join}
        for file, key in keys.items():
            name = table_name(file)
            (optional if section.optional else required).setdefault(name, key and column_name(key))
            if section.name == "roster" and name not in files:
                shown.add(name)
            files[name] = file
    optional = {name: key for name, key in optional.items() if name not in required}
    name = mapping.general.name[0].lower() + mapping.general.name[1:]
    return Layout(name, required, optional, partial(_extract, mapping, sections), files=files, only_shown=shown)


def _key(section: TableMapping) -> str:
    """A column that the section's own table must have."""
    if section.join:
        return section.join[0].pairs[0][0].names[0]
    certain = (each for each in section.fields.values() if len(each.names) == 1 and not each.optional)
    return next((each.names[0] for each in certain), "")


def _extract(
    mapping: SourceMapping, sections: list[TableMapping], database: Database, tables: dict[str, RawTable]
) -> Extract:
    present = [
        each
        for each in sections
        if table_name(each.file) in tables and all(table_name(join.file) in tables for join in each.join)
    ]
    sources = [MappedTable(database, tables, section, mapping.general.missing) for section in present]
    stays = MappedStays(database, sources[0], undated="dates" in mapping.general.lacks)
    if "deaths" not in mapping.general.lacks and not any(section.name == "deaths" for section in present):
        _require_deaths(sources[0])
    unlisted = [sources[0].unlisted(each) for name, each in present[0].fields.items() if name in CATEGORIES]
    extract = Extract(
        mapping.general.name,
        stays.columns,
        [],
        death_follow_up_days=round(days) if (days := mapping.general.death_follow_up_days) else None,
        lacks=mapping.general.lacks,
        assumed=["visits"] if present[0].filters else [],
        unmapped=list(filter(None, unlisted)),
    )
    for source in sources:
        _add(extract, source, stays)
        extract.findings.extend(source.check())
    return extract


def _require_deaths(stays: MappedTable) -> None:
    """Records in which nobody seems to die would give every patient a low risk."""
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


def _add(extract: Extract, source: MappedTable, stays: MappedStays) -> None:
    name, table, field = source.section.name, source.table, source.section.fields.get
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
        number, ward, bed = (source.id(field(each)) for each in ("record_number", "ward", "bed"))
        extract.rosters.append(
            RosterColumns(table, patient, source.read(field("name")), number, ward, bed, source.rows)
        )
    else:
        feeds, names = feeds_of(source, patient, stay)
        extract.feeds.extend(feeds)
        extract.dictionaries.extend(names)
