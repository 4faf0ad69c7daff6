import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from engine.evaluation.comparison import Comparison
from tests.engine.evaluation.cohorts import draw


def test_codes_with_too_few_events_are_left_out_of_the_mean():
    labels, risks, patients = draw(400)
    truth = np.column_stack([labels, labels[::-1], np.arange(400) < 3]) > 0
    comparison = Comparison.of_risks(truth, {"model": np.column_stack([risks] * 3)}, patients)
    expected = np.mean([roc_auc_score(column, risks) for column in truth.T[:2]])
    assert comparison.scores("model")["auroc"].value == pytest.approx(expected)


def test_a_constant_gap_between_noisy_models_has_no_width():
    recalls = pd.DataFrame({"recall": [*np.random.default_rng(0).random(50), np.nan]})
    comparison = Comparison.of_means({"first": recalls + 0.1, "second": recalls}, np.arange(51), ["recall"])
    gap = comparison.scores("first", minus="second")["recall"]
    assert (gap.low, gap.high) == pytest.approx((0.1, 0.1))
    assert comparison.scores("second")["recall"].value == pytest.approx(recalls["recall"].mean())
