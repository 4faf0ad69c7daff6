import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.wording import counted, moved, number, per_100, points, rounded, times_in_100, trend

RISKS = st.floats(0.005, 0.99, exclude_min=True)


@pytest.mark.parametrize("tiny", [-1e-9, -0.0, 0.0, 1e-9])
def test_a_zero_has_no_sign(tiny):
    assert [rounded(tiny, form) for form in (".2f", "+.3f", ".0%", ",.0f")] == ["0.00", "0.000", "0%", "0"]
    assert points(tiny) == number(-0.0) == "0"


def test_one_is_singular():
    assert [times_in_100(rate) for rate in (0, 0.002, 0.012, 0.18)] == [
        "0 times in 100",
        "less than once in 100",
        "once in 100",
        "18 times in 100",
    ]
    assert [counted(n, "diagnosis", "diagnoses") for n in (1, 1200)] == ["1 diagnosis", "1,200 diagnoses"]


@settings(derandomize=True, max_examples=50)
@given(RISKS, RISKS)
def test_a_trend_is_the_difference_between_the_risks_shown(before, after):
    step = int(per_100(after)) - int(per_100(before))
    assert moved(before, after) == step
    assert trend(before, after) == f"{'↓→↑'[np.sign(step) + 1]} {abs(step)}"
