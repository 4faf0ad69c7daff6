"""FHIR's patients and encounters: who is who, which encounters are stays, and which are parts of one."""

from engine.errors import DataError
from engine.schema import Finding
from engine.sources.database import Database
from engine.sources.layout import Deaths, Rule, StayColumns, Visits, apply_rules
from engine.sources.table import Table

MODIFIED = Rule("Has a modifier extension, which may change its meaning", "Set aside.", "modified", True)

_INPATIENT = "['imp', 'acute', 'nonac', 'obsenc', 'ss', 'i', 'inpatient']"
_MOST_LEVELS = 10
_PRIORITIES = {"em": "emergency", "ur": "urgent", "s": "urgent", "a": "urgent", "el": "elective", "r": "routine"}
_SOURCES = {
    "hosp-trans": "transfer from hospital",
    "emd": "emergency room",
    "outp": "outpatient department",
    "born": "born in hospital",
    "gp": "physician referral",
    "mp": "physician referral",
    "nursing": "nursing home",
    "psych": "psychiatric hospital",
    "rehab": "rehabilitation facility",
}
_DISPOSITIONS = {
    "alt-home": "alternative home",
    "other-hcf": "other healthcare facility",
    "hosp": "hospice",
    "long": "long-term care",
    "aadvice": "left against advice",
    "exp": "died",
    "psy": "psychiatric hospital",
    "snf": "skilled nursing facility",
    "oth": "other",
}
_BILLED_DISPOSITIONS = {
    "01": "home",
    "02": "acute hospital",
    "03": "skilled nursing facility",
    "06": "home health care",
    "07": "left against advice",
    "20": "died",
    "41": "died",
    "50": "hospice",
    "51": "hospice",
}
"""The usual codes of a US hospital bill, which HL7 version 2 shares."""

_VOID = (
    Rule("Older version of a resource, or a copy", "The latest is kept.", "copy > 1", True),
    Rule("Encounter entered in error or cancelled", "Set aside, with its events.", "is_void", True),
    Rule("Encounter that is only planned", "Set aside.", "status = 'planned'", True),
    MODIFIED,
)
_STAY_RULES = (
    Rule("Stay dated only by its month or year", "Set aside, with its events.", "is_vague", True),
    Rule("Finished stay without an end", "Kept, with its discharge missing.", "status = 'finished' AND ended IS NULL"),
)


def load_aliases(database: Database, table: Table, value: str = "id", rows: str = "") -> None:
    """The table `<type>_aliases`, from each way of referring to a resource to its `meaning`, where there is but one."""
    with table.reading():
        database.run(f"""
            CREATE OR REPLACE TABLE {table.name}_aliases AS
            SELECT alias, agreed(meaning) AS meaning
            FROM (SELECT unnest(aliases) AS alias, {value} AS meaning FROM {rows or table.rows}) GROUP BY alias""")


def with_patient(rows: str) -> str:
    """With `patient_id`. A patient whose own resource is absent is still known by their id."""
    return f"""(SELECT given.*, coalesce(meaning, CASE WHEN prefix(subject, 'Patient/') THEN subject[9:] END)
                                AS patient_id
                FROM {rows} AS given LEFT JOIN Patient_aliases ON subject = alias)"""


def refuse_other_release(database: Database, table: Table) -> None:
    if database.count(f"{table.rows} WHERE other_release"):
        raise DataError(f"The {table.name} resources are not those of FHIR R4. Export them as R4 (4.0.1).")


def load_patients(database: Database, table: Table) -> Deaths:
    """Build `patients`. A record that another replaces is that patient's."""
    if database.count(f"(SELECT 1 FROM {table.rows} GROUP BY id, version HAVING count(DISTINCT birth_date) > 1)"):
        raise DataError("Two Patient resources have one id and different birth dates. Give each patient their own id.")
    load_aliases(database, table)
    middle = "to_days(CASE strlen(birth_date) WHEN 4 THEN 183 WHEN 7 THEN 15 ELSE 0 END)"  # of a year or a month
    table.load(
        "patients",
        f"""id, id AS person, replaced_by, gender, language, race, deceased OR deceased_date NOT NULL AS deceased,
            {table.time("birth_date")} - {middle} AS born,
            CASE WHEN strlen(deceased_date) >= 10 THEN {table.time("deceased_date")} END AS died_at""",
        "QUALIFY row_number() OVER (PARTITION BY id ORDER BY version DESC, deceased_date NULLS LAST) = 1",
    )
    database.run(f"""
        CREATE TABLE successors AS
        WITH RECURSIVE chain(id, successor, level) AS (
            SELECT id, id, 0 FROM patients WHERE replaced_by NOT NULL
            UNION ALL
            SELECT chain.id, meaning, level + 1
            FROM chain JOIN patients ON successor = patients.id JOIN Patient_aliases ON replaced_by = alias
            WHERE level < {_MOST_LEVELS} AND meaning NOT NULL
        )
        SELECT id, arg_max(successor, level) AS successor FROM chain GROUP BY id;
        UPDATE patients SET person = successor FROM successors WHERE patients.id = successors.id;
        UPDATE Patient_aliases SET meaning = successor FROM successors WHERE meaning = successors.id""")
    return Deaths(table, "person", "died_at", rows="(FROM patients WHERE deceased)", certain=True)


def load_encounters(database: Database, table: Table, sites: Table) -> list[Finding]:
    """Build `encounters`, each with the `stay_id` of the outermost stay that it is or is a part of, if any."""
    refuse_other_release(database, table)
    load_aliases(database, table)
    load_aliases(database, sites, "name")
    table.load(
        "given_encounters",
        f"""* EXCLUDE (aliases), {table.time("period_start")} AS began, {table.dated("period_start")} AS began_dated,
            CASE WHEN {table.dated("period_end")} THEN day_end({table.time("period_end")})
                 ELSE {table.time("period_end")} END AS ended,
            row_number() OVER (PARTITION BY id ORDER BY version DESC, status = 'finished' DESC, period_end) AS copy""",
    )
    database.run(f"""
        CREATE TABLE encounters AS
        SELECT given.*, parents.meaning AS parent, coalesce(sites.meaning, provider_name) AS site,
               status IN ('entered-in-error', 'cancelled') AS is_void,
               status IN ('arrived', 'triaged', 'in-progress', 'onleave') AS is_open,
               least(strlen(period_start), strlen(period_end)) < 10 AS is_vague,
               (class IN ('emer', 'e', 'emergency') OR contains(class_words, 'emergency')) IS true AS is_emergency,
               (list_has_any(list_append(earlier_classes, class), {_INPATIENT}) OR mimic_stay
                OR regexp_matches(class_words, '^(inpatient|observation)')) IS true AS is_inpatient,
               NULL::VARCHAR AS stay_id
        FROM {with_patient("given_encounters")} AS given
             LEFT JOIN Encounter_aliases AS parents ON part_of = parents.alias
             LEFT JOIN Organization_aliases AS sites ON provider = sites.alias;
        CREATE TABLE void_encounters AS SELECT id FROM encounters WHERE copy = 1 AND is_void""")
    findings = apply_rules(database, table.name, _VOID, "encounters")
    database.run(f"""
        WITH RECURSIVE chain(id, patient_id, outer_id, outer_parent, is_stay, level) AS (
            SELECT id, patient_id, id, parent, is_inpatient, 0 FROM encounters
            UNION ALL  -- a newborn's encounter may be a part of the mother's
            SELECT chain.id, chain.patient_id, next.id, next.parent, next.is_inpatient, level + 1
            FROM chain JOIN encounters AS next ON outer_parent = next.id AND chain.patient_id = next.patient_id
            WHERE level < {_MOST_LEVELS} AND next.id <> chain.id
        ), outermost AS (SELECT id, arg_max(outer_id, level) AS stay_id FROM chain WHERE is_stay GROUP BY id)
        UPDATE encounters SET stay_id = outermost.stay_id FROM outermost WHERE encounters.id = outermost.id;
        -- Parts that name each other are stays, to be merged where they overlap.
        UPDATE encounters SET stay_id = id
        WHERE is_inpatient AND stay_id NOT IN (SELECT id FROM encounters WHERE id = stay_id)""")
    part = Rule("Encounter that is a part of a stay", "Its events are that stay's.", "id <> stay_id")
    return findings + apply_rules(database, table.name, [part], "encounters")


def _meaning(code: str, words: dict[str, str]) -> str:
    return f"CASE {code} {' '.join(f'WHEN {key!r} THEN {word!r}' for key, word in words.items())} END"


def stays(table: Table) -> StayColumns:
    """MIMIC gives its observation stays the priority "routine", and some of them the class of a clinic visit."""
    billed = _meaning("lpad(disposition, 2, '0')", _BILLED_DISPOSITIONS)
    return StayColumns(
        table,
        rows="""(SELECT stay.*, born, gender, language, race,
                        list_contains(earlier_classes, 'emer') OR EXISTS (
                            FROM encounters AS visit
                            WHERE visit.patient_id = stay.patient_id AND visit.is_emergency AND NOT visit.is_inpatient
                              AND visit.began BETWEEN stay.began - INTERVAL 7 DAYS AND stay.began
                              AND greatest(visit.began, visit.ended) >= stay.began - INTERVAL 6 HOURS
                        ) AS after_emergency
                 FROM encounters AS stay LEFT JOIN patients ON patient_id = patients.id WHERE stay.id = stay_id)""",
        subject_id="patient_id",
        hadm_id="id",
        admit_time="began",
        admit_dated="began_dated",
        discharge_time="""CASE WHEN status = 'finished' THEN coalesce(ended, day_end(began) + longest_stay())
                               WHEN is_open IS NOT true THEN ended END""",
        via_emergency="after_emergency",
        age="whole_years(born, began)",
        sex="CASE WHEN gender IN ('female', 'male') THEN gender END",
        admission_type=f"""
            CASE WHEN (class = 'obsenc' OR mimic_stay AND class = 'amb') AND coalesce(priority, 'r') = 'r'
                 THEN 'observation'
                 ELSE coalesce({_meaning("priority", _PRIORITIES)}, priority_words,
                               CASE WHEN means_unplanned(type_words) NOT NULL THEN type_words END) END""",
        admission_source=f"coalesce({_meaning('source', _SOURCES)}, source_words)",
        destination=f"""
            CASE WHEN is_open IS NOT true THEN coalesce(
                {_meaning("disposition", _DISPOSITIONS)},
                CASE WHEN strlen(disposition) <= 2 AND regexp_matches(disposition_system, '(?i)nubc|0112|6\\.301\\.5')
                     THEN {billed} END,
                disposition_words, disposition) END""",
        race="race",
        language="language",
        site="site",
        rules=_STAY_RULES,
    )


def visits(table: Table) -> Visits:
    """An emergency visit that is a part of a stay is one too, since its diagnoses are not the stay's."""
    return Visits(
        table,
        "patient_id",
        "began",
        "began_dated",
        setting="CASE WHEN is_emergency THEN 'emergency' ELSE 'clinic' END",
        hadm_id="id",
        ended="ended",
        rows="(FROM encounters WHERE NOT is_inpatient AND (stay_id IS NULL OR is_emergency))",
    )
