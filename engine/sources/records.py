"""From a data folder to canonical records."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from engine.errors import DataError
from engine.hashing import sha256
from engine.schema import SHIFTED_FROM, Finding, Provenance, Records
from engine.sources.clinic import CLINIC
from engine.sources.codes import build_codes
from engine.sources.database import open_database
from engine.sources.events import stage_context, write_events
from engine.sources.files import data_files, find_tables
from engine.sources.layout import Layout
from engine.sources.meds import MEDS
from engine.sources.mimic import MIMIC
from engine.sources.omop import OMOP
from engine.sources.staging import prepare_staging, stage
from engine.sources.stays import clean_stays
from engine.sources.table import Table
from engine.sources.text_files import check_gzip
from engine.sources.values import DateOrder
from engine.terminology import Terminology

LAYOUTS = (MIMIC, OMOP, CLINIC, MEDS)


def read_records(
    data: Path, events_file: Path, date_order: DateOrder | None = None, terminology: Terminology = "standard"
) -> Records:
    """Read a folder in any supported layout. Scratch files go beside `events_file`, which appears only when whole."""
    layout, files = _recognise(data)
    with open_database(events_file.parent, date_order) as database, ThreadPoolExecutor(1) as background:
        tables = {name: Table(database, name, paths, layout.tables[name]) for name, paths in files.items()}
        extract = layout.extract(database, tables)
        stays, findings = clean_stays(database, extract.stays)
        hashing = background.submit(_fingerprints, data, files)
        checks = background.map(check_gzip, [path for shards in files.values() for path in shards])
        prepare_staging(database)
        stage_context(database)
        staged = database.together([partial(stage, feed) for feed in extract.feeds])
        codes, code_findings = build_codes(database, extract.feeds, extract.dictionaries, terminology)
        unfinished = database.scratch / "events.parquet"
        written = write_events(database, staged, codes, stays["discharge_time"].to_numpy(), unfinished)
        fingerprints, _ = hashing.result(), list(checks)
        unfinished.chmod(0o600)
        unfinished.replace(events_file)
    findings += [*extract.findings, *(found for part in staged for found in part.findings)]
    findings += code_findings + written.findings
    provenance = Provenance(
        source=extract.source,
        synthetic=_is_synthetic(data, fingerprints),
        fingerprints=fingerprints,
        findings=_combined(findings, list(layout.tables)),
        absent_tables=[name for name in layout.optional if name not in files],
        follow_up_end=max(written.latest_time, stays["admit_time"].max()).isoformat(),
        dates="shifted" if stays["admit_time"].median() >= SHIFTED_FROM else "real",
    )
    return Records(stays, codes, events_file, provenance, impossible=written.impossible)


def fingerprint(data: Path) -> dict[str, str]:
    """The SHA-256 of each file that `read_records` would read, by its path within the folder."""
    return _fingerprints(data, _recognise(data)[1])


def _fingerprints(data: Path, files: dict[str, list[Path]]) -> dict[str, str]:
    paths = sorted(path for shards in files.values() for path in shards)
    try:
        return {path.relative_to(data).as_posix(): sha256(path) for path in paths}
    except OSError as error:
        raise DataError(f"{error.filename} cannot be read ({error.strerror}). Check its permissions.") from None


def _recognise(data: Path) -> tuple[Layout, dict[str, list[Path]]]:
    try:
        files = data_files(data)
    except OSError as error:
        raise DataError(
            f"{error.filename} cannot be opened as a folder ({error.strerror}). Give the folder that holds the tables."
        ) from None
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
    for other in LAYOUTS:  # any folder may be called "data", so that alone does not make a second data set
        if other not in (layout, MEDS) and other.required.keys() <= found[other.name].keys():
            raise DataError(f"{data} holds both {layout.name} and {other.name} tables. Give the folder of just one.")
    for name, copies in tables.items():
        if len(copies) > 1:
            first, second, *_ = (shards[0].relative_to(data).as_posix() for shards in copies)
            raise DataError(
                f"The {name} table is in {data} twice, as {first} and {second}. "
                "Move one away, or give the folder of a single data set."
            )
    return layout, {name: copies[0] for name, copies in tables.items()}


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
