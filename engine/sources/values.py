"""SQL macros that turn a field's text into an id, a number, a flag or the name of a code system.

Each looks at one value alone, so that no other row can change how it is read, and tries the clean spelling first,
because it runs on hundreds of millions of rows. `place` tells the message which file, column and line.

A macro's argument is planned and computed anew wherever it is used, and `nullif` uses its first twice. `[... FOR name
IN [value]][1]` gives a costly value a name, to avoid that.
"""

import re
import string
from typing import Literal

from engine.limits import MAX_FIELD_BYTES

DateOrder = Literal["dmy", "mdy"]

REFUSAL = "Refused: "
"""Starts the errors that our own SQL raises, which unlike DuckDB's hold no values and can be shown."""
NO_WORD = (
    r"[-.?]|unk|null|nan?|#?n/a|none|\\n|unknown(/not specified)?|not mapped|.*not available.*|no matching concept"
)
"""What sources write, in lower case, where they have no word to give."""
_OLDEST = r"(>|over|above) ?(89|90)|(>=|≥) ?90|(89|90) ?(\+|plus|(and|or) (over|older|above))"
_AGE = r"^<? ?(\d+) ?(h|hours?|d|days?|w|wks?|weeks?|mos?|mths?|months?|y|yo|yrs?|years?)\b"
_NARROW = string.ascii_letters + string.digits + "-.,/()"
_WIDE = "".join(chr(ord(letter) + 0xFEE0) for letter in _NARROW)

NAMED = "name"
"""The `system` of a diagnosis or procedure that has no code, such as a column's flag. Its code is its name."""

_SYSTEMS = {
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
_SYSTEM_CASES = " ".join(
    f"WHEN regexp_full_match(x, '(?i)\\s*({form})\\s*') THEN '{name}'" for name, form in _SYSTEMS.items()
)


def literal(text: str) -> str:
    """Return text as an SQL constant, for views and macros, which cannot take parameters."""
    return "'" + text.replace("'", "''") + "'"


MACROS = rf"""
    CREATE MACRO refuse(place, cause) AS error(concat('{REFUSAL}', place, ' ', cause));

    CREATE MACRO bounded(x, place) AS
        CASE WHEN strlen(x) > {MAX_FIELD_BYTES}
             THEN refuse(place, 'has a value longer than the limit of {MAX_FIELD_BYTES:,} bytes. '
                                || 'Look for an unclosed quotation mark, or shorten the value.')
             WHEN x <> 'NULL' AND x <> '\N' THEN x END;

    CREATE MACRO tidy(x) AS nullif(trim(regexp_replace(nfc_normalize(x), '[\s\pZ\pC]+', ' ', 'g')), '');
    CREATE MACRO narrow(x) AS  -- as East Asian keyboards type letters
        CASE WHEN strlen(x) > length(x) THEN translate(x, {literal(_WIDE)}, {literal(_NARROW)}) ELSE x END;
    CREATE MACRO is_blank(x) AS
        regexp_full_match(x, '(?i)[\s\pZ]*(null|na|n/a|#n/a|nan|nat|none|<na>|\\n|-|\.)?[\s\pZ]*');
    CREATE MACRO if_known(x) AS CASE WHEN NOT regexp_full_match(x, '{NO_WORD}') THEN x END;
    CREATE MACRO is_filled(x) AS
        CASE WHEN x >= '0' AND x < ':' OR x >= 'A' AND x < 'N' THEN true ELSE NOT is_blank(x) END;

    CREATE MACRO to_id(x, decimal_comma, place) AS
        CASE WHEN x >= '0' AND x < ':' AND x NOT LIKE '% ' AND NOT contains(x, '.')
                  AND NOT (decimal_comma AND contains(x, ',')) OR x IS NULL THEN x
             WHEN regexp_full_match(x, '[A-Za-z]+[-_]?\d+') THEN x
             WHEN is_blank(x) THEN NULL
             WHEN regexp_full_match(x, '\s*-?\d([.,]\d+)?[eE]\+\d+\s*')
             THEN refuse(place, 'has ids that were rounded to the form 1.23E+17. Export the column again as text.')
             ELSE regexp_replace(tidy(x), '^(-?\d+)[.,]0+$', '\1') END;

    CREATE MACRO agreed(x) AS CASE WHEN min(x) = max(x) THEN min(x) END;

    CREATE MACRO spelled_number(x, decimal_comma, place) AS try_cast(
        CASE WHEN NOT decimal_comma AND regexp_full_match(x, '[-+]?[1-9]\d{{0,2}},\d{{3}}')
             THEN refuse(place, 'has numbers such as 1,234, in which the comma could mark decimals or thousands. '
                                || 'Save them with a decimal point and no thousands separator.')
             WHEN regexp_full_match(x, '[-+]?\d*,\d+([eE][-+]?\d+)?|[-+]?\d{{1,3}}([. ]\d{{3}})+,\d+')
             THEN replace(regexp_replace(x, '[. ]', '', 'g'), ',', '.')
             WHEN regexp_full_match(x, '[-+]?\d{{1,3}}([, ''’]\d{{3}})+(\.\d+)?')
             THEN regexp_replace(x, '[, ''’]', '', 'g')
             ELSE x END AS DOUBLE);
    CREATE MACRO to_number(x, decimal_comma, place) AS coalesce(
        CASE WHEN x < ':' AND x >= '0' THEN try_cast(x AS DOUBLE) END,
        CASE WHEN x NOT NULL THEN coalesce(
            nullif(try_cast(x AS DOUBLE), 'nan'::DOUBLE),
            CASE WHEN regexp_matches(x, '\d') THEN [
                spelled_number(digits, decimal_comma, place) FOR digits IN [replace(tidy(x), '−', '-')]][1] END
        ) END);

    -- Ages as de-identified records write the oldest, and as wards write the youngest.
    CREATE MACRO spelled_age(x) AS
        CASE WHEN regexp_full_match(x, '{_OLDEST}') THEN 90
             WHEN regexp_full_match(x, '(<|under) ?1( ?y\w*)?|newborn|neonate|infant') THEN 0
             ELSE try_cast(regexp_extract(x, '{_AGE}', 1) AS INT) / CASE regexp_extract(x, '{_AGE}', 2)[1]
                  WHEN 'h' THEN 8766 WHEN 'd' THEN 365.25 WHEN 'w' THEN 52.18 WHEN 'm' THEN 12 ELSE 1 END END;

    CREATE MACRO to_flag(x, place) AS
        CASE WHEN lower(tidy(x)) IN ('1', '1.0', '1,0', 'true', 't', 'yes', 'y') THEN true
             WHEN lower(tidy(x)) IN ('0', '0.0', '0,0', 'false', 'f', 'no', 'n') THEN false
             WHEN NOT is_blank(x) THEN refuse(
                 place, 'has a value that is neither yes nor no. Write 1 or 0, or map its values.') END;

    -- Any other system keeps its own name, in capitals. A number or an unknown kind of ICD is more likely a slip.
    CREATE MACRO try_code_system(x) AS
        CASE WHEN x = '9' THEN 'ICD9' WHEN x = '10' THEN 'ICD10' {_SYSTEM_CASES}
             WHEN regexp_extract(x, '\pL\pL') <> '' AND NOT regexp_matches(x, '(?i)^\s*icd') AND NOT is_blank(x)
             THEN upper(translate(tidy(x[:100]), ':|', '  ')) END;
    CREATE MACRO code_system(x, place) AS coalesce(try_code_system(x), refuse(
        place, 'has a value that is empty or is not an ICD version. '
               || 'Write 9 or 10, or the name of another code system, such as CPT.'));
"""


def is_system(name: str) -> bool:
    """Say whether a name is that of a well-known code system."""
    return any(re.fullmatch(form, name, re.IGNORECASE) for form in _SYSTEMS.values())
