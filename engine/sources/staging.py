"""The one pass over each table of events: tie rows to stays, time them, and mark the untidy ones.

The result is a compact Parquet file. Its codes are still spelled as in the source, for `codebook.py` to clean.
"""

import re
from dataclasses import dataclass
from functools import partial

from engine.errors import DataError
from engine.schema import BILLED_KINDS, MEASURED, Finding, SourceTable
from engine.sources import billing, result_values
from engine.sources.cutoff import known
from engine.sources.database import Database, file_list
from engine.sources.layout import Feed, Rule, own_columns, own_rules
from engine.sources.values import literal
from engine.terminology import Terminology

_GIVEN = (
    *("subject_id", "hadm_id", "system", "code", "unit", "route", "time", "dated", "stored"),
    *("value", "decimal_mark", "text", "bound", "low", "high", "flag", "listed", "vouched"),
    "absent_stay",
)
_ABNORMAL = "abnormal|abn|a|aa|h|hh|l|ll|high|low|critical|1|true|yes|y"
_NO_RESULT = "'___', 'NULL', 'NA', 'NaN', 'nan', '\\N', ''"

_IDENTIFIED = (
    Rule("No patient id, or a blank row", "Set aside.", "subject_id IS NULL", True),
    Rule("No code or name", "Set aside.", "code IS NULL", True),
)
_TIMED = (
    Rule("No time, or a placeholder", "Set aside, since it may not have been known in time.", "time IS NULL", True),
)
_OUTSIDE = Rule(
    "Outside every stay, or from a visit or a problem list", "Kept as history, apart from any stay's own.", "outside"
)
_UNLINKED = Rule(
    "Stay unknown, set aside, or another patient's", "Set aside.", "hadm_id IS NOT NULL AND given_id IS NULL", True
)
_UNNAMED = Rule(
    "No stay id, during a stay or up to 24 hours before one",
    "Attached to the stay it falls in, or else to the next.",
    "hadm_id IS NULL AND NOT outside",
)
_PLACED = (
    _UNLINKED,
    Rule("From a visit of a patient who has no stay", "Set aside.", "stay IS NULL AND hadm_id IS NOT NULL", True),
    Rule("No stay id, and no time or no stay of that patient", "Set aside.", "stay IS NULL", True),
    _OUTSIDE,
    _UNNAMED,
)
_BILLED = (Rule("Code of a stay in progress", "Set aside until the discharge.", "taken_time IS NULL", True),)
_CHARTED = (
    Rule("Dated 300 days or more before its stay", "Set aside. Check its year.", "time < earliest", True),
    Rule("Date without a time", "Known at the end of that day, or at discharge if that is sooner.", "dated"),
    Rule(
        "Known only after discharge",
        "Kept, but hidden from predictions at that discharge.",
        "known_time > discharge_time AND NOT outside",
    ),
)
_REVISIONS = {
    -1: "p|prelim.*|partial",
    0: "f?|final( result)?|(auth.*)?verified.?|complete.?|resulted|x|cancel.*",
    2: "w|d|wrong.*|delet.*|.*in.error",
}
"""The statuses of a preliminary (-1), final (0) and withdrawn (2) result. Any other may be a correction (1)."""
_WITHDRAWN = Rule(
    "Result cancelled or withdrawn", "Set aside.", "revision = 2 OR regexp_full_match(stage, 'x|cancel.*')", True
)
_UNREAD_DIAGNOSIS = """code IS NULL OR system IN ('ICD9', 'ICD10', 'ICD') AND NOT vouched
                       AND NOT regexp_matches(code, '(?i)^\\W*(D?[A-Z]\\d[\\dA-Z]|\\d{3})')"""


@dataclass(frozen=True)
class Staged:
    feed: Feed
    rows: str
    """The rows that were kept, in a FROM clause."""
    findings: list[Finding]
    table: SourceTable
    given: str
    """All the rows, with those that were set aside, in a FROM clause."""

    @property
    def in_stays(self) -> str:
        return f"(FROM {self.rows} WHERE NOT outside)"


def prepare_staging(database: Database, edition: int) -> None:
    """Build the tables that tie an event to a stay. `spans` divides all of a patient's time among their stays, each
    from `opens` to `closes`. `places` finds an event's stay by its stay id or, under the id '', by its span. An event
    from `begins` to `ends` belongs to the stay; any other is history from `outside` it."""
    database.run(f"""
        {result_values.MACROS}
        {result_values.grade_macros(edition)};
        CREATE TABLE spans AS
        SELECT subject_id AS patient, stay, admit_time, discharge_time, admit_time - INTERVAL 24 HOURS AS begins, ends,
               coalesce(lag(ends) OVER in_order + INTERVAL 1 MICROSECOND, '0001-01-01') AS opens,
               CASE WHEN lead(stay) OVER in_order IS NULL THEN 'infinity' ELSE ends END AS closes
        FROM (  -- a stand-in for a discharge leaves the next stay its day before admission
            SELECT *, CASE WHEN discharge_missing THEN greatest(admit_time, discharge_time - INTERVAL 24 HOURS)
                           ELSE coalesce(discharge_time, 'infinity') END AS ends
            FROM stays)
        WINDOW in_order AS (PARTITION BY subject_id ORDER BY stay);

        CREATE TABLE places AS
        SELECT stay_ids.subject_id AS patient, stay_ids.hadm_id AS given_id, stay, discharge_time,
               admit_time - INTERVAL 300 DAYS AS earliest, NULL::TIMESTAMP AS not_before,
               '-infinity'::TIMESTAMP AS opens, 'infinity'::TIMESTAMP AS closes, opens AS begins, closes AS ends
        FROM stay_ids JOIN stays USING (stay)
        UNION ALL BY NAME
        SELECT * EXCLUDE (admit_time), '' AS given_id FROM spans;

        CREATE TABLE spellings (
            kind TEXT, system TEXT, code TEXT, unit TEXT, route TEXT, outside BOOLEAN, rows BIGINT)""")


def stage_feeds(database: Database, feeds: list[Feed], terminology: Terminology) -> list[Staged]:
    """Stage every feed, and return one `Staged` for each kind. Where several tables feed a kind, later findings
    name the first."""
    staged = database.together([partial(_stage, feed, f"feed_{at}", terminology) for at, feed in enumerate(feeds)])
    kinds = {feed.kind: [part for part in staged if part.feed.kind == feed.kind] for feed in feeds}
    return [
        Staged(
            parts[0].feed,
            f"({' UNION ALL BY NAME '.join(part.rows for part in parts)})",
            [finding for part in parts for finding in part.findings],
            SourceTable(
                parts[0].table.name, sum(part.table.rows for part in parts), sum(part.table.unlinked for part in parts)
            ),
            f"({' UNION ALL BY NAME '.join(f'FROM {part.given}' for part in parts)})",
        )
        for parts in kinds.values()
    ]


def _stage(feed: Feed, name: str, terminology: Terminology, database: Database) -> Staged:
    """Scan a feed, and add the ways it spells its codes to `spellings`."""
    rules = [*own_rules(feed.rules), *([_WITHDRAWN] if feed.status else []), *_IDENTIFIED]
    rules += (*_PLACED, *_BILLED) if _is_billed(feed) else (*_TIMED, *_PLACED, *_CHARTED)
    rules += billing.RULES if feed.kind in BILLED_KINDS else ()
    rules += result_values.RULES if feed.kind in MEASURED else ()
    rules.sort(key=lambda rule: rule.set_aside)
    marked = {rule: f"(marks & {1 << bit} > 0)" for bit, rule in enumerate(rules)}
    rows = given = _write_scratch_file(database, feed, name, rules)
    counts = f"{name}_tally"
    database.run(f"""
        CREATE TABLE {counts} AS
        SELECT system, code, unit, route, marks, decimal_mark, count(*) AS rows FROM {rows} GROUP BY ALL""")
    if database.count(f"(SELECT DISTINCT decimal_mark FROM {counts} WHERE decimal_mark IS NOT NULL)") > 1:
        ((value,),) = database.run(f"""
            SELECT text FROM (SELECT {feed.text} AS text, {feed.decimal_mark} AS mark
                              FROM {feed.rows or feed.table.rows})
            WHERE mark = (SELECT decimal_mark FROM {counts} WHERE decimal_mark NOT NULL
                          GROUP BY ALL ORDER BY sum(rows), 1 LIMIT 1) LIMIT 1""")
        raise DataError(
            f"{feed.table.origin(feed.decimal_mark, value or '')} has the rarer of two decimal marks. With both commas "
            "and points in the results, 1.234 could mean two things. Use one mark and no thousands separator."
        )
    tally = database.run(f"SELECT marks, sum(rows) FROM {counts} GROUP BY ALL")
    matches = {rule: sum(count for marks, count in tally if marks >> bit & 1) for bit, rule in enumerate(rules)}
    is_kept = f"marks < {1 << sum(not rule.set_aside for rule in rules)}"
    placed = f"{marked[_OUTSIDE]} AS outside, {marked[_UNNAMED]} AS unnamed"
    rows, counts = (f"(SELECT *, {placed} FROM {part} WHERE {is_kept})" for part in (rows, counts))
    findings = [rule.finding(feed.table.name, count) for rule, count in matches.items()]
    if feed.status:
        rows, replaced = _latest_revisions(database, given, rows, f"{name}_revisions")
        findings.append(Finding(feed.table.name, "Result that a later one replaces", "Set aside.", replaced, True))
    if matches.get(billing.OTHER_VERSION):
        billing.check_versions(database, feed.table.file, counts, marked[billing.OTHER_VERSION])
    if matches.get(result_values.PAIR) and (feed.kind, terminology) != ("lab", "source"):
        rows = result_values.split_pairs(rows, marked[result_values.PAIR], with_values=True)
        counts = result_values.split_pairs(counts, marked[result_values.PAIR], with_values=False)
    database.run(f"""
        INSERT INTO spellings
        SELECT '{feed.kind}', system, code, unit, route, outside, sum(rows) FROM {counts} GROUP BY ALL""")
    table = SourceTable(feed.table.name, sum(count for _, count in tally), matches[_UNLINKED])
    return Staged(feed, rows, findings, table, given)


def _latest_revisions(database: Database, given: str, rows: str, name: str) -> tuple[str, int]:
    """Return `rows` without the results that were corrected, withdrawn or made final since, and the number of those."""
    key, order = "stay, code, taken_time", "(greatest(revision, 0) > 0, revision >= 0, known_time, revision)"
    database.run(f"""
        CREATE TABLE {name} AS
        SELECT {key}, max({order}) AS latest
        FROM {given} SEMI JOIN (SELECT DISTINCT {key} FROM {given} WHERE revision <> 0) USING ({key}) GROUP BY ALL""")
    if not database.count(name):
        return rows, 0
    joined = f"{rows} LEFT JOIN {name} USING ({key})"
    replaced = database.count(f"{joined} WHERE latest NOT NULL AND {order} <> latest")
    return f"(SELECT * EXCLUDE (latest) FROM {joined} WHERE latest IS NULL OR {order} = latest)", replaced


def _is_billed(feed: Feed) -> bool:
    return feed.kind in BILLED_KINDS and not feed.charted


def _rule_bitmask(rules: list[Rule]) -> str:
    """SQL for a bit mask of the rules that apply. A row that is set aside has only its first reason."""
    bits = [(rule, f"WHEN {rule.condition} THEN {1 << bit}") for bit, rule in enumerate(rules)]
    reasons = " ".join(case for rule, case in bits if rule.set_aside)
    notes = " | ".join(f"CASE {case} ELSE 0 END" for rule, case in bits if not rule.set_aside)
    return f"CASE {reasons} ELSE {notes} END"


def _timed_events(feed: Feed) -> str:
    """Return SQL for the feed's rows, each with its stay, `taken_time` and `known_time`. The time rule compares
    `known_time` with the prediction time. The macro `meant` (period.py) turns placeholder dates into null, and
    `known_at` (times.py) moves a bare date to the end of its day, or to that day's discharge."""
    given = ", ".join(f"{getattr(feed, name)} AS {name}" for name in _GIVEN)
    if feed.status:
        stage = f"coalesce(lower(trim({feed.status})), '')"
        revisions = " ".join(f"WHEN regexp_full_match({stage}, '{words}') THEN {n}" for n, words in _REVISIONS.items())
        given += f", {stage} AS stage, CASE {revisions} ELSE 1 END::TINYINT AS revision"
    rows = f"""(SELECT * REPLACE (meant(time) AS time, meant(stored) AS stored)
                FROM (SELECT {given} {own_columns(feed.rules)} FROM {feed.rows or feed.table.rows}))"""
    taken = "known_at(time, dated, discharge_time)"
    if feed.kind in MEASURED:
        rows = f"({result_values.read_results(rows, feed)})"
    else:
        rows = f"(SELECT *, false AS plain FROM {rows})"
    if feed.kind in BILLED_KINDS:
        rows = f"({billing.read_codes(rows, feed.kind)})"
    if _is_billed(feed):
        late = "time::DATE > discharge_time::DATE"
        taken = f"CASE WHEN {late} OR outside AND hadm_id IS NULL THEN {taken} ELSE discharge_time END"
    return f"""
        SELECT *, greatest(taken_time, stored, not_before) AS known_time FROM (
            SELECT *, listed AND hadm_id IS NULL OR coalesce(time, '-infinity') NOT BETWEEN begins AND ends AS outside,
                   {taken} AS taken_time,
                   CASE WHEN bound = 1 THEN value >= high WHEN bound = -1 THEN value <= low
                        ELSE value < low OR value > high END IS true AS out_of_range,
                   CASE WHEN flag IS NULL THEN false WHEN flag = 'abnormal' THEN true
                        ELSE regexp_full_match(flag, '(?i) *({_ABNORMAL}) *') END AS flagged
            FROM {rows} LEFT JOIN places
              ON subject_id = patient AND coalesce(hadm_id, '') = given_id
             AND coalesce(time, '-infinity') BETWEEN opens AND closes)"""


def _write_scratch_file(database: Database, feed: Feed, stem: str, rules: list[Rule]) -> str:
    """Write the scratch file, and return it as a FROM clause."""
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
    fixed = [name for name in optional if re.fullmatch(r"NULL(::\w+)?|'(?!ICD)\w+'", getattr(feed, name))]
    fixed = [name for name in fixed if name != "value" or feed.kind not in MEASURED]
    written = "".join(f", {sql} AS {name}" for name, sql in optional.items() if name not in fixed)
    if feed.status:
        written += ", revision"
    if feed.kind == "diagnosis":
        doubtful = [rule.condition for rule in rules if rule.doubt]
        written += f""", ({" OR ".join([_UNREAD_DIAGNOSIS, *doubtful])}) IS true AS unread,
            CASE WHEN coalesce(absent_stay, CASE WHEN given_id IS NULL THEN hadm_id END) NOT NULL
                 THEN struct_pack(subject_id, hadm_id := coalesce(absent_stay, hadm_id), time) END AS orphan"""
    restored = "".join(f", {optional[name].replace(name, getattr(feed, name))} AS {name}" for name in fixed)
    query = f"""
        SELECT stay, code, known_time, flagged, flagged OR out_of_range AS abnormal, {_rule_bitmask(rules)} AS marks,
               nullif(taken_time, known_time) AS taken_time, coalesce(bound, 0)::TINYINT AS bound,
               CASE WHEN NOT plain AND text NOT IN ({_NO_RESULT})
                    THEN CASE WHEN text LIKE ' %' OR text LIKE '% ' OR text LIKE '%  %' THEN tidy(text) ELSE text END
               END AS text {written}
        FROM ({_timed_events(feed)})
        WHERE {known("known_time", _is_billed(feed))}"""
    file = database.scratch / f"{stem}.parquet"
    with feed.table.reading():
        database.run(
            f"COPY ({query}) TO {literal(str(file))} (COMPRESSION lz4, ROW_GROUP_SIZE 250000, WRITE_BLOOM_FILTER false)"
        )
    return f"""(SELECT * REPLACE (coalesce(taken_time, known_time) AS taken_time) {restored}
                FROM read_parquet({file_list([file])}))"""
