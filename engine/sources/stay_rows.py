"""A source's encounters, a row at a time: which of them are stays, and whether and when each ended."""

from engine.errors import DataError
from engine.schema import Dates, Finding
from engine.sources.database import Database
from engine.sources.layout import Doubt, Rule, StayColumns, Visits, apply_rules, own_columns
from engine.sources.period import OVERLONG, Period, settle_dates
from engine.sources.unknowns import DOUBTS, WITH_SAID, too_many, unknown_codes
from engine.sources.words import FIELDS, UNKNOWN, UNSETTLED, with_meanings

_CODED = {"setting" if field == "class" else field: field for field in FIELDS}
_CODED_COLUMNS = ", ".join(_CODED)
_TEXTS = ("race", "insurance", "language")
_TIMES = ("admit_time", "discharge_time", "death_time")

UNREADABLE = Doubt(
    "a stay could not be read",
    "CASE WHEN admit_time NOT NULL THEN least(admit_time, discharge_time) END",
    "CASE WHEN discharge_time NOT NULL THEN greatest(admit_time, discharge_time) END",
)
VOID_RULES = (
    Rule("Encounter entered in error or cancelled", "Set aside, with its events.", "status = 'cancelled'", True),
    Rule(
        "Encounter that is only planned",
        "Set aside.",
        "status = 'planned' AND (ending IS NULL OR lasted IS NULL)",
        True,
    ),
    Rule("Codings of one field that contradict each other", "That field is unknown.", "disputed"),
)
_ENCLOSED = """EXISTS (
    FROM stay_rows AS stay
    WHERE stay.subject_id = stay_rows.subject_id AND stay.setting = 'inpatient'
      AND stay.admit_time <= stay_rows.admit_time
      AND greatest(stay_rows.admit_time, stay_rows.discharge_time) <= coalesce(stay.discharge_time, 'infinity'))"""
_TOO_LONG_FOR_A_VISIT = """
    (setting = 'emergency' OR setting = 'clinic' AND destination NOT NULL) AND lasted >= INTERVAL 3 DAYS
    AND reading_id NOT IN (SELECT reading_id FROM readings WHERE said.setting.mapped) AND NOT EXISTS (
        FROM stay_rows AS stay
        WHERE stay.subject_id = stay_rows.subject_id AND stay.setting = 'inpatient'
          AND stay.admit_time <= stay_rows.discharge_time + INTERVAL 6 HOURS
          AND coalesce(stay.discharge_time, 'infinity') >= stay_rows.admit_time)"""
_VISIT = Rule(
    "Outpatient or emergency visit",
    "Not a stay. It is read as a visit.",
    f"setting NOT IN ('inpatient', '{UNKNOWN}')",
    True,
)
_DOUBTFUL = Rule(
    "Encounter that may or may not be a stay",
    "Set aside. No label rests on it.",
    f"setting = '{UNKNOWN}'",
    True,
    Doubt("an encounter may have been a stay"),
)
_MAY_NOT_HAVE_BEGUN = Rule(
    "Stay without an end, whose status is not understood",
    "Kept as in progress, with a warning.",
    "discharge_time IS NULL AND status IS NULL",
    doubt=Doubt("may not be in hospital"),
)
ROW_RULES = (
    Rule(
        "No patient or stay id, or a blank row", "Set aside.", "subject_id IS NULL OR hadm_id IS NULL", True, UNREADABLE
    ),
    Rule("No admission time", "Set aside. No label rests on it.", "admit_time IS NULL", True, UNREADABLE),
    Rule(
        "Discharge before admission",
        "Set aside, with its events. No label rests on it.",
        "discharge_time < admit_time",
        True,
        UNREADABLE,
    ),
    Rule("Duplicate row", "One copy is kept.", "copy > 1", True),
    Rule("Placeholder date, such as 1900-01-01", "Taken as empty.", "placeholder"),
    Rule("Age over 89, such as the 300 of a shifted birth date", "Shown as 90, for 90 and over.", "age > 89"),
    Rule("Age missing or negative", "Kept, with the age unknown.", "age IS NULL OR age < 0"),
    Rule(
        "Sex not understood, such as 1 or 2", "Kept, with the sex unknown. Write F or M, or map its values.", "odd_sex"
    ),
)
_MAY_HAVE_ENDED = Rule(
    "Stay in progress that has a destination, or an end that has passed",
    "Kept as in progress, with a warning.",
    "discharge_time IS NULL AND (ending IN ('alive', 'hospital') OR expected_end < records_end)",
    doubt=Doubt("may have left hospital", "greatest(admit_time, records_end)"),
)


def load_rows(database: Database, columns: StayColumns) -> Dates:
    """Build `stay_rows`, in which each coded field has its meaning, and return what kind of dates it has."""
    coded = ", ".join(f"({getattr(columns, name) or 'NULL'})::VARCHAR AS {name}" for name in _CODED)
    texts = ", ".join(f"if_known(lower(narrow(tidy({getattr(columns, name)}::VARCHAR)))) AS {name}" for name in _TEXTS)
    times = ", ".join(f"({getattr(columns, name)})::TIMESTAMP AS {name}" for name in _TIMES)
    database.run(DOUBTS)
    with columns.table.reading():
        database.run(
            f"""
            CREATE TABLE given_stays AS
            SELECT bounded({columns.subject_id}, $place) AS subject_id, bounded({columns.hadm_id}, $place) AS hadm_id,
                   {times}, {columns.admit_dated} AS admit_dated, floor(({columns.age})::DOUBLE) AS age,
                   tidy({columns.site}::VARCHAR) AS site, {columns.source_split}::VARCHAR AS source_split,
                   ({columns.followed_until})::TIMESTAMP AS followed_until,
                   {coded}, {texts} {own_columns(columns.rules)}
            FROM {columns.rows}""",
            {"place": f"An id column of {columns.table.file}"},
        )
    dates = settle_dates(database, "given_stays")
    _read_codes(database)
    database.run(f"""
        CREATE TABLE stay_rows AS
        WITH dated AS (
            SELECT * EXCLUDE ({_CODED_COLUMNS}) REPLACE ({", ".join(f"meant({name}) AS {name}" for name in _TIMES)}),
                   {" OR ".join(f"meant(given.{name}) IS DISTINCT FROM given.{name}" for name in _TIMES)}
                       AS placeholder,
                   hash({_CODED_COLUMNS}) AS reading_id
            FROM given_stays AS given
        ), weighed AS (
            SELECT * EXCLUDE (admit_dated) REPLACE (known_at(admit_time, admit_dated, discharge_time) AS admit_time),
                   discharge_time - known_at(admit_time, admit_dated, discharge_time) AS lasted,
                   (lasted < INTERVAL 12 HOURS AND died IS NOT true) IS true AS brief
            FROM dated JOIN readings USING (reading_id)
        ), settled AS (  -- against a status of in progress, an end counts only beside an outcome
            SELECT * EXCLUDE (said) REPLACE (
                       CASE WHEN status IS DISTINCT FROM 'in-progress' OR ending NOT NULL OR died
                            THEN discharge_time END AS discharge_time),
                   CASE WHEN status = 'in-progress' THEN discharge_time END AS expected_end,
                   {_setting(columns)} AS setting
            FROM weighed
        )
        SELECT *, row_number() OVER (PARTITION BY settled) AS copy FROM settled""")
    return dates


def _read_codes(database: Database) -> None:
    """Build `readings`: what each distinct combination of coded fields means. `ending` is the destination's meaning,
    and `origin` the admission source's. The struct `said` has each field's `words.Reading`."""
    database.run(f"""
        CREATE TABLE combinations AS
        SELECT DISTINCT hash({_CODED_COLUMNS}) AS reading_id, {_CODED_COLUMNS} FROM given_stays""")
    database.run(f"""
        CREATE TABLE readings AS
        SELECT *, said.status.meaning AS status, said.destination.meaning AS ending,
               said.admission_source.meaning AS origin, nullif(said.sex.meaning, '{UNKNOWN}') AS sex,
               CASE WHEN said.died.meaning NOT IN {UNSETTLED} THEN said.died.meaning = 'died' END AS died,
               CASE said.admission_type.meaning WHEN 'unplanned' THEN true WHEN 'planned' THEN false END AS unplanned,
               said.admission_type.word AS admission_type, said.admission_source.word AS admission_source,
               said.destination.word AS destination, said.sex.word NOT NULL AND sex IS NULL AS odd_sex,
               {" OR ".join(f"said.{name}.disputed" for name in _CODED)} AS disputed,
               regexp_matches(said.admission_type.word, 'outpatient|ambula[tn]')
                   AND NOT contains(said.admission_type.word, 'observ') AS outpatient
        FROM (SELECT reading_id, struct_pack({_CODED_COLUMNS}) AS said
              FROM {with_meanings(database, "combinations", **_CODED)})""")


def _setting(columns: StayColumns) -> str:
    """SQL for a row's class. A table of stays may hold a few outpatient visits, which only its admission types tell."""
    if columns.setting is None:
        return f"""CASE WHEN brief AND outpatient THEN 'clinic'
                        WHEN brief AND said.admission_type.meaning IS NULL AND bool_or(brief AND outpatient) OVER ()
                        THEN '{UNKNOWN}' ELSE 'inpatient' END"""
    unexplained = f"{columns.status is not None} AND status IS NULL AND ending IS NULL AND discharge_time NOT NULL"
    may_be_void = f"(status = 'planned' OR {unexplained})"
    return f"""CASE WHEN said.setting.meaning = 'inpatient' AND brief AND outpatient THEN 'clinic'
                    WHEN said.setting.meaning = 'inpatient' AND {may_be_void} THEN '{UNKNOWN}'
                    WHEN said.setting.meaning NOT NULL THEN said.setting.meaning
                    WHEN brief AND destination IS NULL AND admission_source IS NULL THEN 'clinic'
                    ELSE '{UNKNOWN}' END"""


def keep_stays(database: Database, columns: StayColumns) -> tuple[Visits, list[Finding]]:
    """Leave only the stays in `stay_rows`, and return the visits. A stay that an emergency visit led to is marked so.
    An encounter that lies within a stay is no stay of its own, and one that lasts for days may be one."""
    name = columns.table.name
    database.run(f"""
        UPDATE stay_rows SET setting = 'clinic' WHERE setting = '{UNKNOWN}' AND {_ENCLOSED};
        UPDATE stay_rows SET setting = '{UNKNOWN}' WHERE {_TOO_LONG_FOR_A_VISIT};
        CREATE TABLE visit_encounters AS FROM stay_rows WHERE {_VISIT.condition};
        UPDATE stay_rows SET origin = 'emergency' FROM visit_encounters AS visit
        WHERE stay_rows.origin IS NULL AND visit.subject_id = stay_rows.subject_id AND visit.setting = 'emergency'
          AND visit.admit_time BETWEEN stay_rows.admit_time - INTERVAL 7 DAYS AND stay_rows.admit_time
          AND greatest(visit.admit_time, visit.discharge_time) >= stay_rows.admit_time - INTERVAL 6 HOURS""")
    findings = apply_rules(database, name, [_VISIT], "stay_rows")
    unsettled = f"""
        SELECT CASE WHEN {columns.setting is None} THEN 'admission_type'
                    WHEN said.setting.meaning = 'inpatient' THEN 'status' ELSE 'class' END AS field,
               CASE field WHEN 'admission_type' THEN said.admission_type
                          WHEN 'status' THEN said.status ELSE said.setting END AS reading, destination
        FROM stay_rows {WITH_SAID} WHERE {_DOUBTFUL.condition}"""
    contradicted = "field = 'class' AND reading.meaning IN ('emergency', 'clinic') AND destination NOT NULL"
    aside = ", since a visit does not last for days" if database.count(f"({unsettled}) WHERE {contradicted}") else ""
    unsettled = f"SELECT field, reading.written FROM ({unsettled}) WHERE reading.meaning IS NULL OR {contradicted}"
    unknown, stays = database.count(f"({unsettled})"), database.count(f"stay_rows WHERE NOT {_DOUBTFUL.condition}")
    if too_many(unknown, stays) or (unknown and not stays):
        raise DataError(unknown_codes(database, columns, unsettled, f"whether {unknown:,} encounters are stays{aside}"))
    findings += apply_rules(
        database, name, [_DOUBTFUL, *([_MAY_NOT_HAVE_BEGUN] if columns.status else [])], "stay_rows"
    )
    fields = "subject_id", "admit_time", "false", "setting", "hadm_id", "discharge_time"
    return Visits(columns.table, *fields, rows="visit_encounters"), findings


def close_rows(database: Database, table: str, dates: Dates, period: Period) -> list[Finding]:
    """Replace each mistyped or missing discharge with a stand-in, so that its stay does not overlap later ones."""
    end = f"'{period.end}'::TIMESTAMP" if dates == "real" else "NULL::TIMESTAMP"
    database.run(f"""
        CREATE MACRO stand_in(admitted, next) AS
            least(admitted + INTERVAL 30 DAYS, next::TIMESTAMP, CASE WHEN {end} >= admitted THEN {end} END);

        CREATE OR REPLACE TABLE stay_rows AS
        WITH placed AS (
            SELECT *, min(admit_time) OVER (patient ORDER BY admit_time
                                            RANGE BETWEEN INTERVAL 1 SECOND FOLLOWING AND UNBOUNDED FOLLOWING) AS next,
                   coalesce({end}, max(greatest(admit_time, discharge_time)) OVER patient) AS records_end
            FROM stay_rows WINDOW patient AS (PARTITION BY subject_id)
        ), filled AS (  -- a stay that was exported both in progress and finished, or whose status was never closed
            SELECT * REPLACE (coalesce(
                discharge_time, max(discharge_time) OVER (PARTITION BY subject_id, hadm_id, admit_time),
                CASE WHEN expected_end BETWEEN admit_time AND greatest(next, records_end - INTERVAL 7 DAYS)
                     THEN expected_end END) AS discharge_time)
            FROM placed
        ), judged AS (
            SELECT *, CASE WHEN discharge_time NOT NULL THEN {OVERLONG}
                           WHEN status = 'finished' OR next NOT NULL AND destination NOT NULL THEN true
                           WHEN next NOT NULL OR destination NOT NULL THEN admit_time + INTERVAL 30 DAYS < records_end
                           ELSE admit_time + longest_stay() < records_end END AS discharge_missing
            FROM filled
        )
        SELECT * REPLACE (CASE WHEN discharge_missing THEN stand_in(admit_time, next) ELSE discharge_time END
                          AS discharge_time)
        FROM judged""")
    return apply_rules(database, table, [_MAY_HAVE_ENDED], "stay_rows")
