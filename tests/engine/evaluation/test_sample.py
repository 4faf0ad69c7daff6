import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

from engine.evaluation.sample import Patients, Sample, rate
from tests.engine.evaluation.cohorts import width


@pytest.mark.parametrize(
    ("events", "others", "reason", "caution"),
    [
        (0, 0, "fewer than 10", None),
        (9, 500, "fewer than 10 events", None),
        (500, 9, "fewer than 10 non-events", None),
        (10, 50, None, "very few events"),
        (500, 99, None, "only 99 non-events"),
        (100, 100, None, None),
    ],
)
def test_the_rarer_class_decides_what_can_be_said(events, others, reason, caution):
    sample = Sample([1] * events + [0] * others, np.arange(events + others))
    assert reason in sample.reason if reason else sample.reason is None
    assert caution in sample.caution if caution else sample.caution is None


def test_many_events_from_a_few_patients_are_not_enough():
    patients = np.r_[np.arange(200) % 9, 9 + np.arange(200)]
    assert "fewer than 10 patients" in Sample([1] * 200 + [0] * 200, patients).reason


def test_a_resample_draws_whole_patients_and_as_many_as_there_are():
    (weights,) = Patients(["b", "a", "b", "c", "a"]).resample(lambda weights: weights)
    assert (weights[0] == 1).all()
    assert (weights[:, [0, 1]] == weights[:, [2, 4]]).all()
    assert (weights[:, [0, 1, 3]].sum(axis=1) == 3).all()
    assert weights[1:].std(axis=0) == pytest.approx(np.sqrt(2 / 3), rel=0.1)


@pytest.mark.parametrize("rows", [30, 50_000])
def test_a_sample_of_any_size_is_resampled_2000_times_and_never_all_at_once(rows):
    (block_bytes,) = Patients(np.arange(rows) // 3).resample(lambda weights: np.full(len(weights), weights.nbytes))
    assert len(block_bytes) == 1 + 2000
    assert block_bytes.max() < 4e6


def test_one_row_is_chosen_for_each_patient_and_not_always_the_first():
    ids = np.arange(300) // 3
    chosen = Patients(ids).one_row_each()
    assert ids[chosen].tolist() == list(range(100))
    assert set(np.flatnonzero(chosen) % 3) == {0, 1, 2}


@pytest.mark.parametrize("events", [0, 7, 40])
def test_a_rate_has_wilsons_interval_however_often_each_patient_is_repeated(events):
    hits, owners = np.arange(40) < events, np.arange(40)
    for estimate in rate(hits, owners), rate(hits.repeat(5), owners.repeat(5)):
        assert (estimate.low, estimate.high) == pytest.approx(proportion_confint(events, 40, method="wilson"))


def test_rows_that_differ_within_a_patient_count_for_more_than_one():
    hits = np.random.default_rng(0).random(500) < 0.3
    assert width(rate(hits, np.arange(500) // 5)) < 1.2 * width(rate(hits, np.arange(500)))
