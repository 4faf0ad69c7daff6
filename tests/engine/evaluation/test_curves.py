from functools import partial

import numpy as np
import pytest
from sklearn import metrics as reference

from engine.evaluation.calibration import Calibrator
from engine.evaluation.curves import distribution_by_outcome, precision_recall_curve, roc_curve
from engine.evaluation.decisions import decision_curve
from engine.evaluation.ensemble_gain import gain_with_size
from engine.evaluation.reliability import binned_reliability, smooth_reliability
from tests.engine.evaluation.cohorts import draw


def test_short_curves_are_scikit_learns_point_for_point():
    labels, risks, patients = draw(400)
    risks = risks.round(2)
    roc = roc_curve(labels, risks, patients).points[["false_positive_rate", "recall", "threshold"]]
    np.testing.assert_allclose(roc.T, reference.roc_curve(labels, risks, drop_intermediate=False))
    precision, recall, thresholds = reference.precision_recall_curve(labels, risks)
    drawn = precision_recall_curve(labels, risks, patients).points[::-1]
    np.testing.assert_allclose(drawn.T, [thresholds, recall[:-1], precision[:-1]])


def test_long_curves_are_thinned_but_keep_their_ends_and_areas():
    labels, risks, patients = draw(20_000)
    roc, precision = roc_curve(labels, risks, patients).points, precision_recall_curve(labels, risks, patients).points
    assert max(len(roc), len(precision)) <= 200
    assert roc.iloc[[0, -1], 1:].to_numpy().tolist() == [[0, 0], [1, 1]]
    area = np.trapezoid(roc["recall"], roc["false_positive_rate"])
    assert area == pytest.approx(reference.roc_auc_score(labels, risks), abs=1e-3)
    area = np.trapezoid(precision["precision"], precision["recall"])
    assert area == pytest.approx(reference.average_precision_score(labels, risks), abs=5e-3)


def test_a_distribution_counts_each_row_under_its_own_outcome():
    table = distribution_by_outcome([1] * 10 + [0] * 30, [0.8] * 15 + [0.1] * 25, np.arange(40), bins=2).points
    assert table[["right", "events", "non_events"]].to_numpy().tolist() == [[0.4, 0, 25], [0.8, 10, 5]]
    assert table["non_events_share"].tolist() == [25 / 30, 5 / 30]


@pytest.mark.parametrize("rows", [0, 40])
@pytest.mark.parametrize(
    "curve",
    [
        roc_curve,
        precision_recall_curve,
        distribution_by_outcome,
        decision_curve,
        binned_reliability,
        smooth_reliability,
        partial(gain_with_size, calibrator=Calibrator()),
    ],
)
def test_no_curve_is_drawn_from_a_handful_of_events(curve, rows):
    drawn = curve(np.arange(rows) < 3, np.linspace(0, 1, rows), np.arange(rows))
    assert drawn.points.empty
    assert "fewer than 10" in drawn.reason
