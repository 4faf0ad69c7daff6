import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss, roc_auc_score

from engine.evaluation.calibration import Calibrator
from engine.evaluation.ensemble_gain import gain_over_members, gain_with_size
from tests.engine.evaluation.cohorts import draw


def test_averaging_noisy_members_shows_a_gain_that_grows_with_size():
    labels, risks, patients = draw(600)
    members = logit(risks)[:, None] + np.random.default_rng(7).normal(0, 1.5, (600, 4))
    calibrator = Calibrator(method="platt", slope=0.7)
    member_aurocs, whole = (
        [roc_auc_score(labels, member) for member in members.T],
        roc_auc_score(labels, members.mean(axis=1)),
    )
    points = gain_with_size(labels, members, patients, calibrator).points
    brier = brier_score_loss(labels, expit(0.7 * members.mean(axis=1)))
    assert points.query("metric == 'brier' and size == 4")["mean"].item() == pytest.approx(brier)
    table = points.query("metric == 'auroc'").set_index("size")
    assert table.loc[1, ["mean", "lowest", "highest"]].tolist() == pytest.approx(
        [np.mean(member_aurocs), min(member_aurocs), max(member_aurocs)]
    )
    assert table.loc[4, "mean"] == pytest.approx(whole)
    assert table["mean"].is_monotonic_increasing
    gain = gain_over_members(labels, members, patients, calibrator)["auroc"]
    assert gain.value == pytest.approx(whole - np.mean(member_aurocs))
    assert gain.low > 0
    assert "one member" in gain_over_members(labels, members[:, :1], patients, calibrator)["auroc"].reason
