"""When a patient who was in no stay was not at home either: in an emergency department, or in another hospital."""

import pandas as pd

from engine.schema import ABSENCES
from engine.sources.database import Database
from engine.sources.layout import Visits
from engine.sources.staging import Staged

IN_EMERGENCY, ELSEWHERE = "emergency department", "another hospital"


def read_absences(database: Database, arrivals: list[Visits], staged: list[Staged]) -> pd.DataFrame:
    """Return `ABSENCES`, from the SQL table `emergency_rows` (visits.py), the `arrivals`, the stays and their events.

    A visit without an end lasts 12 hours, or 72 where most have an end, since that one is then still open. A patient
    who is admitted has been away since the first sign of it: an emergency visit that began in the 24 hours before, or
    ended in the 6 before; or, in those 24 hours, a record that has the stay's id, or any from the night but a vital
    sign, which patients also take at home.
    """
    for visits in arrivals:
        with visits.table.reading():
            database.run(f"""
                INSERT INTO emergency_rows
                SELECT * FROM (SELECT 'arrivals', {visits.subject_id}, false, {visits.time} AS since, {visits.ended}
                               FROM {visits.rows or visits.table.rows})
                WHERE meant(since) NOT NULL AND was_known(since)""")
    at_night = "hour(taken_time) NOT BETWEEN 6 AND 20 AND taken_time <> day_end(taken_time)"
    signs = "".join(
        f"""UNION ALL
            SELECT stay, min(taken_time) FROM {part.in_stays} JOIN admissions USING (stay)
            WHERE taken_time < admit_time AND taken_time >= admit_time - INTERVAL 24 HOURS
              AND (NOT unnamed OR {"false" if part.feed.kind == "vital" else at_night})
            GROUP BY stay """
        for part in staged
    )
    absences = database.connection.sql(f"""
        WITH admissions AS (
            SELECT stay, subject_id, admit_time FROM stays
        ), emergencies AS (
            SELECT subject_id, known_time AS since, coalesce(ended, CASE
                WHEN avg((ended NOT NULL)::INT) OVER (PARTITION BY source) > 0.5 THEN known_time + INTERVAL 72 HOURS
                WHEN dated THEN known_time ELSE known_time + INTERVAL 12 HOURS END) AS until
            FROM emergency_rows
        ), signs AS (
            SELECT stay, since FROM emergencies JOIN admissions USING (subject_id)
            WHERE since < admit_time
              AND (since >= admit_time - INTERVAL 24 HOURS OR until >= admit_time - INTERVAL 6 HOURS)
            {signs}
        )
        SELECT subject_id, since, until, '{IN_EMERGENCY}' AS place FROM emergencies WHERE until > since
        UNION ALL
        SELECT subject_id, min(since), admit_time, '{IN_EMERGENCY}' FROM signs JOIN admissions USING (stay) GROUP BY ALL
        UNION ALL
        SELECT subject_id, discharge_time, coalesce(next_admission, '9999-12-31'), '{ELSEWHERE}' FROM stays
        WHERE ending = 'hospital' AND discharge_time NOT NULL
        ORDER BY ALL""").to_arrow_table()
    table: pd.DataFrame = absences.cast(ABSENCES).to_pandas()
    return table
