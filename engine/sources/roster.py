"""The roster: who the patients are and where they lie. It is for display, and is no part of the records."""

import pandas as pd
import pyarrow as pa

from engine.schema import ROSTER, SEVERAL, Finding
from engine.sources.data_files import DataFile
from engine.sources.database import Database
from engine.sources.layout import RosterColumns, Rule, apply_rules
from engine.sources.table import RawTable

NAME = "roster"

_ROW_RULES = (
    Rule("No patient id, or a blank row", "Set aside.", "subject_id IS NULL", True),
    Rule("Patient has no stay", "Set aside.", "subject_id NOT IN (SELECT subject_id FROM stays)", True),
    Rule("Duplicate row", "One copy is kept.", "copy > 1", True),
)
_CONFLICTS = (
    Rule("Patient with two names or record numbers", "Neither is shown. Give each patient one row.", "two_people"),
    Rule("Patient in two wards or beds", "Neither is shown. Give each patient one row.", "two_places"),
    Rule(
        "One record number under two ids",
        "Kept as two patients, so a return of one is no readmission of the other. Give them one id.",
        "record_number IN (SELECT record_number FROM listed GROUP BY ALL HAVING count(*) > 1)",
    ),
)


def roster_columns(database: Database, files: list[DataFile]) -> RosterColumns:
    """Return the columns of a table named `roster`, which may lie beside any layout."""
    table = RawTable(database, NAME, files, "patient_id")
    table.check()
    table.require(table.either(*ROSTER.names[1:-1], *table.ignored))
    name, (record_number, ward, bed) = table.text("name"), map(table.id, ("record_number", "ward", "bed"))
    further = {table.headers[column]: table.text(column) for column in table.ignored}
    return RosterColumns(table, table.id("patient_id"), name, record_number, ward, bed, further, table.rows)


def read_roster(database: Database, given: RosterColumns) -> tuple[pd.DataFrame, list[Finding]]:
    """Return one row a patient. A risk under the wrong name is worse than one under none, so no conflict is settled."""
    labels = ", ".join(f"tidy({getattr(given, name)}) AS {name}" for name in ROSTER.names[1:-1])
    further = {f"further_{number}": sql for number, sql in enumerate(given.further.values())}
    # A column of long numbers with gaps is often saved as floating point, which ends each in ".0".
    texts = "".join(rf", regexp_replace(tidy({sql}), '^(\d{{6,}})\.0$', '\1') AS {to}" for to, sql in further.items())
    with given.table.reading():
        database.run(
            f"CREATE TABLE given_roster AS SELECT {given.subject_id} AS subject_id, {labels}{texts} FROM {given.rows}"
        )
    database.run(
        "CREATE TABLE roster AS SELECT *, row_number() OVER (PARTITION BY given) AS copy FROM given_roster given"
    )
    findings = apply_rules(database, NAME, _ROW_RULES, "roster")
    database.run(f"""
        CREATE TABLE listed AS
        SELECT subject_id,
               (min(lower(name)) < max(lower(name)) OR min(record_number) < max(record_number)) AS two_people,
               (min(lower(ward)) < max(lower(ward)) OR min(lower(bed)) < max(lower(bed))) AS two_places,
               max(COLUMNS('^(name|record_number|ward|bed)$'))
               {"".join(f", string_agg(DISTINCT {name}, '{SEVERAL}' ORDER BY {name}) AS {name}" for name in further)}
        FROM roster GROUP BY subject_id""")
    findings += apply_rules(database, NAME, _CONFLICTS, "listed")
    rows = database.connection.sql(f"""
        SELECT subject_id,
               CASE WHEN two_people IS NOT true THEN COLUMNS('^(name|record_number)$') END,
               CASE WHEN two_places IS NOT true THEN COLUMNS('^(ward|bed)$') END, false
               {"".join(f", CASE WHEN two_people IS NOT true THEN {name} END" for name in further)}
        FROM listed ORDER BY subject_id""").to_arrow_table()
    headers = [f"{header} (roster)" if header in ROSTER.names else header for header in given.further]
    schema = pa.schema([*ROSTER, *((header, pa.string()) for header in headers)])
    frame: pd.DataFrame = pa.Table.from_arrays(rows.columns, names=schema.names).cast(schema).to_pandas()
    return frame, findings
