"""Results that are more than a plain number: bounds (">35000"), percentages ("35%"), pressures ("92/60") and
grades ("Class III")."""

from engine.sources.layout import Feed, Rule
from engine.sources.values import literal
from engine.terminology.tables import read_table

_BELOW = "(?:<|&lt;)=?|=<|[≤≦＜]|less than|below|under"
_ABOVE = "(?:>|&gt;)=?|=>|[≥≧＞]|greater than|more than|above|over"
_NUMBER = rf"(?i)^\s*(?:{_BELOW}|{_ABOVE})?\s*([-+]?[\d.,]*\d(?:[\pZ’]\d{{3}})*)\s*([%°a-zµμ].*?)?\s*$"
_PAIR = r"(?i)^\s*(\d{2,3})\s*/\s*(\d{1,3})\s*(?:mm ?\[?hg\]?)?\s*$"

MACROS = rf"""
    -- A bound is a round number, so a mark that is not the file's own, before round hundreds, sets off thousands.
    CREATE MACRO stated_number(x, decimal_comma) AS try_cast(
        CASE WHEN NOT regexp_full_match(x, '[1-9]\d{{0,2}}[.,]\d{{3}}') OR contains(x, ',') = decimal_comma
             THEN replace(regexp_replace(x, '[\pZ’]', '', 'g'), ',', '.')
             WHEN x LIKE '%00' THEN translate(x, '.,', '') END AS DOUBLE);
    CREATE MACRO number_in(text, unit, decimal_comma) AS
        CASE WHEN NOT regexp_matches(text, '{_NUMBER}') THEN NULL
             WHEN lower(regexp_extract(text, '{_NUMBER}', 2)) IN ('', '%', lower(trim(unit)))
             THEN stated_number(regexp_extract(text, '{_NUMBER}', 1), decimal_comma) END;
    CREATE MACRO bound_in(text) AS
        CASE WHEN ascii(text) BETWEEN ascii('+') AND ascii('9') THEN 0
             WHEN text IS NULL OR text = '___' THEN 0
             WHEN regexp_matches(text, '(?i)^\s*({_BELOW})') THEN -1
             WHEN regexp_matches(text, '(?i)^\s*({_ABOVE})') THEN 1 ELSE 0 END;

    CREATE MACRO pressure(text, part) AS try_cast(regexp_extract(text, '{_PAIR}', part) AS FLOAT);
    -- Titres, scores and visual acuity are written with a slash too.
    CREATE MACRO is_pressure(text) AS
        CASE WHEN contains(text, '/') THEN pressure(text, 1) BETWEEN greatest(40, pressure(text, 2) + 1) AND 300 END;
"""

PAIR = Rule("Two pressures in one result, such as 92/60", "Kept as a systolic and a diastolic result.", "paired")
RULES = (
    Rule(
        "Placeholder or infinite result, such as 999999",
        "Set aside.",
        "abs(value) >= 999999 AND (abs(value) IN (999999, 9999999, 99999999, 999999999) OR abs(value) > 1e15)",
        True,
    ),
    Rule("Result is not a number", "Kept, with its text if it has any.", "value IS NULL AND NOT paired"),
    Rule("Result is a bound, such as <0.01", "Kept as that number, and marked as a bound.", "bound <> 0"),
    PAIR,
    Rule("Outside its reference range but not flagged", "Marked abnormal.", "out_of_range AND NOT flagged"),
)


def grade_macros(edition: int) -> str:
    """Return SQL that defines `grade`, the number for a result of a measurement that has `grades`, and the lists of
    such measurements' keys and LOINC codes."""
    graded = {code: test for code, test in read_table("measurements", edition)["vital"].items() if "grades" in test}
    loincs = [code for test in graded.values() for code in test.get("loinc", [])]
    cases = " ".join(
        f"WHEN measure = '{code}' AND regexp_full_match(result_words(x), {literal(pattern)}) THEN {number}"
        for code, test in graded.items()
        for number, pattern in test["grades"].items()
    )
    return rf"""
        CREATE MACRO result_words(x) AS trim(regexp_replace(lower(x), '[^a-z0-9]+', ' ', 'g'));
        CREATE MACRO grade(measure, x) AS CASE WHEN x IS NULL THEN NULL {cases} END::FLOAT;
        CREATE MACRO graded_measures() AS {list(graded)}::TEXT[];
        CREATE MACRO graded_loincs() AS {loincs}::TEXT[]"""


def bound_opening(comment: str) -> str:
    """Return SQL for the bound that begins a comment, as in "<0.01.  Over 0.10 suggests an infarction"."""
    return rf"nullif(regexp_extract({comment}, '(?i)^\s*(({_BELOW}|{_ABOVE})\s*[\d.,]*\d)\*?(\.?\s|\.?$)', 1), '')"


def read_results(rows: str, feed: Feed) -> str:
    """Return SQL for `rows` with the `value` and `bound` in their text. `plain` says that the text adds nothing."""
    comma = feed.table.decimal_comma
    may_pair = "system <> 'item'" if feed.kind == "lab" else "true"  # MIMIC's labs hold ventilator settings, as 50/5
    return f"""
        SELECT * REPLACE (CASE WHEN value NOT NULL THEN coalesce(bound, bound_in(text)) ELSE 0 END AS bound) FROM (
            SELECT * REPLACE (
                CASE WHEN value NOT NULL THEN value ELSE number_in(text, unit::VARCHAR, {comma}) END AS value),
                   given.value NOT NULL AS plain,
                   CASE WHEN given.value IS NULL AND {may_pair} THEN is_pressure(text) END IS true AS paired
            FROM {rows} AS given)"""


def split_pairs(rows: str, paired: str, with_values: bool) -> str:
    """Return SQL with each pair as two rows of two codes. Only tables that have a pair pay for this."""
    halves = [f"FROM {rows} WHERE NOT {paired}"]
    for part, name in enumerate(("systolic", "diastolic"), 1):
        values = f", pressure(text, {part}) AS value, NULL AS low, NULL AS high" if with_values else ""
        halves.append(f"SELECT * REPLACE (trim(code) || ' {name}' AS code {values}) FROM {rows} WHERE {paired}")
    return f"({' UNION ALL '.join(halves)})"
