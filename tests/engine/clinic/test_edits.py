import pytest

from engine.clinic.edits import typed_value
from engine.errors import SettingsError


@pytest.mark.parametrize(
    ("text", "value"), [("7,5", 7.5), (" 7.5 ", 7.5), ("0,125", 0.125), (",5", 0.5), ("−2", -2), ("35000", 35000)]
)
def test_a_number_is_read_with_either_decimal_mark(text, value):
    assert typed_value(text, (-10, 70000)) == value


@pytest.mark.parametrize(
    "text", ["35,000", "1.200,5", "7 5", "NEG", "nan", "inf", "1e3", "1_0", "7 mg", "-11", "9" * 400]
)
def test_what_is_ambiguous_impossible_or_no_number_is_refused(text):
    with pytest.raises(SettingsError):
        typed_value(text, (-10, 70000))
