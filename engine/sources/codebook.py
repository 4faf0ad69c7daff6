"""Cleaning each distinct spelling of a code once, and naming it. A name depends on the code alone."""

import re

import pandas as pd
import pyarrow as pa

from engine.errors import DataError
from engine.limits import MIN_GROUP_PATIENTS
from engine.schema import CODES, MEASURED, OUTSIDE_NAME, Finding, as_in_stay
from engine.sources.database import Database
from engine.sources.identities import Aliases, identities
from engine.sources.layout import Dictionary, Feed, Rule
from engine.terminology import Terminology
from engine.terminology.measurements import readable_name

_UNIT_WORDS = "L dL mL uL µL fL mEq mOsm U IU mU mIU uIU K Hg mmHg pH FEU DDU EU GPL MPL kPa"
_TEST_WORDS = "NT proBNP BNP BUN eGFR INR PT PTT aPTT CRP HbA1c WBC RBC ALT AST LDL HDL TSH pH pO2 pCO2 CO2 I T"

_MACROS = r"""
    -- National ICD-10s mark a code as a cause (†), a manifestation (*) or an addition (!). Germany's also say how
    -- certain it is (G is confirmed, Z past, V suspected, A ruled out) and on which side. In the US's, an injury's
    -- seventh letter may stand apart too, and is part of the code. Denmark's begin with a D.
    -- Quotation marks are a spreadsheet's.
    CREATE MACRO unmarked(code) AS regexp_replace(
        upper(trim(regexp_replace(narrow(code), '[†‡+*!#="''-]', '', 'g'))), '^D([A-Z]\d\d\.?\d?[\dA-Z]?)$', '\1');
    CREATE MACRO certainty(code, part) AS
        regexp_extract(unmarked(code), '^([A-R]\d\d\.?\d{0,2} +|I\d\d\.?\d\d?)([GZVA]?) *[LRB]?$', part);
    CREATE MACRO clean_code(system, code) AS
        CASE WHEN system IN ('ICD9', 'ICD10', 'ICD') AND regexp_full_match(code, '[\dA-CE-HJ-Z][\dA-Z]*|[DI]\d+')
             THEN code  -- as nearly all of a large dictionary is
             WHEN system IN ('ICD9', 'ICD10', 'ICD') THEN nullif(regexp_replace(
                 coalesce(nullif(certainty(code, 1), ''), unmarked(code)), '[.,\s\pZ]', '', 'g'), '')
             WHEN system = 'drug' THEN tidy(replace(lower(narrow(code)), '*nf*', ''))  -- marks it as non-formulary
             WHEN system IN ('test', 'name', 'category') THEN lower(tidy(narrow(code)))
             ELSE regexp_replace(tidy(code), '^(\d+)[.,]0+$', '\1') END;
    CREATE MACRO capitalised(x) AS upper(x[1]) || x[2:];
    CREATE MACRO dotted(code, n) AS CASE WHEN length(code) > n THEN code[:n] || '.' || code[n + 1:] ELSE code END;
    CREATE MACRO plain_name(kind, system, code) AS
        CASE WHEN system = 'ICD9' AND kind = 'procedure' THEN 'ICD-9 procedure ' || dotted(code, 2)
             WHEN system = 'ICD9' THEN 'ICD-9 ' || dotted(code, CASE WHEN code LIKE 'E%' THEN 4 ELSE 3 END)
             WHEN system = 'ICD10' AND kind = 'procedure' THEN 'ICD-10 procedure ' || code
             WHEN system = 'ICD10' THEN 'ICD-10 ' || dotted(code, 3)
             WHEN system IN ('drug', 'test', 'name', 'category') THEN capitalised(code)
             WHEN system = 'item' THEN 'Lab item ' || code
             WHEN system = 'visit' THEN capitalised(code) || ' visit'
             WHEN system = 'context' THEN
                 CASE split_part(code, ':', 1)
                      WHEN 'age' THEN 'Age'
                      WHEN 'stay_days' THEN 'Length of stay'
                      WHEN 'sex' THEN CASE code WHEN 'sex:F' THEN 'Female' ELSE 'Male' END
                      WHEN 'admission_type' THEN 'Admission type: '
                      WHEN 'admission_source' THEN 'Admitted from: '
                      WHEN 'destination' THEN 'Discharged to: ' END
                 || regexp_extract(code, '^(?:admission_type|admission_source|destination):(.*)', 1)
             ELSE system || ' ' || code END;
"""
_INTRAVENOUS = r"(?i)^\s*(iv\b|ivp|i\.v|intravenous|pb\s*$)"

_BLANK = Rule("Code or name is only spaces or NULL", "Set aside.", "clean IS NULL", True)
_DOUBTED = Rule("Diagnosis marked as suspected (V) or ruled out (A)", "Set aside.", "doubted", True)
_NO_RESULT = Rule("Held tube or specimen-quality index", "Set aside.", "clean NOT NULL AND shared.code IS NULL", True)
_UNNAMED = Rule(
    "Code absent from the dictionary",
    "Kept, and named by its code.",
    "shared.code IS NOT NULL AND shared.title IS NULL "
    "AND system NOT IN ('drug', 'test', 'name', 'category', 'context')",
)
_UNCONVERTED = Rule(
    "Well-known test whose unit is missing or cannot be converted",
    "Kept apart under its own name, since the unit is never guessed.",
    "shared.unconverted",
)
_TWO_UNITS = Rule(
    "One item in two units",
    "Kept as one code for each unit; letter case does not count.",
    "(shared.system, shared.code) IN (SELECT (shared.system, shared.code) FROM identified WHERE shared.unit <> '' "
    "GROUP BY shared.system, shared.code HAVING count(DISTINCT shared.unit) > 1)",
)


def build_codes(
    database: Database, feeds: list[Feed], titles: list[Dictionary], terms: Terminology, aliases: Aliases, edition: int
) -> tuple[pd.DataFrame, list[Finding], list[str]]:
    """Return the codes in `spellings`, findings, and notes on the aliases. Leave the table `code_ids`, which leads
    from each spelling to its `code_id` and, under `shared`, to its `Identity`."""
    database.run(_MACROS)
    _load_titles(database, titles)
    units = [unit for (unit,) in database.run("SELECT DISTINCT unit FROM spellings")]
    database.run(
        """
        CREATE TABLE cleaned AS
        WITH units AS (SELECT unnest($units) AS unit, unnest($clean_units) AS clean_unit),
        spelled AS (
            SELECT *, CASE WHEN code NOT IN ('NULL', '\\N') THEN clean_code(system, code) END
                      || CASE WHEN system = 'drug' AND regexp_matches(route, $intravenous)
                              THEN ', intravenous' ELSE '' END AS clean,
                   kind = 'diagnosis' AND system = 'ICD10' AND certainty(code, 2) IN ('V', 'A') AS doubted
            FROM spellings JOIN units USING (unit)
        )
        SELECT spelled.*, title, row_number() OVER () AS spelling
        FROM spelled LEFT JOIN titles USING (kind, system, clean)""",
        {"units": units, "clean_units": [_clean_unit(unit) for unit in units], "intravenous": _INTRAVENOUS},
    )
    spelled = database.connection.sql("""
        SELECT kind, system, clean AS code, clean_unit AS unit, title, route, spelling
        FROM cleaned WHERE clean IS NOT NULL AND NOT doubted""").to_arrow_table()
    aliased, notes = aliases.applied(spelled.drop_columns("spelling").to_pandas(), _clean_unit)
    shared = pa.Table.from_pandas(identities(aliased, terms, edition))
    database.connection.register("shared", shared.append_column("spelling", spelled["spelling"]))
    database.run("CREATE TABLE identified AS SELECT cleaned.*, shared FROM cleaned LEFT JOIN shared USING (spelling)")
    findings = []
    for feed in feeds:
        _check_icd(database, feed)
        by_kind = {"diagnosis": [_DOUBTED]} | {kind: [_NO_RESULT, _UNCONVERTED, _TWO_UNITS] for kind in MEASURED}
        for rule in _BLANK, _UNNAMED, *by_kind.get(feed.kind, []):
            query = f"SELECT coalesce(sum(rows), 0) FROM identified WHERE kind = ? AND {rule.condition}"
            findings.append(rule.finding(feed.table.name, database.run(query, [feed.kind])[0][0]))
    database.run("""
        CREATE TABLE code_ids AS
        SELECT kind, system, code, unit, route, outside, shared,
               CASE WHEN outside THEN 'outside' ELSE shared.kind END AS kept_kind,
               CASE WHEN outside THEN shared.kind || ' ' ELSE '' END || shared.system AS kept_system,
               (dense_rank() OVER code_order - 1)::INT AS code_id
        FROM identified WHERE shared.code IS NOT NULL
        WINDOW code_order AS (ORDER BY kept_kind, kept_system, shared.code, lower(shared.unit))""")
    codes = database.connection.sql("""
        SELECT DISTINCT ON (code_id) kept_kind AS kind, kept_system AS system, shared.code, shared.unit,
               coalesce(shared.title, plain_name(shared.kind, shared.system, shared.code)) AS name
        FROM code_ids ORDER BY code_id""").to_arrow_table()
    frame = codes.cast(CODES).to_pandas()
    tests = frame["system"].str.endswith("test") & (frame["name"].str.lower() == frame["code"])
    frame.loc[tests, "name"] = frame.loc[tests, "name"].map(lambda name: _recased(name, _TEST_WORDS)).astype(str)
    outside, measured = frame["kind"] == "outside", as_in_stay(frame)["kind"].isin(MEASURED)
    if edition > 1:  # a name is an input too, through its text vector
        frame.loc[measured, "name"] = list(map(readable_name, frame["name"][measured], outside[measured]))
    frame.loc[outside, "name"] += OUTSIDE_NAME
    return frame, findings, notes


def _clean_unit(unit: str) -> str:
    """Give one spelling to every letter case of a unit, whichever of them the data happens to hold."""
    unit = " ".join(unit.lower().split())
    return "" if unit in ("n/a", "na", "null", "\\n", "unk") else _recased(unit, _UNIT_WORDS)


def _recased(text: str, words: str) -> str:
    usual = {word.lower(): word for word in words.split()}
    return re.sub(r"[^\W\d]\w*", lambda word: usual.get(word[0].lower(), word[0]), text)


def _load_titles(database: Database, dictionaries: list[Dictionary]) -> None:
    """Load the names of the codes in use only, with and without zeros restored, since dictionaries are large.
    A common code's name may be shared, so it is never one that was written for only a few patients."""
    database.run("""
        CREATE TABLE titles (kind TEXT, system TEXT, clean TEXT, title TEXT);
        CREATE TABLE wanted AS
        SELECT DISTINCT kind, system, zeros || clean_code(system, code) AS clean
        FROM spellings, unnest(['', '0', '00']) AS padding(zeros)""")
    for dictionary in dictionaries:
        with dictionary.table.reading():
            database.run(f"""
                INSERT INTO titles
                WITH entries AS (
                    SELECT '{dictionary.kind}' AS kind, {dictionary.system} AS system, {dictionary.code} AS code,
                           {dictionary.name} AS title, {dictionary.patient} AS patient
                    FROM {dictionary.rows or dictionary.table.rows}
                ), counted AS (
                    SELECT kind, system, code, title, count(DISTINCT patient) AS patients
                    FROM entries WHERE code NOT NULL AND title NOT NULL GROUP BY ALL
                )
                SELECT kind, system, clean, arg_min(tidy(title), (-patients, tidy(title)))
                FROM (SELECT *, clean_code(system, code) AS clean FROM counted)
                     SEMI JOIN wanted USING (kind, system, clean)
                GROUP BY ALL HAVING max(patients) >= {MIN_GROUP_PATIENTS} OR sum(patients) < {MIN_GROUP_PATIENTS}""")


def _check_icd(database: Database, feed: Feed) -> None:
    """Refuse ICD codes that a spreadsheet has read as numbers, since 0389 and 389 are different diseases."""
    icd = f"cleaned WHERE kind = '{feed.kind}' AND system IN ('ICD9', 'ICD10')"
    digits = 2 if feed.kind == "procedure" else 3
    misshapen = rf"""
        regexp_matches(code, '\d[eE]\+\d')
        OR system = 'ICD9' AND (regexp_full_match(clean, '\d\d?')
                                OR length(regexp_extract(code, '^\s*(\d+)[.,]', 1)) NOT IN (0, {digits}))"""
    known_only_with_zeros = """
        title IS NULL AND EXISTS (FROM titles WHERE titles.kind = cleaned.kind AND titles.system = cleaned.system
                                                AND titles.clean IN ('0' || cleaned.clean, '00' || cleaned.clean))"""
    zeros_kept = bool(database.count(f"{icd} AND clean LIKE '0%'"))
    for sign in misshapen, "false" if zeros_kept else known_only_with_zeros:
        if code := database.run(f"SELECT min(code) FROM {icd} AND ({sign})")[0][0]:
            raise DataError(
                f"{feed.table.origin(feed.code, code)} has an ICD code that was saved as a number, so leading zeros "
                "are lost and 0389 cannot be told from 389. Export it again as text, without passing through a "
                "spreadsheet."
            )
