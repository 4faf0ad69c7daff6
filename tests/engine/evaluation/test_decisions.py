import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import confusion_matrix, f1_score

from engine.evaluation.decisions import best_f1_threshold, decision_curve, workload
from tests.engine.evaluation.cohorts import draw


def test_workload_is_the_confusion_matrix_per_hundred():
    labels, risks, patients = draw(500)
    risks = risks.round(1)
    cleared, alarms, missed, caught = confusion_matrix(labels, risks >= 0.3).ravel()
    assert {name: estimate.value for name, estimate in workload(labels, risks, patients, 0.3)} == pytest.approx(
        {
            "flagged": (caught + alarms) / 5,
            "caught": caught / 5,
            "missed": missed / 5,
            "false_alarms": alarms / 5,
            "sensitivity": caught / (caught + missed),
            "specificity": cleared / (cleared + alarms),
            "precision": caught / (caught + alarms),
        }
    )


def test_flagging_nobody_has_no_precision_and_an_interval_above_zero():
    work = workload(*draw(200), threshold=1)
    assert work.precision.value is None
    assert work.flagged.value == 0 < 1 < work.flagged.high


def test_too_few_events_give_no_workload_and_no_threshold():
    assert {estimate.value for _, estimate in workload(*draw(12), threshold=0.2)} == {None}
    assert best_f1_threshold(*draw(12)) is None


def test_the_chosen_threshold_has_the_best_f1():
    labels, risks, patients = draw(300)
    risks = risks.round(1)
    expected = max(set(risks), key=lambda threshold: f1_score(labels, risks >= threshold))
    assert best_f1_threshold(labels, risks, patients) == expected


def test_net_benefit_is_the_mean_of_each_rows_gain_or_harm():
    labels, risks, patients = draw(800)
    risks = risks.round(1)
    for point in decision_curve(labels, risks, patients, [0.1, 0.4]).points.itertuples():
        worth = np.where(labels, 1, -point.threshold / (1 - point.threshold))
        gains = worth * (risks >= point.threshold)
        assert (point.net_benefit, point.treat_all) == pytest.approx((gains.mean(), worth.mean()))
        assert (point.low, point.high) == pytest.approx(stats.ttest_1samp(gains, 0).confidence_interval(), abs=0.005)
