"""Times as programs write them, as SQL macros, and whether a column puts the day or the month first.

The clean spelling is tried first, because it runs on hundreds of millions of rows.
"""

from collections.abc import Callable
from typing import NamedTuple

from engine.clock import MICROSECONDS_A_SECOND
from engine.errors import DataError
from engine.sources.values import DateOrder, literal

SAMPLE_ROWS = 100_000
MIDNIGHT_SHARE = 0.3
"""More than a column of times has, even of readings taken every six hours."""

_NO_DATE = r"^\s*(\w{1,3}\W+\w{1,3}\W+|\d\d[A-Za-z]{3})?(0000|0001|1601|1900|2999|3000|4000|4712|9999)(\W|\d{4,10}\b|$)"
"""Years in which databases write "none", on days that we cannot hold or that no calendar has."""
_NO_BIRTH = ("1753-01-01", "1800-01-01", "1840-12-31", "1899-12-30", "1899-12-31", "1900-01-01")

_WEEKDAY = r"(?i)^\s*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_EITHER_WAY = rf"{_WEEKDAY}(\d\d?)[-/. ]+(\d\d?)[-/. ]+\d{{4}}"
_DAY = (
    r"\d{4}[-/. ]\d\d?[-/. ]\d\d?|(?:1[89]|2[0-4])\d{6}|\d\d?[-/. ]+\d\d?[-/. ]+\d{4}"
    r"|\d\d?[-/. ]*[a-z]{3,9}[-/., ]*\d{4}|[a-z]{3,9}[-/. ]+\d\d?[-/., ]+\d{4}"
)
_CLOCK = r"(\d\d?)(?:[:.]?(\d\d)(?:[:.]?(\d\d)(?:[:.,](\d+))?)?)? *(?:([ap])\.?m\.?)?"
_TIME = rf"{_WEEKDAY}({_DAY})(?:([ ,:T]*|-){_CLOCK} *(z|utc|gmt)?(?:([-+])(\d\d):?([0-5]\d)?)?)?\s*$"
_PARTS = ["date", "gap", "hour", "minute", "second", "fraction", "half", "utc", "sign", "zone_hours", "zone_minutes"]
_ZONED = r"\s*\d{4}-\d+-\d+[:.\dT ]+(Z|[-+][\d:]+)\s*|.*\w/[A-Z]\w+\s*|.* [A-Z]{3,4}"
_PLAIN_DAYS = ["%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y"]
_SAY_WHICH = "Say which with --date-order dmy or --date-order mdy."

MACROS = rf"""
    CREATE MACRO needs_order(x) AS
        CASE WHEN x LIKE '____-__-__%' AND x >= '17' THEN false ELSE regexp_matches(x, '{_EITHER_WAY}') END;
    CREATE MACRO day_first(words) AS try_strptime(words, '%d %m %Y');
    CREATE MACRO month_first(words) AS try_strptime(words, '%m %d %Y');
    CREATE MACRO spelled_day(words, place, date_order) AS
        CASE WHEN NOT regexp_full_match(words, '\d\d? \d\d? \d{{4}}') THEN try_strptime(words, {_PLAIN_DAYS})
             WHEN date_order = 'dmy' THEN day_first(words)
             WHEN date_order = 'mdy' THEN month_first(words)
             WHEN date_order = '' AND day_first(words) <> month_first(words)
             THEN refuse(place, 'has a date in which either the day or the month could come first. {_SAY_WHICH}')
             ELSE coalesce(day_first(words), month_first(words)) END;

    CREATE MACRO or_zero(digits) AS ('0' || digits)::INT;
    CREATE MACRO hour_of_day(hour, half) AS
        CASE WHEN half = '' THEN CASE WHEN hour < 24 THEN hour END
             WHEN hour BETWEEN 1 AND 12 THEN hour % 12 + 12 * (lower(half) = 'p')::INT END;
    -- After a dash, four digits are a zone and no clock, and a date has no use for one.
    CREATE MACRO spelled_clock(t) AS
        CASE WHEN or_zero(t.minute) < 60 AND or_zero(t.second) <= 60 AND (t.gap <> '-' OR t.second <> '')
             THEN to_minutes(60 * hour_of_day(or_zero(t.hour), t.half) + or_zero(t.minute))
                  + to_seconds(('0' || t.second || '.' || t.fraction || '0')::DOUBLE) END;
    CREATE MACRO spelled_offset(t) AS
        to_minutes((t.sign || '1')::INT * (60 * or_zero(t.zone_hours) + or_zero(t.zone_minutes)));
    CREATE MACRO spelled_time(x, place, date_order) AS [
        [CASE WHEN time_parts.utc || time_parts.sign = '' THEN as_written
              ELSE on_clock(as_written - spelled_offset(time_parts), as_written) END
         FOR as_written IN [spelled_day(day_words, place, date_order) + spelled_clock(time_parts)
                            FOR day_words IN [trim(regexp_replace(time_parts.date, '[-/., ]+', ' ', 'g'))]]][1]
        FOR time_parts IN [regexp_extract(regexp_replace(x, '[\s\pZ]+', ' ', 'g'), '{_TIME}', {_PARTS})]][1];

    CREATE MACRO plausible_time(t) AS CASE WHEN t BETWEEN '1700-01-01' AND '2500-01-01' THEN t END;
    -- DuckDB's cast takes whatever follows a clock for a zone, and drops it, even "PM".
    CREATE MACRO clean_time(x) AS
        CASE WHEN strlen(x) = 19 AND x >= '17' AND x < '25' AND (suffix(x, ':00') OR x[17] = ':')
             THEN try_cast(x AS TIMESTAMP) END;
    CREATE MACRO zoned_time(x) AS on_clock(try_cast(x AS TIMESTAMPTZ)::TIMESTAMP, try_cast(x AS TIMESTAMP));
    CREATE MACRO to_time(x, place, date_order) AS coalesce(
        clean_time(x),
        CASE WHEN x IS NULL OR is_blank(x) THEN NULL ELSE coalesce(
            CASE WHEN regexp_full_match(x, '\s*\d{{4}}-\d+-\d+[:.\dT ]*') THEN plausible_time(try_cast(x AS TIMESTAMP))
                 WHEN regexp_full_match(x, '{_ZONED}')
                 THEN [plausible_time(moment) FOR moment IN [zoned_time(x)]][1] END,
            plausible_time(spelled_time(x, place, date_order)),
            CASE WHEN NOT regexp_matches(x, '{_NO_DATE}') THEN refuse(
                place, 'has a value that is not a date with a four-digit year'
                       || CASE WHEN date_order IN ('dmy', 'mdy') THEN ' in ' || date_order || ' order' ELSE '' END
                       || '. Write times as 2024-01-31 14:30:00.') END
        ) END);
    -- On another clock, a zone's midnight would no longer look like a date.
    CREATE MACRO local_date(x) AS CASE WHEN strlen(x) > 19
        THEN regexp_replace(x, '([T ]00:00(:00)?)(\.0+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)\s*$', '\1') ELSE x END;
    CREATE MACRO lacks_clock(x) AS
        CASE WHEN contains(x, ':') THEN false WHEN x NOT NULL THEN regexp_extract(x, '{_TIME}', 3) = '' END;

    -- A date without a time is known at the end of that day, or at discharge if that is sooner.
    CREATE MACRO day_end(t) AS t::DATE + TIME '23:59:59';
    CREATE MACRO is_midnight(t) AS t = t::DATE;
    CREATE MACRO known_at(t, dated, discharge) AS
        CASE WHEN NOT dated THEN t WHEN discharge::DATE = t::DATE THEN discharge ELSE day_end(t) END;

    CREATE MACRO swapped(t) AS try_strptime(strftime(t, '%Y %d %m'), '%Y %m %d') + (t - t::DATE::TIMESTAMP);

    CREATE MACRO whole_years(born, t) AS
        CASE WHEN born::DATE NOT IN {_NO_BIRTH}
             THEN year(t) - year(born) - (strftime(t, '%m%d') < strftime(born, '%m%d'))::INT END;
"""


def clock_macro(zone: str, keeps_offsets: bool) -> str:
    """Return the macro `on_clock`, which is `engine.clock.on_clock` for a time given in UTC and as written."""
    local = f"timezone({literal(zone)}, instant.utc::TIMESTAMPTZ)"
    return f"""
        CREATE OR REPLACE MACRO on_clock(in_utc, as_given) AS [
            [CASE WHEN {keeps_offsets} AND instant.written NOT IN (instant.utc, zone_time) THEN instant.written
                  WHEN hour(zone_time) BETWEEN 4 AND 22 THEN zone_time
                  WHEN zone_time = timezone({literal(zone)}, (instant.utc - INTERVAL 1 HOUR)::TIMESTAMPTZ)
                  THEN date_trunc('hour', zone_time) + INTERVAL 3599 SECONDS
                       + to_microseconds((60 * minute(zone_time) + second(zone_time) + 1) * {MICROSECONDS_A_SECOND})
                  ELSE zone_time END
             FOR zone_time IN [{local}]][1]
            FOR instant IN [{{'utc': in_utc, 'written': as_given}}]][1];"""


def zoned_values(values: str) -> str:
    """Return a query for the times that have a zone, in `utc` and as `written`, from one for the text `x`."""
    return rf"""
        SELECT coalesce(try_cast(x AS TIMESTAMPTZ), try_strptime(x, '%Y%m%d%H%M%S%z'))::TIMESTAMP AS utc,
               coalesce(try_cast(x AS TIMESTAMP), try_strptime(x[:14], '%Y%m%d%H%M%S')) AS written
        FROM ({values} LIMIT {SAMPLE_ROWS}) WHERE regexp_full_match(x, '{_ZONED}|\d{{14}}[-+]\d{{4}}')"""


class OrderSigns(NamedTuple):
    """For each sign of a column's date order, one value that shows it, or None."""

    day_first: str | None
    month_first: str | None
    either: str | None
    early_iso: str | None
    """Year first, on a day that could be a month."""
    late_iso: str | None

    @staticmethod
    def query(values: str) -> str:
        """Return a query for the signs, from one for the text `x`."""
        return rf"""
            SELECT min(x) FILTER (a BETWEEN 13 AND 31 AND b <= 12), min(x) FILTER (b BETWEEN 13 AND 31 AND a <= 12),
                   min(x) FILTER (a <= 12 AND b <= 12), min(x) FILTER (day <= 12), min(x) FILTER (day > 12)
            FROM (SELECT x, try_cast(regexp_extract(x, '{_EITHER_WAY}', 1) AS INT) AS a,
                         try_cast(regexp_extract(x, '{_EITHER_WAY}', 2) AS INT) AS b,
                         try_cast(regexp_extract(x, '^\d{{4}}-\d\d-(\d\d)', 1) AS INT) AS day
                  FROM ({values}) WHERE NOT regexp_matches(x, '{_NO_DATE}'))"""

    def settled(self, given: DateOrder | None, locate: Callable[[str], str]) -> DateOrder | None:
        """Return the order that the values show, if any. Values that show both orders are refused."""
        late = self.day_first or self.month_first
        if late and self.early_iso and not self.late_iso and not self.either:
            raise DataError(
                f"{locate(late)} has a date left as text, and only days up to the 12th are in another form: "
                "a spreadsheet has probably swapped their days and months. Export the column again."
            )
        if self.day_first and self.month_first and not given:
            other = locate(self.month_first).partition(" of ")[2].removesuffix(",")
            raise DataError(
                f"{locate(self.day_first)} has a date with the day first, and {other}, one with the month first. "
                "Write them all one way. Or, if the table has each stay's month and length, say so in a mapping: "
                'admit_time = { column = "NAME", month = "NAME" } and '
                'discharge_time = { column = "NAME", days_in_hospital = "NAME" }.'
            )
        return "dmy" if self.day_first else "mdy" if self.month_first else None
