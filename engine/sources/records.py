"""From a data folder to canonical records."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from engine.errors import DataError
from engine.hashing import sha256
from engine.schema import Finding, Provenance, Records
from engine.sources import roster
from engine.sources.codes import build_codes
from engine.sources.cutoff import Cutoff
from engine.sources.database import open_database
from engine.sources.events import stage_context, write_events
from engine.sources.files import ANY_DATA, DataFile, data_files
from engine.sources.period import end_with_events
from engine.sources.recognising import recognise, refuse_lookalikes
from engine.sources.staging import prepare_staging, stage, uncoded_stays
from engine.sources.stays import clean_stays
from engine.sources.table import Table
from engine.sources.values import DateOrder
from engine.terminology import Terminology


def read_records(
    data: Path,
    events_file: Path,
    date_order: DateOrder | None = None,
    terminology: Terminology = "standard",
    cutoff: Cutoff | None = None,
) -> Records:
    """Read a folder or file in any layout. Scratch files go beside `events_file`, which appears only when whole."""
    layout, files, roster_files = recognise(data)
    with open_database(events_file.parent, date_order) as database, ThreadPoolExecutor(1) as background:
        tables = {name: Table(database, name, paths, layout.tables[name]) for name, paths in files.items()}
        read = {*roster_files, *(file for table in tables.values() for file in table.files)}
        unread = [file for file in data_files(data, ANY_DATA) if file not in read and file.path != events_file]
        refuse_lookalikes(database, layout, tables, unread)
        extract = layout.extract(database, tables)
        cleaned = clean_stays(database, extract, cutoff)
        stays, end = cleaned.stays, cleaned.end
        hashing = background.submit(_fingerprints, files)
        checks = background.map(Table.check, tables.values())
        people, findings = roster.read_roster(database, roster_files) if roster_files else (None, [])
        prepare_staging(database)
        findings += [*cleaned.findings, *stage_context(database, extract.visits + cleaned.visits)]
        staged = database.together([partial(stage, feed, terminology) for feed in extract.feeds])
        findings += uncoded_stays(database, staged)
        if cleaned.dates == "real":
            end = end_with_events(database, end, [part.in_stays for part in staged])
            stays.loc[stays["deaths_known_until"] == cleaned.end, "deaths_known_until"] = end
        codes, code_findings = build_codes(database, extract.feeds, extract.dictionaries, terminology)
        unfinished = database.scratch / "events.parquet"
        written = write_events(database, staged, codes, len(stays), unfinished, terminology)
        fingerprints, _ = hashing.result(), list(checks)
        unfinished.chmod(0o600)
        unfinished.replace(events_file)
    findings += [*extract.findings, *(found for part in staged for found in part.findings)]
    findings += code_findings + written.findings
    provenance = Provenance(
        source=extract.source,
        synthetic=_is_synthetic(data, fingerprints),
        fingerprints=fingerprints,
        findings=_combined(findings, [*layout.tables, roster.NAME]),
        absent_tables=[name for name in layout.optional if name not in files],
        follow_up_end=end.isoformat(),
        dates=cleaned.dates,
        ignored_files=[str(file.within) for file in unread],
        ignored_columns={name: table.ignored for name, table in tables.items() if table.ignored},
    )
    if people is not None:
        people["fictional"] = _is_synthetic(data, _fingerprints({roster.NAME: roster_files}))
    return Records(stays, codes, events_file, provenance, impossible=written.impossible, roster=people)


def fingerprint(data: Path) -> dict[str, str]:
    """The SHA-256 of each file that `read_records` would read, by its path within the folder."""
    return _fingerprints(recognise(data)[1])


def _fingerprints(files: dict[str, list[DataFile]]) -> dict[str, str]:
    paths = {file.saved_as: file.path for file in sorted(file for shards in files.values() for file in shards)}
    try:
        return {name: sha256(path) for name, path in paths.items()}
    except OSError as error:
        raise DataError(f"{error.filename} cannot be read ({error.strerror}). Check its permissions.") from None


def _combined(findings: list[Finding], tables: list[str]) -> list[Finding]:
    """By table, with each rule once: in MEDS, one table feeds every kind of event."""
    rows: Counter[Finding] = Counter()
    for finding in sorted(findings, key=lambda finding: tables.index(finding.table)):
        rows[replace(finding, rows=0)] += finding.rows
    return [replace(finding, rows=int(count)) for finding, count in rows.items()]


def _is_synthetic(data: Path, fingerprints: dict[str, str]) -> bool:
    """Only files exactly as the simulator wrote them count, so that real records are never shown as made up."""
    try:
        return bool(fingerprints.items() <= json.loads((data / "simulation.json").read_bytes())["files"].items())
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False
