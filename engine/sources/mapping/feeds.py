"""Turn a mapping's section into feeds of events, from long tables (a row an event) and wide ones (a column each)."""

from dataclasses import replace
from itertools import groupby

from engine.schema import BILLED_KINDS, MEASURED, NO_FLAG
from engine.sources.layout import Dictionary, Feed, dose
from engine.sources.mapping.mapped_table import MappedTable, Moment
from engine.sources.mapping.sections import Column, Delay, EventColumns
from engine.sources.table import RawTable
from engine.sources.values import NAMED, literal

_BLOOD = "blood|bld|serum|plas|^ser|venous|arterial|capillary|blut|bloed|sang"
_STACKED = (
    *("subject_id", "hadm_id", "system", "code", "time", "dated", "stored", "unit", "route"),
    *("value", "decimal_mark", "text", "listed"),
)


def feeds_of(source: MappedTable, patient: str, stay: str) -> tuple[list[Feed], list[Dictionary]]:
    """Return a section's feeds, and the names of any codes in it. `patient` and `stay` are SQL for each row's ids."""
    parts, names, flags = [], [], []
    for events in source.section.events():
        if events.given and not source.has(events.given):
            continue
        feed = _feed(source, events, patient, stay)
        if events.is_flag:
            given = source.read(events.given, RawTable.flag)
            if feed.kind == "diagnosis":
                flags.append(given)
        elif feed.kind == "context":  # "none" is a category
            given = f"NOT is_blank({source.read(events.given)}) OR {source.read(events.given)} ILIKE 'none'"
        else:
            given = f"NOT is_blank({source.read(events.given, RawTable.raw)})" if events.given else ""
        parts.append((feed, given))
        if feed.kind == "context":
            names.append(Dictionary(feed.kind, source.table, feed.system, feed.code, feed.code, source.rows))
        if source.has(name := events.fields.get("name")):
            rows, whose = ("(SELECT 1)", "NULL") if events.is_flag else (source.rows, patient)
            names.append(Dictionary(feed.kind, source.table, feed.system, feed.code, source.read(name), rows, whose))
    if flags and source.section.heading in ("stays", "registry"):
        none = Feed("diagnosis", source.table, patient, stay, literal(NAMED), literal(NO_FLAG))
        parts.append((none, f"NOT list_bool_or([{', '.join(flags)}])"))
        # In a column that says no where it means no, an empty cell is a diagnosis that cannot be read.
        empty = " OR ".join(f"{flag} IS NULL AND bool_or(NOT {flag}) OVER ()" for flag in flags)
        parts.append((replace(none, code="NULL::VARCHAR"), empty))
    parts.sort(key=lambda part: (part[0].kind, part[0].charted))
    groups = groupby(parts, key=lambda part: (part[0].kind, part[0].charted))
    return [_stacked(source, list(group)) for _, group in groups], names


def _feed(source: MappedTable, events: EventColumns, patient: str, stay: str) -> Feed:
    """Return the feed of one set of event columns."""
    fields, kind = events.fields.get, events.kind
    feed = Feed(kind, source.table, patient, stay, "'test'", "")
    if kind in MEASURED:
        test = source.read(fields("test"), missing=False)  # "NA" is sodium
        if source.has(fields("specimen")):
            fluid = f"if_known(lower(tidy({source.read(fields('specimen'))})))"
            is_blood = f"regexp_matches(strip_accents({fluid}), '{_BLOOD}')"
            test += f" || CASE WHEN NOT {is_blood} THEN ' (' || {fluid} || ')' ELSE '' END"
        feed = replace(
            feed,
            code=test,
            unit=source.read(fields("unit")),
            value=source.read(fields("value"), RawTable.result),
            decimal_mark=source.read(fields("value"), RawTable.decimal_mark),
            text=source.read(fields("value")),
            low=source.read(fields("low"), RawTable.number),
            high=source.read(fields("high"), RawTable.number),
            flag=source.read(fields("flag"), RawTable.raw),
            status=source.read(fields("status"), RawTable.raw) if source.has(fields("status")) else None,
        )
    elif kind == "context":
        value = rf"regexp_replace(tidy({source.read(fields('value'))}), '^(-?\d+)[.,]0+$|\.$', '\1')"
        feed = replace(feed, system="'category'", code=f"{source.read(fields('test'))} || ': ' || {value}")
    elif kind == "medication":
        amount, unit, route = (source.read(fields(name)) for name in ("dose", "unit", "route"))
        feed = replace(feed, system="'drug'", code=source.name(events.fields["drug"]), route=route)
        feed = replace(feed, text=dose(amount, unit, route))
    else:
        code = source.code(events.fields["code"])
        feed = replace(feed, code=code, system=source.system(events.fields["system"], code))
    return _timed(source, events, feed)


def _timed(source: MappedTable, events: EventColumns, feed: Feed) -> Feed:
    """Return the feed with its times. By default codes are known at discharge, as is anything else without a time."""
    column = events.fields.get("time")
    coded, has_time = feed.kind in BILLED_KINDS, source.has(column)
    known = events.known or Delay(after="time" if has_time and not coded else "discharge")
    after = known.after if isinstance(known, Delay) else "column"
    if coded and isinstance(known, Delay) and after == "discharge" and not known.seconds:
        has_stay = feed.hadm_id != source.id(None)
        if not has_stay and not has_time:
            source.section.place.refuse("give stay_id too, or a time by which each row finds its stay.")
        no_stay = f"{feed.hadm_id} IS NULL"  # among rows that name their stay, those that do not are a problem list
        taken = source.moment(column, no_stay)
        time, dated = (f"CASE WHEN {no_stay} THEN {sql} END" if has_time else sql for sql in (taken.time, taken.dated))
        return replace(feed, time=time, dated=dated, listed=str(has_stay))
    if after == "time" and not has_time:
        known.place.refuse('this table has no time. Give time = "COLUMN", or another known.')
    taken, stored = source.moment(column), source.moment(events.fields.get("result_time")).end
    if after != "time":
        when = _known_at(source, known)
        if has_time:
            taken = replace(taken, time=f"CASE WHEN {when.time} NOT NULL THEN {taken.time} END")
            stored = f"greatest({stored}, {when.end})"
        else:
            taken = when
    return replace(feed, time=taken.time, dated=taken.dated, stored=stored, charted=coded)


def _known_at(source: MappedTable, known: Column | Delay) -> Moment:
    """Return when each row became known. A delay after the admission ends at the discharge, if that is sooner."""
    if isinstance(known, Column):
        return source.moment(known)
    discharged = source.stay("discharged")
    if known.after == "discharge":
        return Moment(f"{discharged} + to_seconds({known.seconds})")
    admitted = source.stay("admitted")
    time = f"{admitted} + to_seconds({known.seconds})"
    return Moment(f"CASE WHEN {discharged} BETWEEN {admitted} AND {time} THEN {discharged} ELSE {time} END")


def _stacked(source: MappedTable, parts: list[tuple[Feed, str]]) -> Feed:
    """Stack many columns' feeds, each with the condition on its rows, into one feed that scans the table once."""
    first, given = parts[0]
    if not given:
        return replace(first, rows=source.rows)
    varying = [name for name in _STACKED if len({getattr(feed, name) for feed, _ in parts}) > 1]
    shared = [name for name in _STACKED if name not in varying and getattr(first, name) != getattr(Feed, name, None)]
    cells = [{name: getattr(feed, name) for name in varying} | {"given": given} for feed, given in parts]
    expressions = dict.fromkeys(
        [*(getattr(first, name) for name in shared), *(sql for cell in cells for sql in cell.values())]
    )
    alias = {sql: f"cell_{number}" for number, sql in enumerate(expressions)}
    structs = ("{" + ", ".join(f"'{name}': {alias[sql]}" for name, sql in cell.items()) + "}" for cell in cells)
    rows = f"""(
        SELECT unnest([{", ".join(structs)}]) AS event
               {"".join(f", {alias[getattr(first, name)]} AS all_{name}" for name in shared)}
        FROM (SELECT {", ".join(f"{sql} AS {name}" for sql, name in alias.items())} FROM {source.rows})
    ) WHERE event.given"""
    moved = {name: f"event.{name}" for name in varying} | {name: f"all_{name}" for name in shared}
    return replace(first, rows=rows, **moved)  # type: ignore[arg-type]
