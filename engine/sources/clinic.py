"""A clinic's own export: the smallest set of tables and columns that works."""

from engine.schema import Kind
from engine.sources.database import Database
from engine.sources.layout import Dictionary, Extract, Feed, Layout, StayColumns, dose
from engine.sources.table import Table

_BILLING: dict[Kind, str] = {"diagnosis": "diagnoses", "procedure": "procedures"}


def _extract(database: Database, tables: dict[str, Table]) -> Extract:
    feeds, dictionaries = [], []
    for kind, name in _BILLING.items():
        if table := tables.get(name):
            table.require("stay_id")
            feeds.append(
                Feed(kind, table, table.id("patient_id"), table.id("stay_id"), *table.icd("icd_code", "icd_version"))
            )
        if table := tables.get(f"{kind}_names"):
            table.require("name")
            dictionaries.append(Dictionary(kind, table, *table.icd("icd_code", "icd_version"), name=table.text("name")))
    if table := tables.get("medications"):
        feeds.append(_medications(table))
    if table := tables.get("labs"):
        feeds.append(_labs(table))
    return Extract("Clinic export", _stays(tables["stays"]), feeds, dictionaries)


def _stays(table: Table) -> StayColumns:
    table.require("stay_id", "admit_time", "discharge_time", "died")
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
        age=f"coalesce({table.number('age')}, whole_years({table.time('birth_date')}, {admitted}))",
        sex=table.text("sex"),
        admission_type=table.text("admission_type"),
        admission_source=table.text("admission_source"),
        destination=table.text("destination"),
        race=table.text("race"),
        insurance=table.text("insurance"),
        language=table.text("language"),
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


def _labs(table: Table) -> Feed:
    table.require("time", "test", "value")
    return Feed(
        "lab",
        table,
        table.id("patient_id"),
        table.id("stay_id"),
        system="'test'",
        code=table.text("test"),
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
    required={"stays": "patient_id", "diagnoses": "patient_id"},
    optional={
        "procedures": "patient_id",
        "medications": "patient_id",
        "labs": "patient_id",
        "diagnosis_names": "icd_code",
        "procedure_names": "icd_code",
    },
    extract=_extract,
)
