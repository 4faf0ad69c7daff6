"""The name of a code system, from the ways in which sources write it."""

import re

NAMED = "name"
"""The `system` of a diagnosis or procedure that has no code, such as a column's flag. Its code is its name."""

_PATTERNS = {
    "ICD9": r"(icd)?[- _]?0?9([.,]0|[- _]?(cm|pcs|proc))?|.*/icd-9-cm.*",
    "ICD10": r"(icd|ci[mde])?[- _]?10([.,]0|[- _]?[a-z]+)?|kcd[- ]?[5-9]|.*/icd-?10(-[a-z]+)?",
    "ICD": "icd",
    "ICD11": r"(icd|ci[mde])[- _]?11([- ]?mms)?|.*/icd/release/11.*",
    "SNOMED": r"snomed.*|sct|.*snomed\.info/sct.*",
    "CPT": r"cpt[- _]?4?|.*ama-assn\.org/go/cpt",
    "HCPCS": r".*hcpcs.*",
    "OPS": r"ops([- ]?\d+)?|.*/ops",
    "Local code": r"local([- _]?code)?",
    NAMED: NAMED,
}
_CASES = " ".join(
    f"WHEN regexp_full_match(x, '(?i)\\s*({form})\\s*') THEN '{name}'" for name, form in _PATTERNS.items()
)

MACROS = rf"""
    -- Any other system keeps its own name, in capitals. A number or an unknown kind of ICD is more likely a slip.
    CREATE MACRO try_code_system(x) AS
        CASE WHEN x = '9' THEN 'ICD9' WHEN x = '10' THEN 'ICD10' {_CASES}
             WHEN regexp_extract(x, '\pL\pL') <> '' AND NOT regexp_matches(x, '(?i)^\s*icd') AND NOT is_blank(x)
             THEN upper(translate(tidy(x[:100]), ':|', '  ')) END;
    CREATE MACRO code_system(x, place) AS coalesce(try_code_system(x), refuse(
        place, 'has a value that is empty or is not an ICD version. '
               || 'Write 9 or 10, or the name of another code system, such as CPT.'));
"""


def is_system(name: str) -> bool:
    """Whether a name is that of a well-known code system."""
    return any(re.fullmatch(form, name, re.IGNORECASE) for form in _PATTERNS.values())
