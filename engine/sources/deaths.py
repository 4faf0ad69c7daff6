"""Each patient's death, which stay it ends, if any, and how far the source follows deaths up."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from engine.errors import DataError
from engine.schema import Dates, Finding
from engine.sources.cutoff import Cutoff
from engine.sources.database import Database
from engine.sources.layout import Doubt, Extract, Rule, apply_rules
from engine.sources.period import OVERLONG, is_silence
from engine.sources.unknowns import WITH_SAID, too_many, unknown_codes
from engine.sources.words import DIED_ELSEWHERE, UNSETTLED

_LEAST_SHARE_OUTSIDE = 0.1
"""A source that follows deaths up has about as many after discharge as in hospital. A few alone are slips."""
_LEAST_SHARE_LISTED = 0.9
"""Of the deaths in hospital, for a list of deaths to show that a patient who is not on it survived."""

_LISTED_RULES = (
    Rule("Death of nobody with a stay", "Set aside.", "subject_id NOT IN (SELECT subject_id FROM stay_rows)", True),
    Rule("Death without a date, or dated after the records end", "Kept, as a death on an unknown day.", "time IS NULL"),
)
ENDING_RULES = (
    Rule("Stay after a death in hospital", "Set aside, with its events.", "after_death", True),
    Rule(
        "Stay that may or may not have ended in death",
        "Kept. No label rests on its outcome.",
        "outcome_unknown",
        doubt=Doubt("outcome of the stay unknown", "discharge_time"),
    ),
    Rule("Death on a stay marked as survived", "The stay ends in death.", "died AND NOT marked"),
    Rule("Death as the destination of a stay that others follow", "Taken as survived.", "named AND NOT died"),
    Rule("Stay marked as died, of a patient who left and died later", "Taken as survived.", "marked AND NOT died"),
    Rule("Death before admission", "The death is timed at the admission.", "death_time > stated"),
    Rule(
        "Death dated days away from the stay that it ended",
        "The discharge ends the stay.",
        "died AND death_time IS NULL AND stated IS NOT NULL",
    ),
    Rule("Death without a time", "Kept; the discharge ends the stay.", "died AND stated IS NULL"),
    Rule("Patient with two dates of death", "The first that fits their stays is used.", "is_last AND two_dates"),
    Rule(
        "Death before a stay that the patient survived",
        "Kept, as a death on an unknown day.",
        "is_last AND death_undated AND death NOT NULL",
    ),
    Rule("Death after discharge", "Kept, as the patient's death.", "is_last AND NOT died AND patient_death NOT NULL"),
)


def load_deaths(database: Database, extract: Extract, dates: Dates, cutoff: Cutoff | None) -> None:
    """Build `deaths` from the source's lists, stays and visits. A date alone stands at the end of its day."""
    database.run(
        f"""
        CREATE TABLE deaths AS
        SELECT $table AS source, subject_id, coalesce(death_time, greatest(admit_time, discharge_time)) AS time
        FROM stay_rows WHERE death_time NOT NULL OR setting <> 'inpatient' AND ending = 'died'
        UNION ALL
        SELECT $table, subject_id, NULL FROM stay_rows {WITH_SAID}
        WHERE death_time IS NULL AND died IS NOT true AND $elsewhere IN (ending, said.died.meaning)""",
        {"table": extract.stays.table.name, "elsewhere": DIED_ELSEWHERE},
    )
    for source in extract.deaths:
        list_of_patients = """(SELECT count(DISTINCT subject_id) FROM given SEMI JOIN stay_rows USING (subject_id)
                               WHERE time IS NULL) > (SELECT count(DISTINCT subject_id) / 2 FROM stay_rows)"""
        undated_are_dead = f"NOT {list_of_patients}" if source.undated_are_dead is None else source.undated_are_dead
        with source.table.reading():
            database.run(f"""
                INSERT INTO deaths
                WITH written AS MATERIALIZED (
                    SELECT {source.subject_id} AS subject_id, {source.time} AS time
                    FROM {source.rows or source.table.rows}
                ), given AS (
                    SELECT subject_id, meant(CASE WHEN is_midnight(time) THEN day_end(time) ELSE time END) AS time
                    FROM written WHERE subject_id NOT NULL
                )
                SELECT '{source.table.name}', * FROM given WHERE time NOT NULL OR {undated_are_dead}""")
    if dates == "real":
        _undate_strays(database, cutoff)
    database.run(f"CREATE MACRO lists_deaths() AS {database.count('deaths') > 0}")


def _undate_strays(database: Database, cutoff: Cutoff | None) -> None:
    """A death after the export was taken is mistyped, and not yet to come. But a register of deaths may run on past
    the stays, so in an export whose time is not known only a few deaths can be strays."""
    ((end,),) = database.run(
        f"SELECT max(greatest(admit_time, discharge_time)) FROM stay_rows WHERE {OVERLONG} IS NOT true"
    )
    if end is None:
        return
    taken = cutoff.time if cutoff and (cutoff.present or cutoff.time + timedelta(days=1) >= end) else None
    limit = taken + timedelta(days=1) if taken else end + timedelta(days=7 if cutoff else 180)
    strays = database.count(f"deaths WHERE time > '{limit}'")
    if strays and (taken or not too_many(strays - 1, database.count("deaths"))):
        database.run(f"""
            UPDATE deaths SET time = NULL WHERE time > '{limit}';
            UPDATE stay_rows SET death_time = NULL WHERE death_time > '{limit}'""")


def date_deaths(database: Database) -> list[Finding]:
    """Build `patient_deaths`, with one row for each patient who has died."""
    findings = []
    for (source,) in database.run("SELECT DISTINCT source FROM deaths ORDER BY 1"):
        findings += apply_rules(database, source, _LISTED_RULES, "deaths", where=f"source = '{source}'")
    database.run("""
        CREATE TABLE patient_deaths AS
        SELECT subject_id, coalesce(min(time) FILTER (time::DATE >= last_admission::DATE), min(time)) AS death,
               date_diff('day', min(time), max(time)) > 1 AS two_dates, true AS is_dead
        FROM deaths JOIN (SELECT subject_id, max(admit_time) AS last_admission FROM stay_rows GROUP BY ALL)
             USING (subject_id)
        GROUP BY ALL""")
    return findings


def end_stays(database: Database, extract: Extract) -> None:
    """Build `ended_stays` from `merged_stays`, weighing three signs of a death: `marked` (the source's own column),
    `named` (the destination) and `stated` (a date of death). A stay was survived only if something says so."""
    lists_all_deaths = f"lists_deaths() AND coalesce(share_listed >= {_LEAST_SHARE_LISTED}, NOT outcomes_given)"
    survived = (
        str("deaths" in extract.lacks),  # the tasks that need deaths are refused
        f"ending NOT IN {UNSETTLED}",
        "NOT marked AND NOT mark_is_filler",
        "in_stay NOT NULL" if "dates" in extract.lacks else "next_admission NOT NULL",
        "death >= discharge_time + INTERVAL 1 DAY",
        f"{lists_all_deaths} AND is_dead IS NULL",
    )
    database.run(f"""
        CREATE TABLE ended_stays AS
        WITH placed AS (
            SELECT *, coalesce(own_death, death) AS stated, (ending = 'died') IS true AS named,
                   stated = day_end(stated) AS dated, bool_or(marked) OVER () AS marks_used,
                   lead(admit_time) OVER in_order AS next_admission, lead(marked) OVER in_order AS next_marked,
                   CASE WHEN discharge_time IS NULL OR discharge_missing THEN admit_time + longest_stay()
                        ELSE discharge_time END AS until
            FROM merged_stays LEFT JOIN patient_deaths USING (subject_id)
            WINDOW in_order AS (PARTITION BY subject_id ORDER BY episode)
        ), decided AS (
            SELECT *, CASE
                -- Some exports put a patient's death on every one of their stays.
                WHEN marked AND stated::DATE > discharge_time::DATE + 2
                     AND (next_admission <= stated OR NOT named AND regexp_matches(destination, '^(.* to )?home'))
                         THEN false
                WHEN next_marked AND stated IS NULL AND NOT named
                     AND next_admission::DATE > discharge_time::DATE + 2 THEN false
                WHEN marked THEN true
                WHEN NOT marked AND next_admission NOT NULL THEN false
                WHEN named THEN true
                WHEN is_dead AND stated IS NULL THEN discharge_time IS NULL
                WHEN discharge_missing THEN (marked IS NULL AND ending IS NULL AND next_admission IS NULL
                                             AND stated BETWEEN admit_time AND admit_time + INTERVAL 30 DAYS) IS true
                WHEN dated AND next_admission <= stated THEN false
                -- A date cannot say whether a death came before the discharge or after it, and the mark can.
                WHEN NOT marked AND marks_used AND stated::DATE = until::DATE AND (dated OR until = day_end(until))
                THEN false
                ELSE (stated::DATE >= admit_time::DATE AND known_at(stated, dated, until) <= until) IS true END AS died
            FROM placed
        ), timed AS (
            SELECT *, CASE WHEN died AND stated::DATE BETWEEN admit_time::DATE - 1 AND until::DATE + 1
                           THEN greatest(admit_time, known_at(stated, dated, until)) END AS death_time,
                   episode > min(episode) FILTER (died) OVER (PARTITION BY subject_id) AS after_death
            FROM decided
        ), closed AS (
            SELECT * REPLACE (
                CASE WHEN discharge_time NOT NULL AND NOT discharge_missing THEN discharge_time
                     WHEN death_time NOT NULL THEN least(death_time, next_admission)
                     WHEN died OR discharge_missing
                     THEN least(coalesce(discharge_time, stand_in(admit_time, NULL)),
                                CASE WHEN stated >= admit_time THEN stated END) END AS discharge_time,
                (discharge_missing OR died AND discharge_time IS NULL) AND death_time IS NULL AS discharge_missing)
            FROM timed
        ), followed AS (
            SELECT *, max(coalesce(discharge_time, admit_time)) OVER patient AS last_seen,
                   max(coalesce(death_time, discharge_time)) FILTER (died AND NOT after_death) OVER patient AS in_stay,
                   avg((is_dead IS true)::INT) FILTER (died) OVER () AS share_listed,
                   bool_or(marked NOT NULL OR destination NOT NULL) OVER () AS outcomes_given,
                   -- A column of zeros beside destinations that tell of deaths was never filled in.
                   marks_used IS NOT true AND bool_or(named) OVER () AND destination NOT NULL AS mark_is_filler
            FROM closed WINDOW patient AS (PARTITION BY subject_id)
        )
        SELECT *, next_admission IS NULL AS is_last,
               coalesce(in_stay, CASE WHEN death::DATE >= last_seen::DATE THEN greatest(death, last_seen) END)
                   AS patient_death,
               is_dead IS true AND patient_death IS NULL AS death_undated,
               discharge_time NOT NULL AND NOT discharge_missing AND NOT died AND ({" OR ".join(survived)}) IS NOT true
                   AS outcome_unknown
        FROM followed""")


def require_outcomes(database: Database, extract: Extract) -> None:
    """Refuse records in which too many stays may have ended in death. A word that is not understood could be the very
    word for it, so those are counted against the deaths."""
    unreadable_marks = f"""
        SELECT 'died' AS field, said.died.written FROM stay_rows {WITH_SAID}
        WHERE said.died.written NOT NULL AND said.died.meaning IS NULL"""
    unsettled = f"""
        SELECT CASE WHEN said.destination.written IS NULL THEN 'died' ELSE 'destination' END AS field,
               said.destination.written
        FROM ended_stays {WITH_SAID}
        WHERE outcome_unknown AND NOT list_has_any([said.died.meaning, ending], {list(UNSETTLED)})"""
    unknown, written = (database.count(f"({unsettled}) {where}") for where in ("", "WHERE written NOT NULL"))
    stays, deaths = (
        database.count("ended_stays WHERE discharge_time NOT NULL"),
        database.count("ended_stays WHERE died"),
    )
    if count := database.count(f"({unreadable_marks})"):
        unknown, unsettled, stays = count, unreadable_marks, database.count("stay_rows")
    elif not (too_many(unknown, stays) or too_many(written, deaths) or (too_many(unknown, 0) and unknown > deaths)):
        return
    raise DataError(
        unknown_codes(database, extract.stays, unsettled, f"whether {unknown:,} of {stays:,} stays ended in death")
    )


def known_until(stays: pd.DataFrame, dates: Dates, end: datetime, days: int | None) -> pd.Series:
    """Until when each stay's patient would be known to have died. `days` is the source's own follow-up after the last
    discharge, for shifted dates. Without it, those with a last contact count as followed for as long as anyone was, and
    `followed_until` then ends each one's own follow-up."""
    patients = stays.groupby("subject_id", sort=False)
    last_seen = stays["discharge_time"].fillna(stays["admit_time"]).groupby(stays["subject_id"]).transform("max")
    last = patients.tail(1)
    outside = np.sort(last["patient_death"][~last["died"]].dropna().to_numpy())
    if dates == "real":  # a mistyped year is no sign of follow-up
        outside = outside[outside <= np.datetime64(end, "us") + np.timedelta64(365, "D")]
    if len(outside) <= _LEAST_SHARE_OUTSIDE * last["died"].sum():
        return pd.Series(pd.NaT, stays.index, "datetime64[us]")
    if dates == "real":
        until = pd.Series(_register_end(outside, np.datetime64(end, "us")), stays.index)
    elif days is None:
        contact = stays["followed_until"].groupby(stays["subject_id"]).transform("max")
        until = (last_seen + (contact - last_seen).max()).where(contact.notna() | stays["patient_death"].notna())
    else:
        until = last_seen + pd.Timedelta(days=days)
    return until.mask(stays["death_undated"] & (last_seen < until), last_seen).astype("datetime64[us]")


def _register_end(deaths: np.ndarray, end: np.datetime64) -> np.datetime64:
    """The end of a register of deaths, which often lags behind the hospital's own records."""
    last = deaths[deaths <= end][-1:]
    return last[0] if is_silence(deaths, last, np.array([end])).any() else end
