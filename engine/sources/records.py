"""From a data folder to canonical records."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from engine.errors import DataError
from engine.schema import Provenance, Records
from engine.sources.codes import build_codes
from engine.sources.database import open_database
from engine.sources.events import stage_context, write_events
from engine.sources.files import data_files, find_tables, sha256
from engine.sources.layout import Layout
from engine.sources.mimic import MIMIC
from engine.sources.staging import prepare_staging, stage
from engine.sources.stays import clean_stays
from engine.sources.table import Table
from engine.sources.values import DateOrder

LAYOUTS = (MIMIC,)


def read_records(data: Path, events_file: Path, date_order: DateOrder | None = None) -> Records:
    """Read a folder in any supported layout. Scratch files go beside `events_file`, which appears only when whole."""
    layout, files = _recognise(data)
    keys = layout.required | layout.optional
    with open_database(events_file.parent, date_order) as database, ThreadPoolExecutor(1) as background:
        tables = {name: Table(database, name, paths, keys[name]) for name, paths in files.items()}
        extract = layout.extract(database, tables)
        visits, findings = clean_stays(database, extract.stays)
        hashing = background.submit(_fingerprints, data, files)
        prepare_staging(database)
        stage_context(database)
        staged = [stage(database, feed) for feed in extract.feeds]
        codes, code_findings = build_codes(database, extract.feeds, extract.dictionaries)
        unfinished = database.scratch / "events.parquet"
        written = write_events(database, staged, codes, unfinished)
        fingerprints = hashing.result()
        unfinished.chmod(0o600)
        unfinished.replace(events_file)
    findings += [*extract.findings, *(found for part in staged for found in part.findings)]
    findings += code_findings + written.findings
    provenance = Provenance(
        source=extract.source,
        synthetic=_is_synthetic(data, fingerprints),
        fingerprints=fingerprints,
        findings=sorted(findings, key=lambda finding: list(keys).index(finding.table)),
        absent_tables=[name for name in layout.optional if name not in files],
        latest_time=max(written.latest_time, visits["admit_time"].max()).isoformat(),
    )
    return Records(visits, codes, events_file, provenance)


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
    present = [(layout, find_tables(data, files, layout.required | layout.optional)) for layout in LAYOUTS]
    complete = [(layout, found) for layout, found in present if layout.required.keys() <= found.keys()]
    if len(complete) > 1:
        names = " and ".join(layout.name for layout, _ in complete)
        raise DataError(f"{data} holds both {names} tables. Give the folder of a single data set.")
    if complete:
        return complete[0]
    layout, found = max(present, key=lambda pair: len(pair[1]))
    if found:
        missing = " or ".join(name for name in layout.required if name not in found)
        raise DataError(
            f"{data} looks like {layout.name} data but has no {missing} table. Add it as .csv, .csv.gz or .parquet."
        )
    expected = "; ".join(f"{layout.name}: {', '.join(layout.required)}" for layout in LAYOUTS)
    raise DataError(f"{data} holds no known tables. It needs these as .csv, .csv.gz or .parquet files. {expected}.")


def _is_synthetic(data: Path, fingerprints: dict[str, str]) -> bool:
    """Only files exactly as the simulator wrote them count, so that real records are never shown as made up."""
    try:
        return bool(fingerprints.items() <= json.loads((data / "simulation.json").read_bytes())["files"].items())
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False
