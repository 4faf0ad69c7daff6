"""FHIR's conditions, procedures, drug orders and observations, as feeds."""

from dataclasses import replace

from engine.schema import Kind
from engine.sources.database import Database
from engine.sources.fhir.encounters import MODIFIED, load_aliases, refuse_other_release, with_patient
from engine.sources.layout import Dictionary, Doubt, Feed, Rule, dose
from engine.sources.table import RawTable

_RULES = (
    Rule("Older version of a resource", "The latest is kept.", "version < newest", True),
    Rule("Entered in error, or deleted", "Set aside.", "status = 'entered-in-error'", True),
    MODIFIED,
    Rule("Of an encounter entered in error or cancelled", "Set aside.", "in_void", True),
)
_NOT_CONFIRMED = ["refuted", "unconfirmed", "provisional", "differential"]
_CONDITION_RULES = (
    Rule("Entered in error, or deleted", "Set aside.", "list_contains(verification, 'entered-in-error')", True),
    Rule("Diagnosis refuted, or not confirmed", "Set aside.", f"list_has_any(verification, {_NOT_CONFIRMED})", True),
    Rule(
        "Diagnosis whose verification is not understood",
        "Set aside. No negative label rests on its stay.",
        f"verification <> [] AND NOT list_has_any(verification, {['confirmed', 'entered-in-error', *_NOT_CONFIRMED]})",
        True,
        Doubt("not coded"),
    ),
    Rule(
        "Diagnosis with an onset, but no encounter or date of recording",
        "Known at its onset, which may be too early.",
        "coded_id IS NULL AND recorded_date IS NULL AND onset NOT NULL",
    ),
)
_UNDONE = Rule("Procedure not done, or not yet", "Set aside.", "status IN ('not-done', 'preparation')", True)
_NO_ORDER = Rule(
    "Order cancelled, only drafted or proposed, or not to be given",
    "Set aside.",
    "status IN ('cancelled', 'draft') OR intent IN ('proposal', 'option') OR forbidden",
    True,
)
_REVISION = "CASE WHEN status = 'preliminary' OR status IN ('amended', 'corrected') AND newest IS NULL THEN status END"
"""A correction with no earlier version in the export may replace a result that has another id."""
_OBSERVATION_RULES = (
    Rule("Observation cancelled, or only registered", "Set aside.", "status IN ('cancelled', 'registered')", True),
    Rule("Observation of someone or something else", "Set aside.", "about_another", True),
    Rule("Observation without a value", "Set aside.", "coalesce(value, text) IS NULL", True),
    Rule(
        "Survey answer or finding in words",
        "Set aside.",
        "category = 'other' AND value IS NULL AND NOT list_contains(graded_loincs(), code)",
        True,
    ),
)


def event_feeds(database: Database, tables: dict[str, RawTable]) -> tuple[list[Feed], list[Dictionary]]:
    database.run("""
        CREATE TABLE encounter_links AS
        SELECT alias, is_void IS true AS in_void, stay_id,
               CASE WHEN is_emergency THEN id ELSE coalesce(stay_id, id) END AS coded_id
        FROM Encounter_aliases LEFT JOIN encounters ON meaning = id""")
    feeds = []
    if table := tables.get("Condition"):
        feeds.append(_conditions(database, table))
    if table := tables.get("Procedure"):
        feeds.append(_codes("procedure", table, _linked(database, table), "performed", (_UNDONE,)))
    if table := tables.get("MedicationRequest"):
        feeds.append(_orders(database, table, tables["Medication"]))
    if table := tables.get("Observation"):
        feeds += _results(database, table)
    return feeds, [_names(feed) for feed in feeds if feed.kind != "medication"]


def _linked(database: Database, table: RawTable, rows: str = "") -> str:
    """SQL for a table's rows with their patient, their stay or visit, and each resource's `newest` version."""
    refuse_other_release(database, table)
    database.run(f"""
        CREATE TABLE {table.name}_versions AS
        SELECT id, max(version) AS newest FROM {table.rows} GROUP BY id HAVING min(version) < max(version)""")
    return f"""(SELECT * EXCLUDE (alias) FROM {with_patient(rows or table.rows)}
                LEFT JOIN {table.name}_versions USING (id) LEFT JOIN encounter_links ON encounter = alias)"""


def _codes(kind: Kind, table: RawTable, rows: str, time: str, rules: tuple[Rule, ...]) -> Feed:
    """Declare a feed of coded events. A code system that has no name here is known by the end of its URL."""
    system = f"code_system({table.raw('system')}, {table.place('system')})"
    return Feed(
        kind,
        table,
        "patient_id",
        "coded_id",
        system=f"regexp_replace({system}, '^HTTPS? //(.*/)?(.*[A-Z].*?)/?$', '\\2')",
        code=table.text("code"),
        time=table.time(time),
        dated=table.dated(time),
        rows=f"{rows} AS {table.rows}",
        rules=(*_RULES, *rules),
    )


def _conditions(database: Database, table: RawTable) -> Feed:
    """Declare the diagnoses. Each belongs to its own encounter and to any that lists it; a problem list's has none."""
    load_aliases(database, table)
    rows = f"""(
        SELECT * REPLACE (CASE WHEN is_problem IS NOT true OR recorded_date IS NULL THEN encounter END AS encounter)
        FROM {table.rows}
        UNION ALL BY NAME
        SELECT conditions.* REPLACE (listing.id AS encounter)
        FROM (SELECT id, unnest(diagnoses) AS alias FROM encounters) AS listing JOIN Condition_aliases USING (alias)
             JOIN {table.rows} AS conditions ON conditions.id = meaning)"""
    listed = "id IN (SELECT meaning FROM Condition_aliases WHERE alias IN (SELECT unnest(diagnoses) FROM encounters))"
    rows = f"(FROM {rows} WHERE encounter NOT NULL OR is_problem OR NOT {listed})"
    feed = _codes("diagnosis", table, _linked(database, table, rows), "recorded_date", _CONDITION_RULES)
    onset = f"CASE WHEN coded_id IS NULL THEN {table.time('onset')} END"
    dated = f"coalesce({feed.dated}, {table.dated('onset')}, false)"
    absent = "CASE WHEN in_void IS NULL THEN encounter END"
    return replace(feed, time=f"coalesce({feed.time}, {onset})", dated=dated, listed="true", absent_stay=absent)


def _orders(database: Database, table: RawTable, drugs: RawTable) -> Feed:
    """Declare the drug orders. A mixture without a name of its own is known by its first active ingredient."""
    newest = f"(FROM {drugs.rows} QUALIFY row_number() OVER (PARTITION BY id ORDER BY version DESC, name) = 1)"
    load_aliases(database, drugs, "name", newest)
    named = f"{newest} LEFT JOIN Medication_aliases AS ingredients ON main_ingredient = ingredients.alias"
    load_aliases(database, drugs, "coalesce(name, ingredients.meaning, code)", named)
    authored, start = table.time("authored_on"), table.time("start")
    timed_start = f"NOT {table.dated('start')}"
    time = f"coalesce(greatest({authored}, CASE WHEN {timed_start} THEN {start} END), {start})"
    dated = f"({timed_start}) IS NOT true AND {table.dated('authored_on')} IS NOT false"
    return Feed(
        "medication",
        table,
        "patient_id",
        "stay_id",
        system="'drug'",
        code=f"bounded(coalesce(name, meaning, display, code), {table.place('name')})",
        time=time,
        dated=dated,
        route=table.text("route"),
        text=dose(table.text("dose"), table.text("unit"), table.text("route")),
        rows=f"{_linked(database, table)} AS {table.rows} LEFT JOIN Medication_aliases ON medication = alias",
        rules=(*_RULES, _NO_ORDER),
    )


def _results(database: Database, table: RawTable) -> list[Feed]:
    """Declare labs and vital signs, with a panel's components as results. Text is cut: it can be a whole report."""
    rows, time, dated = _linked(database, table), table.time("effective"), table.dated("effective")
    number = table.number("value")
    kinds: dict[Kind, str] = {"lab": "category = 'lab'", "vital": "category <> 'lab'"}
    return [
        Feed(
            kind,
            table,
            "patient_id",
            "stay_id",
            system=table.raw("system"),
            code=table.text("code"),
            time=time,
            dated=dated,
            stored=table.end("issued"),
            status=_REVISION,
            unit=table.text("unit"),
            value=f"CASE WHEN comparator IS NULL OR contains({table.raw('value')}, 'e') THEN {number} END",
            text=f"coalesce(comparator || {table.raw('value')}, left({table.raw('text')}, 200))",
            bound="CASE comparator[1] WHEN '<' THEN -1 WHEN '>' THEN 1 END",
            low=table.number("low"),
            high=table.number("high"),
            flag="CASE WHEN abnormal THEN 'abnormal' END",
            rows=f"(FROM {rows} WHERE {of_kind} AND NOT (is_panel AND coalesce(value, text) IS NULL)) AS {table.rows}",
            rules=(*_RULES, *_OBSERVATION_RULES),
        )
        for kind, of_kind in kinds.items()
    ]


def _names(feed: Feed) -> Dictionary:
    rows = f"(SELECT DISTINCT system, code, display, subject FROM {feed.table.rows}) AS {feed.table.rows}"
    return Dictionary(feed.kind, feed.table, feed.system, feed.code, feed.table.text("display"), rows, "subject")
