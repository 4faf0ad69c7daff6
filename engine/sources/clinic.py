"""A clinic's own export: the smallest set of tables and columns that works."""

from engine.schema import Kind
from engine.sources.database import Database
from engine.sources.layout import Deaths, Dictionary, Extract, Feed, Layout, StayColumns, Visits, dose
from engine.sources.table import Table

_BILLING: dict[Kind, str] = {"diagnosis": "diagnoses", "procedure": "procedures"}
_RESULTS: dict[Kind, str] = {"lab": "labs", "vital": "vitals"}
_BLOOD = "blood|bld|serum|plas|^ser|venous|arterial|capillary|blut|bloed|sang"


def _extract(database: Database, tables: dict[str, Table]) -> Extract:
    feeds, dictionaries = [], []
    for kind, name in _BILLING.items():
        if table := tables.get(name):
            feeds.append(_codes(kind, table))
        if table := tables.get(f"{kind}_names"):
            table.require("name")
            dictionaries.append(Dictionary(kind, table, *table.icd("icd_code", "icd_version"), name=table.text("name")))
    if table := tables.get("medications"):
        feeds.append(_medications(table))
    feeds += [_results(kind, tables[name]) for kind, name in _RESULTS.items() if name in tables]
    deaths = []
    if table := tables.get("deaths"):
        table.require("death_time")
        deaths.append(Deaths(table, table.id("patient_id"), table.time("death_time")))
    elif not tables["stays"].has("death_time"):
        tables["stays"].require("died")
    visits = []
    if table := tables.get("encounters"):
        table.require("time", "setting")
        visits = [Visits(table, table.id("patient_id"), table.time("time"), table.dated("time"), table.text("setting"))]
    return Extract("Clinic export", _stays(tables["stays"]), feeds, dictionaries, deaths=deaths, visits=visits)


def _codes(kind: Kind, table: Table) -> Feed:
    """A stay's codes are known at its discharge, so only a row without a stay has its time read."""
    table.require("stay_id")
    stay = table.id("stay_id")
    return Feed(
        kind,
        table,
        table.id("patient_id"),
        stay,
        *table.icd("icd_code", "icd_version"),
        time=f"CASE WHEN {stay} IS NULL THEN {table.time('time')} END",
        dated=f"CASE WHEN {stay} IS NULL THEN {table.dated('time', f'{stay} IS NULL')} END",
        listed="true",
    )


def _stays(table: Table) -> StayColumns:
    table.require("stay_id", "admit_time", "discharge_time")
    admitted = table.time("admit_time")
    return StayColumns(
        table,
        rows=table.rows,
        subject_id=table.id("patient_id"),
        hadm_id=table.id("stay_id"),
        admit_time=admitted,
        admit_dated=table.dated("admit_time"),
        discharge_time=table.end("discharge_time"),
        died=table.flag("died"),
        death_time=table.end("death_time"),
        age=f"coalesce({table.age('age')}, whole_years({table.time('birth_date')}, {admitted}))",
        sex=table.text("sex"),
        admission_type=table.text("admission_type"),
        admission_source=table.text("admission_source"),
        destination=table.text("destination"),
        race=table.text("race"),
        insurance=table.text("insurance"),
        language=table.text("language"),
        site=table.text("site"),
    )


def _medications(table: Table) -> Feed:
    table.require("time", "drug")
    return Feed(
        "medication",
        table,
        table.id("patient_id"),
        table.id("stay_id"),
        system="'drug'",
        code=table.text("drug"),
        time=table.time("time"),
        dated=table.dated("time"),
        route=table.text("route"),
        text=dose(table.text("dose"), table.text("unit"), table.text("route")),
    )


def _results(kind: Kind, table: Table) -> Feed:
    table.require("time", "test", "value")
    test, column = table.text("test"), table.either("specimen", "fluid", "sample_type")
    if table.has(column):
        fluid = f"if_known(lower(tidy({table.text(column)})))"
        test += f" || CASE WHEN NOT says({fluid}, '{_BLOOD}') THEN ' (' || {fluid} || ')' ELSE '' END"
    return Feed(
        kind,
        table,
        table.id("patient_id"),
        table.id("stay_id"),
        system="'test'",
        code=test,
        time=table.time("time"),
        dated=table.dated("time"),
        stored=table.end("result_time"),
        unit=table.text("unit"),
        value=table.result("value"),
        decimal_mark=table.decimal_mark("value"),
        text=table.text("value"),
        low=table.number("low"),
        high=table.number("high"),
        flag=table.raw("flag"),
    )


CLINIC = Layout(
    "clinic export",
    required={"stays": "patient_id"},
    optional={
        "diagnoses": "patient_id",
        "procedures": "patient_id",
        "medications": "patient_id",
        "labs": "patient_id",
        "vitals": "patient_id",
        "deaths": "patient_id",
        "encounters": "patient_id",
        "diagnosis_names": "icd_code",
        "procedure_names": "icd_code",
    },
    extract=_extract,
)
