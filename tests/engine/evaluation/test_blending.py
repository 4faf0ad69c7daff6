import numpy as np
import pytest
from scipy.special import expit

from engine.evaluation.blending import blend_weights
from engine.evaluation.scores import Logits


def parts_and_labels(rows, truth=(0.7, 0.3, 0.0), outputs=1):
    random = np.random.default_rng(0)
    logits = random.normal(size=(rows, outputs, 1)) + random.normal(size=(rows, outputs, 3)) - 2
    return logits, (random.random((rows, outputs)) < expit(0.8 * logits @ truth + np.arange(outputs))).astype(float)


@pytest.mark.parametrize("outputs", [1, 4])
def test_many_patients_give_the_true_weights_whatever_the_calibration(outputs):
    weights = blend_weights(*parts_and_labels(30_000, outputs=outputs), 30_000)
    assert weights == pytest.approx((0.7, 0.3, 0), abs=0.05)
    assert sum(weights) == pytest.approx(1) and min(weights) > 0


def test_few_patients_move_the_weights_less_however_many_rows_they_have():
    logits, labels = parts_and_labels(30_000)
    assert 1 / 3 < blend_weights(logits, labels, 100)[0] < blend_weights(logits, labels, 1000)[0] < 0.67


@pytest.mark.parametrize("rows", [0, 1, 40])
def test_too_few_events_leave_the_weights_equal(rows):
    assert blend_weights(*parts_and_labels(rows), rows) == (1 / 3,) * 3


def test_parts_that_rank_backwards_count_equally():
    logits, labels = parts_and_labels(2000, truth=(-0.4, -0.3, -0.3))
    assert blend_weights(logits, labels, 2000) == pytest.approx((1 / 3,) * 3, abs=0.01)


def test_the_gap_between_equal_parts_is_the_standard_error_of_their_mean():
    values = np.array([-1.0, 0.5, 3.0])
    parts = [np.full((1, 2, 1), value) for value in values]
    assert Logits.blended(parts).between.item() == pytest.approx(values.std(ddof=1) / np.sqrt(3))
    assert Logits.blended(parts, (0.5, 0.5, 0)).between.item() == pytest.approx(0.75)
