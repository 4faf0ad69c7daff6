import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

from engine.evaluation.calibration import Calibrator, fit_calibrator
from tests.engine.evaluation.cohorts import draw

METHODS = ["temperature", "platt", "isotonic"]


def test_temperature_scaling_recovers_a_planted_temperature():
    labels, risks, _ = draw(20_000)
    calibrator = fit_calibrator(2.5 * logit(risks), labels, "temperature")
    assert 1 / calibrator.slope == pytest.approx(2.5, rel=0.05)
    assert calibrator.intercept == 0


def test_platt_scaling_is_logistic_regression_on_softened_outcomes():
    labels, risks, _ = draw(300)
    logits = 30 * logit(risks) + 50
    targets = np.where(labels, (labels.sum() + 1) / (labels.sum() + 2), 1 / ((~labels).sum() + 2))
    calibrator = fit_calibrator(logits, labels)
    expected = sm.GLM(targets, sm.add_constant(logits), sm.families.Binomial()).fit().params
    assert [calibrator.intercept, calibrator.slope] == pytest.approx(expected, rel=1e-5)


def test_isotonic_regression_undoes_a_bend_that_platt_cannot():
    labels, risks, _ = draw(20_000)
    logits = logit(risks) ** 3
    isotonic, platt = (np.abs(fit_calibrator(logits, labels, m).risks(logits) - risks).mean() for m in METHODS[:0:-1])
    assert isotonic < 0.015 < 0.04 < platt


@pytest.mark.parametrize("method", METHODS)
def test_even_on_separable_outcomes_a_map_is_monotone_never_certain_and_survives_json(method):
    logits = np.linspace(-3, 3, 60)
    calibrator = fit_calibrator(logits, logits > 0, method)
    grid = np.linspace(-4, 4, 120).reshape(30, 4)
    risks = calibrator.risks(grid)
    assert calibrator.method == method
    assert risks.shape == grid.shape
    assert (np.diff(risks.ravel()) >= 0).all()
    assert 0 < risks.min() < risks.max() < 1
    assert (Calibrator.model_validate_json(calibrator.model_dump_json()).risks(grid) == risks).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("logits", "events", "cause"),
    [
        (np.linspace(3, -3, 100), 19, "fewer than 20 events"),
        (np.linspace(3, -3, 100), 81, "fewer than 20 non-events"),
        (np.linspace(-3, 3, 100), 50, "higher scores do not"),
        (np.full(100, -1.3), 50, "same score"),
        (np.full(100, np.nan), 50, "not finite"),
    ],
)
def test_an_unsound_fit_leaves_the_risks_alone_and_says_why(method, logits, events, cause):
    calibrator = fit_calibrator(logits, np.arange(100) < events, method)
    assert calibrator.method == "none"
    assert cause in calibrator.reason
    assert calibrator.risks([0.7]) == expit([0.7])


@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_weights_make_up_for_non_events_that_are_missing(method):
    labels, risks, _ = draw(20_000)
    kept = labels | (np.arange(len(labels)) % 3 == 0)
    calibrator = fit_calibrator(logit(risks[kept]), labels[kept], method, np.where(labels[kept], 1.0, 3.0))
    assert calibrator.risks(logit(risks)).mean() == pytest.approx(labels.mean(), abs=0.005)
