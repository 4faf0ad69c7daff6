"""Cleaning stays into stays. Every rule uses only what was known by the time it takes effect."""

import pandas as pd

from engine.errors import DataError
from engine.limits import MAX_STAYS_PER_PATIENT
from engine.schema import STAYS, Finding
from engine.sources.database import Database
from engine.sources.layout import Rule, StayColumns, own_columns, own_rules

_CATEGORIES = ("admission_type", "admission_source", "destination", "race", "insurance", "language")
_UNKNOWN = r"\?|unk|null|na|n/a|\\n|unknown(/not specified)?|not mapped|.*not available.*|no matching concept"
_UNPLANNED = "emer|urgent|observation|trauma|unplanned|non.?elective|acute"

_ROW_RULES = (
    Rule("No patient or stay id, or a blank row", "Set aside.", "subject_id IS NULL OR hadm_id IS NULL", True),
    Rule("No admission time", "Set aside.", "admit_time IS NULL", True),
    Rule("Discharge before admission", "Set aside, with its events.", "discharge_time < admit_time", True),
    Rule("Duplicate row", "One copy is kept.", "copy > 1", True),
    Rule("Death time on a stay marked as survived", "The mark decides.", "NOT died AND death_time IS NOT NULL"),
    Rule("Death before admission", "The death is timed at the admission.", "died AND death_time < admit_time"),
    Rule("Age over 89, such as the 300 of a shifted birth date", "Shown as 90, for 90 and over.", "age > 89"),
    Rule("Age missing or negative", "Kept, with the age unknown.", "age IS NULL OR age < 0"),
)
_STAY_RULES = (
    Rule("Stay after a death in hospital", "Set aside, with its events.", "after_death", True),
    Rule("Stay in progress", "Kept, without discharge codes or an outcome.", "discharge_time IS NULL"),
    Rule("Stay of no length", "Kept.", "discharge_time = admit_time"),
    Rule("Death without a time", "Kept; the discharge ends the stay.", "died AND death_time IS NULL"),
    Rule("Newborn or infant", "Kept as history; tasks use adults only.", "age = 0"),
    Rule("Child aged 1 to 15", "Kept as history; tasks use adults only.", "age BETWEEN 1 AND 15"),
)
_MERGE_RULES = (
    Rule(
        "Stay begins during one with no discharge time",
        "Merged into that stay, which is still in progress.",
        "ended_before = 'infinity'",
    ),
    Rule(
        "Overlapping or nested stay",
        "Merged into the stay that began first, which keeps its id and ends when both have.",
        "NOT begins AND ended_before < 'infinity'",
    ),
)


def clean_stays(database: Database, columns: StayColumns) -> tuple[pd.DataFrame, list[Finding]]:
    """The stays. Also leaves the tables `stays` and `stay_ids` (every id that leads to a stay) in the database."""
    table = columns.table
    with table.reading():
        _load(database, columns)
    findings = _apply(database, table.name, [*own_rules(columns.rules), *_ROW_RULES], "stay_rows")
    _order(database)
    findings += _apply(database, table.name, list(_MERGE_RULES), "ordered_stays")
    _merge(database)
    findings += _apply(database, table.name, list(_STAY_RULES), "merged_stays")
    database.run("""
        CREATE TABLE stays AS
        SELECT (row_number() OVER (ORDER BY subject_id, admit_time) - 1)::INT AS stay, *,
               max(coalesce(death_time, discharge_time)) FILTER (died) OVER (PARTITION BY subject_id) AS patient_death,
               NULL::TIMESTAMP AS deaths_known_until,
               (admit_time <= lag(discharge_time) OVER (PARTITION BY subject_id ORDER BY admit_time) + INTERVAL 2 HOURS)
                   IS true AS continues
        FROM merged_stays;
        CREATE TABLE stay_ids AS
        SELECT DISTINCT subject_id, ordered_stays.hadm_id, stay
        FROM ordered_stays JOIN stays USING (subject_id, episode)""")
    _check(database, columns, findings)
    stays = database.connection.sql(f"SELECT {', '.join(STAYS.names)} FROM stays ORDER BY stay").to_arrow_table()
    return stays.cast(STAYS).to_pandas().astype({"unplanned": "boolean"}), findings


def _load(database: Database, columns: StayColumns) -> None:
    categories = ", ".join(f"lower(tidy({getattr(columns, name)}::VARCHAR)) AS {name}" for name in _CATEGORIES)
    known = ", ".join(
        f"CASE WHEN NOT regexp_full_match({name}, $unknown) THEN {name} END AS {name}" for name in _CATEGORIES
    )
    database.run(
        f"""
        CREATE TABLE stay_rows AS
        WITH given AS MATERIALIZED (
            SELECT bounded({columns.subject_id}, $place) AS subject_id, bounded({columns.hadm_id}, $place) AS hadm_id,
                   {columns.admit_time} AS admit_time, {columns.admit_dated} AS admit_dated,
                   {columns.discharge_time} AS discharge_time,
                   ({columns.died})::BOOLEAN AS died, ({columns.death_time})::TIMESTAMP AS death_time,
                   ({columns.patient_death})::TIMESTAMP AS patient_death,
                   floor(({columns.age})::DOUBLE) AS age, lower(tidy({columns.sex}::VARCHAR)) AS sex,
                   {columns.source_split}::VARCHAR AS source_split, {categories} {own_columns(columns.rules)}
            FROM {columns.rows}
        ), worded AS (
            SELECT * REPLACE ({known}), coalesce(discharge_time, 'infinity') AS until FROM given
        ), ended AS (
            SELECT * REPLACE (coalesce(
                died,
                death_time IS NOT NULL
                OR regexp_matches(destination, '^(died|dead|death|deceased|expired|patient died)')
                OR CASE WHEN NOT is_midnight(patient_death) THEN patient_death BETWEEN admit_time AND until
                        ELSE destination IS NULL AND patient_death BETWEEN admit_time::DATE AND until END,
                false) AS died)
            FROM worded
        ), cleaned AS (
            SELECT * EXCLUDE (admit_dated, patient_death, until) REPLACE (
                known_at(admit_time, admit_dated, discharge_time) AS admit_time,
                CASE WHEN died AND patient_death BETWEEN admit_time::DATE AND until + INTERVAL 1 DAY
                     THEN known_at(patient_death, is_midnight(patient_death), discharge_time)
                     ELSE death_time END AS death_time,
                CASE WHEN sex IN ('f', 'female', 'woman') THEN 'F' WHEN sex IN ('m', 'male', 'man') THEN 'M' END AS sex)
            FROM ended
        )
        SELECT *, row_number() OVER (PARTITION BY cleaned) AS copy FROM cleaned""",
        {"unknown": _UNKNOWN, "place": f"An id column of {columns.table.file}"},
    )


def _apply(database: Database, table: str, rules: list[Rule], rows: str) -> list[Finding]:
    """Count each rule in turn, so that a row which is set aside is counted once."""
    findings = []
    for rule in rules:
        findings.append(rule.finding(table, database.count(f"{rows} WHERE {rule.condition}")))
        if rule.set_aside and findings[-1].rows:
            database.run(f"DELETE FROM {rows} WHERE {rule.condition}")
    return findings


def _order(database: Database) -> None:
    """Number each patient's episodes: runs of stays in which each begins before those so far have ended."""
    database.run("""
        CREATE TABLE ordered_stays AS
        WITH placed AS (
            SELECT *, row_number() OVER in_order AS position,
                   max(coalesce(discharge_time, 'infinity'))
                       OVER (in_order ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS ended_before,
                   coalesce(admit_time > lag(admit_time) OVER in_order
                            AND (admit_time > ended_before
                                 OR admit_time = ended_before AND hadm_id <> lag(hadm_id) OVER in_order),
                            true) AS begins
            FROM stay_rows
            WINDOW in_order AS (PARTITION BY subject_id ORDER BY admit_time, hadm_id, age, sex, admission_type,
                                admission_source, race, insurance, language, discharge_time)
        )
        SELECT *, sum(begins::INT) OVER (PARTITION BY subject_id ORDER BY position) AS episode FROM placed""")


def _merge(database: Database) -> None:
    database.run(
        """
        CREATE TABLE merged_stays AS
        WITH endings AS (
            SELECT subject_id, episode, bool_or(died) AS died, min(death_time) FILTER (died) AS death_time,
                   max((coalesce(discharge_time, 'infinity'), died, destination)) AS last
            FROM ordered_stays GROUP BY ALL
        )
        SELECT subject_id, episode, hadm_id, admit_time, nullif(last[1], 'infinity') AS discharge_time, endings.died,
               CASE WHEN endings.death_time < admit_time THEN admit_time ELSE endings.death_time END AS death_time,
               CASE WHEN age >= 0 THEN least(age, 90) END AS age,
               coalesce(regexp_matches(admission_type, $unplanned), false) AS unplanned,
               NULL AS site, false AS discharge_missing,
               sex, admission_type, admission_source, CASE WHEN isfinite(last[1]) THEN last[3] END AS destination,
               race, insurance, language, source_split,
               episode > min(episode) FILTER (endings.died) OVER (PARTITION BY subject_id) AS after_death
        FROM ordered_stays JOIN endings USING (subject_id, episode)
        WHERE begins""",
        {"unplanned": _UNPLANNED},
    )


def _check(database: Database, columns: StayColumns, findings: list[Finding]) -> None:
    file = columns.table.file
    if not database.count("stays"):
        causes = "; ".join(f"{f.issue.lower()}: {f.rows:,}" for f in findings if f.set_aside and f.rows)
        raise DataError(f"{file} has no usable stay ({causes or 'it has no rows'}). Check the export.")
    if database.count(f"(SELECT 1 FROM stays GROUP BY subject_id HAVING count(*) > {MAX_STAYS_PER_PATIENT})"):
        raise DataError(
            f"A patient in {file} has more than the limit of {MAX_STAYS_PER_PATIENT:,} stays. "
            "Look for a placeholder id that many patients share."
        )
    if reused := database.count("(SELECT 1 FROM stay_ids GROUP BY subject_id, hadm_id HAVING count(*) > 1)"):
        raise DataError(
            f"{file} gives one id to separate stays of the same patient ({reused:,} such ids), so their events "
            "cannot be told apart. Give each stay its own id."
        )
