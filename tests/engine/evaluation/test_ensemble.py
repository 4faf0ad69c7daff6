import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from engine.evaluation.ensemble import gain_over_members, gain_with_size
from tests.engine.evaluation.cohorts import draw


def test_averaging_noisy_members_shows_a_gain_that_grows_with_size():
    labels, risks, patients = draw(600)
    members = expit(logit(risks)[:, None] + np.random.default_rng(7).normal(0, 1.5, (600, 4)))
    each, whole = [roc_auc_score(labels, member) for member in members.T], roc_auc_score(labels, members.mean(axis=1))
    table = gain_with_size(labels, members, patients).points.query("metric == 'auroc'").set_index("size")
    assert table.loc[1, ["mean", "lowest", "highest"]].tolist() == pytest.approx([np.mean(each), min(each), max(each)])
    assert table.loc[4, "mean"] == pytest.approx(whole)
    assert table["mean"].is_monotonic_increasing
    gain = gain_over_members(labels, members, patients)["auroc"]
    assert gain.value == pytest.approx(whole - np.mean(each))
    assert gain.low > 0
    assert "one member" in gain_over_members(labels, members[:, :1], patients)["auroc"].reason
