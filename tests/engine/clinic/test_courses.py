import pandas as pd
import pytest

from engine.clinic.courses import courses


def course(values, hours, bound=0):
    taken = pd.Timestamp("2024-03-01") + pd.to_timedelta(hours, "h")
    events = pd.DataFrame({"value": values, "taken_time": taken, "bound": bound}).astype({"value": "float32"})
    fixed = {"stay": 3, "key": "k", "kind": "lab", "name": "Creatinine", "code": "c", "unit": "mg/dL"}
    return courses(events.assign(**fixed, low=0.5, high=1.25, abnormal=False, text=pd.Series(dtype=str)))[3, "k"]


@pytest.mark.parametrize(
    ("values", "hours", "bound", "words"),
    [
        ([1.1, 1.6, 2.3], [0, 20, 47], 0, "rose from 1.1 to 2.3 mg/dL in two days, ending high"),
        ([0.9, 2.3], [300, 0], 0, "fell from 2.3 to 0.9 mg/dL in 12 days"),
        ([1.0, 3.0, 1.1], [0, 3, 6], 0, "rose from 1 to 3 and fell to 1.1 mg/dL in six hours"),
        ([1.0, 0.9, 1.0], [0, 1, 2], 0, "stayed between 0.9 and 1 mg/dL for two hours"),
        ([1.0, 1.0], [0, 1], 0, "stayed at 1 mg/dL for one hour"),
        ([9.0, 15.0], [0, 24], [0, 1], "rose from 9 to >15 mg/dL in 24 hours, ending high"),
        ([0.2], [0], -1, "<0.2 mg/dL, low"),
    ],
)
def test_a_course_is_told_in_the_order_taken_with_its_turns_and_bounds(values, hours, bound, words):
    assert course(values, hours, bound).words == words


def test_noise_within_the_reference_range_is_drawn_flat_and_one_result_is_not_drawn():
    heights = [y for _, y in course([1.0, 1.05], [0, 5]).points]
    assert 0.4 < heights[0] < heights[1] < 0.6
    assert course([1.0], [0]).points == []
