"""Emergency and clinic visits, which are no stays, and the stay whose history each belongs to."""

from engine.schema import Finding
from engine.sources.database import Database
from engine.sources.layout import Rule, Visits, apply_rules
from engine.sources.words import with_meanings

_RULES = (
    Rule("Visit without a patient id or a time", "Set aside.", "subject_id IS NULL OR time IS NULL", True),
    Rule("Visit of a patient who has no stay", "Set aside.", "stay IS NULL", True),
    Rule(
        "Inpatient, pharmacy, laboratory or missed visit", "Set aside.", "setting IN ('inpatient', 'ancillary')", True
    ),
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
    Rule("Visit whose setting is not understood", "It is not counted among the emergency visits.", "setting IS NULL"),
    Rule("Emergency or clinic visit", "Kept as history. It is no stay and no readmission.", "true"),
)
_MANNER = r"""CASE WHEN setting.meaning = 'emergency' THEN NULL
                   WHEN regexp_matches(setting.word, 'phone|telefon|^(nurse |follow.?up )?call$') THEN 'telephone'
                   WHEN regexp_matches(setting.word, 'video|virtual|tele(health|medicine)|^vr$') THEN 'video'
                   WHEN regexp_matches(setting.word, 'home (health|care|visit)|^(home|hh)$') THEN 'home' END"""
"""How a visit took place, if not at the hospital. Only the pages read it."""


def stage_visits(database: Database, sources: list[Visits]) -> list[Finding]:
    """Add the visits to `context`, each with the number of its kind in the year up to it, and their ids to `places`.
    Leave every emergency visit, even one that is set aside, in `emergency_rows`."""
    database.run("""
        CREATE TABLE given_visits (
            source TEXT, subject_id TEXT, hadm_id TEXT, dated BOOLEAN, time TIMESTAMP, ended TIMESTAMP, setting TEXT
        )""")
    for visits in sources:
        with visits.table.reading():
            database.run(f"""
                INSERT INTO given_visits
                SELECT '{visits.table.name}', {visits.subject_id}, {visits.hadm_id}, {visits.dated}, {visits.time},
                       {visits.ended}, {visits.setting}
                FROM {visits.rows or visits.table.rows}""")
    database.run(f"""
        CREATE TABLE visit_rows AS
        SELECT source, subject_id, hadm_id, time, known_time, greatest(known_time, meant(ended)) AS ended,
               dated, CASE WHEN meant(ended) > time THEN ended END AS recorded_end,
               setting.meaning AS setting, (setting.meaning = 'emergency') IS true AS emergency, stay, admit_time,
               begins, ends, {_MANNER} AS manner
        FROM (SELECT * REPLACE (meant(time) AS time), known_at(meant(time), dated, NULL::TIMESTAMP) AS known_time
              FROM {with_meanings(database, "given_visits", setting="class")})
             LEFT JOIN spans ON subject_id = patient AND known_time BETWEEN opens AND closes;

        INSERT INTO places BY NAME
        SELECT subject_id AS patient, hadm_id AS given_id, stay, ended AS discharge_time, known_time AS not_before,
               '-infinity' AS opens, 'infinity' AS closes, 'infinity' AS begins, '-infinity' AS ends
        FROM (SELECT subject_id, hadm_id, min(time) AS known_time, max(ended) AS ended
              FROM visit_rows ANTI JOIN stay_ids USING (subject_id, hadm_id) WHERE hadm_id NOT NULL GROUP BY ALL)
             LEFT JOIN spans ON subject_id = spans.patient AND ended BETWEEN opens AND closes;

        DELETE FROM visit_rows WHERE NOT was_known(known_time);

        CREATE TABLE emergency_rows AS
        SELECT source, subject_id, dated, known_time, recorded_end AS ended FROM visit_rows
        WHERE emergency AND stay NOT NULL""")
    findings = []
    for (name,) in database.run("SELECT DISTINCT source FROM visit_rows ORDER BY 1"):
        findings += apply_rules(database, name, _RULES, "visit_rows", where=f"source = '{name}'")
    database.run("""
        INSERT INTO context BY NAME
        SELECT stay, 'visit' AS system, CASE WHEN emergency THEN 'emergency' ELSE 'clinic' END AS code,
               'in a year' AS unit, '' AS route, known_time, known_time AS taken_time, false AS abnormal, 0 AS bound,
               manner AS text, true AS outside,
               count(*) OVER (PARTITION BY subject_id, emergency ORDER BY known_time
                              RANGE INTERVAL 365 DAYS PRECEDING) AS value
        FROM visit_rows""")
    return findings
