"""Read records as they stood at one time. This is the one place that decides what an export cut then would hold.

Rows are cut as they are loaded, before any is cleaned. So merges, hand-overs, deaths, follow-up and every count are
worked out from what was known, by the code that reads any other export.
"""

from dataclasses import dataclass, replace
from datetime import datetime

from engine.clock import on_clock
from engine.errors import DataError
from engine.schema import Dates, Finding
from engine.sources.database import Database
from engine.sources.period import OVERLONG


@dataclass(frozen=True)
class Cutoff:
    time: datetime
    """A time without a zone is on the hospital's clock."""
    present: bool = False
    """Whether it is the clock's time, so that nothing in the export can have happened after it."""

    def on_clock(self, zone: str | None) -> "Cutoff":
        return replace(self, time=on_clock(self.time, zone))


def known(time: str, billed: bool) -> str:
    """SQL for whether an event was known by the cut-off. A `billed` one without a time comes with its discharge."""
    return f"coalesce(was_known({time}), {'had_ended(subject_id, hadm_id)' if billed else 'true'})"


def cut_stays(database: Database, cutoff: Cutoff | None, dates: Dates, table: str) -> list[Finding]:
    """Cut `stay_rows` and `deaths`, and define the macros that cut everything else. Without a cut-off, all is known."""
    if cutoff is None:
        database.run("CREATE MACRO was_known(t) AS true; CREATE MACRO had_ended(patient, id) AS true")
        return []
    if dates == "absent":
        raise DataError("These records have no dates, so who was in hospital at one time is unknown. Drop --as-of.")
    if dates == "shifted" and cutoff.present:
        raise DataError(
            "The dates in these records are shifted, so they have no present day. Drop --as-of, or give it a time on "
            "their own calendar."
        )
    at = f"'{cutoff.time}'::TIMESTAMP"
    later = f"greatest(admit_time, discharge_time) > {at} AND greatest(admit_time, discharge_time) <> day_end({at})"
    # A date alone stands at the end of its day. But an export that goes no further was taken after all that it holds.
    fresh = cutoff.present or not database.count(f"stay_rows WHERE {later}")
    ahead = database.count(f"stay_rows WHERE {later} AND greatest(admit_time, discharge_time) < {at} + INTERVAL 1 DAY")
    database.run(f"""
        CREATE MACRO was_known(t) AS t <= {at};
        CREATE MACRO by_then(t) AS CASE WHEN t <= {at} THEN t WHEN {fresh} AND t = day_end({at}) THEN {at} END;
        -- No death is entered in advance, so one in the next hours means that the clocks differ.
        CREATE MACRO dead_by_then(t) AS
            coalesce(by_then(t), CASE WHEN {cutoff.present} AND t < {at} + INTERVAL 1 DAY THEN {at} END);

        -- Some exports put a patient's death on every one of their stays.
        UPDATE stay_rows SET died = false
        FROM (SELECT subject_id, min(time) AS death FROM deaths GROUP BY ALL) AS dead
        WHERE died AND stay_rows.subject_id = dead.subject_id
          AND dead_by_then(death) IS NULL AND death::DATE > discharge_time::DATE + 2;
        DELETE FROM deaths WHERE time NOT NULL AND dead_by_then(time) IS NULL OR time IS NULL AND subject_id IN (
            SELECT subject_id FROM stay_rows WHERE {later} AND NOT {cutoff.present});
        UPDATE deaths SET time = dead_by_then(time);

        CREATE TABLE judged_rows AS
        SELECT *, admit_time NOT NULL AND by_then(admit_time) IS NULL AS unbegun,
               discharge_time NOT NULL AND by_then(discharge_time) IS NULL
                   AND ({cutoff.present} AND {OVERLONG}) IS NOT true AS unended
        FROM stay_rows;

        CREATE TABLE unended_stays AS SELECT (subject_id, hadm_id) AS id FROM judged_rows WHERE unbegun OR unended;
        CREATE MACRO had_ended(patient, given) AS ((patient, given) IN (SELECT id FROM unended_stays)) IS NOT true;

        CREATE OR REPLACE TABLE stay_rows AS
        SELECT * EXCLUDE (unbegun, unended) REPLACE (
            by_then(admit_time) AS admit_time,
            CASE WHEN NOT unended THEN coalesce(by_then(discharge_time), discharge_time) END AS discharge_time,
            dead_by_then(death_time) AS death_time,
            CASE WHEN NOT unended THEN destination END AS destination,
            CASE WHEN NOT unended THEN ending END AS ending,
            CASE WHEN NOT unended THEN status END AS status,
            died AND CASE WHEN unended THEN dead_by_then(coalesce(death_time, discharge_time)) NOT NULL
                          WHEN discharge_time IS NULL THEN death_time IS NULL OR dead_by_then(death_time) NOT NULL
                          ELSE true END AS died)
        FROM judged_rows WHERE NOT unbegun""")
    if not database.count("stay_rows"):
        raise DataError(f"No stay had begun by {cutoff.time:%Y-%m-%d %H:%M}. Give --as-of a later time.")
    issue = "Admission or discharge later than this computer's clock; check the time zone"
    return [Finding(table, issue, "Taken as planned.", ahead, set_aside=True)] if cutoff.present else []
