"""From a data folder to canonical records."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

import pandas as pd

from engine.database_url import Data
from engine.errors import DataError
from engine.hashing import sha256
from engine.schema import Finding, Provenance, Records, SourceTable
from engine.sources import roster
from engine.sources.absences import read_absences
from engine.sources.codebook import build_codes
from engine.sources.cutoff import Cutoff
from engine.sources.data_files import DataFile, unreadable
from engine.sources.database import Conventions, Database, open_database
from engine.sources.event_file import stage_context, write_events
from engine.sources.layout import Layout
from engine.sources.mapping.document import NAME as MAPPING
from engine.sources.mapping.document import SourceMapping, mapping_of
from engine.sources.mapping.registry import about_stand_ins
from engine.sources.period import end_with_events
from engine.sources.recognising import Recognised, recognise, refuse_lookalikes
from engine.sources.staging import prepare_staging, stage_feeds
from engine.sources.stays import clean_stays, stays_frame
from engine.sources.table import RawTable
from engine.sources.text_files import NoHeaderError
from engine.sources.unknowns import weigh_diagnoses
from engine.sources.warehouse.tables import DatabaseTable, Warehouse, all_data, opened
from engine.terminology import EDITION, Terminology


def read_records(
    data: Data,
    events_file: Path,
    conventions: Conventions | None = None,
    terminology: Terminology = "standard",
    cutoff: Cutoff | None = None,
    mapping: Path | SourceMapping | None = None,
    trained: pd.DataFrame | None = None,
    hashed: dict[str, str] | None = None,
    edition: int = EDITION,
) -> Records:
    """Return the stays and codes in a folder, a file or a database, and write their events to `events_file`.

    Scratch files go beside `events_file`, which appears only when whole. `trained` is a study's codes, whose names a
    mapping may use. `hashed` is the result of `fingerprint`, if the caller has it already.
    """
    mapping = mapping if isinstance(mapping, SourceMapping) else mapping_of(data, mapping)
    if mapping and trained is not None:
        mapping = mapping.for_new_patients()
    declared = mapping or SourceMapping()
    conventions = declared.conventions(conventions or Conventions())
    with ExitStack() as stack:
        place = stack.enter_context(opened(data))
        recognised = recognise(place, mapping)
        database = stack.enter_context(open_database(events_file.parent, conventions))
        if isinstance(place, Warehouse):  # a registry without ids numbers its patients by their rows
            recognised = _fetched(place, recognised, database.scratch, ordered=declared.is_registry)
        layout, background = recognised.layout, stack.enter_context(ThreadPoolExecutor(1))
        tables = _tables(database, layout, recognised.files)
        used_files = {*recognised.roster, *(file for table in tables.values() for file in table.files)}
        unread = [file for file in all_data(place) if file not in used_files and file.path != events_file]
        refuse_lookalikes(database, layout, tables, unread)
        extract = layout.extract(database, tables)
        extract = replace(extract, lacks=extract.lacks or [*declared.lacks], assumed=extract.assumed + declared.assume)
        cleaned = clean_stays(database, extract, cutoff and cutoff.on_clock(database.time_zone))
        hashing = background.submit(lambda: hashed or _inputs(recognised, mapping))
        checks = background.map(RawTable.check, tables.values())
        rosters = [roster.roster_columns(database, recognised.roster)] if recognised.roster else extract.rosters
        people, findings = roster.read_roster(database, rosters[0]) if rosters else (None, [])

        prepare_staging(database, edition)
        findings += [*cleaned.findings, *stage_context(database, extract, cleaned.visits)]
        staged, unclear = stage_feeds(database, extract.feeds, terminology), cleaned.unclear
        for part in (part for part in staged if part.feed.kind == "diagnosis"):
            coding_findings, refusal = weigh_diagnoses(database, extract, part.feed.table, part.given, part.in_stays)
            findings, unclear = findings + coding_findings, unclear | refusal
        stays, end = stays_frame(database, cleaned.dates, cleaned.end, extract.death_follow_up_days), cleaned.end
        if cleaned.dates == "real":
            end = end_with_events(database, end, [part.in_stays for part in staged])
            stays.loc[stays["deaths_known_until"] == cleaned.end, "deaths_known_until"] = end

        absences = read_absences(database, extract.arrivals, staged)

        feeds, aliases = [part.feed for part in staged], replace(declared.aliases, trained=trained)
        codes, code_findings, notes = build_codes(database, feeds, extract.dictionaries, terminology, aliases, edition)
        unfinished = database.scratch / "events.parquet"
        written = write_events(database, staged, codes, len(stays), unfinished, terminology)
        fingerprints, _ = hashing.result(), list(checks)
        unfinished.chmod(0o600)
        unfinished.replace(events_file)
    findings += [*extract.findings, *(finding for part in staged for finding in part.findings)]
    findings += code_findings + written.findings
    if "stays" in extract.lacks:
        findings = [finding for finding in findings if not about_stand_ins(finding)]
    provenance = Provenance(
        source=extract.source,
        synthetic=_is_synthetic(data, fingerprints),
        fingerprints=fingerprints,
        findings=_combined(findings, [*layout.tables, roster.NAME]),
        absent_tables=[name for name in layout.optional if name not in tables],
        follow_up_end=end.isoformat(),
        dates=cleaned.dates,
        ignored_files=[str(file.within) for file in unread],
        ignored_columns={name: table.ignored for name, table in tables.items() if table.ignored},
        lacks=extract.lacks,
        unmapped=extract.unmapped + notes,
        unclear=unclear,
        admissions_end=cleaned.last_admission.isoformat() if cleaned.last_admission else None,
        time_zone=database.time_zone if database.offsets or conventions.time_zone or conventions.usual_zone else None,
    )
    if people is not None:
        roster_file = _fingerprints({roster.NAME: recognised.roster})
        people["fictional"] = bool(recognised.roster) and _is_synthetic(data, roster_file)
    read_from = {"stay": SourceTable(extract.stays.table.name)}
    if extract.deaths:
        read_from["death"] = SourceTable(extract.deaths[-1].table.name)
    if extract.visits:
        read_from["visit"] = SourceTable(extract.visits[-1].table.name)
    for part in staged:
        read_from[part.feed.kind] = replace(part.table, unlinked=0) if "visits" in extract.assumed else part.table
    return Records(
        stays,
        codes,
        events_file,
        provenance,
        impossible=written.impossible,
        roster=people,
        tables=read_from,
        absences=absences,
    )


def _fetched(warehouse: Warehouse, recognised: Recognised, folder: Path, ordered: bool) -> Recognised:
    """Fetch the recognised tables. To learn which columns it needs, the layout first reads them without any rows."""
    with open_database() as rehearsal:
        tables = _tables(rehearsal, recognised.layout, recognised.files)
        recognised.layout.extract(rehearsal, tables)
        if recognised.roster:
            tables[roster.NAME] = roster.roster_columns(rehearsal, recognised.roster).table
    wanted: dict[DatabaseTable, set[str]] = {}
    for table in tables.values():
        (source,) = cast(list[DatabaseTable], table.files)
        headers = dict(zip(table.headers, (column.header for column in source.columns()), strict=True))
        wanted.setdefault(source, set()).update(headers[name] for name in table.used)
    fetched = cast(dict[DataFile, DataFile], warehouse.fetch(wanted, folder, ordered))
    files = {name: [fetched[source]] for name, (source,) in recognised.files.items()}
    return replace(recognised, files=files, roster=[fetched[source] for source in recognised.roster])


def _tables(database: Database, layout: Layout, files: dict[str, list[DataFile]]) -> dict[str, RawTable]:
    if layout.opened:
        return layout.opened(database, files)
    return {name: _opened(database, layout, name, shards) for name, shards in files.items()}


def _opened(database: Database, layout: Layout, name: str, files: list[DataFile]) -> RawTable:
    """Open a table. A mapping words a missing column itself, with the nearest one that is there."""
    try:
        return RawTable(database, name, files, layout.tables[name] or None)
    except NoHeaderError:
        with suppress(DataError):
            if layout.files and len(files) == 1:
                return RawTable(database, name, files, None)
        raise


def fingerprint(data: Path, mapping_file: Path | None = None) -> dict[str, str]:
    """The SHA-256 of each file that `read_records` would read, by its path within the folder."""
    mapping = mapping_of(data, mapping_file)
    return _inputs(recognise(data, mapping), mapping)


def _inputs(recognised: Recognised, mapping: SourceMapping | None) -> dict[str, str]:
    """The fingerprints of the inputs. The mapping is one wherever it lies, since it decides what the records say."""
    files = {name: files for name, files in recognised.files.items() if name not in recognised.layout.only_shown}
    return _fingerprints(files) | ({MAPPING: mapping.sha256} if mapping else {})


def _fingerprints(files: dict[str, list[DataFile]]) -> dict[str, str]:
    saved = {file.saved_as: file for file in sorted(file for shards in files.values() for file in shards)}
    try:
        return {
            name: file.fingerprint if isinstance(file, DatabaseTable) else sha256(file.path)
            for name, file in saved.items()
        }
    except OSError as error:
        raise DataError(unreadable(error.filename, error)) from None


def _combined(findings: list[Finding], tables: list[str]) -> list[Finding]:
    """The findings by table, with each rule once: in MEDS, one table feeds every kind of event."""
    rows: Counter[Finding] = Counter()
    for finding in sorted(findings, key=lambda finding: tables.index(finding.table)):
        rows[replace(finding, rows=0)] += finding.rows
    return [replace(finding, rows=int(count)) for finding, count in rows.items()]


def _is_synthetic(data: Data, fingerprints: dict[str, str]) -> bool:
    """Whether the files are exactly as the simulator wrote them, so that real records are never shown as made up."""
    if not isinstance(data, Path):
        return False
    try:
        return bool(fingerprints.items() <= json.loads((data / "simulation.json").read_bytes())["files"].items())
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False
