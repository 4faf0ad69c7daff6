"""FHIR R4, as bulk NDJSON or as bundles."""

from engine.sources.database import Database
from engine.sources.fhir import encounters
from engine.sources.fhir.events import event_feeds
from engine.sources.fhir.ndjson import TYPES, fhir_files
from engine.sources.fhir.resources import REFERRED_TO, Resources, open_resources
from engine.sources.layout import Extract, Layout
from engine.sources.mimic import DEATH_FOLLOW_UP_DAYS
from engine.sources.table import RawTable

__all__ = ["FHIR", "fhir_files"]


def _extract(database: Database, tables: dict[str, RawTable]) -> Extract:
    tables = {name: Resources(database, name, []) for name in REFERRED_TO if name not in tables} | tables
    deaths, findings = encounters.load_patients(database, tables["Patient"])
    findings += encounters.load_encounters(database, tables["Encounter"], tables["Organization"])
    feeds, dictionaries = event_feeds(database, tables)
    follow_up = DEATH_FOLLOW_UP_DAYS["MIMIC-IV"] if database.count("encounters WHERE mimic_stay") else None
    stays = encounters.stay_columns(tables["Encounter"])
    return Extract("FHIR R4", stays, feeds, dictionaries, findings, [deaths], follow_up)


FHIR = Layout(
    "FHIR",
    required={"Encounter": "id"},
    optional={name: "id" for name in TYPES if name != "Encounter"},
    extract=_extract,
    opened=open_resources,
)
