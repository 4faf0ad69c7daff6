import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from engine.evaluation.comparison import Comparison
from engine.evaluation.summary import METRICS, summarise
from tests.engine.evaluation.cohorts import draw, width


def paired_differences(labels, first, second, patients):
    risks = {"first": first[:, None], "second": second[:, None]}
    return Comparison.of_risks(labels[:, None] > 0, risks, patients).scores("first", minus="second")


def test_every_figure_matches_an_independent_library():
    labels, truth, patients = draw(1000)
    risks = expit(1.5 * logit(truth) + 0.3)
    estimates = summarise(labels, risks, patients, threshold=0.3)
    line = sm.Logit(labels, sm.add_constant(logit(risks))).fit(disp=False, cov_type="HC0")
    level = sm.GLM(labels, np.ones(1000), sm.families.Binomial(), offset=logit(risks)).fit(cov_type="HC0")
    observed, predicted = calibration_curve(labels, risks, n_bins=10, strategy="quantile")
    assert {name: estimate.value for name, estimate in estimates.items()} == pytest.approx(
        {
            "auroc": reference.roc_auc_score(labels, risks),
            "auprc": reference.average_precision_score(labels, risks),
            "prevalence": labels.mean(),
            "f1": reference.f1_score(labels, risks >= 0.3),
            "brier": reference.brier_score_loss(labels, risks),
            "log_loss": reference.log_loss(labels, risks),
            "ece": np.abs(observed - predicted).mean(),
            "slope": line.params[1],
            "intercept": level.params[0],
            "observed_expected": labels.sum() / risks.sum(),
        },
        abs=1e-6,
    )
    assert width(estimates["slope"]) == pytest.approx(3.92 * line.bse[1], rel=0.1)
    assert width(estimates["intercept"]) == pytest.approx(3.92 * level.bse[0], rel=0.1)


def test_intervals_cover_the_truth_when_each_patient_has_several_rows():
    labels, risks, _ = draw(200_000, seed=999)
    truth = {"auroc": reference.roc_auc_score(labels, risks), "brier": np.mean(risks * (1 - risks))}
    truth |= {"slope": 1, "intercept": 0, "observed_expected": 1, "ece": 0}
    estimates = [summarise(*(column.repeat(2) for column in draw(150, seed))) for seed in range(300)]
    for name, value in truth.items():
        assert np.mean([estimated[name].low <= value <= estimated[name].high for estimated in estimates]) >= 0.89, name


def test_copies_of_a_patients_row_do_not_narrow_the_intervals():
    labels, risks, patients = (column.repeat(4) for column in draw(300))
    clustered, independent = summarise(labels, risks, patients), summarise(labels, risks, np.arange(1200))
    for name in "auroc", "brier", "slope":
        assert width(clustered[name]) / width(independent[name]) == pytest.approx(2, rel=0.15)


def test_the_calibration_error_of_inflated_risks_is_told_from_zero():
    labels, risks, patients = draw(2000)
    assert summarise(labels, expit(logit(risks) + 1), patients)["ece"].low > 0.05


def test_intervals_do_not_depend_on_the_order_of_rows():
    rows = draw(200)
    forwards, backwards = summarise(*rows), summarise(*(column[::-1] for column in rows))
    assert [forwards[name].low for name in METRICS] == pytest.approx([backwards[name].low for name in METRICS])


@pytest.mark.parametrize(("events", "rows"), [(0, 0), (0, 50), (9, 50), (50, 50)])
def test_too_few_events_give_a_reason_and_no_number(events, rows):
    labels, risks, patients = np.arange(rows) < events, np.linspace(0, 1, rows), np.arange(rows)
    estimates = [
        *summarise(labels, risks, patients).values(),
        *paired_differences(labels, risks, risks, patients).values(),
    ]
    assert len(estimates) == 15
    assert all(
        estimated.reason and estimated.value is estimated.low is estimated.high is None for estimated in estimates
    )


@pytest.mark.parametrize(
    ("risks", "auroc"), [(np.full(60, 0.3), 0.5), (np.linspace(0, 1, 60), 1), (np.arange(60) >= 40, 1), ([0] * 60, 0.5)]
)
def test_constant_or_separating_risks_have_no_slope(risks, auroc):
    estimates = summarise(np.arange(60) >= 40, risks, np.arange(60))
    assert estimates["slope"].value is None
    assert estimates["auroc"].value == auroc
    assert "only 20 events" in estimates["auroc"].caution


def test_logits_passed_as_risks_are_refused():
    labels, risks, patients = draw(100)
    with pytest.raises(ValueError, match="between 0 and 1"):
        summarise(labels, logit(risks), patients)


def test_a_paired_difference_matches_a_paired_t_interval_and_beats_two_separate_ones():
    labels, risks, patients = draw(1500)
    noisy = expit(logit(risks) + np.random.default_rng(5).normal(0, 0.8, 1500))
    estimates = paired_differences(labels, risks, noisy, patients)
    expected = stats.ttest_rel((risks - labels) ** 2, (noisy - labels) ** 2).confidence_interval()
    assert (estimates["brier"].low, estimates["brier"].high) == pytest.approx(expected, abs=8e-4)
    assert estimates["auroc"].low > 0
    assert width(estimates["auroc"]) < 0.75 * width(summarise(labels, risks, patients)["auroc"])
