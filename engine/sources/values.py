"""SQL macros that turn a field's text into an id, a time or a number.

Each looks at one value alone, so that no other row can change how it is read, and tries the clean spelling first,
because it runs on hundreds of millions of rows. `place` names the file and column for the message.
"""

from typing import Literal

from engine.limits import MAX_FIELD_BYTES

DateOrder = Literal["dmy", "mdy"]

REFUSAL = "Refused: "
"""Starts the errors that our own SQL raises, which unlike DuckDB's hold no values and can be shown."""

_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S %f", " %I:%M %p", " %I:%M:%S %p"]
_PLAIN_DAYS = ["%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y"]
_NO_DATE = r"^\s*(\w{1,3}\W\w{1,3}\W)?(0000|0001|1601|1900|2999|3000|4000|4712|9999)(\W|\d{4}\b|$)"
"""Years in which databases write "none", on days that we cannot hold or that no calendar has."""
_NO_BIRTH = ("1753-01-01", "1800-01-01", "1840-12-31", "1899-12-30", "1899-12-31", "1900-01-01")


def literal(text: str) -> str:
    """Text as an SQL constant, for views and macros, which cannot take parameters."""
    return "'" + text.replace("'", "''") + "'"


def _formats(*days: str) -> str:
    return str([day + clock for day in days for clock in _CLOCKS])


def macros(date_order: DateOrder | None) -> str:
    day_first, month_first = (f"try_strptime(x, {_formats(day)})" for day in ("%d %m %Y", "%m %d %Y"))
    ordered = {
        "dmy": day_first,
        "mdy": month_first,
        None: f"""
            CASE WHEN {day_first} <> {month_first}
                 THEN refuse(place, 'has dates in which either the day or the month could come first. '
                                    || 'Say which with --date-order dmy or --date-order mdy.')
                 ELSE coalesce({day_first}, {month_first}) END""",
    }[date_order]
    return rf"""
    CREATE MACRO refuse(place, cause) AS error('{REFUSAL}' || place || ' ' || cause);

    CREATE MACRO bounded(x, place) AS
        CASE WHEN strlen(x) > {MAX_FIELD_BYTES}
             THEN refuse(place, 'has a value longer than the limit of {MAX_FIELD_BYTES:,} bytes. '
                                || 'Look for an unclosed quotation mark, or shorten the value.')
             ELSE x END;

    CREATE MACRO tidy(x) AS nullif(trim(regexp_replace(x, '[\s\pZ]+', ' ', 'g')), '');
    CREATE MACRO is_blank(x) AS
        regexp_full_match(x, '(?i)[\s\pZ]*(null|na|n/a|#n/a|nan|nat|none|<na>|\\n|-|\.)?[\s\pZ]*');

    CREATE MACRO to_id(x, decimal_comma, place) AS
        CASE WHEN x >= '0' AND x < ':' AND x NOT LIKE '% ' AND NOT contains(x, '.')
                  AND NOT (decimal_comma AND contains(x, ',')) OR x IS NULL THEN x
             WHEN is_blank(x) THEN NULL
             WHEN regexp_full_match(x, '\s*-?\d([.,]\d+)?[eE]\+\d+\s*')
             THEN refuse(place, 'has ids that were rounded to the form 1.23E+17. Export the column again as text.')
             ELSE regexp_replace(tidy(x), '^(-?\d+)[.,]0+$', '\1') END;

    CREATE MACRO spelled_time(x, place) AS
        CASE WHEN regexp_matches(x, '^\d\d? \d\d? \d{{4}}\b') THEN {ordered}
             WHEN regexp_matches(x, '^\d{{4}}|[a-zA-Z] ?(\d\d? )?\d{{4}}\b')
             THEN try_strptime(x, {_formats(*_PLAIN_DAYS)}) END;
    CREATE MACRO plausible_time(t) AS CASE WHEN t BETWEEN '1700-01-01' AND '2500-01-01' THEN t END;
    CREATE MACRO to_time(x, place) AS coalesce(
        CASE WHEN strlen(x) = 19 AND x >= '17' AND x < '25' THEN try_cast(x AS TIMESTAMP) END,
        CASE WHEN x IS NULL OR is_blank(x) THEN NULL ELSE coalesce(
            plausible_time(try_cast(x AS TIMESTAMPTZ)::TIMESTAMP),
            plausible_time([spelled_time(words, place) FOR words IN [tidy(translate(x, '-/.,', '    '))]][1]),
            CASE WHEN NOT regexp_matches(x, '{_NO_DATE}') THEN refuse(
                place, 'has a value that is not a date with a four-digit year'
                       || '{f" in {date_order} order" if date_order else ""}. Write times as 2024-01-31 14:30:00.') END
        ) END);

    -- A date without a time is known at the end of that day, or at discharge if that is sooner.
    CREATE MACRO day_end(t) AS t::DATE + TIME '23:59:59';
    CREATE MACRO is_midnight(t) AS t = t::DATE;
    CREATE MACRO known_at(t, dated, discharge) AS
        CASE WHEN NOT dated THEN t WHEN discharge::DATE = t::DATE THEN discharge ELSE day_end(t) END;

    CREATE MACRO whole_years(born, t) AS
        CASE WHEN born::DATE NOT IN {_NO_BIRTH}
             THEN year(t) - year(born) - (strftime(t, '%m%d') < strftime(born, '%m%d'))::INT END;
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
    CREATE MACRO to_number(x, decimal_comma, place) AS nullif(coalesce(
        try_cast(x AS DOUBLE),
        CASE WHEN regexp_matches(x, '\d') THEN spelled_number(replace(tidy(x), '−', '-'), decimal_comma, place) END
    ), 'nan'::DOUBLE);

    CREATE MACRO to_flag(x, place) AS
        CASE WHEN lower(tidy(x)) IN ('1', '1.0', '1,0', 'true', 't', 'yes', 'y') THEN true
             WHEN lower(tidy(x)) IN ('0', '0.0', '0,0', 'false', 'f', 'no', 'n') THEN false
             WHEN NOT is_blank(x) THEN refuse(place, 'has a value that is neither yes nor no. Write 1 or 0.') END;
    """
