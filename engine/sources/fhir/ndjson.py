"""Finding FHIR's files, and bringing them to one form: a resource to a line, which DuckDB reads in parallel."""

import gzip
import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import msgspec

from engine.errors import DataError
from engine.limits import MAX_BUNDLE_BYTES, MAX_RESOURCE_BYTES
from engine.sources import archives
from engine.sources.data_files import DataFile, contents, data_files, on_disk
from engine.sources.text_files import encoding_of, open_bytes

TYPES = ("Patient", "Encounter", "Condition", "Procedure", "MedicationRequest", "Medication", "Observation")
HELD = (*TYPES, "Organization", "DiagnosticReport", "OperationOutcome")
"""With those that name a site, may contain results, or say what the export lacks."""

_JSON = re.compile(r"\.(ndjson|jsonl?)(\.gz)?$", re.IGNORECASE)


class _Request(msgspec.Struct):
    method: str = ""
    url: str = ""


class _BundleEntry(msgspec.Struct, rename="camel"):
    full_url: str | None = None
    resource: msgspec.Raw = msgspec.Raw()
    request: _Request | None = None


class _Link(msgspec.Struct):
    relation: str = ""
    url: str = ""


class _ListedFile(msgspec.Struct):
    type: str = ""
    count: int = 0


class _Resource(msgspec.Struct, rename="camel"):
    resource_type: str = ""
    entry: list[_BundleEntry] = msgspec.field(default_factory=list)


class Envelope(msgspec.Struct):
    """What a page of a search, or a bulk export's manifest, says of the resources that come with it."""

    link: list[_Link] = msgspec.field(default_factory=list)
    output: list[_ListedFile] = msgspec.field(default_factory=list)
    error: list[_ListedFile] = msgspec.field(default_factory=list)


_RESOURCE, _VALUES = msgspec.json.Decoder(_Resource), msgspec.json.Decoder(msgspec.Raw)


def fhir_files(data: Path) -> list[DataFile]:
    """List the files of FHIR resources and any bulk export's manifest, without JSON of other kinds."""
    files: list[DataFile] = []
    manifests = []
    for file, content in contents([file for file in data_files(data, _JSON) if not file.fault]):
        with archives.unpacking(file.name):
            start = _unzipped(file, content).read(1 << 16).replace(b"\0", b"")
        if b'"resourceType"' in start or (start and file.form.startswith(".ndjson")):
            files.append(file)
        elif b'"transactionTime"' in start:
            manifests.append(file)
    return files and files + manifests


def as_lines(files: list[DataFile], scratch: Path) -> tuple[dict[Path, str], list[DataFile], list[Envelope]]:
    """Return NDJSON files, each with its name for messages; the files that were read; and their envelopes."""
    paths: dict[Path, str] = {}
    read, envelopes = [], []
    with ExitStack() as stack:
        split: dict[str, IO[bytes]] = {
            name: stack.enter_context((scratch / f"{name}.ndjson").open("wb")) for name in HELD
        }
        for file, content in contents(files):
            with archives.unpacking(file.name):
                encoding = encoding_of(_unzipped(file, content))
                first = _first_type(_unzipped(file, content)) if encoding == "utf-8" else ""
                if first in ("", "Bundle"):
                    envelopes += _split(file, _unzipped(file, content), encoding, split)
                elif first in HELD or first.lower() not in file.stem.lower():
                    content.seek(0)
                    paths[on_disk(file, content, scratch)] = file.name
                else:
                    continue
            read.append(file)
    return paths | {scratch / f"{name}.ndjson": "a bundle" for name in HELD}, read, envelopes


def line_with(files: list[DataFile], value: str) -> str | None:
    """Say where a JSON string that begins with `value` first stands."""
    wanted = json.dumps(value, ensure_ascii=False).removesuffix('"').encode()
    for file, content in contents(files):
        if line := next((n for n, line in enumerate(_unzipped(file, content), 1) if wanted in line), None):
            return f"{file.name}, on line {line},"
    return None


def malformed_line(path: Path) -> int | None:
    with open_bytes(path) as lines:
        for number, line in enumerate(lines, 1):
            try:
                _VALUES.decode(line.decode().strip() or "0")
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                return number
    return None


def _unzipped(file: DataFile, content: IO[bytes]) -> IO[bytes] | gzip.GzipFile:
    """Return the file's bytes from their start."""
    content.seek(0)
    return gzip.GzipFile(fileobj=content) if file.form.endswith(".gz") else content


def _first_type(content: IO[bytes] | gzip.GzipFile) -> str:
    """Return the type of the resource that is the whole first line, if there is one."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return _RESOURCE.decode(content.readline(MAX_RESOURCE_BYTES)).resource_type
    return ""


def _split(
    file: DataFile, content: IO[bytes] | gzip.GzipFile, encoding: str, split: dict[str, IO[bytes]]
) -> list[Envelope]:
    """Write a file's resources to the file of their type, and return its bundles' and manifests' envelopes."""
    text, envelopes = bytearray(), []
    while max(file.size, len(text)) <= MAX_BUNDLE_BYTES and (block := content.read(1 << 20)):
        text += block
    if max(file.size, len(text)) > MAX_BUNDLE_BYTES:
        raise DataError(
            f"{file.name} is past the limit of {MAX_BUNDLE_BYTES // 10**6:,} MB for a file of bundles. "
            "Export a bundle for each patient, or bulk NDJSON in UTF-8 without a byte-order mark."
        )
    try:
        text = bytearray(text.decode(encoding).removeprefix("\ufeff"), "utf-8")
        for value in _VALUES.decode_lines(text):
            for name, line in _resources(bytes(value), None):
                split[name].write(line)
            with suppress(msgspec.ValidationError):  # an array, or a resource whose `output` is something else
                envelopes.append(msgspec.json.decode(value, type=Envelope))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        byte = re.search(r"\(byte (\d+)\)", str(error))
        line_number = text.count(b"\n", 0, int(byte[1])) + 1 if byte else None
        fault = f"is not FHIR's JSON{f' on line {line_number}' if line_number else ', or was cut short'}"
        raise DataError(f"{file.name} {fault}. Export or copy it again.") from None
    return envelopes


def _resources(value: bytes, url: str | None) -> Iterator[tuple[str, bytes]]:
    """Yield each resource's type and its line, which also holds its address in the bundle and any deletion."""
    if value.startswith(b"["):
        for item in msgspec.json.decode(value, type=list[msgspec.Raw]):
            yield from _resources(bytes(item), None)
        return
    resource = _RESOURCE.decode(value)
    if resource.resource_type in HELD:
        line = b'{"fullUrl":%b,%b\n' % (msgspec.json.encode(url), value[1:].translate(None, b"\r\n"))
        yield resource.resource_type, line
    for entry in resource.entry if resource.resource_type == "Bundle" else []:
        if entry.request and entry.request.method == "DELETE":
            name, _, resource_id = "/".join(entry.request.url.partition("/_history")[0].split("/")[-2:]).partition("/")
            deleted = {"resourceType": name, "id": resource_id, "status": "entered-in-error", "deleted": True}
            yield from _resources(msgspec.json.encode(deleted), None)
        elif entry.resource:
            yield from _resources(bytes(entry.resource), entry.full_url)
