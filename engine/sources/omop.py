"""OMOP CDM 5.3 and 5.4. The vocabulary is used where it is present, and is not required."""

from dataclasses import replace

from engine.schema import Kind
from engine.sources.database import Database
from engine.sources.layout import Dictionary, Extract, Feed, Layout, Rule, StayColumns, dose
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
_EMERGENCY_ROOM, _OBSERVATION = 8870, 581385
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


def _stays(database: Database, visits: Table, person: Table, death: Table | None) -> StayColumns:
    _load_people(person)
    if death:
        with death.reading():
            database.run(f"""
                INSERT INTO deaths
                SELECT {death.id("person_id")}, min({_time(death, "death")}) FROM {death.rows} GROUP BY 1""")
    _load_visits(visits)
    place_names = " ".join(f"WHEN {id} THEN '{name}'" for id, name in (_INPATIENT | _IF_ADMITTED).items())
    database.run(f"""
        CREATE TABLE omop_visits AS
        SELECT *, (place IN {tuple(_INPATIENT)} OR place IN {tuple(_IF_ADMITTED)} AND admitted) IS true AS is_stay,
               coalesce(start_time, start_date) AS began, coalesce(end_time, end_date) AS ended
        FROM given_visits;

        CREATE TABLE other_visits AS SELECT DISTINCT id FROM omop_visits WHERE NOT is_stay;

        -- An emergency-room admission starts at registration, so it can enclose the observation stay that led to it.
        CREATE TABLE observed_first AS
        SELECT emergency.person, emergency.id, max(observation.ended) AS observed_until
        FROM omop_visits AS emergency JOIN omop_visits AS observation USING (person)
        WHERE emergency.is_stay AND emergency.place = {_EMERGENCY_ROOM}
          AND observation.is_stay AND observation.place = {_OBSERVATION}
          AND emergency.began < observation.began AND observation.began < observation.ended
          AND observation.ended < least(emergency.began + INTERVAL 24 HOURS, emergency.ended)
        GROUP BY ALL""")
    return StayColumns(
        visits,
        rows="""omop_visits LEFT JOIN observed_first USING (person, id)
                LEFT JOIN people USING (person) LEFT JOIN deaths USING (person)""",
        subject_id="person",
        hadm_id="id",
        admit_time="coalesce(observed_until, began)",
        admit_dated="start_time IS NULL",
        # Conversions fill the times with midnight when they have only dates; one midnight alone may be real.
        discharge_time="""CASE WHEN end_time IS NULL OR is_midnight(began) AND is_midnight(ended)
                               THEN day_end(ended) ELSE ended END""",
        died="nullif(discharged_dead, false)",
        patient_death="deaths.time",
        age="whole_years(born, began)",
        sex="sex",
        admission_type=f"coalesce(source_type, CASE place {place_names} END)",
        admission_source="origin",
        destination="destination",
        race="race",
        rules=(
            Rule("Outpatient or emergency visit without an admission", "Set aside.", "NOT is_stay", set_aside=True),
            Rule(
                "Emergency-room admission whose first day encloses an observation stay",
                "Begins when the observation ends.",
                "observed_until IS NOT NULL",
            ),
        ),
    )


def _load_people(person: Table) -> None:
    person.require("year_of_birth")
    year, month, day = (f"try_cast({person.number(f'{part}_of_birth')} AS INT)" for part in ("year", "month", "day"))
    born = f"try_cast(concat_ws('-', {year}, coalesce({month}, 1), coalesce({day}, 1)) AS DATE)"
    sex = f"CASE {_concept(person, 'gender_concept_id')} WHEN 8507 THEN 'M' WHEN 8532 THEN 'F' END"
    person.load(
        "people",
        f"""{person.id("person_id")} AS person, agreed({born}) AS born,
            agreed(coalesce({sex}, {person.text("gender_source_value")})) AS sex,
            agreed(coalesce({person.text("race_source_value")}, {_name_of(person, "race_concept_id")})) AS race""",
        "GROUP BY 1",
    )


def _load_visits(visits: Table) -> None:
    visits.require(
        "visit_occurrence_id",
        "visit_concept_id",
        *(visits.either(f"visit_{end}_date", f"visit_{end}_datetime") for end in ("start", "end")),
    )
    origin = visits.either("admitted_from_concept_id", "admitting_source_concept_id")
    origin_text = visits.text(visits.either("admitted_from_source_value", "admitting_source_value"))
    ending = visits.either("discharged_to_concept_id", "discharge_to_concept_id")
    ending_text = visits.text(visits.either("discharged_to_source_value", "discharge_to_source_value"))
    visits.load(
        "given_visits",
        f"""{visits.id("person_id")} AS person, {visits.id("visit_occurrence_id")} AS id,
            {_concept(visits, "visit_concept_id")} AS place,
            {_name_of(visits, "visit_source_concept_id")} AS source_type,
            {visits.time("visit_start_datetime")} AS start_time, {visits.time("visit_start_date")} AS start_date,
            {visits.time("visit_end_datetime")} AS end_time, {visits.time("visit_end_date")} AS end_date,
            NOT is_blank({origin_text}) OR {_concept(visits, origin)} IS NOT NULL AS admitted,
            coalesce({origin_text}, {_name_of(visits, origin)}) AS origin,
            coalesce({ending_text}, {_name_of(visits, ending)}) AS destination,
            {_concept(visits, ending)} = {_DIED} AS discharged_dead""",
    )


def _feed(kind: Kind, table: Table) -> Feed:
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
            SELECT {_concept(table, f"{prefix}_concept_id")} AS standard_id,
                   {_concept(table, f"{prefix}_source_concept_id")} AS source_id,
                   {table.text(f"{prefix}_source_value")} AS spelling,
                   {table.id("visit_occurrence_id")} AS visit_id, {_time(table, start)} AS event_time, *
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
        system=f"coalesce({icd}, {feed.system})",
        code=f"CASE WHEN {icd} IS NOT NULL THEN coalesce(source.code, spelling) ELSE {feed.code} END",
        rules=(
            Rule("Code of an outpatient or emergency visit", "Set aside.", "other_visits.id IS NOT NULL", True),
            Rule("ICD code not in the vocabulary", "Its version is told from its shape.", f"{by_shape} IS NOT NULL"),
            Rule("No ICD code", "Kept as its concept, which no ICD-based task can count.", f"{icd} IS NULL"),
        ),
    )


def _drugs(feed: Feed) -> Feed:
    table = feed.table
    name = "coalesce(standard.name, source.name, CASE WHEN regexp_matches(spelling, '[A-Za-z]{3}') THEN spelling END)"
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
        rows=f"""{feed.rows}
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
