"""Statistics of censored times, and Cox regression, against scikit-survival's."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import brier_score, concordance_index_censored, cumulative_dynamic_auc
from sksurv.nonparametric import cumulative_incidence_competing_risks
from sksurv.util import Surv

from engine.cohort.hazards import CENSORED, COMPETING, OUTCOME, TimeToEvent, censoring_weights
from engine.evaluation.curves import roc_curve
from engine.evaluation.decisions import decision_curve, workload
from engine.evaluation.sample import Patients
from engine.evaluation.summary import summarise
from engine.evaluation.time_to_event import concordance, incidence, incidence_by_bin
from engine.models.cox import PartialLikelihood

ROWS, HORIZON = 600, 90
IDS, ONCE = np.arange(ROWS), np.ones((1, ROWS))


def followed(competing=False, whole=True):
    """Days, events, risks with ties, and the inputs that they came from."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, 3))
    hazard = np.exp(x @ [0.8, -0.4, 0]) / 150
    times = [rng.uniform(0, 250, ROWS), rng.exponential(1 / hazard), rng.exponential(200 if competing else 1e9, ROWS)]
    days = np.min(times, axis=0)
    risks = np.clip(1 - np.exp(-hazard * HORIZON), 0.01, 0.99).round(2)
    return np.ceil(days) if whole else days, np.argmin(times, axis=0), risks, x


def weighted(days, event, risks):
    weights = censoring_weights(days, event, HORIZON)
    known = weights > 0
    return ((event == OUTCOME) & (days <= HORIZON))[known], risks[known], Patients(IDS, weights)[known]


def test_auroc_and_brier_score_are_weighted_for_censoring():
    days, event, risks, _ = followed(whole=False)
    scores, outcomes = summarise(*weighted(days, event, risks)), Surv.from_arrays(event == OUTCOME, days)
    assert scores["auroc"].value == pytest.approx(cumulative_dynamic_auc(outcomes, outcomes, risks, HORIZON)[0][0])
    assert scores["brier"].value == pytest.approx(brier_score(outcomes, outcomes, 1 - risks, HORIZON)[1][0])
    labels, known_risks, patients = weighted(days, event, risks)
    line = LogisticRegression(C=np.inf, tol=1e-8).fit(logit(known_risks)[:, None], labels, patients.weights)
    assert scores["slope"].value == pytest.approx(line.coef_[0, 0], abs=1e-4)


def test_a_weight_of_two_counts_as_two_rows():
    labels, risks, patients = weighted(*followed()[:3])
    copies = np.round(patients.weights**2).astype(int)
    once, repeated = (
        (labels, risks, Patients(patients, copies)),
        [np.repeat(a, copies) for a in (labels, risks, patients)],
    )
    for curve in roc_curve, decision_curve:
        assert curve(*once).points.to_numpy() == pytest.approx(curve(*repeated).points.to_numpy())
    assert workload(*once, 0.4).precision.value == pytest.approx(workload(*repeated, 0.4).precision.value)


def test_incidence_is_aalen_johansens_in_the_curve_in_a_bin_and_as_the_weighted_prevalence():
    days, event, risks, _ = followed(competing=True)
    times, (_, expected, _) = cumulative_incidence_competing_risks(event, days)
    assert incidence(days, event, times.astype(int))(ONCE)[0] == pytest.approx(expected)
    at_horizon = expected[times <= HORIZON][-1]
    assert summarise(*weighted(days, event, risks))["prevalence"].value == pytest.approx(at_horizon)
    assert incidence_by_bin(days, event, risks, IDS, IDS * 0, HORIZON)["observed"][0] == pytest.approx(at_horizon)


def test_a_curve_stops_where_follow_up_does():
    curve = incidence(np.array([2.0, 5.0]), np.array([OUTCOME, CENSORED]), np.array([0, 5, 6]))(np.ones((1, 2)))
    assert curve[0] == pytest.approx([0, 0.5, np.nan], nan_ok=True)


@pytest.mark.parametrize("competing", [False, True])
def test_concordance_is_harrells_on_any_resample(competing):
    days, event, risks, _ = followed(competing)
    drawn = np.random.default_rng(1).integers(ROWS, size=ROWS)
    is_case, ends = (event == OUTCOME) & (days <= HORIZON), np.where(event == COMPETING, 999, days)
    expected = [concordance_index_censored(is_case[rows], ends[rows], risks[rows])[0] for rows in (IDS, drawn)]
    weights = np.vstack([ONCE, np.bincount(drawn, minlength=ROWS)])
    assert concordance(days, event, risks, HORIZON)(weights) == pytest.approx(expected)


def test_cox_regression_has_the_librarys_coefficients_and_baseline():
    days, event, _, x = followed(competing=True)
    outcomes = Surv.from_arrays((event == OUTCOME) & (days <= HORIZON), days)
    expected = CoxPHSurvivalAnalysis(alpha=5).fit(x, outcomes)
    likelihood = PartialLikelihood(sparse.csr_array(x), TimeToEvent(days, event, (30, HORIZON), 2), OUTCOME)
    weights = likelihood.fit(np.zeros(3), 5, tolerance=1e-7)
    assert weights == pytest.approx(expected.coef_, abs=1e-4)
    assert likelihood.baseline(weights).cumsum() == pytest.approx(expected.cum_baseline_hazard_([30, HORIZON]), 1e-3)
