import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit, logit
from sklearn.calibration import calibration_curve
from statsmodels.stats.proportion import proportion_confint

from engine.evaluation.reliability import SimilarScores, binned_reliability, compare_calibrators, smooth_reliability
from tests.engine.evaluation.cohorts import draw


def test_bins_match_scikit_learn_and_carry_wilson_intervals():
    labels, risks, patients = draw(1000)
    table = binned_reliability(labels, risks, patients).points
    expected = calibration_curve(labels, risks, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(table[["observed", "risk"]].T, expected)
    expected = proportion_confint(table["events"], 100, method="wilson")
    np.testing.assert_allclose(table[["low", "high"]].T, expected, atol=1e-9)


def test_the_smooth_curve_and_its_band_match_a_natural_spline_in_statsmodels():
    labels, truth, patients = draw(2000)
    logits = logit(truth) + np.tanh(logit(truth) + 1)
    curve = smooth_reliability(labels, expit(logits), patients)
    a, b, c, d = np.quantile(logits, [0.05, 0.35, 0.65, 0.95], method="nearest")
    formula = f"y ~ cr(x, knots=[{b}, {c}], lower_bound={a}, upper_bound={d}) - 1"
    fit = smf.logit(formula, pd.DataFrame({"y": labels * 1, "x": logits})).fit(disp=False, cov_type="HC0")
    expected = fit.get_prediction(pd.DataFrame({"x": logit(curve.points["risk"])}))
    np.testing.assert_allclose(curve.points["observed"], expected.predicted, atol=1e-6)
    np.testing.assert_allclose(curve.points[["low", "high"]], expected.conf_int(), atol=0.015)
    assert curve.caution is None
    assert "200 events" in smooth_reliability(*draw(300)).caution


def test_one_risk_for_everyone_makes_one_bin_and_no_smooth_curve():
    labels, _, patients = draw(300)
    assert binned_reliability(labels, np.full(300, 0.3), patients).points["rows"].tolist() == [300]
    assert "all alike" in smooth_reliability(labels, np.full(300, 0.3), patients).reason


def test_each_calibrator_mends_overconfidence_on_other_patients_or_says_why_not():
    (known, known_risks, _), (labels, risks, patients) = draw(3000, seed=1), draw(1000, seed=2)

    def slopes(rows):
        table = compare_calibrators(3 * logit(known_risks[:rows]), known[:rows], 3 * logit(risks), labels, patients)
        return table[table["metric"] == "slope"].set_index("method")

    expected = {"none": 1 / 3, "temperature": 1, "platt": 1, "isotonic": 1}
    assert slopes(3000)["value"].to_dict() == pytest.approx(expected, rel=0.2)
    assert slopes(20)["reason"].str.startswith("Uncalibrated").tolist() == [False, True, True, True]


@pytest.mark.parametrize("risk", [0.05, 0.3, 0.7])
def test_similar_scores_are_the_nearest_tenth_of_rows(risk):
    labels, risks, patients = draw(3000)
    nearest = np.argsort(np.abs(logit(risks) - logit(risk)))[:300]
    similar = SimilarScores(labels, risks, patients).observed(risk)
    assert (similar.rows, similar.patients, similar.events) == (300, 300, labels[nearest].sum())
    assert (similar.lowest, similar.highest) == (risks[nearest].min(), risks[nearest].max())
    assert (similar.rate.low, similar.rate.high) == pytest.approx(
        proportion_confint(similar.events, 300, method="wilson")
    )


def test_a_score_unlike_any_held_out_one_has_no_observed_rate():
    for similar in SimilarScores(*draw(500)).observed(0.995), SimilarScores([], [], []).observed(0.3):
        assert similar.rate.reason
        assert similar.rate.value is similar.rows is similar.events is None
