"""The price of what the records leave unknown: labels are withheld, and too many unknowns are refused."""

import json
from collections.abc import Mapping

from engine.errors import DataError
from engine.schema import Finding, Unclear
from engine.sources.database import Database
from engine.sources.layout import Extract, Rule, StayColumns, apply_rules
from engine.sources.table import RawTable
from engine.sources.values import NAMED
from engine.sources.words import FIELDS, OTHERS
from engine.wording import listed

_TOLERATED_SHARE, _TOLERATED_ROWS = 0.05, 2
_QUOTED_FROM_ROWS = 3
"""A rarer value may be a patient's own, so no message holds it."""
_MOST_QUOTED = 12
_READ_SYSTEMS = ("ICD9", "ICD10", "ICD", "SNOMED", "OMOP", "Local code", NAMED)
_ICD_SHAPE = r"([A-Z]\d\d|\d{3})\.?\w{0,4}"
_MAPPING = "the mapping (DATA/mapping.toml, or --mapping FILE)"

DOUBTS = "CREATE TABLE doubts (subject_id TEXT, since TIMESTAMP, until TIMESTAMP, warning TEXT)"
WITH_SAID = "JOIN (SELECT reading_id, said FROM readings) USING (reading_id)"
"""SQL that adds what each coded field said. Rows carry only its id, since they are sorted many times."""


def too_many(unknown: int, known: int) -> bool:
    """Whether so many unknown rows could move a count by more than a few per cent."""
    return unknown > max(_TOLERATED_ROWS, _TOLERATED_SHARE * known)


def assumption_advice(assumption: str, meaning: str) -> str:
    return f'If {meaning}, put this line at the top of {_MAPPING}:\n\nassume = ["{assumption}"]'


def unknown_codes(database: Database, columns: StayColumns, rows: str, question: str) -> str:
    """The refusal for a query of the `field` and the `written` value that leave a question open, with the lines of
    mapping that would settle it."""
    counts = database.run(
        f"SELECT field, coalesce(written, ''), count(*) FROM ({rows}) GROUP BY ALL ORDER BY 3 DESC, 2"
    )
    field, commonest, _ = counts[0]
    named = columns.names.get(field)
    expression = getattr(columns, "setting" if field == "class" else field) or ""
    place = f"{named} in {columns.table.file}" if named else columns.table.origin(expression, commonest)
    lines: dict[str, dict[str, int]] = {}
    for rank, (field, value, count) in enumerate(counts):
        shown = value if not value or (count >= _QUOTED_FROM_ROWS and rank < _MOST_QUOTED) else OTHERS
        lines.setdefault(field, {})[shown] = lines.get(field, {}).get(shown, 0) + count
    spelled = {"": "empty or unknown", OTHERS: "rarer values"}
    values = [
        f"{spelled.get(value, f'“{value}”')} ({count:,})" for rows in lines.values() for value, count in rows.items()
    ]
    return (
        f"{place} does not say {question}. Not understood: {listed(values)}. Correct the records, or add these lines "
        f"to {_MAPPING} with a meaning for each “?”:\n\n{_as_toml(lines)}"
    )


def _as_toml(lines: Mapping[str, Mapping[str, int]]) -> str:
    return "\n\n".join(
        f"[codes.{field}]  # {FIELDS[field].choices} or unknown\n"
        + "\n".join(f'{json.dumps(value, ensure_ascii=False)} = "?"' for value in values)
        for field, values in lines.items()
    )


def mark_unclear(database: Database) -> None:
    """Give each stay the first doubt that is not over by its admission. One that may continue it reaches back to its
    discharge, and one whose start is unknown may begin at any time after that."""
    database.run("""
        UPDATE stays SET unclear_from = first.since, unclear = first.warning FROM (
            SELECT stay, min({'since': CASE WHEN since IS NULL THEN discharge_time + INTERVAL 1 SECOND
                                            WHEN since <= handed_over_by THEN least(since, discharge_time)
                                            ELSE since END, 'warning': warning}) AS first
            FROM stays JOIN doubts USING (subject_id)
            WHERE (since >= admit_time OR coalesce(doubts.until, since + INTERVAL 30 DAYS, 'infinity') > admit_time)
              AND coalesce(since, discharge_time) NOT NULL
            GROUP BY stay) AS doubted
        WHERE stays.stay = doubted.stay""")


def weigh_diagnoses(
    database: Database, extract: Extract, table: RawTable, given: str, in_stays: str
) -> tuple[list[Finding], dict[Unclear, str]]:
    """Count what the diagnoses leave unknown: stays that the export lacks, stays with a code that cannot be read, and
    stays with none. `given` are all their staged rows, and `in_stays` those kept as a stay's own. Return
    the findings, and any refusal for the tasks that read diagnoses."""
    stays, missing = database.count("stays"), 0
    if "visits" not in extract.assumed:
        database.run(f"""
            CREATE TABLE missing_stays AS
            SELECT orphan.subject_id, orphan.hadm_id, max(orphan.time) AS time FROM {given}
            WHERE orphan.hadm_id NOT IN (SELECT hadm_id FROM given_stays WHERE hadm_id NOT NULL) GROUP BY ALL;
            INSERT INTO doubts
            SELECT subject_id, NULL, time, 'a stay is missing from the records' FROM missing_stays""")
        missing = database.count("missing_stays")
    if too_many(missing, stays):
        raise DataError(
            f"{table.file} has diagnoses of {missing:,} stays that {extract.stays.table.file} lacks, beside its "
            f"{stays:,}, so readmissions and deaths would be missed. Export all the stays again, with the same ids in "
            f"both. {assumption_advice('visits', 'those are visits, or were left out on purpose')}"
        )
    if "other-diagnoses" not in extract.assumed:
        like_icd = f"system IN ('ICD9', 'ICD10') OR regexp_full_match(code, '{_ICD_SHAPE}')"
        among_icd = f"(SELECT avg(({like_icd})::INT) > 0.5 FROM {given})"
        database.run(f"""
            UPDATE stays SET codes_unclear = true WHERE discharge_time NOT NULL AND stay IN (
                SELECT stay FROM {given} WHERE unread OR system NOT IN {_READ_SYSTEMS} AND {among_icd})""")
    coded = f"stay IN (SELECT stay FROM {in_stays})"
    handed_over = "stay IN (SELECT stay - 1 FROM stays WHERE continues)"  # the codes come with the last part
    rules = [
        Rule(
            "Finished stay without diagnoses",
            "Kept. No negative label rests on it, and its predictions say that it is not yet coded.",
            f"discharge_time NOT NULL AND NOT {coded} AND NOT {handed_over}",
        ),
        Rule(
            "Stay with a diagnosis that cannot be read",
            "Kept. No negative label rests on it.",
            f"codes_unclear AND {coded}",
        ),
    ]
    uncoded, unclear = apply_rules(database, table.name, rules, "stays")
    findings = [
        uncoded,
        unclear,
        Finding(table.name, "Stay that only its diagnoses tell of", "No label rests on it.", missing, False),
    ]
    if not too_many(unclear.rows, stays):
        return findings, {}
    refusal = (
        f"In {table.file}, {unclear.rows:,} of {stays:,} stays have a diagnosis whose code is empty, misshapen or of "
        f"an unknown system. Correct those rows. {assumption_advice('other-diagnoses', 'they are of other conditions')}"
    )
    return findings, {"diagnoses": refusal}
