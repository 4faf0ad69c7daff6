"""The one pass over each table of events: tie rows to visits, time them, and mark the untidy ones.

The result is a compact Parquet file. Its codes are still spelled as in the source, to be cleaned once each.
"""

from dataclasses import dataclass

from engine.errors import DataError
from engine.schema import Finding
from engine.sources.database import Database
from engine.sources.layout import Feed, Rule
from engine.sources.values import literal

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
        "visit IS NULL AND hadm_id IS NOT NULL",
        True,
    ),
    Rule("No stay id, and outside every stay", "Set aside.", "visit IS NULL", True),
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
    """Build `places`, which gives a row's visit by its stay id or, under the id '', by its time."""
    database.run("""
        CREATE TABLE places AS
        SELECT stay_ids.subject_id AS patient, stay_ids.hadm_id AS stay, visit, discharge_time,
               '-infinity'::TIMESTAMP AS opens, 'infinity'::TIMESTAMP AS closes
        FROM stay_ids JOIN visits USING (visit)
        UNION ALL
        SELECT subject_id, '', visit, discharge_time,
               greatest(admit_time - INTERVAL 24 HOURS,
                        lag(discharge_time) OVER (PARTITION BY subject_id ORDER BY visit) + INTERVAL 1 MICROSECOND),
               coalesce(discharge_time, 'infinity')
        FROM visits;

        CREATE TABLE spellings (kind TEXT, system TEXT, code TEXT, unit TEXT, route TEXT, rows BIGINT)""")


def stage(database: Database, feed: Feed) -> Staged:
    """Scan a feed, and add the ways it spells its codes to `spellings`."""
    billed = feed.kind in ("diagnosis", "procedure")
    own = [Rule(rule.issue, rule.rule, f"own_{number}", rule.set_aside) for number, rule in enumerate(feed.rules)]
    rules = [*own, *_IDENTIFIED, *((*_PLACED, *_BILLED) if billed else (*_TIMED, *_PLACED, *_CHARTED))]
    rules += _MEASURED if feed.kind == "lab" else ()
    rules.sort(key=lambda rule: not rule.set_aside)
    file = literal(str(database.scratch / f"{feed.kind}.parquet"))
    with feed.table.reading():
        database.run(f"COPY ({_query(feed, rules, billed)}) TO {file} (COMPRESSION lz4)")
    rows = database.parquet(f"{feed.kind}.parquet")
    database.run(f"""
        CREATE OR REPLACE TABLE tally AS
        SELECT system, code, unit, route, marks, decimal_mark, count(*) AS rows FROM {rows} GROUP BY ALL""")
    if database.count("(SELECT DISTINCT decimal_mark FROM tally WHERE decimal_mark IS NOT NULL)") > 1:
        raise DataError(
            f"The results column of {feed.table.file} has both commas and points in its numbers, so 1.234 could "
            "mean two things. Save it with one decimal mark and no thousands separator."
        )
    kept = f"marks & {sum(1 << bit for bit, rule in enumerate(rules) if rule.set_aside)} = 0"
    database.run(f"""
        INSERT INTO spellings
        SELECT '{feed.kind}', system, code, unit, route, sum(rows) FROM tally WHERE {kept} GROUP BY ALL""")
    counts = [0] * len(rules)
    for marks, count in database.run("SELECT marks, sum(rows) FROM tally GROUP BY ALL"):
        for bit, rule in enumerate(rules):
            if marks >> bit & 1:
                counts[bit] += count
                if rule.set_aside:
                    break
    findings = [rule.finding(feed.table.name, count) for rule, count in zip(rules, counts, strict=True)]
    return Staged(feed, f"(FROM {rows} WHERE {kept})", findings)


def _query(feed: Feed, rules: list[Rule], billed: bool) -> str:
    own = "".join(f", {rule.condition} AS own_{number}" for number, rule in enumerate(feed.rules))
    marks = " | ".join(f"(({rule.condition}) IS TRUE)::INT * {1 << bit}" for bit, rule in enumerate(rules))
    known_time = (
        "CASE WHEN time::DATE > discharge_time::DATE THEN known_at(time, dated, NULL::TIMESTAMP) ELSE discharge_time END"
        if billed
        else "greatest(known_at(time, dated, discharge_time), stored)"
    )
    return f"""
        WITH given AS (
            SELECT {feed.subject_id} AS subject_id, {feed.hadm_id} AS hadm_id, {feed.system} AS system,
                   {feed.code} AS code, {feed.unit}::VARCHAR AS unit, {feed.route}::VARCHAR AS route,
                   ({feed.time})::TIMESTAMP AS time, {feed.dated} AS dated, ({feed.stored})::TIMESTAMP AS stored,
                   ({feed.value})::DOUBLE AS value, {feed.decimal_mark}::VARCHAR AS decimal_mark,
                   {feed.text}::VARCHAR AS text, ({feed.low})::DOUBLE AS low, ({feed.high})::DOUBLE AS high,
                   {feed.flag}::VARCHAR AS flag {own}
            FROM {feed.table.rows} {feed.clauses}
        ), placed AS (
            SELECT *, {known_time} AS known_time, (value < low OR value > high) IS TRUE AS outside,
                   CASE WHEN flag IS NULL THEN false WHEN flag = 'abnormal' THEN true
                        ELSE regexp_full_match(flag, '(?i) *({_ABNORMAL}) *') END AS flagged
            FROM given LEFT JOIN places
              ON subject_id = patient AND coalesce(hadm_id, '') = stay
             AND coalesce(time, '-infinity') BETWEEN opens AND closes
        )
        SELECT visit, system, code, coalesce(unit, '') AS unit, coalesce(route, '') AS route, known_time,
               try_cast(value AS FLOAT) AS value, decimal_mark,
               CASE WHEN value IS NULL AND trim(text) NOT IN ({_NO_RESULT}) THEN tidy(text) END AS text,
               try_cast(low AS FLOAT) AS low, try_cast(high AS FLOAT) AS high, flagged OR outside AS abnormal,
               {marks} AS marks
        FROM placed"""
