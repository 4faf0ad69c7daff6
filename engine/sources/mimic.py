"""MIMIC-III and MIMIC-IV, which have the same tables and differ in a few columns."""

from dataclasses import replace

from engine.schema import Kind
from engine.sources.database import Database
from engine.sources.layout import Deaths, Dictionary, Extract, Feed, Layout, Rule, StayColumns, Visits, dose
from engine.sources.result_values import bound_opening
from engine.sources.table import RawTable

_BILLING: dict[Kind, tuple[str, str]] = {
    "diagnosis": ("diagnoses_icd", "d_icd_diagnoses"),
    "procedure": ("procedures_icd", "d_icd_procedures"),
}
DEATH_FOLLOW_UP_DAYS = {"MIMIC-III": 90, "MIMIC-IV": 365}
"""The least time after a patient's last discharge for which each release records deaths."""


def _extract(database: Database, tables: dict[str, RawTable]) -> Extract:
    feeds, dictionaries = [], []
    for kind, (events, titles) in _BILLING.items():
        if table := tables.get(events):
            feeds.append(_billed(kind, table, tables.get(titles)))
        if table := tables.get(titles):
            dictionaries.append(Dictionary(kind, table, *_icd(table), name=table.text("long_title")))
    if table := tables.get("prescriptions"):
        feeds.append(_prescriptions(table))
    if table := tables.get("labevents"):
        feeds.append(_labs(table))
    if table := tables.get("d_labitems"):
        dictionaries.append(_lab_names(table))
    if table := tables.get("omr"):
        feeds.append(_clinic_measurements(table))
    patients = tables["patients"]
    source = "MIMIC-III" if patients.has("dob") else "MIMIC-IV"
    return Extract(
        source,
        _stays(tables["admissions"], patients),
        feeds,
        dictionaries,
        deaths=[Deaths(patients, patients.id("subject_id"), patients.time("dod"), undated_are_dead=False)],
        death_follow_up_days=DEATH_FOLLOW_UP_DAYS[source],
        visits=[_emergency_visits(table)] if (table := tables.get("transfers")) else [],
        arrivals=[_arrivals(tables["admissions"])],
    )


def _emergency_visits(table: RawTable) -> Visits:
    """Declare the emergency visits that led to no admission."""
    rows = f"{table.rows} WHERE {table.raw('eventtype')} ILIKE 'ED' AND {table.id('hadm_id')} IS NULL"
    began, ended = table.time("intime"), table.time("outtime")
    return Visits(table, table.id("subject_id"), began, "false", "'emergency'", ended=ended, rows=rows)


def _arrivals(admissions: RawTable) -> Visits:
    """Declare the emergency visits that led to an admission."""
    began, ended = admissions.time("edregtime"), admissions.time("admittime")
    return Visits(admissions, admissions.id("subject_id"), began, "false", "'emergency'", ended=ended)


def _stays(admissions: RawTable, patients: RawTable) -> StayColumns:
    admissions.require("hadm_id", "admittime", "dischtime")
    if not admissions.has("deathtime"):
        admissions.require("hospital_expire_flag")
    admitted = admissions.time("admittime")
    died_here = f"{admissions.time('deathtime')}::DATE - {admissions.time('dischtime')}::DATE BETWEEN -1 AND 1"
    if patients.has("dob"):
        born, age = patients.time("dob"), f"whole_years(people.born, {admitted})"
    else:
        patients.require("anchor_age", "anchor_year")
        born = f"{patients.number('anchor_year')} - {patients.number('anchor_age')}"
        age = f"year({admitted}) - people.born"
    patients.load(
        "people",
        f"""{patients.id("subject_id")} AS person, count(*) AS copies,
            min({patients.text("gender")}) < max({patients.text("gender")}) AS two_sexes,
            agreed({born}) AS born, agreed({patients.text("gender")}) AS sex""",
        "GROUP BY ALL",
    )
    return StayColumns(
        admissions,
        rows=f"{admissions.rows} LEFT JOIN people ON people.person = {admissions.id('subject_id')}",
        subject_id=admissions.id("subject_id"),
        hadm_id=admissions.id("hadm_id"),
        admit_time=admitted,
        admit_dated=admissions.dated("admittime"),
        discharge_time=admissions.end("dischtime"),
        died=f"coalesce({admissions.text('hospital_expire_flag')}, CASE WHEN {died_here} THEN 'died' END)",
        death_time=admissions.end("deathtime"),
        age=age,
        sex="people.sex",
        admission_type=admissions.text("admission_type"),
        admission_source=admissions.text("admission_location"),
        destination=admissions.text("discharge_location"),
        race=admissions.text(admissions.either("race", "ethnicity")),
        insurance=admissions.text("insurance"),
        language=admissions.text("language"),
        rules=(
            Rule("Patient listed more than once", "A birth date or sex that differs is unknown.", "people.copies > 1"),
            Rule(
                "Stay of a patient with two sexes",
                "The sex is unknown. Two people may share an id.",
                "people.two_sexes",
            ),
        ),
    )


def _icd(table: RawTable) -> tuple[str, str]:
    """SQL for the code system and the code."""
    if table.has("icd9_code"):
        return "'ICD9'", table.code("icd9_code")
    return table.icd("icd_code", "icd_version")


def _billed(kind: Kind, table: RawTable, dictionary: RawTable | None) -> Feed:
    table.require("hadm_id")
    feed = Feed(kind, table, table.id("subject_id"), table.id("hadm_id"), *_icd(table))
    if not dictionary:
        return feed
    dictionary.load(f"{kind}_entries", f"{' || '.join(_icd(dictionary))} AS entry")
    return replace(feed, vouched=f"({feed.system} || {feed.code}) IN (FROM {kind}_entries)")


def _prescriptions(table: RawTable) -> Feed:
    start = table.either("starttime", "startdate")
    table.require("hadm_id", "drug", start)
    return Feed(
        "medication",
        table,
        table.id("subject_id"),
        table.id("hadm_id"),
        system="'drug'",
        code=table.text("drug"),
        time=table.time(start),
        dated="true" if start == "startdate" else table.dated(start),
        route=table.text("route"),
        text=dose(table.text("dose_val_rx"), table.text("dose_unit_rx"), table.text("route")),
        rules=(
            Rule(
                "Carrier fluid or bag (drug type BASE)",
                "Set aside; the drug it carries has its own row.",
                f"{table.raw('drug_type')} ILIKE '%base%'",
                set_aside=True,
            ),
            Rule(
                "NDC is 0",
                "Kept; drugs are known by name, not by NDC.",
                f"try_cast({table.raw('ndc')} AS DOUBLE) = 0",
            ),
        ),
    )


def _labs(table: RawTable) -> Feed:
    number = table.either("valuenum", "value")
    table.require("itemid", "charttime", number)
    # MIMIC-IV keeps a bound among the comments.
    empty = f"{table.raw('valuenum')} IS NULL AND coalesce({table.raw('value')}, '___') = '___'"
    commented = f"CASE WHEN {empty} THEN {bound_opening(table.raw('comments'))} END"
    return Feed(
        "lab",
        table,
        table.id("subject_id"),
        table.id("hadm_id"),
        system="'item'",
        code=table.text("itemid"),
        time=table.time("charttime"),
        dated=table.dated("charttime"),
        stored=table.end("storetime"),
        unit=table.text("valueuom"),
        value=table.result(number),
        decimal_mark=table.decimal_mark(number),
        text=f"coalesce({commented}, {table.text('value')}, {table.text(number)})",
        low=table.number("ref_range_lower"),
        high=table.number("ref_range_upper"),
        flag=table.raw("flag"),
    )


def omr_item(name: str) -> tuple[str, str]:
    """The test and the unit in a name such as "Weight (Lbs)". In "Blood Pressure Standing (1 min)" there is no unit."""
    is_pressure = f"{name} ILIKE 'blood pressure%'"
    return (
        rf"CASE WHEN {is_pressure} THEN {name} ELSE regexp_replace({name}, ' \(.*\)$', '') END",
        rf"CASE WHEN {is_pressure} THEN 'mmHg' ELSE regexp_extract({name}, ' \((.*)\)$', 1) END",
    )


def _clinic_measurements(table: RawTable) -> Feed:
    table.require("chartdate", "result_name", "result_value")
    test, unit = omr_item(table.text("result_name"))
    return Feed(
        "vital",
        table,
        table.id("subject_id"),
        table.id("hadm_id"),
        system="'test'",
        code=test,
        time=table.time("chartdate"),
        dated="true",
        unit=unit,
        value=table.result("result_value"),
        text=table.text("result_value"),
    )


def _lab_names(table: RawTable) -> Dictionary:
    table.require("label")
    fluid = f"replace(lower(tidy({table.text('fluid')})), ' (csf)', '')"
    name = f"tidy({table.text('label')}) || coalesce(' (' || nullif({fluid}, 'blood') || ')', '')"
    return Dictionary("lab", table, "'item'", table.text("itemid"), name)


MIMIC = Layout(
    "MIMIC",
    required={"admissions": "subject_id", "patients": "subject_id", "diagnoses_icd": "subject_id"},
    optional={
        "procedures_icd": "subject_id",
        "prescriptions": "subject_id",
        "labevents": "subject_id",
        "d_icd_diagnoses": "long_title",
        "d_icd_procedures": "long_title",
        "d_labitems": "itemid",
    },
    extract=_extract,
    unusual={"omr": "subject_id", "transfers": "subject_id"},  # only MIMIC-IV has anything to read in them
)
