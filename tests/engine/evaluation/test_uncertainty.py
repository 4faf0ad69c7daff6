import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import brier_score_loss

from engine.evaluation.uncertainty import band_coverage, crosses_threshold, deferral_table, split_uncertainty
from tests.engine.evaluation.cohorts import draw


def test_agreement_is_all_aleatoric_and_confident_disagreement_all_epistemic():
    table = split_uncertainty([[0.5, 0.5], [0, 1]])
    assert table.filter(like="entropy").to_numpy().tolist() == [[1, 1, 0], [1, 0, 1]]
    assert table.filter(like="variance").to_numpy().tolist() == [[0.25, 0.25, 0], [0.25, 0, 0.25]]


def test_the_parts_add_up_to_the_entropy_and_variance_of_the_mean():
    members = np.random.default_rng(0).random((50, 10))
    table, outcome = split_uncertainty(members), stats.bernoulli(members.mean(axis=1))
    np.testing.assert_allclose(table["entropy_aleatoric"] + table["entropy_epistemic"], outcome.entropy() / np.log(2))
    np.testing.assert_allclose(table["variance_aleatoric"] + table["variance_epistemic"], outcome.var())


def test_a_band_crosses_the_threshold_only_when_members_would_act_differently():
    assert crosses_threshold([0.1, 0.1, 0.2, 0.1], [0.3, 0.2, 0.3, 0.15], 0.2).tolist() == [True, True, False, False]


def test_the_most_uncertain_rows_are_the_ones_deferred():
    labels, risks, patients = draw(400)
    table = deferral_table(labels, risks, patients, uncertainty=patients, shares=[0, 0.25, 0.99])
    brier = table[table["metric"] == "brier"]
    assert brier["deferred"].tolist() == [0, 0.25, 0.99]
    assert brier["events_deferred"].iloc[1] == labels[300:].sum() / labels.sum()
    expected = [brier_score_loss(labels, risks), brier_score_loss(labels[:300], risks[:300]), np.nan]
    assert brier["value"].tolist() == pytest.approx(expected, nan_ok=True)


def test_nothing_is_deferred_when_all_rows_are_equally_uncertain():
    assert set(deferral_table(*draw(100), uncertainty=np.zeros(100))["deferred"]) == {0}
    assert deferral_table([], [], [], []).empty


def test_the_range_of_ten_runs_holds_an_eleventh_nine_times_in_eleven():
    runs = np.random.default_rng(0).random((11, 3000))
    quality = band_coverage(runs[:10].min(axis=0), runs[:10].max(axis=0), runs[10], np.arange(3000))
    assert quality["coverage"].value == pytest.approx(9 / 11, abs=0.02)
    assert quality["width"].value == pytest.approx(9 / 11, abs=0.01)
