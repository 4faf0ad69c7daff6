"""MEDS, which has no notion of a stay: stays and events are found by the code spellings of the MIMIC-IV conversion."""

from dataclasses import replace

from engine.errors import DataError
from engine.schema import Finding, Kind
from engine.sources.database import Database
from engine.sources.layout import Deaths, Dictionary, Extract, Feed, Layout, Rule, StayColumns, Visits
from engine.sources.mimic import DEATH_FOLLOW_UP_DAYS, omr_item
from engine.sources.table import RawTable

_SYSTEMS = "ICD//(?:9|10)|(?i:ICD(?:9|10)(?:CM|PCS|Proc)?|CPT4?|HCPCS|OPS|OPCS.?4?|CCAM|SNOMED[^/]*|LOCAL)"
"""Procedures are listed, because intensive care's PROCEDURE//START//item has the same shape."""
_PATTERNS: dict[Kind, str] = {
    "diagnosis": f"^DIAGNOSIS//({_SYSTEMS}|[A-HJ-Za-z][A-Za-z][^/]*)//(.*)",
    "procedure": f"^PROCEDURE//({_SYSTEMS})//(.+)",
    "medication": "^MEDICATION//(?:START//(.+)|((?:[^/]|/[^/])+)$)",
    "lab": "^LAB//(?:RESULT//)?(.+?)(?://(.*))?$",
}
_CHARTED = r"^LAB//22\d{4}(//|$)"
"""Intensive-care charting, which is spelled as labs are."""
_OMR = r"^(Blood Pressure[^/]*|(Weight|Height|BMI|eGFR)( \(.*\))?)$"
_VISITS = "ED_REGISTRATION|TRANSFER_TO//ED|(ED|EMERGENCY|CLINIC|OUTPATIENT)_VISIT"
_STAY_CODES = f"^(HOSPITAL_ADMISSION|HOSPITAL_DISCHARGE|GENDER|MEDS_BIRTH|MEDS_DEATH|{_VISITS})(//|$)"


def _extract(database: Database, tables: dict[str, RawTable]) -> Extract:
    data = tables["data"]
    data.require("time", "code")
    used = "|".join([_STAY_CODES, _OMR, *_PATTERNS.values()])
    with data.reading():
        unused = database.count(f"{data.rows} WHERE {_matches(data, used)} IS NOT true")
    issue = "Event of another kind, such as a transfer, an infusion or a dose given"
    dictionaries = []
    if (codes := tables.get("codes")) and codes.has("description"):
        dictionaries = [
            Dictionary(kind, codes, *_key(kind, codes), name=codes.text("description"))
            for kind in ("diagnosis", "procedure", "lab")
        ]
        dictionaries.append(replace(dictionaries[-1], kind="vital"))
    return Extract(
        "MEDS",
        _stays(database, data, tables.get("subject_splits")),
        [*(_feed(kind, data) for kind in _PATTERNS), _vitals(data)],
        dictionaries,
        [Finding(data.name, issue, "Set aside.", unused, set_aside=True)],
        [Deaths(data, "subject_id", "time", undated_are_dead=True, rows="facts WHERE parts[1] = 'MEDS_DEATH'")],
        DEATH_FOLLOW_UP_DAYS["MIMIC-IV"],
        [_visits(data)],
        arrivals=[_arrivals(data)],
    )


def _visits(data: RawTable) -> Visits:
    """Declare the visits that led to no stay. One that has a stay's id led to it."""
    rows = f"""facts ANTI JOIN stay_ids USING (subject_id, hadm_id)
               WHERE regexp_matches(array_to_string(parts, '//'), '^({_VISITS})(//|$)')"""
    setting = "CASE WHEN parts[1] IN ('CLINIC_VISIT', 'OUTPATIENT_VISIT') THEN 'clinic' ELSE 'emergency' END"
    return Visits(data, "subject_id", "time", "is_midnight(time)", setting, rows=rows)


def _arrivals(data: RawTable) -> Visits:
    """Declare the emergency visits that led to a stay."""
    rows = "facts SEMI JOIN stay_ids USING (subject_id, hadm_id) WHERE parts[1] = 'ED_REGISTRATION'"
    return Visits(data, "subject_id", "time", "false", "'emergency'", rows=rows)


def _stays(database: Database, data: RawTable, splits: RawTable | None) -> StayColumns:
    dated = data.dated("time", f"{data.raw('code')} LIKE 'HOSPITAL%'")
    data.load(
        "facts",
        f"""{data.id("subject_id")} AS subject_id, {data.id("hadm_id")} AS hadm_id, {data.time("time")} AS time,
            {dated} AS dated, string_split({data.text("code")}, '//') AS parts, {data.text("race")} AS race,
            {data.text("insurance")} AS insurance, {data.text("language")} AS language""",
        f"WHERE {_matches(data, _STAY_CODES)}",
    )
    admissions = database.count("facts WHERE parts[1] = 'HOSPITAL_ADMISSION'")
    if not admissions and database.count(f"(FROM {data.rows} LIMIT 1)"):
        raise DataError(
            "The MEDS data has no HOSPITAL_ADMISSION codes, and so no stays. "
            "Mark each stay with HOSPITAL_ADMISSION and HOSPITAL_DISCHARGE events."
        )
    if splits:
        splits.require("split")
        splits.load("splits", f"{splits.id('subject_id')} AS subject_id, {splits.text('split')} AS split")
    database.run("""
        CREATE TABLE IF NOT EXISTS splits (subject_id TEXT, split TEXT);
        CREATE TABLE meds_stays AS
        WITH people AS (
            SELECT subject_id, min(time) FILTER (parts[1] = 'MEDS_BIRTH') AS born,
                   agreed(CASE WHEN parts[1] = 'GENDER' THEN parts[2] END) AS sex
            FROM facts GROUP BY ALL
        ), assigned AS (
            SELECT subject_id, agreed(split) AS split FROM splits
            WHERE split IN ('train', 'tuning', 'held_out') GROUP BY ALL
        ), admissions AS (
            SELECT *, row_number() OVER () AS admission, min(time) OVER (
                PARTITION BY subject_id ORDER BY time RANGE BETWEEN INTERVAL 1 DAY FOLLOWING AND UNBOUNDED FOLLOWING
            ) AS next_admission
            FROM facts WHERE parts[1] = 'HOSPITAL_ADMISSION'
        ), endings AS (  -- by the stay's id, or without one the next discharge, unless that is a later stay's
            SELECT admission, min((CASE WHEN discharge.dated THEN day_end(discharge.time) ELSE discharge.time END,
                                   discharge.parts[2])) AS ending
            FROM admissions JOIN facts AS discharge USING (subject_id)
            WHERE discharge.parts[1] = 'HOSPITAL_DISCHARGE' AND discharge.time IS NOT NULL
              AND coalesce(admissions.hadm_id = discharge.hadm_id,
                           discharge.time > admissions.time AND (discharge.time > next_admission) IS NOT true)
            GROUP BY ALL
        )
        SELECT * FROM admissions LEFT JOIN endings USING (admission) LEFT JOIN people USING (subject_id)
                                 LEFT JOIN assigned USING (subject_id)""")
    return StayColumns(
        data,
        rows="meds_stays",
        subject_id="subject_id",
        hadm_id="coalesce(hadm_id, subject_id || '-' || strftime(time, '%Y%m%dT%H%M%S'))",
        admit_time="time",
        admit_dated="dated",
        discharge_time="ending[1]",
        age="whole_years(born, time)",
        sex="sex",
        admission_type="parts[2]",
        admission_source="parts[3]",
        destination="ending[2]",
        race="race",
        insurance="insurance",
        language="language",
        source_split="split",
        names={"admission_type": "HOSPITAL_ADMISSION"} | dict.fromkeys(["destination", "died"], "HOSPITAL_DISCHARGE"),
    )


def _part(kind: Kind, table: RawTable, group: int) -> str:
    return f"nullif(regexp_extract({table.text('code')}, '{_PATTERNS[kind]}', {group}), '')"


def _key(kind: Kind, table: RawTable) -> tuple[str, str]:
    """SQL for the code system and the code, which for MIMIC are those that its own tables give."""
    first, second = _part(kind, table, 1), _part(kind, table, 2)
    if kind == "medication":
        return "'drug'", f"nullif(coalesce({first}, {second}), 'UNK')"
    if kind == "lab":
        return f"CASE WHEN try_cast({first} AS BIGINT) IS NULL THEN 'test' ELSE 'item' END", first
    system = f"code_system(replace({first}, '//', ''), {table.place('code')})"
    return f"CASE WHEN {first} NOT NULL THEN {system} END", second


def _feed(kind: Kind, data: RawTable) -> Feed:
    system, code = _key(kind, data)
    where = _matches(data, _PATTERNS[kind]) + (f" AND NOT {_matches(data, _CHARTED)}" if kind == "lab" else "")
    feed = Feed(
        kind,
        data,
        data.id("subject_id"),
        data.id("hadm_id"),
        system,
        code,
        time=data.time("time"),
        dated=data.dated("time", where),
        rows=f"{data.rows} WHERE {where}",
    )
    if kind == "medication":
        return replace(feed, route=data.text("route"), text=data.text("route"))
    if kind == "lab":
        return replace(
            feed,
            unit=_part(kind, data, 2),
            value=data.result("numeric_value"),
            text=data.text("text_value"),
            rules=(
                Rule("Specimen collected", "Set aside; its result is used.", f"{code} = 'SPECIMEN_COLLECTED'", True),
            ),
        )
    return feed


def _vitals(data: RawTable) -> Feed:
    """Declare the numbers among the chart items, and the clinic measurements that MIMIC keeps in `omr`."""
    charted, time, text = _matches(data, _CHARTED), data.time("time"), data.text("text_value")
    test, unit = omr_item(data.text("code"))
    value = f"coalesce({data.result('numeric_value')}, CASE WHEN NOT {charted} THEN {data.result('text_value')} END)"
    worded = f"{charted} AND {value} IS NULL AND is_pressure({text}) IS NOT true"
    return Feed(
        "vital",
        data,
        data.id("subject_id"),
        data.id("hadm_id"),
        system=f"CASE WHEN {charted} THEN 'item' ELSE 'test' END",
        code=f"CASE WHEN {charted} THEN {_part('lab', data, 1)} ELSE {test} END",
        time=time,
        dated=f"CASE WHEN {charted} THEN {data.dated('time', charted)} ELSE is_midnight({time}) END",
        unit=f"CASE WHEN {charted} THEN {_part('lab', data, 2)} ELSE {unit} END",
        value=value,
        text=text,
        rows=f"{data.rows} WHERE {_matches(data, f'{_CHARTED}|{_OMR}')}",
        rules=(Rule("Intensive-care charting that is not a number", "Set aside.", worded, True),),
    )


def _matches(data: RawTable, pattern: str) -> str:
    return f"regexp_matches({data.raw('code')}, '{pattern}')"


MEDS = Layout(
    "MEDS",
    required={"data": "subject_id"},
    optional={"codes": "code", "subject_splits": "subject_id"},
    extract=_extract,
)
