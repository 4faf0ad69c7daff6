"""OMOP CDM 5.3 and 5.4. The vocabulary is used where it is present, and is not required."""

from dataclasses import replace

from engine.schema import Kind
from engine.sources.database import Database
from engine.sources.layout import Dictionary, Extract, Feed, Layout, Rule, Stays, dose
from engine.sources.table import Table

_INPATIENT = {
    9201: "inpatient",
    262: "emergency room and inpatient",
    8717: "inpatient",
    32037: "intensive care",
    581379: "intensive care",
}
_IF_ADMITTED = {8870: "emergency room", 581385: "observation", 8883: "same-day surgery", 38004207: "ambulatory"}
"""Places of service that some conversions give to admissions. They count only where an admission source is recorded."""
_DIED = 4216643
_INTRAVENOUS = 4171047

_EVENTS: dict[Kind, tuple[str, str, str]] = {
    "diagnosis": ("condition_occurrence", "condition", "condition_start"),
    "procedure": ("procedure_occurrence", "procedure", "procedure"),
    "medication": ("drug_exposure", "drug", "drug_exposure_start"),
    "lab": ("measurement", "measurement", "measurement"),
}
"""Each kind's table, and how its concept columns and its time columns begin."""

_MACROS = r"""
    CREATE MACRO icd_vocabulary(vocabulary) AS
        CASE WHEN vocabulary LIKE 'ICD9%' THEN 'ICD9' WHEN vocabulary LIKE 'ICD10%' THEN 'ICD10' END;

    -- Without the vocabulary. ICD-9's concept ids lie in one block each, which settles codes such as E880 and V667.
    CREATE MACRO diagnosis_system(code, concept) AS
        CASE WHEN regexp_full_match(code, '(\d{3}|V\d\d)\.?\d{0,2}|E\d{3}\.?\d?')
                  AND coalesce(concept BETWEEN 44819000 AND 44838999, NOT regexp_full_match(code, 'E\d{3}')) THEN 'ICD9'
             WHEN regexp_full_match(code, '[A-Z]\d[\dA-Z]\.?[\dA-Z]{0,4}') THEN 'ICD10' END;
    CREATE MACRO procedure_system(code, concept) AS
        CASE WHEN regexp_full_match(code, '\d\d\.?\d\d?') AND coalesce(concept BETWEEN 2000000 AND 2009999, true)
             THEN 'ICD9'
             WHEN regexp_full_match(code, '[\dBCDFGHX][\dA-HJ-NP-Z]{6}')
                  AND (regexp_matches(code, '^0|[A-Z]') OR concept BETWEEN 2700000 AND 2899999) THEN 'ICD10' END;

    CREATE TABLE concepts (id BIGINT, name TEXT, vocabulary TEXT, code TEXT);
    CREATE TABLE deaths (person TEXT, time TIMESTAMP);
"""


def _extract(database: Database, tables: dict[str, Table]) -> Extract:
    database.run(_MACROS)
    vocabularies = [tables[name] for name in ("concept", "2b_concept") if name in tables]
    for table in vocabularies:
        table.require("concept_name", "vocabulary_id", "concept_code")
        with table.reading():
            database.run(f"""
                INSERT INTO concepts
                SELECT {_concept(table, "concept_id")} AS id, min({table.raw("concept_name")}),
                       min({table.raw("vocabulary_id")}), min({table.raw("concept_code")})
                FROM {table.rows} ANTI JOIN concepts AS known ON known.id = {_concept(table, "concept_id")}
                GROUP BY 1""")
    dictionaries = [
        Dictionary(kind, table, system, code, "name", rows="concepts")
        for table in vocabularies[:1]
        for kind in _EVENTS
        for system, code in [("'OMOP'", "id::VARCHAR"), ("icd_vocabulary(vocabulary)", _icd_codes(kind))]
    ]
    version = "5.3" if tables["visit_occurrence"].has("discharge_to_concept_id") else "5.4"
    stays = _stays(database, tables["visit_occurrence"], tables["person"], tables.get("death"))
    feeds = [_feed(kind, tables[name]) for kind, (name, _, _) in _EVENTS.items() if name in tables]
    return Extract(f"OMOP CDM {version}", stays, feeds, dictionaries)


def _icd_codes(kind: Kind) -> str:
    is_procedure = "vocabulary IN ('ICD9Proc', 'ICD10PCS')"
    return f"CASE WHEN vocabulary LIKE 'ICD%' AND ({is_procedure}) = {kind == 'procedure'} THEN code END"


def _concept(table: Table, column: str) -> str:
    """A concept id, or null for 0, which means unmapped."""
    return f"nullif(try_cast({table.number(column)} AS BIGINT), 0)"


def _name_of(table: Table, column: str) -> str:
    return f"(SELECT name FROM concepts WHERE concepts.id = {_concept(table, column)})"


def _time(table: Table, start: str) -> str:
    """The optional time, or else the date."""
    table.require(table.either(f"{start}_date", f"{start}_datetime"))
    return f"coalesce({table.time(f'{start}_datetime')}, {table.time(f'{start}_date')})"


def _stays(database: Database, visits: Table, person: Table, death: Table | None) -> Stays:
    visits.require("visit_occurrence_id", "visit_concept_id")
    person.require("year_of_birth")
    year, month, day = (person.number(f"{part}_of_birth") for part in ("year", "month", "day"))
    sex = f"CASE {_concept(person, 'gender_concept_id')} WHEN 8507 THEN 'M' WHEN 8532 THEN 'F' END"
    person.load(
        "people",
        f"""{person.id("person_id")} AS person,
            agreed(try_cast(concat_ws('-', {year}::INT, coalesce({month}, 1)::INT, coalesce({day}, 1)::INT) AS DATE)) AS born,
            agreed(coalesce({sex}, {person.text("gender_source_value")})) AS sex,
            agreed({person.text("race_source_value")}) AS race""",
        "GROUP BY 1",
    )
    if death:
        with death.reading():
            database.run(f"""
                INSERT INTO deaths
                SELECT {death.id("person_id")}, min({_time(death, "death")}) FROM {death.rows} GROUP BY 1""")

    origin = "admitting_source" if visits.has("admitting_source_concept_id") else "admitted_from"
    origin_text = visits.text(visits.either("admitted_from_source_value", "admitting_source_value"))
    ending = "discharge_to" if visits.has("discharge_to_concept_id") else "discharged_to"
    place = _concept(visits, "visit_concept_id")
    place_names = " ".join(f"WHEN {id} THEN '{name}'" for id, name in (_INPATIENT | _IF_ADMITTED).items())
    admitted = f"coalesce(tidy({origin_text}), {_concept(visits, f'{origin}_concept_id')}::VARCHAR) IS NOT NULL"
    is_stay = f"({place} IN {tuple(_INPATIENT)} OR {place} IN {tuple(_IF_ADMITTED)} AND {admitted}) IS true"
    visits.load("other_visits", f"DISTINCT {visits.id('visit_occurrence_id')} AS id", f"WHERE NOT ({is_stay})")

    patient, start, end = visits.id("person_id"), _time(visits, "visit_start"), _time(visits, "visit_end")
    # Conversions fill the times with midnight when they have only dates; one midnight alone may be real.
    only_dates = f"{visits.time('visit_end_datetime')} IS NULL OR is_midnight({start}) AND is_midnight({end})"
    return Stays(
        visits,
        rows=f"{visits.rows} LEFT JOIN people ON people.person = {patient} LEFT JOIN deaths ON deaths.person = {patient}",
        subject_id=patient,
        hadm_id=visits.id("visit_occurrence_id"),
        admit_time=start,
        admit_dated=f"{visits.time('visit_start_datetime')} IS NULL",
        discharge_time=f"CASE WHEN {only_dates} THEN day_end({end}) ELSE {end} END",
        died=f"nullif({_concept(visits, f'{ending}_concept_id')} = {_DIED}, false)",
        patient_death="deaths.time",
        age=f"whole_years(people.born, {start})",
        sex="people.sex",
        admission_type=f"coalesce({_name_of(visits, 'visit_source_concept_id')}, CASE {place} {place_names} END)",
        admission_source=f"coalesce({origin_text}, {_name_of(visits, f'{origin}_concept_id')})",
        destination=f"coalesce({visits.text(f'{ending}_source_value')}, {_name_of(visits, f'{ending}_concept_id')})",
        race="people.race",
        rules=(Rule("Outpatient or emergency visit without an admission", "Set aside.", f"NOT ({is_stay})", True),),
    )


def _feed(kind: Kind, table: Table) -> Feed:
    _, prefix, start = _EVENTS[kind]
    table.require(f"{prefix}_concept_id")
    standard, source = _concept(table, f"{prefix}_concept_id"), _concept(table, f"{prefix}_source_concept_id")
    visit, spelling = table.id("visit_occurrence_id"), table.text(f"{prefix}_source_value")
    concept = f"coalesce(standard.id, source.id, {standard}, {source})::VARCHAR"
    feed = Feed(
        kind,
        table,
        table.id("person_id"),
        hadm_id=f"CASE WHEN other_visits.id IS NULL THEN {visit} END",  # an emergency visit may lead into a stay
        system=f"CASE WHEN {concept} IS NULL THEN 'Local code' ELSE 'OMOP' END",
        code=f"coalesce({concept}, {spelling})",
        time=_time(table, start),
        dated=f"is_midnight({_time(table, start)})",
        clauses=f"""LEFT JOIN concepts AS standard ON standard.id = {standard}
                    LEFT JOIN concepts AS source ON source.id = {source}
                    LEFT JOIN other_visits ON other_visits.id = {visit}""",
    )
    if kind == "medication":
        return _drugs(feed, spelling)
    return _measurements(feed) if kind == "lab" else _billing(feed, spelling, source)


def _billing(feed: Feed, spelling: str, source: str) -> Feed:
    """ICD codes are kept where the source had them, so that tasks and models carry over to other layouts."""
    by_shape = f"CASE WHEN source.id IS NULL THEN {feed.kind}_system(upper(trim({spelling})), {source}) END"
    icd = f"coalesce(icd_vocabulary(source.vocabulary), {by_shape})"
    return replace(
        feed,
        system=f"coalesce({icd}, {feed.system})",
        code=f"CASE WHEN {icd} IS NOT NULL THEN coalesce(source.code, {spelling}) ELSE {feed.code} END",
        rules=(
            Rule("Code of an outpatient or emergency visit", "Set aside.", "other_visits.id IS NOT NULL", True),
            Rule("ICD code not in the vocabulary", "Its version is told from its shape.", f"{by_shape} IS NOT NULL"),
            Rule("No ICD code", "Kept as its concept, which no ICD-based task can count.", f"{icd} IS NULL"),
        ),
    )


def _drugs(feed: Feed, spelling: str) -> Feed:
    table = feed.table
    name = f"coalesce(standard.name, source.name, CASE WHEN regexp_matches({spelling}, '[A-Za-z]{{3}}') THEN {spelling} END)"
    given = table.text("route_source_value")
    route = f"CASE WHEN {_concept(table, 'route_concept_id')} = {_INTRAVENOUS} THEN 'IV' ELSE {given} END"
    amount = f"regexp_replace(nullif({table.number('quantity')}, 0)::VARCHAR, '\\.0$', '')"
    return replace(
        feed,
        system=f"CASE WHEN {name} IS NULL THEN {feed.system} ELSE 'drug' END",
        code=f"coalesce({name}, {feed.code})",
        route=route,
        text=dose(amount, table.text("dose_unit_source_value"), route),
    )


def _measurements(feed: Feed) -> Feed:
    table = feed.table
    return replace(
        feed,
        unit=f"coalesce(unit.code, {table.text('unit_source_value')})",
        value=table.result("value_as_number"),
        decimal_mark=table.decimal_mark("value_as_number"),
        text=f"coalesce({table.text('value_source_value')}, answer.name, {table.text('value_as_number')})",
        low=table.number("range_low"),
        high=table.number("range_high"),
        clauses=f"""{feed.clauses}
                    LEFT JOIN concepts AS unit ON unit.id = {_concept(table, "unit_concept_id")}
                    LEFT JOIN concepts AS answer ON answer.id = {_concept(table, "value_as_concept_id")}""",
    )


OMOP = Layout(
    "OMOP",
    required={"visit_occurrence": "person_id", "person": "person_id", "condition_occurrence": "person_id"},
    optional={
        "procedure_occurrence": "person_id",
        "drug_exposure": "person_id",
        "measurement": "person_id",
        "death": "person_id",
        "concept": "concept_id",
    },
    extract=_extract,
    unusual={"2b_concept": "concept_id"},  # a site's own concepts, as the MIMIC conversion ships them
)
