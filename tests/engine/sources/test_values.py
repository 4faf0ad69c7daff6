from datetime import datetime

import duckdb
import pytest

from engine.sources import times, values


@pytest.fixture(scope="module")
def convert():
    clock = times.clock_macro("UTC", keeps_offsets=False)
    connection = duckdb.connect().execute(f"SET TimeZone = 'UTC'; {values.MACROS} {clock} {times.MACROS}")

    def run(call, text, order=None):
        query = f"SELECT {call} FROM (SELECT unnest([?::TEXT]) AS x, ?::TEXT AS given)"
        return connection.execute(query, [text, order or ""]).fetchone()[0]

    return run


TIME = "to_time(x, 'here', given)"


@pytest.mark.parametrize(
    ("text", "order"),
    [
        ("2024-02-03 14:30:00", None),
        ("2024-02-03T14:30:00.000Z", None),
        ("2024-02-03T15:30:00+01:00", None),
        (" 2024/2/3 14:30 ", None),
        ("2024.02.03 14:30", None),
        ("20240203 14:30", None),
        ("3 Feb 2024 14:30", None),
        ("03-FEB-2024 14:30:00", None),
        ("03FEB2024 14:30", None),
        ("February 3, 2024 2:30 PM", None),
        ("2024-02-03 02:30 PM", None),
        ("2024-02-03 2:30:00 PM", None),
        ("2024-02-03T15:30+01", None),
        ("2024-02-03 14:30:00 UTC", None),
        ("Saturday, February 3, 2024 2:30:00\u202fPM", None),
        ("03FEB2024:14:30:00", None),
        ("03feb2024:14:30:00.000", None),
        ("03-FEB-2024 02.30.00.000000000 PM", None),
        ("03-FEB-2024 09.30.00.000000 AM -05:00", None),
        ("Feb  3 2024  2:30PM", None),
        ("Feb  3 2024  2:30:00:000PM", None),
        ("2024-02-03 15:30:00.0000000 +01:00", None),
        ("2024-02-03 14:30:00.0000000", None),
        ("2024-02-03-14.30.00.000000", None),
        ("202402031430", None),
        ("20240203T143000", None),
        ("20240203093000-0500", None),
        ("20240203153000.0000+0100", None),
        ("03/02/2024 14:30:00", "dmy"),
        ("3.2.2024, 14:30", "dmy"),
        ("2/3/2024 2:30:00 PM", "mdy"),
        ("02-03-2024 14:30:00.000", "mdy"),
    ],
)
def test_spellings_of_one_time_agree(convert, text, order):
    assert convert(TIME, text, order) == datetime(2024, 2, 3, 14, 30)


def test_dates_that_stand_for_none_and_fit_no_calendar_are_empty(convert):
    for text in (
        "0001-01-01 00:00:00",
        "0000-00-00",
        "00.00.0000",
        "1900-01-00",
        "31/12/9999",
        "99991231",
        "31-DEC-4712",
        "31DEC9999:00:00:00",
        "99991231235959",
    ):
        assert convert(TIME, text) is None


def test_a_clock_is_seen_without_colons(convert):
    texts = "20240203", "03.02.2024", "3 Feb 2024", "202402030000", "03-FEB-2024 02.30.00 PM"
    assert [convert("lacks_clock(x)", text) for text in texts] == [True, True, True, False, False]


def test_a_date_that_can_be_read_only_one_way_needs_no_order(convert):
    assert convert(TIME, "25/02/2024") == convert(TIME, "02/25/2024") == datetime(2024, 2, 25)
    assert convert(TIME, "02/02/2024") == datetime(2024, 2, 2)


@pytest.mark.parametrize(
    ("text", "order"),
    [
        ("03/02/2024", None),
        ("02/25/2024", "dmy"),
        ("03/02/24", "dmy"),
        ("24-02-03", None),
        ("3 Feb 24", None),
        ("03-FEB-24", None),
        ("03FEB24:14:30:00", None),
        ("20240203-0500", None),
        ("1706970600", None),
        ("2024-02-03 14:30 AM", None),
        ("3 Feb 2024 25:30", None),
        ("45325.6", None),
        ("2024", None),
        ("2024-02-30 10:00:00", None),
        ("0223-01-01 00:00:00", None),
        ("infinity", None),
        ("soon", None),
    ],
)
def test_a_time_is_never_guessed(convert, text, order):
    with pytest.raises(duckdb.Error, match="Refused: here"):
        convert(TIME, text, order)


@pytest.mark.parametrize(
    ("text", "decimal_comma", "number"),
    [
        ("1,5", False, 1.5),
        ("0,125", False, 0.125),
        ("1,234", True, 1.234),
        ("1,234.5", False, 1234.5),
        ("1.234,5", True, 1234.5),
        ("1 234,5", True, 1234.5),
        ("−2.5", False, -2.5),
        ("<0.01", False, None),
        ("3-5", False, None),
        ("NaN", False, None),
    ],
)
def test_numbers_are_read_in_either_convention(convert, text, decimal_comma, number):
    assert convert(f"to_number(x, {decimal_comma}, 'here')", text) == number


def test_a_comma_that_could_mark_thousands_is_refused(convert):
    with pytest.raises(duckdb.Error, match="decimals or thousands"):
        convert("to_number(x, false, 'here')", "1,234")
