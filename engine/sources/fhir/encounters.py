"""FHIR's patients and encounters: who is who, which encounters are stays, and which are parts of one."""

from engine.errors import DataError
from engine.schema import Finding
from engine.sources.database import Database
from engine.sources.layout import Deaths, Doubt, Rule, StayColumns, apply_rules
from engine.sources.table import RawTable
from engine.sources.words import evidence, translated, with_meanings

MODIFIED = Rule("Has a modifier extension, which may change its meaning", "Set aside.", "modified", True)

_HL7 = r"^$|hl7\.org|113883\.5\."
_BILLING = r"(?i)nubc|0112|6\.301\.5"
_PATIENT_CLASSES = r"\.10110$|/codeSet/71$|v2[-/]0004$"
"""Where Epic, Oracle Health and HL7 version 2 say, among an encounter's types, what kind of patient it had."""
_ADMITTED = "(?i)admission|in.?patient|hospitali|observation"
_INPATIENT = ["imp", "acute", "nonac", "obsenc", "ss"]
_CLASSES = (
    dict.fromkeys(_INPATIENT, "inpatient")
    | dict.fromkeys(["amb", "fld", "hh", "vr", "prenc"], "clinic")
    | {"emer": "emergency"}
)
_SNOMED_ADMISSIONS = dict.fromkeys(["32485007", "183452005", "8715000", "305351004"], "inpatient")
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
    "30": "still a patient",
    "40": "died at home",
    "41": "died",
    "42": "died",
    "50": "hospice",
    "51": "hospice",
}
"""The usual codes of a US hospital bill, which HL7 version 2 shares."""

_COPY_RULES = (Rule("Older version of a resource, or a copy", "The latest is kept.", "copy > 1", True), MODIFIED)
_PART_RULES = (
    Rule(
        "Part of an encounter that the export lacks (partOf)",
        "The parts of one are one stay. Unless the last has a disposition, its discharge is missing.",
        "is_orphan",
    ),
    Rule("Encounter that is a part of a stay", "Its events are that stay's.", "id <> stay_id"),
)
_STAY_RULES = (
    Rule(
        "Stay dated only by its month or year",
        "Set aside, with its events. No label rests on it.",
        "is_vague AND is_inpatient",
        True,
        Doubt("a stay could not be read", "date_trunc('year', admit_time)", "greatest(admit_time, discharge_time)"),
    ),
    Rule(
        "Finished stay without an end",
        "Kept, with its discharge missing.",
        "is_inpatient AND status = 'finished' AND ended IS NULL",
    ),
)


def load_aliases(database: Database, table: RawTable, value: str = "id", rows: str = "") -> None:
    """Build `<type>_aliases`, which maps each unambiguous way of referring to a resource to its `meaning`."""
    with table.reading():
        database.run(f"""
            CREATE OR REPLACE TABLE {table.name}_aliases AS
            SELECT alias, agreed(meaning) AS meaning
            FROM (SELECT unnest(aliases) AS alias, {value} AS meaning FROM {rows or table.rows}) GROUP BY alias""")


def with_patient(rows: str) -> str:
    """SQL for `rows` with a `patient_id`. A patient whose own resource is absent is still known by their id."""
    return f"""(SELECT given.*, coalesce(meaning, CASE WHEN prefix(subject, 'Patient/') THEN subject[9:] END)
                                AS patient_id
                FROM {rows} AS given LEFT JOIN Patient_aliases ON subject = alias)"""


def refuse_other_release(database: Database, table: RawTable) -> None:
    if database.count(f"{table.rows} WHERE other_release"):
        raise DataError(f"The {table.name} resources are not those of FHIR R4. Export them as R4 (4.0.1).")


def load_patients(database: Database, table: RawTable) -> tuple[Deaths, list[Finding]]:
    """Build `patients`, in which records that are linked, in either direction, have the `person` who replaced them."""
    if database.count(f"(SELECT 1 FROM {table.rows} GROUP BY id, version HAVING count(DISTINCT birth_date) > 1)"):
        raise DataError("Two Patient resources have one id and different birth dates. Give each patient their own id.")
    load_aliases(database, table)
    middle = "to_days(CASE strlen(birth_date) WHEN 4 THEN 183 WHEN 7 THEN 15 ELSE 0 END)"  # of a year or a month
    died_at = f"fhir_time(local_date(deceased_date), {table.place('deceased_date')})"
    table.load(
        "patients",
        f"""id, id AS person, aliases, links, gender, language, race, deceased OR deceased_date NOT NULL AS deceased,
            {table.time("birth_date")} - {middle} AS born,
            CASE WHEN strlen(deceased_date) >= 10 THEN {died_at} END AS died_at""",
        "QUALIFY row_number() OVER (PARTITION BY id ORDER BY version DESC, deceased_date NULLS LAST) = 1",
    )
    linked = with_patient(
        "(SELECT id, link.type, link.other AS subject FROM (SELECT id, unnest(links) AS link FROM patients))"
    )
    database.run(f"""
        CREATE TABLE links AS
        SELECT id, patient_id AS other, CASE type WHEN 'replaces' THEN other WHEN 'seealso' THEN '' ELSE id END AS old
        FROM {linked} WHERE other <> id;
        INSERT INTO links SELECT other, id, old FROM links;
        CREATE TABLE survivors AS
        WITH RECURSIVE same(id, other) AS (
            SELECT id, other FROM links UNION SELECT same.id, links.other FROM same JOIN links ON same.other = links.id
        )
        SELECT id, arg_min(other, (old NOT NULL, other)) AS survivor
        FROM same LEFT JOIN (SELECT DISTINCT old FROM links) ON other = old GROUP BY id;
        INSERT INTO Patient_aliases
        SELECT 'Patient/' || id, id FROM survivors WHERE id NOT IN (SELECT id FROM patients);
        UPDATE patients SET person = survivor FROM survivors WHERE patients.id = survivors.id;
        UPDATE Patient_aliases SET meaning = survivor FROM survivors WHERE meaning = survivors.id""")
    sharing_a_number = """
        SELECT unnest(list(person)) FROM (SELECT unnest(aliases) AS alias, person FROM patients)
        WHERE contains(alias, '|') GROUP BY alias HAVING min(person) < max(person)"""
    rules = [
        Rule("Record of a patient who has another", "Merged with it.", "id <> person"),
        Rule(
            "Patient with two sexes",
            "The surviving record's is used. Two people may have been merged.",
            "id = person AND person IN (SELECT person FROM patients GROUP BY ALL HAVING min(gender) < max(gender))",
        ),
        Rule(
            "One record number under two ids",
            "Kept as two patients, so a return of one is no readmission of the other. Link them.",
            f"person IN ({sharing_a_number})",
        ),
    ]
    deaths = Deaths(table, "person", "died_at", undated_are_dead=True, rows="(FROM patients WHERE deceased)")
    return deaths, apply_rules(database, table.name, rules, "patients")


def _standard(concept: str, systems: str, words: dict[str, str], code: str = "lower(coding.code)") -> str:
    """SQL for the words that a concept's codings in some systems stand for."""
    return f"[{translated(code, words)} FOR coding IN codings_in({concept}, '{systems}')]"


def _type_words(condition: str) -> str:
    return f"flatten([all_words(kind) FOR kind IN types IF {condition}])"


def _class_evidence() -> str:
    """SQL for the evidence on whether an encounter is a stay. A type like "follow-up" counts only for a brief one."""
    other_types, patient_classes = _type_words("true"), _type_words(f"coding_in(kind, '{_PATIENT_CLASSES}') NOT NULL")
    return evidence(
        f"[CASE WHEN mimic_stay OR list_has_any(earlier_classes, {_INPATIENT}) THEN 'inpatient' END]",
        f"""list_concat({_standard("class", _HL7, _CLASSES)}, {patient_classes},
                        flatten([{_standard("kind", "snomed", _SNOMED_ADMISSIONS)} FOR kind IN types]))""",
        "all_words(class)",
        f"[word FOR word IN {other_types} IF ended < began + INTERVAL 12 HOURS OR regexp_matches(word, '{_ADMITTED}')]",
    )


def load_encounters(database: Database, table: RawTable, sites: RawTable) -> list[Finding]:
    """Build `encounters`, each with the `stay_id` of the outermost stay that it is or is a part of, if any."""
    refuse_other_release(database, table)
    load_aliases(database, table)
    load_aliases(database, sites, "name")
    table.load(
        "given_encounters",
        f"""* EXCLUDE (aliases), {table.time("period_start")} AS began, {table.dated("period_start")} AS began_dated,
            {table.end("period_end")} AS ended,
            row_number() OVER (PARTITION BY id ORDER BY version DESC, period_end) AS copy""",
    )
    findings = apply_rules(database, table.name, _COPY_RULES, "given_encounters")
    database.run(f"""
        CREATE TABLE classed AS
        SELECT *, {_class_evidence()} AS setting, setting AS class_said, status AS status_said FROM given_encounters""")
    database.run(f"""
        CREATE TABLE encounters AS
        SELECT given.*, parents.meaning AS parent, coalesce(sites.meaning, provider_name) AS site,
               (status_said.meaning = 'cancelled') IS true AS is_void,
               (class_said.meaning = 'emergency') IS true AS is_emergency,
               (class_said.meaning = 'inpatient') IS true AS is_inpatient,
               is_inpatient AND NOT is_void AND status_said.meaning IS DISTINCT FROM 'planned' AS is_stay,
               least(strlen(period_start), strlen(period_end)) < 10 AS is_vague,
               is_stay AND part_of NOT NULL AND parent IS NULL AS is_orphan, NULL::VARCHAR AS stay_id
        FROM {with_patient(with_meanings(database, "classed", class_said="class", status_said="status"))} AS given
             LEFT JOIN Encounter_aliases AS parents ON part_of = parents.alias
             LEFT JOIN Organization_aliases AS sites ON provider = sites.alias;

        -- The first of the parts of a missing encounter stands in for it.
        UPDATE encounters SET parent = first_id,
               ended = CASE WHEN id <> first_id OR last.disposition NOT NULL THEN last.ended END,
               disposition = last.disposition, status = last.status
        FROM (SELECT patient_id, part_of, arg_min(id, began) AS first_id,
                     arg_max(struct_pack(ended, disposition, status), began) AS last
              FROM encounters WHERE is_orphan GROUP BY ALL) AS parts
        WHERE is_orphan AND encounters.patient_id = parts.patient_id AND encounters.part_of = parts.part_of;

        WITH RECURSIVE chain(id, patient_id, outer_id, outer_parent, is_stay, level) AS (
            SELECT id, patient_id, id, parent, is_stay, 0 FROM encounters WHERE NOT is_void
            UNION ALL  -- a newborn's encounter may be a part of the mother's
            SELECT chain.id, chain.patient_id, next.id, next.parent, next.is_stay, level + 1
            FROM chain JOIN encounters AS next ON outer_parent = next.id AND chain.patient_id = next.patient_id
            WHERE level < {_MOST_LEVELS} AND next.id <> chain.id
        ), outermost AS (SELECT id, arg_max(outer_id, level) AS stay_id FROM chain WHERE is_stay GROUP BY id)
        UPDATE encounters SET stay_id = outermost.stay_id FROM outermost WHERE encounters.id = outermost.id;
        -- Parts that name each other are stays, to be merged where they overlap.
        UPDATE encounters SET stay_id = id
        WHERE is_stay AND stay_id NOT IN (SELECT id FROM encounters WHERE id = stay_id)""")
    return findings + apply_rules(database, table.name, _PART_RULES, "encounters")


def stay_columns(table: RawTable) -> StayColumns:
    """Declare every encounter but the parts of a stay. An emergency visit stays apart, to keep its own diagnoses."""
    # MIMIC gives its observation stays the priority "routine", and some of them the class of a clinic visit.
    routine = "coalesce(codes_of(priority)[1], CASE WHEN NOT mimic_stay THEN 'r' END) = 'r'"
    observed = f"{routine} AND (codes_of(class)[1] = 'obsenc' OR mimic_stay AND codes_of(class)[1] = 'amb')"
    may_be_observed = f"{routine} AND mimic_stay AND NOT list_has_any(coalesce(codes_of(class), []), {list(_CLASSES)})"
    priority = f"list_concat({_standard('priority', _HL7, _PRIORITIES)}, all_words(priority))"
    billed = _standard(
        "disposition", _BILLING, _BILLED_DISPOSITIONS, "lpad(coding.code, greatest(2, length(coding.code))::INT, '0')"
    )
    return StayColumns(
        table,
        rows="""(SELECT encounters.*, born, gender, language, race, deceased FROM encounters
                 LEFT JOIN (SELECT DISTINCT ON (person) * FROM patients ORDER BY id <> person, id)
                     ON patient_id = person
                 WHERE coalesce(stay_id, encounters.id) = encounters.id OR is_emergency)""",
        subject_id="patient_id",
        hadm_id="id",
        admit_time="began",
        admit_dated="began_dated",
        discharge_time="ended",
        died="CASE WHEN NOT deceased THEN 'alive' END",
        setting="setting",
        status="status",
        age="whole_years(born, began)",
        sex="CASE WHEN gender NOT IN ('other', 'unknown') THEN gender END",
        admission_type=f"""CASE WHEN {observed} THEN 'observation' WHEN {may_be_observed} THEN NULL
                                ELSE {evidence(priority, _type_words("true"))} END""",
        admission_source=evidence(f"list_concat({_standard('source', _HL7, _SOURCES)}, all_words(source))"),
        destination=evidence(
            f"list_concat({_standard('disposition', _HL7, _DISPOSITIONS)}, {billed}, all_words(disposition))"
        ),
        race="race",
        language="language",
        site="site",
        rules=_STAY_RULES,
        names={"class": "The class", "status": "The status", "admission_type": "The priority"}
        | dict.fromkeys(["destination", "died"], "The dischargeDisposition"),
    )
