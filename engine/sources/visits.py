"""Emergency and clinic visits, which are no stays, and the stay whose history each belongs to."""

from engine.schema import Finding
from engine.sources.database import Database
from engine.sources.layout import Rule, Visits, apply_rules

_NO_VISIT = r"^(imp|ip|i)$|in.?patient|^hospitali[sz]|^admi|pharmac|laborator|cancel|no.?show|not.attend|\bdna\b|missed"
_RULES = (
    Rule("Visit without a patient id or a time", "Set aside.", "subject_id IS NULL OR time IS NULL", True),
    Rule("Visit of a patient who has no stay", "Set aside.", "stay IS NULL", True),
    Rule("Inpatient, pharmacy, laboratory or missed visit", "Set aside.", f"says(setting, '{_NO_VISIT}')", True),
    Rule(
        "Visit during a stay, or an emergency visit up to 24 hours before one",
        "Set aside, as a part of that stay.",
        "known_time <= ends AND CASE WHEN emergency THEN known_time >= begins ELSE time >= admit_time END",
        True,
    ),
    Rule(
        "Further visit of one kind on one day",
        "The first is kept.",
        "rowid NOT IN (SELECT arg_min(rowid, known_time) FROM visit_rows GROUP BY subject_id, emergency, time::DATE)",
        True,
    ),
    Rule("Emergency or clinic visit", "Kept as history. It is no stay and no readmission.", "true"),
)


def stage_visits(database: Database, sources: list[Visits]) -> list[Finding]:
    """Add the visits to `context`, each with the number of its kind in the year up to it, and their ids to `places`."""
    database.run("""
        CREATE TABLE visit_rows (
            source TEXT, subject_id TEXT, hadm_id TEXT, time TIMESTAMP, known_time TIMESTAMP, ended TIMESTAMP,
            setting TEXT, emergency BOOLEAN, stay INT, admit_time TIMESTAMP, begins TIMESTAMP, ends TIMESTAMP)""")
    for visits in sources:
        with visits.table.reading():
            database.run(f"""
                INSERT INTO visit_rows
                WITH given AS (
                    SELECT {visits.subject_id} AS subject_id, {visits.hadm_id} AS hadm_id, {visits.dated} AS dated,
                           {visits.time} AS time, {visits.ended} AS ended, lower(tidy({visits.setting})) AS setting
                    FROM {visits.rows or visits.table.rows}
                ), timed AS (
                    SELECT * REPLACE (meant(time) AS time), known_at(meant(time), dated, NULL::TIMESTAMP) AS known_time
                    FROM given
                )
                SELECT '{visits.table.name}', timed.subject_id, timed.hadm_id, time, known_time,
                       greatest(known_time, meant(timed.ended)), setting, means_emergency(setting),
                       stay, admit_time, begins, ends
                FROM timed LEFT JOIN spans ON subject_id = patient AND known_time BETWEEN opens AND closes
                WHERE was_known(known_time) IS NOT false""")
    database.run("""
        INSERT INTO places BY NAME
        SELECT subject_id AS patient, hadm_id AS given_id, stay, ended AS discharge_time, known_time AS not_before,
               '-infinity' AS opens, 'infinity' AS closes, 'infinity' AS begins, '-infinity' AS ends
        FROM (SELECT subject_id, hadm_id, min(time) AS known_time, max(ended) AS ended
              FROM visit_rows ANTI JOIN stay_ids USING (subject_id, hadm_id) WHERE hadm_id NOT NULL GROUP BY ALL)
             LEFT JOIN spans ON subject_id = spans.patient AND ended BETWEEN opens AND closes""")
    findings = []
    for name in dict.fromkeys(visits.table.name for visits in sources):
        findings += apply_rules(database, name, _RULES, "visit_rows", where=f"source = '{name}'")
    database.run("""
        INSERT INTO context BY NAME
        SELECT stay, 'visit' AS system, CASE WHEN emergency THEN 'emergency' ELSE 'clinic' END AS code,
               'in a year' AS unit, '' AS route, known_time, known_time AS taken_time, false AS abnormal, 0 AS bound,
               true AS outside, count(*) OVER (PARTITION BY subject_id, emergency ORDER BY known_time
                                               RANGE INTERVAL 365 DAYS PRECEDING) AS value
        FROM visit_rows""")
    return findings
