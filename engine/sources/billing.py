"""ICD codes as people type them: several to a cell, or under the wrong version."""

from engine.errors import DataError
from engine.schema import Kind
from engine.sources.database import Database
from engine.sources.layout import Rule

_CODE: dict[Kind, str] = {
    "diagnosis": r"(?i:[A-Z]\d[\dA-Z](?:,\d\d?\b|[\dA-Z.]{0,5})(?: [GVAZLRB]\b)*|\d{3}(?:[.,]\d\d?\b|\d{0,2}))",
    "procedure": r"(?i:[\dA-Z]{7}|\d\d\.?\d\d?)",
}
_ONLY_9: dict[Kind, str] = {"diagnosis": r"\d{3}|E\d{3}\.", "procedure": r"\d\d\.\d\d?\s*$"}
_ONLY_10: dict[Kind, str] = {
    "diagnosis": r"[A-DF-UW-Z]\d|E(0[4-9]|[1-7]\d|\d\d\.)",
    "procedure": r"[\dA-Z]{7}\s*$",
}
_EITHER = r"(?i)^\s*(V\d\d|E(0[0-3]|[89]\d)($|[^.]))"
_MOSTLY_RIGHT = 0.9

OTHER_VERSION = Rule(
    "Code of the other ICD version", "Its version is told from its shape.", "marked_system NOT IN (system, 'ICD')"
)
RULES = (
    Rule("Code that shares its cell with others", "Each is read.", "several"),
    Rule(
        "A word in place of an ICD code, such as PENDING",
        "Set aside, so the stay may count as not yet coded.",
        "system IN ('ICD9', 'ICD10', 'ICD') AND wordy",
        True,
    ),
    OTHER_VERSION,
    Rule("ICD code that fits either version", "Kept apart from both. Give its version.", "system = 'ICD'"),
)


def read_codes(rows: str, kind: Kind) -> str:
    """Return SQL for `rows` with a row for each code, under the version that its shape allows. "ICD" is either."""
    code = _CODE[kind]
    return rf"""
        WITH cells AS (
            SELECT *, CASE WHEN strlen(code) > 6 AND system IN ('ICD9', 'ICD10', 'ICD')
                           THEN regexp_full_match(code, '\W*{code}([^\w.]+{code})+\W*') ELSE false END AS several
            FROM {rows}
        ), codes AS (
            SELECT * REPLACE (unnest(CASE WHEN several THEN regexp_extract_all(code, '{code}') ELSE [code] END) AS code)
            FROM cells
        )
        SELECT * REPLACE (
            CASE WHEN vouched THEN system
                 WHEN system IN ('ICD9', 'ICD') AND regexp_matches(code, '(?i)^\s*({_ONLY_10[kind]})') THEN 'ICD10'
                 WHEN system IN ('ICD10', 'ICD') AND regexp_matches(code, '(?i)^\s*({_ONLY_9[kind]})') THEN 'ICD9'
                 ELSE system END AS system),
               codes.system AS marked_system,
               {kind == "diagnosis"} AND NOT regexp_matches(code, '\d') AS wordy  -- a procedure may be all letters
        FROM codes"""


def check_versions(database: Database, file: str, tally: str, other: str) -> None:
    """Refuse a version column that is often wrong, if there are codes such as V58.6 and E871 that rely on it."""
    if database.count(f"""(
            SELECT 1 FROM {tally} WHERE system IN ('ICD9', 'ICD10') GROUP BY (system = 'ICD9') <> {other}
            HAVING sum(rows * (NOT {other})::INT) < {_MOSTLY_RIGHT} * sum(rows)
               AND bool_or(regexp_matches(code, '{_EITHER}') AND NOT {other}))"""):
        raise DataError(
            f"The icd_version column of {file} is wrong for many codes, and others there could be of either version. "
            "Write 9 for ICD-9 codes and 10 for ICD-10 codes."
        )
