import numpy as np
import pandas as pd
import pytest

from engine.graph.bins import Distribution, bin_of, fit_bins, past_bound
from engine.limits import MIN_GROUP_PATIENTS


def test_a_bound_takes_the_nearest_bin_whose_typical_result_it_allows():
    bins = pd.DataFrame({"upper": [10, 20, np.inf], "typical": [5, 15, 30]})
    cases = {(10, 0): 0, (10, 1): 1, (12, 1): 1, (15, 1): 2, (99, 1): 2, (20, -1): 1, (15, -1): 0, (1, -1): 0}
    values, bounds = np.array(list(cases), np.float32).T
    found = bin_of(past_bound(values, bounds), bounds, np.zeros(len(cases), int), bins)
    assert found.tolist() == list(cases.values())


def bins_of(values, patients):
    results = pd.DataFrame(
        {"code_id": 0, "value": np.float32(values), "low": np.nan, "high": np.nan, "patient": patients}
    )
    return fit_bins([results], np.array([True]))


@pytest.mark.parametrize("digits", [0, 1, 3])
@pytest.mark.parametrize("count", [22, 60, 3000])
def test_no_limit_or_typical_result_is_that_of_a_few_patients_and_every_bin_has_enough(digits, count):
    rng = np.random.default_rng(count + digits)
    patients = np.arange(count).repeat(rng.geometric(0.3, count))
    values = np.float32(rng.lognormal(2, 1, len(patients)).round(digits) - 3)
    bins = bins_of(values, patients)
    holders = pd.Series(patients).groupby(values).nunique()
    assert not holders.reindex([*bins["upper"], *bins["typical"]]).lt(MIN_GROUP_PATIENTS).any()
    assert bin_of(bins["typical"].to_numpy(), 0, np.zeros(len(bins), int), bins).tolist() == list(range(len(bins)))
    in_bins = pd.Series(patients).groupby(bin_of(values, 0, np.zeros(len(values), int), bins)).nunique()
    assert in_bins.min() >= MIN_GROUP_PATIENTS


@pytest.mark.parametrize("outliers", [1, 10])
def test_a_few_patients_with_many_extreme_results_leave_no_trace(outliers):
    usual = np.random.default_rng(0).normal(5, 1, 100)
    patients = np.r_[np.arange(100), 100 + np.arange(outliers).repeat(500)]
    high, higher = (bins_of(np.r_[usual, np.full(500 * outliers, extreme)], patients) for extreme in (987.654, 4321))
    pd.testing.assert_frame_equal(high, higher)
    assert high["typical"].max() < 10


def test_a_test_that_few_patients_had_has_no_bins_however_often_they_had_it():
    assert bins_of(np.arange(2100), np.arange(21).repeat(100)).empty


def test_a_result_that_enough_patients_share_is_kept_as_it_is():
    grades = np.repeat([1.0, 2.0, 3.0], 20)
    assert Distribution(grades, np.arange(60)).quantiles([0, 0.5, 1]).tolist() == [1, 2, 3]
