"""The one pass over each table of events: tie rows to stays, time them, and mark the untidy ones.

The result is a compact Parquet file. Its codes are still spelled as in the source, to be cleaned once each.
"""

import re
from dataclasses import dataclass

from engine.errors import DataError
from engine.schema import Finding
from engine.sources.database import Database, file_list
from engine.sources.layout import Feed, Rule, own_columns, own_rules
from engine.sources.values import literal

_BILLED_KINDS = ("diagnosis", "procedure")
_GIVEN = (
    *("subject_id", "hadm_id", "system", "code", "unit", "route", "time", "dated", "stored"),
    *("value", "decimal_mark", "text", "low", "high", "flag"),
)
_ABNORMAL = "abnormal|abn|a|aa|h|hh|l|ll|high|low|critical|1|true|yes|y"
_NO_RESULT = "'___', 'NULL', 'NA', 'NaN', 'nan', '\\N', ''"

_IDENTIFIED = (
    Rule("No patient id, or a blank row", "Set aside.", "subject_id IS NULL", True),
    Rule("No code or name", "Set aside.", "code IS NULL", True),
)
_TIMED = (Rule("No time", "Set aside, since it may not have been known in time.", "time IS NULL", True),)
_PLACED = (
    Rule(
        "Stay unknown, set aside, or another patient's",
        "Set aside.",
        "stay IS NULL AND hadm_id IS NOT NULL",
        True,
    ),
    Rule("No stay id, and outside every stay", "Set aside.", "stay IS NULL", True),
    Rule(
        "No stay id, during a stay or up to 24 hours before one",
        "Attached to the stay it falls in, or else to the next.",
        "hadm_id IS NULL",
    ),
)
_BILLED = (Rule("Code of a stay in progress", "Set aside until the discharge.", "discharge_time IS NULL", True),)
_CHARTED = (
    Rule("Date without a time", "Known at the end of that day, or at discharge if that is sooner.", "dated"),
    Rule(
        "Known only after discharge",
        "Kept, but hidden from predictions at that discharge.",
        "known_time > discharge_time",
    ),
)
_MEASURED = (
    Rule(
        "Placeholder or infinite result, such as 999999",
        "Set aside.",
        "abs(value) >= 999999 AND (abs(value) IN (999999, 9999999, 99999999, 999999999) OR abs(value) > 1e15)",
        True,
    ),
    Rule("Result is not a number", "Kept, with its text if it has any.", "value IS NULL"),
    Rule("Outside its reference range but not flagged", "Marked abnormal.", "outside AND NOT flagged"),
)


@dataclass(frozen=True)
class Staged:
    feed: Feed
    rows: str
    """The rows that were kept, in a FROM clause."""
    findings: list[Finding]


def prepare_staging(database: Database) -> None:
    """Build `places`, which gives a row's stay by its stay id or, under the id '', by its time."""
    database.run("""
        CREATE TABLE places AS
        SELECT stay_ids.subject_id AS patient, stay_ids.hadm_id AS given_id, stay, discharge_time,
               '-infinity'::TIMESTAMP AS opens, 'infinity'::TIMESTAMP AS closes
        FROM stay_ids JOIN stays USING (stay)
        UNION ALL
        SELECT subject_id, '', stay, discharge_time,
               greatest(admit_time - INTERVAL 24 HOURS,
                        lag(discharge_time) OVER (PARTITION BY subject_id ORDER BY stay) + INTERVAL 1 MICROSECOND),
               coalesce(discharge_time, 'infinity')
        FROM stays;

        CREATE TABLE spellings (kind TEXT, system TEXT, code TEXT, unit TEXT, route TEXT, rows BIGINT)""")


def stage(feed: Feed, database: Database) -> Staged:
    """Scan a feed, and add the ways it spells its codes to `spellings`."""
    rules = [*own_rules(feed.rules), *_IDENTIFIED]
    rules += (*_PLACED, *_BILLED) if feed.kind in _BILLED_KINDS else (*_TIMED, *_PLACED, *_CHARTED)
    rules += _MEASURED if feed.kind == "lab" else ()
    rules.sort(key=lambda rule: rule.set_aside)
    rows, counts = _scan(database, feed, rules), f"{feed.kind}_tally"
    database.run(f"""
        CREATE TABLE {counts} AS
        SELECT system, code, unit, route, marks, decimal_mark, count(*) AS rows FROM {rows} GROUP BY ALL""")
    if database.count(f"(SELECT DISTINCT decimal_mark FROM {counts} WHERE decimal_mark IS NOT NULL)") > 1:
        raise DataError(
            f"The results column of {feed.table.file} has both commas and points in its numbers, so 1.234 could "
            "mean two things. Save it with one decimal mark and no thousands separator."
        )
    kept = f"marks < {1 << sum(not rule.set_aside for rule in rules)}"
    database.run(f"""
        INSERT INTO spellings
        SELECT '{feed.kind}', system, code, unit, route, sum(rows) FROM {counts} WHERE {kept} GROUP BY ALL""")
    tally = database.run(f"SELECT marks, sum(rows) FROM {counts} GROUP BY ALL")
    findings = [
        rule.finding(feed.table.name, sum(count for marks, count in tally if marks >> bit & 1))
        for bit, rule in enumerate(rules)
    ]
    return Staged(feed, f"(FROM {rows} WHERE {kept})", findings)


def _marks(rules: list[Rule]) -> str:
    """A bit for each rule that applies. A row that is set aside is marked only with the first reason."""
    bits = [(rule, f"WHEN {rule.condition} THEN {1 << bit}") for bit, rule in enumerate(rules)]
    reasons = " ".join(case for rule, case in bits if rule.set_aside)
    notes = " | ".join(f"CASE {case} ELSE 0 END" for rule, case in bits if not rule.set_aside)
    return f"CASE {reasons} ELSE {notes} END"


def _scan(database: Database, feed: Feed, rules: list[Rule]) -> str:
    """Write the scratch file, and return it as a FROM clause."""
    known_time = "greatest(known_at(time, dated, discharge_time), stored)"
    taken_time = "known_at(time, dated, discharge_time)"
    if feed.kind in _BILLED_KINDS:
        taken_time = "known_time"
        late = "time::DATE > discharge_time::DATE"
        known_time = f"CASE WHEN {late} THEN known_at(time, dated, NULL::TIMESTAMP) ELSE discharge_time END"
    optional = {
        "unit": "coalesce(unit::VARCHAR, '')",
        "route": "coalesce(route::VARCHAR, '')",
        "value": "try_cast(value AS FLOAT)",
        "low": "CASE WHEN abs(low) < 1e15 THEN low::FLOAT END",
        "high": "CASE WHEN abs(high) < 1e15 THEN high::FLOAT END",
        "decimal_mark": "decimal_mark::VARCHAR",
        "system": "system",
    }
    # Writing is a large part of the cost, so a column that is the same on every row is put back on reading.
    fixed = [name for name in optional if re.fullmatch(r"NULL(::\w+)?|'\w+'", getattr(feed, name))]
    written = "".join(f", {sql} AS {name}" for name, sql in optional.items() if name not in fixed)
    restored = "".join(f", {optional[name].replace(name, getattr(feed, name))} AS {name}" for name in fixed)
    given = ", ".join(f"{getattr(feed, name)} AS {name}" for name in _GIVEN)
    query = f"""
        WITH given AS (
            SELECT {given} {own_columns(feed.rules)} FROM {feed.rows or feed.table.rows}
        ), placed AS (
            SELECT *, {known_time} AS known_time, (value < low OR value > high) IS TRUE AS outside,
                   CASE WHEN flag IS NULL THEN false WHEN flag = 'abnormal' THEN true
                        ELSE regexp_full_match(flag, '(?i) *({_ABNORMAL}) *') END AS flagged
            FROM given LEFT JOIN places
              ON subject_id = patient AND coalesce(hadm_id, '') = given_id
             AND coalesce(time, '-infinity') BETWEEN opens AND closes
        )
        SELECT stay, code, known_time, flagged OR outside AS abnormal, {_marks(rules)} AS marks,
               {taken_time} AS taken_time, 0::TINYINT AS bound,
               CASE WHEN value IS NULL AND text NOT IN ({_NO_RESULT})
                    THEN CASE WHEN text LIKE ' %' OR text LIKE '% ' OR text LIKE '%  %' THEN tidy(text) ELSE text END
               END AS text {written}
        FROM placed"""
    file = database.scratch / f"{feed.kind}.parquet"
    with feed.table.reading():
        database.run(
            f"COPY ({query}) TO {literal(str(file))} (COMPRESSION lz4, ROW_GROUP_SIZE 250000, WRITE_BLOOM_FILTER false)"
        )
    return f"(SELECT * {restored} FROM read_parquet({file_list([file])}))"
