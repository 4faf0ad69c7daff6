"""From a source's rows to stays that never overlap, each with how it ended."""

from dataclasses import dataclass
from datetime import datetime

import pandas as pd

from engine.errors import DataError
from engine.limits import MAX_STAYS_PER_PATIENT
from engine.schema import ADULT, STAYS, Dates, Finding, Unclear
from engine.sources.cutoff import Cutoff, cut_stays
from engine.sources.database import Database
from engine.sources.deaths import ENDING_RULES, date_deaths, end_stays, known_until, load_deaths, require_outcomes
from engine.sources.last_contact import set_last_contacts
from engine.sources.layout import Doubt, Extract, Rule, Visits, apply_rules, own_rules
from engine.sources.period import OVERLONG, Period, last_admission, period_of, set_aside_bookings
from engine.sources.stay_rows import ROW_RULES, UNREADABLE, VOID_RULES, close_rows, keep_stays, load_rows
from engine.sources.unknowns import WITH_SAID, assumption_advice, mark_unclear, too_many, unknown_codes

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
_STAY_RULES = (
    Rule("Stay in progress", "Kept, without discharge codes or an outcome.", "discharge_time IS NULL"),
    Rule(
        "Discharge missing from an old stay, or a year or more after the admission",
        "Kept as history and as a readmission, with no label of its own.",
        "discharge_missing",
    ),
    Rule("Stay of no length", "Kept.", "discharge_time = admit_time"),
    Rule(
        "Hand-over from the stay before, or return from leave", "Kept as a stay, which is no readmission.", "continues"
    ),
    Rule(
        "Destination unknown, and another stay so soon that it may continue this one",
        "No label rests on whether it does.",
        "may_be_continued",
        doubt=Doubt("may have been handed over", "discharge_time"),
    ),
    Rule(
        "Stay in progress of a patient who is recorded as dead",
        "Kept, with a warning.",
        "death_undated AND discharge_time IS NULL",
        doubt=Doubt("recorded as dead"),
    ),
    Rule(
        "Admission type missing or not understood",
        "Whether it was planned is unknown. Write emergency, urgent or elective, or map its values.",
        "unplanned IS NULL",
    ),
    Rule("Newborn or infant", "Kept as history; tasks use adults only.", "age = 0"),
    Rule("Child aged 1 to 15", "Kept as history; tasks use adults only.", "age BETWEEN 1 AND 15"),
    Rule("Not known to be an adult's stay", "Kept as history; tasks use adults only.", "adult IS NULL"),
    Rule("Patient with two sexes", "Each stay keeps its own. Two people may share an id.", "two_sexes AND episode = 1"),
    Rule("Age that runs backwards", "Each stay keeps its own. Two people may share an id.", "younger"),
)


@dataclass(frozen=True)
class CleanStays:
    findings: list[Finding]
    dates: Dates
    end: datetime
    """When the stays end, without stray dates."""
    last_admission: datetime | None
    """Only if that is well before the end."""
    visits: Visits
    """Those among the source's encounters."""
    unclear: dict[Unclear, str]


def clean_stays(database: Database, extract: Extract, cutoff: Cutoff | None) -> CleanStays:
    """Build the SQL tables `stays` and `stay_ids` (every id that leads to a stay), by way of `stay_rows`
    (stay_rows.py), `ordered_stays` and `merged_stays` (below), and `ended_stays` (deaths.py)."""
    table = extract.stays.table
    apparent_dates = load_rows(database, extract.stays)
    dates: Dates = "absent" if "dates" in extract.lacks else apparent_dates
    findings = apply_rules(database, table.name, VOID_RULES, "stay_rows")
    if dates == "real":
        findings += set_aside_bookings(database, extract, cutoff.time if cutoff else datetime.max)
    load_deaths(database, extract, dates, cutoff)
    findings += cut_stays(database, cutoff, dates, table.name)
    findings += apply_rules(database, table.name, own_rules(extract.stays.rules), "stay_rows")
    visits, class_findings = keep_stays(database, extract.stays)
    findings += class_findings + apply_rules(database, table.name, ROW_RULES, "stay_rows")
    if not database.count("stay_rows"):
        causes = "; ".join(f"{f.issue.lower()}: {f.rows:,}" for f in findings if f.set_aside and f.rows)
        raise DataError(f"{table.file} has no usable stay ({causes or 'it has no rows'}). Check the export.")
    period = period_of(database)
    findings += apply_rules(database, table.name, _stray_rules(dates, period), "stay_rows")
    findings += close_rows(database, table.name, dates, period) + date_deaths(database)
    _number_episodes(database)
    findings += apply_rules(database, table.name, _MERGE_RULES, "ordered_stays")
    _merge_episodes(database)
    end_stays(database, extract)
    findings += apply_rules(database, table.name, ENDING_RULES, "ended_stays")
    require_outcomes(database, extract)
    _build_stays(database, extract)
    findings += apply_rules(database, table.name, _STAY_RULES, "stays") + set_last_contacts(database, extract)
    _require_usable_stays(database, table.file)
    if stopped := last_admission(database, period.end) if dates == "real" else None:
        issue, rule = "Discharge well after the last admission", "Readmissions are followed up to that admission only."
        findings.append(
            Finding(table.name, issue, rule, database.count(f"stays WHERE discharge_time > '{stopped}'"), False)
        )
    return CleanStays(findings, dates, period.end, stopped, visits, _unclear_returns(database, extract))


def stays_frame(database: Database, dates: Dates, end: datetime, death_follow_up_days: int | None) -> pd.DataFrame:
    """The canonical stays. Call it last, since the events can add doubts."""
    mark_unclear(database)
    rows = database.connection.sql(f"SELECT {', '.join(STAYS.names)} FROM stays ORDER BY stay").to_arrow_table()
    stays: pd.DataFrame = rows.cast(STAYS).to_pandas().astype({"unplanned": "boolean", "adult": "boolean"})
    return stays.assign(deaths_known_until=known_until(stays, dates, end, death_follow_up_days))


def _unclear_returns(database: Database, extract: Extract) -> dict[Unclear, str]:
    """The refusal for tasks about unplanned returns, if too many have an admission type that is not understood."""
    returns = "stays WHERE episode > 1 AND NOT continues"
    unsettled = f"""
        SELECT 'admission_type' AS field, said.admission_type.written
        FROM (SELECT first_reading_id AS reading_id FROM {returns} AND unplanned IS NULL) {WITH_SAID}
        WHERE said.admission_type.word NOT NULL AND said.admission_type.meaning IS NULL"""
    if not too_many(unknown := database.count(f"({unsettled})"), database.count(returns)):
        return {}
    return {"plans": unknown_codes(database, extract.stays, unsettled, f"whether {unknown:,} returns were planned")}


def _stray_rules(dates: Dates, period: Period) -> list[Rule]:
    """The rules for stays whose dates lie apart from all others. Shifted dates have no period in common."""
    real, unknown_start = dates == "real", Doubt(UNREADABLE.warning, "discharge_time - INTERVAL 30 DAYS")
    return [
        Rule(
            "Admission a year or more before the death that ended it, with other stays between",
            "Set aside, with its events. Check its year.",
            f"{OVERLONG} AND (died OR ending = 'died') AND death_time IS NULL AND EXISTS ("
            "FROM stay_rows AS other WHERE other.subject_id = stay_rows.subject_id "
            "AND other.admit_time BETWEEN stay_rows.admit_time + INTERVAL 30 DAYS AND stay_rows.discharge_time)",
            True,
            unknown_start,
        ),
        Rule(
            "Admission a year or more before its discharge, and before all others",
            "Set aside, with its events. Check its year.",
            f"{real} AND {OVERLONG} AND admit_time < '{period.start}'::TIMESTAMP - INTERVAL 30 DAYS "
            f"AND discharge_time <= '{period.end}'::TIMESTAMP + INTERVAL 30 DAYS",
            True,
            unknown_start,
        ),
        Rule(
            "Stay dated long after all others",
            "It does not move the end of follow-up. If it is right, set --data-end.",
            f"{real} AND {OVERLONG} IS NOT true AND greatest(admit_time, discharge_time) > '{period.end}'",
        ),
    ]


def _number_episodes(database: Database) -> None:
    """Build `ordered_stays`, in which a patient's stays that overlap share one `episode` number."""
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


def _merge_episodes(database: Database) -> None:
    """Build `merged_stays`: one stay an episode, which begins as its first row does and ends as its last does."""
    database.run("""
        CREATE TABLE merged_stays AS
        WITH endings AS (
            SELECT subject_id, episode, bool_or(died) AS any_marked, min(death_time) FILTER (died) AS own_death,
                   max({'discharge': coalesce(discharge_time, 'infinity'), 'recorded': NOT discharge_missing,
                        'fatal': (died OR ending = 'died') IS true, 'destination': destination, 'ending': ending,
                        'marked': died, 'reading_id': reading_id}) AS last
            FROM ordered_stays GROUP BY ALL
        )
        SELECT subject_id, episode, hadm_id, admit_time, nullif(last.discharge, 'infinity') AS discharge_time,
               NOT last.recorded AS discharge_missing, CASE WHEN any_marked THEN true ELSE last.marked END AS marked,
               own_death, last.ending, last.reading_id, ordered_stays.reading_id AS first_reading_id, origin,
               CASE WHEN isfinite(last.discharge) OR last.fatal THEN last.destination END AS destination,
               CASE WHEN age >= 0 THEN least(age, 90)
                    WHEN regexp_matches(concat(admission_type, admission_source), 'newborn|born in|neonat') THEN 0
               END AS age,
               coalesce(unplanned, CASE WHEN origin = 'emergency' THEN true END) AS unplanned,
               sex, admission_type, admission_source, race, insurance, language, site, source_split
        FROM ordered_stays JOIN endings USING (subject_id, episode)
        WHERE begins""")


def _build_stays(database: Database, extract: Extract) -> None:
    """Build `stays`: number them, and add what depends on a patient's other stays.

    A stay `continues` the one before if it begins by that one's `handed_over_by`. After an unknown destination, a
    stay might do so if it is as soon as the export's slowest hand-over, or if most patients with that destination are
    soon back. A stay without an age is an adult's only by the ages of the others, unless no stay has an age or the
    mapping says so."""
    dated = "dates" not in extract.lacks
    adults_only = "adults" in extract.assumed or not database.count("ended_stays WHERE age > 0")
    database.run(f"""
        CREATE TABLE stays AS
        WITH handed_over AS (
            SELECT *, CASE WHEN discharge_missing THEN NULL
                           WHEN ending = 'leave' OR lead(origin) OVER in_order = 'leave'
                               THEN discharge_time + INTERVAL 30 DAYS
                           WHEN ending = 'hospital' THEN day_end(discharge_time + INTERVAL 1 DAY)
                           ELSE discharge_time + INTERVAL 2 HOURS END AS handed_over_by,
                   next_admission <= discharge_time + INTERVAL 7 DAYS AS soon_back,
                   count_if(soon_back) OVER alike >= greatest(5, 0.8 * count(*) OVER alike) AS like_leave,
                   CASE WHEN {dated} THEN year(admit_time) ELSE 0 END AS admit_year
            FROM ended_stays
            WINDOW in_order AS (PARTITION BY subject_id ORDER BY episode), alike AS (PARTITION BY destination)
        ), slowest AS (
            SELECT greatest(1, max(next_admission::DATE - discharge_time::DATE))::INT AS hand_over_days
            FROM handed_over WHERE next_admission <= handed_over_by
        )
        SELECT (row_number() OVER (ORDER BY subject_id, admit_time) - 1)::INT AS stay, *,
               (admit_time <= lag(handed_over_by) OVER in_order) IS true AS continues,
               coalesce(ending, 'unknown') = 'unknown' AND bool_or(destination NOT NULL) OVER ()
                   AND next_admission > handed_over_by
                   AND (next_admission <= day_end(discharge_time + to_days(hand_over_days))
                        OR soon_back AND like_leave AND destination NOT NULL) AS may_be_continued,
               coalesce(coalesce(age, admit_year - max(admit_year - age) OVER patient) >= {ADULT},
                        nullif({adults_only}, false)) AS adult,
               min(sex) OVER patient < max(sex) OVER patient AS two_sexes,
               {dated} AND age < lag(age) OVER in_order AS younger,
               false AS codes_unclear, NULL::TIMESTAMP AS unclear_from, NULL::TEXT AS unclear,
               NULL AS deaths_known_until, NULL::TIMESTAMP AS followed_until
        FROM handed_over, slowest
        WINDOW patient AS (PARTITION BY subject_id), in_order AS (patient ORDER BY episode);

        CREATE TABLE stay_ids AS
        SELECT DISTINCT subject_id, ordered_stays.hadm_id, stay
        FROM ordered_stays JOIN stays USING (subject_id, episode)""")


def _require_usable_stays(database: Database, file: str) -> None:
    if database.count(f"(SELECT 1 FROM stays GROUP BY subject_id HAVING count(*) > {MAX_STAYS_PER_PATIENT})"):
        raise DataError(
            f"A patient in {file} has more than the limit of {MAX_STAYS_PER_PATIENT:,} stays. "
            "Look for a placeholder id that many patients share."
        )
    ageless, aged = (database.count(f"stays WHERE adult {known}") for known in ("IS NULL", "NOT NULL"))
    if too_many(ageless, aged):
        advice = assumption_advice("adults", "every stay without an age is an adult's")
        raise DataError(
            f"{file} gives no age for {ageless:,} of {ageless + aged:,} stays, which may be children's. {advice}"
        )
    if reused := database.count("(SELECT 1 FROM stay_ids GROUP BY subject_id, hadm_id HAVING count(*) > 1)"):
        raise DataError(
            f"{file} gives one id to separate stays of the same patient ({reused:,} such ids), so their events "
            "cannot be told apart. Give each stay its own id."
        )
