"""From a source's rows to stays that never overlap, each with how it ended."""

from dataclasses import dataclass
from datetime import datetime

import pandas as pd
import pyarrow as pa

from engine.errors import DataError
from engine.limits import MAX_STAYS_PER_PATIENT
from engine.schema import STAYS, Dates, Finding
from engine.sources.cutoff import Cutoff, cut_stays
from engine.sources.database import Database
from engine.sources.deaths import ENDING_RULES, end_stays, known_until, load_deaths
from engine.sources.layout import Extract, Rule, Visits, apply_rules, own_rules
from engine.sources.period import Period
from engine.sources.stay_rows import OVERLONG, ROW_RULES, close_rows, load_rows, period_of, short_visits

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
_AFTER_DEATH = Rule("Stay after a death in hospital", "Set aside, with its events.", "after_death", True)
_STAY_RULES = (
    Rule("Stay in progress", "Kept, without discharge codes or an outcome.", "discharge_time IS NULL"),
    Rule(
        "Discharge missing from an old stay, or a year or more after the admission",
        "Kept as history and as a readmission, with no label of its own.",
        "discharge_missing",
    ),
    Rule("Stay of no length", "Kept.", "discharge_time = admit_time"),
    Rule("Hand-over from the stay before", "Kept as a stay, which is no readmission.", "continues"),
    Rule(
        "Admission type missing or not understood",
        "Whether it was planned is unknown. Write emergency, urgent or elective, or map its values.",
        "unplanned IS NULL",
    ),
    Rule("Newborn or infant", "Kept as history; tasks use adults only.", "age = 0"),
    Rule("Child aged 1 to 15", "Kept as history; tasks use adults only.", "age BETWEEN 1 AND 15"),
)


@dataclass(frozen=True)
class Cleaned:
    stays: pd.DataFrame
    findings: list[Finding]
    dates: Dates
    end: datetime
    """When the stays end, without stray dates."""
    visits: list[Visits]


def clean_stays(database: Database, extract: Extract, cutoff: Cutoff | None = None) -> Cleaned:
    """Also leaves the tables `stays` and `stay_ids` (every id that leads to a stay) in the database."""
    table = extract.stays.table
    seeming = load_rows(database, extract.stays)
    dates: Dates = "absent" if "dates" in extract.lacks else seeming
    findings = cut_stays(database, cutoff, dates, table.name)
    findings += apply_rules(database, table.name, own_rules(extract.stays.rules), "stay_rows")
    visits = short_visits(database, extract.stays)
    findings += apply_rules(database, table.name, ROW_RULES, "stay_rows")
    if not database.count("stay_rows"):
        causes = "; ".join(f"{f.issue.lower()}: {f.rows:,}" for f in findings if f.set_aside and f.rows)
        raise DataError(f"{table.file} has no usable stay ({causes or 'it has no rows'}). Check the export.")
    period = period_of(database)
    findings += apply_rules(database, table.name, _stray_rules(dates, period), "stay_rows")
    close_rows(database, dates, period)
    findings += load_deaths(database, extract.deaths, cut=cutoff is not None)
    _order(database)
    findings += apply_rules(database, table.name, _MERGE_RULES, "ordered_stays")
    _merge(database)
    end_stays(database)
    findings += apply_rules(database, table.name, [_AFTER_DEATH, *ENDING_RULES], "ended_stays")
    _number(database)
    findings += apply_rules(database, table.name, _STAY_RULES, "stays")
    _check(database, table.file)

    kept = pa.schema([*STAYS, ("doubted", pa.bool_())])
    rows = database.connection.sql(f"SELECT {', '.join(kept.names)} FROM stays ORDER BY stay").to_arrow_table()
    stays = rows.cast(kept).to_pandas().astype({"unplanned": "boolean"})
    stays["deaths_known_until"] = known_until(stays, dates, period.end, extract.death_follow_up_days)
    return Cleaned(stays.drop(columns="doubted"), findings, dates, period.end, visits)


def _stray_rules(dates: Dates, period: Period) -> list[Rule]:
    """Shifted dates have no period in common."""
    real = dates == "real"
    return [
        Rule(
            "Admission a year or more before the death that ended it, with other stays between",
            "Set aside, with its events. Check its year.",
            f"{OVERLONG} AND (died OR means_death(destination)) AND death_time IS NULL AND EXISTS ("
            "FROM stay_rows AS other WHERE other.subject_id = stay_rows.subject_id "
            "AND other.admit_time BETWEEN stay_rows.admit_time + INTERVAL 30 DAYS AND stay_rows.discharge_time)",
            True,
        ),
        Rule(
            "Admission a year or more before its discharge, and before all others",
            "Set aside, with its events. Check its year.",
            f"{real} AND {OVERLONG} AND admit_time < '{period.start}'::TIMESTAMP - INTERVAL 30 DAYS "
            f"AND discharge_time <= '{period.end}'::TIMESTAMP + INTERVAL 30 DAYS",
            True,
        ),
        Rule(
            "Stay dated long after all others",
            "It does not move the end of follow-up. If it is right, set --data-end.",
            f"{real} AND {OVERLONG} IS NOT true AND greatest(admit_time, discharge_time) > '{period.end}'",
        ),
    ]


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
    database.run("""
        CREATE TABLE merged_stays AS
        WITH endings AS (
            SELECT subject_id, episode, bool_or(died) AS marked, min(death_time) FILTER (died) AS own_death,
                   max((coalesce(discharge_time, 'infinity'), NOT discharge_missing,
                        died IS true OR means_death(destination), destination, to_hospital)) AS last
            FROM ordered_stays GROUP BY ALL
        )
        SELECT subject_id, episode, hadm_id, admit_time, nullif(last[1], 'infinity') AS discharge_time,
               NOT last[2] AS discharge_missing, marked, own_death,
               CASE WHEN age >= 0 THEN least(age, 90) END AS age,
               coalesce(means_unplanned(admission_type),
                        nullif(via_emergency OR means_emergency(admission_source), false)) AS unplanned,
               CASE WHEN isfinite(last[1]) THEN last[4] END AS destination,
               last[5] OR means_hospital(last[4]) AS to_hospital,
               sex, admission_type, admission_source, race, insurance, language, site, source_split
        FROM ordered_stays JOIN endings USING (subject_id, episode)
        WHERE begins""")


def _number(database: Database) -> None:
    database.run("""
        CREATE TABLE stays AS
        WITH handed_over AS (
            SELECT *, CASE WHEN NOT discharge_missing THEN greatest(
                          discharge_time + INTERVAL 2 HOURS,
                          CASE WHEN to_hospital THEN day_end(discharge_time + INTERVAL 1 DAY) END) END AS handed_over_by
            FROM ended_stays
        )
        SELECT (row_number() OVER (ORDER BY subject_id, admit_time) - 1)::INT AS stay, *, NULL AS deaths_known_until,
               (admit_time <= lag(handed_over_by) OVER (PARTITION BY subject_id ORDER BY episode)) IS true AS continues
        FROM handed_over;

        CREATE TABLE stay_ids AS
        SELECT DISTINCT subject_id, ordered_stays.hadm_id, stay
        FROM ordered_stays JOIN stays USING (subject_id, episode)""")


def _check(database: Database, file: str) -> None:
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
