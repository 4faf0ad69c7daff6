"""Each patient's death, which stay it ends, if any, and how far the source follows deaths up."""

from datetime import datetime

import numpy as np
import pandas as pd

from engine.schema import Dates, Finding
from engine.sources.cutoff import cut_deaths
from engine.sources.database import Database
from engine.sources.layout import Deaths, Rule, apply_rules
from engine.sources.period import is_silence

_LEAST_SHARE_OUTSIDE = 0.1
"""A source that follows deaths up has about as many after discharge as in hospital. A few alone are slips."""

_GIVEN_RULES = (
    Rule("Death without a date", "Set aside.", "time IS NULL", True),
    Rule("Death of nobody with a stay", "Set aside.", "NOT has_stay", True),
)
ENDING_RULES = (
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
        "Set aside; what became of them is unknown.",
        "doubted AND death NOT NULL",
    ),
    Rule("Death after discharge", "Kept, as the patient's death.", "is_last AND NOT died AND patient_death NOT NULL"),
)


def load_deaths(database: Database, sources: list[Deaths], cut: bool) -> list[Finding]:
    """Build `patient_deaths` from the source's lists and `stay_rows`. A date alone stands at the end of its day."""
    database.run(
        "CREATE TABLE all_deaths AS SELECT subject_id, death_time AS time FROM stay_rows WHERE death_time NOT NULL"
    )
    findings = []
    for source in sources:
        with source.table.reading():
            database.run(f"""
                CREATE OR REPLACE TABLE given_deaths AS
                WITH given AS MATERIALIZED (
                    SELECT {source.subject_id} AS subject_id, {source.time} AS time
                    FROM {source.rows or source.table.rows}
                )
                SELECT subject_id, meant(CASE WHEN is_midnight(time) THEN day_end(time) ELSE time END) AS time,
                       (subject_id IN (SELECT subject_id FROM stay_rows)) IS true AS has_stay
                FROM given
                WHERE meant(time) NOT NULL OR {source.all_dead} AND subject_id NOT NULL""")
        if cut:
            cut_deaths(database, source.certain)
        if source.certain:
            database.run("INSERT INTO all_deaths SELECT subject_id, time FROM given_deaths WHERE time IS NULL")
        findings += apply_rules(database, source.table.name, _GIVEN_RULES, "given_deaths")
        database.run("INSERT INTO all_deaths SELECT subject_id, time FROM given_deaths")
    database.run("""
        CREATE TABLE patient_deaths AS
        SELECT subject_id, coalesce(min(time) FILTER (time::DATE >= last_admission::DATE), min(time)) AS death,
               date_diff('day', min(time), max(time)) > 1 AS two_dates, true AS is_dead
        FROM all_deaths JOIN (SELECT subject_id, max(admit_time) AS last_admission FROM stay_rows GROUP BY ALL)
             USING (subject_id)
        GROUP BY ALL""")
    return findings


def end_stays(database: Database) -> None:
    """From `merged_stays` to `ended_stays`, with what the mark, the destination and the death's date say together."""
    database.run("""
        CREATE TABLE ended_stays AS
        WITH placed AS (
            SELECT *, coalesce(own_death, death) AS stated, means_death(destination) AS named,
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
                     AND (next_admission <= stated OR NOT named AND says(destination, '^(.* to )?home')) THEN false
                WHEN next_marked AND stated IS NULL AND NOT named
                     AND next_admission::DATE > discharge_time::DATE + 2 THEN false
                WHEN marked THEN true
                WHEN NOT marked AND next_admission NOT NULL THEN false
                WHEN named THEN true
                WHEN discharge_missing OR dated AND next_admission <= stated THEN false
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
                   max(coalesce(death_time, discharge_time)) FILTER (died AND NOT after_death) OVER patient AS in_stay
            FROM closed WINDOW patient AS (PARTITION BY subject_id)
        )
        SELECT *, next_admission IS NULL AS is_last,
               coalesce(in_stay, CASE WHEN death::DATE >= last_seen::DATE THEN greatest(death, last_seen) END)
                   AS patient_death,
               is_last AND is_dead IS true AND patient_death IS NULL AS doubted
        FROM followed""")


def known_until(stays: pd.DataFrame, dates: Dates, end: datetime, days: int | None) -> pd.Series:
    """For each stay's patient. `days` is the source's own follow-up after the last discharge, for shifted dates."""
    patients = stays.groupby("subject_id", sort=False)
    last_seen = stays["discharge_time"].fillna(stays["admit_time"]).groupby(stays["subject_id"]).transform("max")
    last = patients.tail(1)
    outside = np.sort(last["patient_death"][~last["died"]].dropna().to_numpy())
    if dates == "real":  # a mistyped year is no sign of follow-up
        outside = outside[outside <= np.datetime64(end, "us") + np.timedelta64(365, "D")]
    if len(outside) <= _LEAST_SHARE_OUTSIDE * last["died"].sum() or (dates != "real" and days is None):
        return pd.Series(pd.NaT, stays.index, "datetime64[us]")
    if dates == "real":
        until = pd.Series(_register_end(outside, np.datetime64(end, "us")), stays.index)
    else:
        until = last_seen + pd.Timedelta(days=days or 0)
    return until.mask(patients["doubted"].transform("any") & (last_seen < until), last_seen).astype("datetime64[us]")


def _register_end(deaths: np.ndarray, end: np.datetime64) -> np.datetime64:
    """A register of deaths often lags behind the hospital's own records."""
    last = deaths[deaths <= end][-1:]
    return last[0] if is_silence(deaths, last, np.array([end])).any() else end
