"""Refusing a FHIR export that says itself that it is incomplete: in an outcome, a manifest or a link to a page."""

from collections import Counter
from urllib.parse import unquote

from engine.errors import DataError
from engine.sources.database import Database
from engine.sources.fhir.ndjson import TYPES, Envelope
from engine.wording import counted

_LOSSES = ("incomplete", "too-costly", "timeout", "throttled")
"""The kinds of issue that mean missing resources, whatever their severity."""


def refuse_incomplete(database: Database, envelopes: list[Envelope]) -> None:
    held = dict(database.run("SELECT type, count(*) FROM containers GROUP BY ALL"))
    if cause := _reported_errors(database, held) or _unmet_manifest(envelopes, held) or _missing_pages(envelopes):
        raise DataError(
            f"The export says that it is incomplete: {cause}. Missing encounters would pass for patients who never "
            "returned, so export it again. If nothing that is read here is missing, remove what says so."
        )


def _reported_errors(database: Database, held: dict[str, int]) -> str | None:
    issues = "SELECT unnest(json_extract(json, '$.issue[*]')) AS issue FROM containers WHERE type = 'OperationOutcome'"
    serious = f"(issue ->> 'severity') IN ('error', 'fatal') OR (issue ->> 'code') IN {_LOSSES}"
    errors = "OperationOutcome" in held and database.count(f"({issues}) WHERE {serious}")
    return f"its OperationOutcome resources report {counted(errors, 'error')}" if errors else None


def _unmet_manifest(envelopes: list[Envelope], held: dict[str, int]) -> str | None:
    """Say what a manifest lists and the files lack. A type that is wholly absent may have been left out on purpose."""
    listed: Counter[str] = Counter()
    for file in (file for envelope in envelopes for file in envelope.output):
        listed[file.type] += file.count
    for name in TYPES:
        if 0 < held.get(name, 0) < listed[name]:
            return f"its manifest lists {listed[name]:,} {name} resources, and its files hold {held[name]:,}"
    if any(envelope.error for envelope in envelopes) and "OperationOutcome" not in held:
        return "its manifest lists a file of errors, which is not here"
    return None


def _missing_pages(envelopes: list[Envelope]) -> str | None:
    """Say how many bundles link to a next page, beyond the number of bundles that could be such a page."""
    pages = [{link.relation: unquote(link.url) for link in envelope.link} for envelope in envelopes]
    promised = Counter(page["next"] for page in pages if "next" in page)
    later = sum(
        "previous" in page or "prev" in page or "self" not in page or page["self"] in promised for page in pages
    )
    missing = len(promised) - min(later, len(pages) - 1)
    return (
        f"a `next` link in its bundles leads to {counted(missing, 'page')} that it lacks"
        if promised and missing > 0
        else None
    )
