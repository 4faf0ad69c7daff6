"""OMOP CDM 5.3, 5.4 and 6.0. The vocabulary is used where it is present, and is not required."""

from dataclasses import replace

from engine.schema import Kind
from engine.sources.database import Database
from engine.sources.layout import Deaths, Dictionary, Doubt, Extract, Feed, Layout, ObservationPeriods, Rule, dose
from engine.sources.omop_visits import concept_id, stay_columns, time_of
from engine.sources.table import RawTable

_INTRAVENOUS = 4171047
_BELOW, _ABOVE = (4171756, 4171754), (4172704, 4171755)
"""The operators < and <=, and > and >=."""

_EVENTS: dict[Kind, tuple[str, str, str]] = {
    "diagnosis": ("condition_occurrence", "condition", "condition_start"),
    "procedure": ("procedure_occurrence", "procedure", "procedure"),
    "medication": ("drug_exposure", "drug", "drug_exposure_start"),
    "lab": ("measurement", "measurement", "measurement"),
}
"""Each kind's table, and how its concept columns and its time columns begin."""

_MACROS = r"""
    CREATE MACRO icd_vocabulary(vocabulary) AS
        CASE WHEN vocabulary LIKE 'ICD9%' THEN 'ICD9'
             WHEN regexp_matches(vocabulary, '^(ICD10|CIM10|CIE10|KCD)') THEN 'ICD10' END;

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
"""


def _extract(database: Database, tables: dict[str, RawTable]) -> Extract:
    database.run(_MACROS)
    vocabularies = [tables[name] for name in ("concept", "2b_concept") if name in tables]
    for table in vocabularies:
        table.require("concept_name", "vocabulary_id", "concept_code")
        with table.reading():
            database.run(f"""
                INSERT INTO concepts
                SELECT {concept_id(table, "concept_id")} AS id, min({table.raw("concept_name")}),
                       min({table.raw("vocabulary_id")}), min({table.raw("concept_code")})
                FROM {table.rows} ANTI JOIN concepts AS known ON known.id = {concept_id(table, "concept_id")}
                GROUP BY 1""")
    dictionaries = [
        Dictionary(kind, table, system, code, "name", rows="concepts")
        for table in vocabularies[:1]
        for kind in _EVENTS
        for system, code in [("'OMOP'", "id::VARCHAR"), ("icd_vocabulary(vocabulary)", _icd_codes(kind))]
    ]
    version = "5.3" if tables["visit_occurrence"].has("discharge_to_concept_id") else "5.4"
    stays, person, deaths = stay_columns(database, tables), tables["person"], []
    if person.has("death_datetime"):
        version = "6.0"
        deaths.append(Deaths(person, person.id("person_id"), person.time("death_datetime"), undated_are_dead=False))
    if death := tables.get("death"):
        deaths.append(Deaths(death, death.id("person_id"), time_of(death, "death"), undated_are_dead=True))
    feeds = [_feed(kind, tables[name]) for kind, (name, _, _) in _EVENTS.items() if name in tables]
    periods = _periods(tables["observation_period"]) if "observation_period" in tables else None
    return Extract(f"OMOP CDM {version}", stays, feeds, dictionaries, deaths=deaths, periods=periods)


def _periods(table: RawTable) -> ObservationPeriods:
    start, end = (time_of(table, f"observation_period_{side}") for side in ("start", "end"))
    return ObservationPeriods(table, table.id("person_id"), start, end)


def _icd_codes(kind: Kind) -> str:
    is_procedure = "vocabulary IN ('ICD9Proc', 'ICD10PCS')"
    return f"CASE WHEN icd_vocabulary(vocabulary) NOT NULL AND ({is_procedure}) = {kind == 'procedure'} THEN code END"


def _feed(kind: Kind, table: RawTable) -> Feed:
    _, prefix, start = _EVENTS[kind]
    table.require(f"{prefix}_concept_id")
    concept = "coalesce(standard.id, source.id, standard_id, source_id)::VARCHAR"
    feed = Feed(
        kind,
        table,
        table.id("person_id"),
        hadm_id="CASE WHEN other_visits.id IS NULL THEN visit_id END",  # an emergency visit may lead into a stay
        system=f"CASE WHEN {concept} IS NULL THEN 'Local code' ELSE 'OMOP' END",
        code=f"coalesce({concept}, spelling)",
        time="event_time",
        dated="is_midnight(event_time)",
        rows=f"""(
            SELECT {concept_id(table, f"{prefix}_concept_id")} AS standard_id,
                   {concept_id(table, f"{prefix}_source_concept_id")} AS source_id,
                   {table.text(f"{prefix}_source_value")} AS spelling,
                   {table.id("visit_occurrence_id")} AS visit_id, {time_of(table, start)} AS event_time, *
            FROM {table.rows}) AS {table.rows}
            LEFT JOIN concepts AS standard ON standard.id = standard_id
            LEFT JOIN concepts AS source ON source.id = source_id
            LEFT JOIN other_visits ON other_visits.id = visit_id""",
    )
    if kind == "medication":
        return _drugs(feed)
    return _measurements(feed) if kind == "lab" else _billing(feed)


def _billing(feed: Feed) -> Feed:
    """ICD codes are kept where the source had them, so that tasks and models carry over to other layouts."""
    by_shape = f"CASE WHEN source.id IS NULL THEN {feed.kind}_system(upper(trim(spelling)), source_id) END"
    icd = f"coalesce(icd_vocabulary(source.vocabulary), {by_shape})"
    return replace(
        feed,
        hadm_id="visit_id",
        system=f"coalesce({icd}, {feed.system})",
        code=f"CASE WHEN {icd} IS NOT NULL THEN coalesce(source.code, spelling) ELSE {feed.code} END",
        rules=(
            Rule("ICD code not in the vocabulary", "Its version is told from its shape.", f"{by_shape} IS NOT NULL"),
            Rule(
                "No ICD code",
                "Kept as its concept, which only a list of SNOMED CT or other codes can count.",
                f"{icd} IS NULL",
            ),
            Rule(
                "Neither an ICD code nor a concept",
                "Kept as a local code. It could be of any condition.",
                f"{icd} IS NULL AND {feed.system} = 'Local code'",
                doubt=Doubt("not coded"),
            ),
        ),
    )


def _drugs(feed: Feed) -> Feed:
    table = feed.table
    name = "coalesce(standard.name, source.name, CASE WHEN regexp_matches(spelling, '[A-Za-z]{3}') THEN spelling END)"
    given = table.text("route_source_value")
    route = f"CASE WHEN {concept_id(table, 'route_concept_id')} = {_INTRAVENOUS} THEN 'IV' ELSE {given} END"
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
    operator = concept_id(table, "operator_concept_id")
    return replace(
        feed,
        bound=f"CASE WHEN {operator} IN {_BELOW} THEN -1 WHEN {operator} IN {_ABOVE} THEN 1 END",
        unit=f"coalesce(unit.code, {table.text('unit_source_value')})",
        value=table.result("value_as_number"),
        decimal_mark=table.decimal_mark("value_as_number"),
        text=f"coalesce({table.text('value_source_value')}, answer.name, {table.text('value_as_number')})",
        low=table.number("range_low"),
        high=table.number("range_high"),
        rows=f"""{feed.rows}
                    LEFT JOIN concepts AS unit ON unit.id = {concept_id(table, "unit_concept_id")}
                    LEFT JOIN concepts AS answer ON answer.id = {concept_id(table, "value_as_concept_id")}""",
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
    unusual={
        "2b_concept": "concept_id",  # a site's own concepts, as the MIMIC conversion ships them
        "concept_ancestor": "ancestor_concept_id",
        "observation_period": "person_id",
    },
)
