"""OMOP's people and visits: which visits are stays, and how they began and ended."""

from engine.sources.database import Database
from engine.sources.layout import Rule, StayColumns
from engine.sources.table import RawTable
from engine.sources.words import evidence, translated, with_meanings

_INPATIENT_VISIT, _EMERGENCY_ROOM, _OBSERVATION, _STILL_PATIENT = 9201, 8870, 581385, 32220
_HOSPITALS = (8717, 38004515, *range(38004279, 38004284))
_OTHER_WARDS = (8920, 8971, 32760, 581383, 581384, 38004277, 38004284, 38004285)
_INPATIENT = dict.fromkeys((_INPATIENT_VISIT, *_HOSPITALS, *_OTHER_WARDS), "inpatient") | {
    262: "emergency room and inpatient",
    32037: "intensive care",
    581379: "intensive care",
}
"""The usual descendants of an inpatient visit. `concept_ancestor`, where it is present, gives the rest."""
_IF_ADMITTED = {
    _EMERGENCY_ROOM: "emergency room",
    _OBSERVATION: "observation",
    8883: "same-day surgery",
    38004207: "ambulatory",
}
"""Places of service that some conversions give to admissions. They count only where an admission source is recorded,
and, but for observation, only if they last for half a day or end in death."""
_EMERGENCY = dict.fromkeys((_EMERGENCY_ROOM, 9203), "emergency room")
_CLINICS = (9202, 5083, 8756, 8940, 581476, 581477, 581478, 722455, 42898160, *_IF_ADMITTED)
_SETTINGS = dict.fromkeys(_CLINICS, "clinic") | _EMERGENCY | dict.fromkeys((581458, 32036), "ancillary") | _INPATIENT
_ENDINGS = (
    dict.fromkeys((8536, 581476), "home")
    | dict.fromkeys((8615, 8676, 8863, 42898160, *_OTHER_WARDS), "care facility")
    | dict.fromkeys((_INPATIENT_VISIT, 32211, *_HOSPITALS), "another hospital")
    | dict.fromkeys((4216643, 32218), "died")
    | {8546: "hospice", 40482021: "left against advice"}
)


def concept_id(table: RawTable, column: str) -> str:
    """SQL for a concept id, or null for 0, which means unmapped."""
    return f"nullif(try_cast({table.number(column)} AS BIGINT), 0)"


def name_of(table: RawTable, column: str) -> str:
    return f"(SELECT name FROM concepts WHERE concepts.id = {concept_id(table, column)})"


def time_of(table: RawTable, start: str) -> str:
    """SQL for a column pair's optional time, or else its date."""
    table.require(table.either(f"{start}_date", f"{start}_datetime"))
    return f"coalesce({table.time(f'{start}_datetime')}, {table.time(f'{start}_date')})"


def stay_columns(database: Database, tables: dict[str, RawTable]) -> StayColumns:
    """Declare the visits of every class, and build `other_visits`: the ids of those that are no stays."""
    visits = tables["visit_occurrence"]
    _load_people(tables["person"])
    _load_visits(visits)
    settings = dict.fromkeys(_descendants(database, tables.get("concept_ancestor")), "inpatient") | _SETTINGS
    said = evidence(f"[{translated('place', settings)}]", "[place_name, place::VARCHAR]", "[class]")
    database.run(f"""
        CREATE TABLE omop_visits AS
        SELECT * REPLACE (start_dated OR start_time IS NULL AS start_dated, end_dated OR end_time IS NULL AS end_dated),
               ({_STILL_PATIENT} IN (type_id, destination_id)) IS true AS ongoing,
               coalesce(start_time, start_date) AS began,
               CASE WHEN NOT ongoing THEN coalesce(end_time, end_date) END AS ended,
               {translated("destination_id", _ENDINGS)} AS ending,
               place IN {tuple(_IF_ADMITTED)} AND (
                   place = {_OBSERVATION} OR ending = 'died' OR ended >= began + INTERVAL 12 HOURS
                   OR ended IS NULL AND (ongoing OR place = {_EMERGENCY_ROOM})) AS like_a_stay,
               CASE WHEN like_a_stay AND admitted THEN 'inpatient'
                    -- Where other such visits have an admission source, one that lacks it is of unknown class.
                    WHEN like_a_stay AND avg(admitted::INT) FILTER (like_a_stay) OVER (PARTITION BY place) > 0.1
                        THEN place::VARCHAR
                    ELSE {said} END AS setting
        FROM given_omop_visits""")
    database.run(f"""
        CREATE TABLE other_visits AS
        SELECT DISTINCT id FROM {with_meanings(database, "omop_visits", setting="class")}
        WHERE setting.meaning IS DISTINCT FROM 'inpatient';

        -- An emergency-room admission starts at registration, so it can enclose the observation stay that led to it.
        CREATE TABLE observed_first AS
        SELECT emergency.person, emergency.id, max(observation.ended) AS observed_until
        FROM omop_visits AS emergency JOIN omop_visits AS observation USING (person)
        WHERE emergency.setting = 'inpatient' AND emergency.place = {_EMERGENCY_ROOM}
          AND observation.setting = 'inpatient' AND observation.place = {_OBSERVATION}
          AND emergency.began < observation.began AND observation.began < observation.ended
          AND observation.ended < least(emergency.began + INTERVAL 24 HOURS, emergency.ended)
        GROUP BY ALL""")
    kinds = dict.fromkeys(settings.keys() - _SETTINGS.keys(), "inpatient") | _INPATIENT | _IF_ADMITTED
    is_visit = "id IN (FROM other_visits)"
    return StayColumns(
        visits,
        rows="omop_visits LEFT JOIN observed_first USING (person, id) LEFT JOIN people USING (person)",
        subject_id="person",
        hadm_id="id",
        admit_time="coalesce(observed_until, began)",
        admit_dated=f"start_dated OR is_midnight(began) AND {is_visit}",
        # Conversions fill the times with midnight when they have only dates; one midnight alone may be real.
        discharge_time=f"""CASE WHEN end_dated OR is_midnight(ended) AND (is_midnight(began) OR {is_visit})
                                THEN day_end(ended) ELSE ended END""",
        died="CASE WHEN ending = 'died' THEN ending END",
        setting="setting",
        age="whole_years(born, began)",
        sex="sex",
        admission_type=f"coalesce(source_type, {translated('place', kinds)})",
        admission_source=evidence(f"[origin, {translated('origin_id', _EMERGENCY)}]"),
        destination=evidence(
            "[destination, CASE destination WHEN '02' THEN 'another hospital' END, ending]", "[destination_id::VARCHAR]"
        ),
        race="race",
        site="site",
        rules=(
            Rule(
                "Emergency-room admission whose first day encloses an observation stay",
                "Begins when the observation ends.",
                "observed_until IS NOT NULL",
            ),
        ),
        names={"class": "visit_concept_id", "admission_type": "visit_source_concept_id"}
        | dict.fromkeys(["destination", "died"], "discharged_to_concept_id"),
    )


def _load_people(person: RawTable) -> None:
    person.require("year_of_birth")
    year, month, day = (f"try_cast({person.number(f'{part}_of_birth')} AS INT)" for part in ("year", "month", "day"))
    born = f"try_cast(concat_ws('-', {year}, coalesce({month}, 1), coalesce({day}, 1)) AS DATE)"
    sex = f"CASE {concept_id(person, 'gender_concept_id')} WHEN 8507 THEN 'M' WHEN 8532 THEN 'F' END"
    person.load(
        "people",
        f"""{person.id("person_id")} AS person, agreed({born}) AS born,
            agreed(coalesce({sex}, {person.text("gender_source_value")})) AS sex,
            agreed(coalesce({person.text("race_source_value")}, {name_of(person, "race_concept_id")})) AS race""",
        "GROUP BY 1",
    )


def _descendants(database: Database, ancestors: RawTable | None) -> list[int]:
    if not ancestors:
        return []
    ancestors.require("descendant_concept_id")
    with ancestors.reading():
        rows = database.run(f"""
            SELECT {concept_id(ancestors, "descendant_concept_id")} FROM {ancestors.rows}
            WHERE {concept_id(ancestors, "ancestor_concept_id")} = {_INPATIENT_VISIT}""")
    return [id for (id,) in rows if id]


def _load_visits(visits: RawTable) -> None:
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
        "given_omop_visits",
        f"""{visits.id("person_id")} AS person, {visits.id("visit_occurrence_id")} AS id,
            {concept_id(visits, "visit_concept_id")} AS place, {name_of(visits, "visit_concept_id")} AS place_name,
            {visits.text("visit_source_value")} AS class,
            {name_of(visits, "visit_source_concept_id")} AS source_type,
            {visits.time("visit_start_datetime")} AS start_time, {visits.time("visit_start_date")} AS start_date,
            {visits.time("visit_end_datetime")} AS end_time, {visits.time("visit_end_date")} AS end_date,
            NOT is_blank({origin_text}) OR {concept_id(visits, origin)} IS NOT NULL AS admitted,
            coalesce({origin_text}, {name_of(visits, origin)}) AS origin,
            coalesce({ending_text}, {name_of(visits, ending)}) AS destination,
            ({visits.dated("visit_start_datetime")}) IS NOT false AS start_dated,
            ({visits.dated("visit_end_datetime")}) IS NOT false AS end_dated,
            {concept_id(visits, origin)} AS origin_id, {concept_id(visits, ending)} AS destination_id,
            {visits.id("care_site_id")} AS site,
            {concept_id(visits, "visit_type_concept_id")} AS type_id""",
    )
