"""Until when each stay's patient was followed up, where the source says so for each patient."""

from engine.schema import Finding
from engine.sources.database import Database
from engine.sources.layout import Extract, ObservationPeriods, Rule, apply_rules

_MOSTLY, _ENOUGH_PATIENTS = 0.8, 20
_LOST = Rule("Stay with a last contact", "No outcome is ruled out beyond it.", "followed_until NOT NULL")


def set_last_contacts(database: Database, extract: Extract) -> list[Finding]:
    """Fill in `followed_until` of the table `stays`. A stay after the stated last contact is a contact too."""
    database.run("""
        UPDATE stays SET followed_until = greatest(contact, last_seen)
        FROM (SELECT subject_id AS patient, max(meant(followed_until)) AS contact FROM stay_rows GROUP BY ALL)
        WHERE subject_id = patient AND contact NOT NULL""")
    findings = _end_with_periods(database, extract.periods) if extract.periods else []
    return findings + apply_rules(database, extract.stays.table.name, [_LOST], "stays")


def _end_with_periods(database: Database, periods: ObservationPeriods) -> list[Finding]:
    """End each stay's follow-up with the period that it ends in. Periods that touch count as one.

    Many conversions only draw a period round a patient's stays. That would follow up exactly those who came back, and
    so says nothing."""
    periods.table.load(
        "given_periods", f"{periods.subject_id} AS subject_id, {periods.start} AS since, {periods.end} AS until"
    )
    database.run("""
        CREATE TABLE periods AS
        WITH dated AS (
            SELECT subject_id, coalesce(meant(since), '0001-01-01') AS since,
                   coalesce(day_end(meant(until)), 'infinity') AS until
            FROM given_periods
        ), marked AS (
            SELECT *, (since::DATE - 1 <= max(until) OVER earlier) IS NOT true AS begins FROM dated
            WINDOW earlier AS (PARTITION BY subject_id ORDER BY since, until
                               ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        )
        SELECT subject_id, min(since) AS since, max(until) AS until
        FROM (SELECT *, sum(begins::INT) OVER (PARTITION BY subject_id ORDER BY since, until) AS run FROM marked)
        GROUP BY subject_id, run""")
    ((patients, drawn_round),) = database.run("""
        SELECT count(*), count(*) FILTER (last_day::DATE - 1 <= last_seen::DATE)
        FROM stays JOIN (SELECT subject_id, max(until) AS last_day FROM periods GROUP BY ALL) USING (subject_id)
        WHERE is_last AND patient_death IS NULL""")
    if patients >= _ENOUGH_PATIENTS and drawn_round > _MOSTLY * patients:
        issue = "Observation period that ends with the patient's last stay, as nearly all do"
        return [Finding(periods.table.name, issue, "No period is taken for the end of follow-up.", drawn_round, False)]
    database.run("""
        UPDATE stays SET followed_until = nullif(greatest(covered.until, ended), 'infinity') FROM (
            SELECT stay, coalesce(discharge_time, admit_time) AS ended,
                   max(periods.until) FILTER (since <= coalesce(discharge_time, admit_time)) AS until
            FROM stays JOIN periods USING (subject_id) GROUP BY ALL) AS covered
        WHERE stays.stay = covered.stay""")
    return []
