import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

from engine.cohort.folds import FOLDS, calibration_rows, learnt_folds, left_out_rows, member_rows, with_folds
from engine.cohort.rows import Cohort
from engine.config import load_settings
from engine.evaluation.band import Band, luck_share, shared_error
from engine.evaluation.calibration import Calibrator, fit_calibrator
from engine.evaluation.scores import Logits, left_out_logits


def with_assigned_folds(patients, **options):
    """Two rows a patient. Every fifth patient is a test patient, and every seventh has an event."""
    patient = np.arange(patients).repeat(2)
    split, label = np.where(patient % 5 == 4, "test", "train"), (patient % 7 == 0) * 1.0
    rows = pd.DataFrame({"stay": np.arange(len(patient)), "label": label, "in_population": True, "split": split})
    nothing = sparse.csr_array((len(rows), 1))
    cohort = Cohort(None, rows, [], nothing, nothing, nothing, [])
    return with_folds(cohort, patient, load_settings(**options)).rows.assign(patient=patient)


def test_every_training_patient_trains_and_is_scored_by_a_member_that_never_saw_them():
    rows = with_assigned_folds(350)
    training = set(rows["patient"][rows["split"] == "train"])
    for member in range(FOLDS):
        parts = [set(rows["patient"].iloc[part]) for part in (*member_rows(rows, member), left_out_rows(rows, member))]
        assert set.union(*parts) == training and sum(map(len, parts)) == len(training)
        assert rows["label"].iloc[left_out_rows(rows, member)].sum() == 8
    calibrating, members = calibration_rows(rows, FOLDS)
    assert set(rows["patient"].iloc[calibrating]) == training
    assert set(calibration_rows(rows, 3)[1]) == {0, 1, 2} < set(members)


def test_a_lone_patient_still_trains_every_member_and_fixed_splits_have_no_folds():
    assert all(len(member_rows(with_assigned_folds(1), member)[0]) == 2 for member in range(FOLDS))
    assert "fold" not in with_assigned_folds(20, protocol="paper") and "fold" not in with_assigned_folds(
        20, source_splits=True
    )


def test_the_papers_protocol_calibrates_on_the_tuning_patients():
    rows = with_assigned_folds(10, protocol="paper").replace({"test": "tuning"})
    assert set(rows["split"].iloc[calibration_rows(rows, FOLDS)[0]]) == {"tuning"}


def test_calibration_on_single_noisy_members_suits_the_ensemble():
    random = np.random.default_rng(0)
    truth = random.normal(-1, 1, 100_000)
    labels, folds = random.random(len(truth)) < expit(truth), random.integers(FOLDS, size=len(truth))
    logits = truth[:, None] + random.normal(0, 0.6, (len(truth), FOLDS))
    wanted = fit_calibrator(logits.mean(axis=1), labels).slope
    assert fit_calibrator(logits[np.arange(len(truth)), folds], labels).slope < 0.8 * wanted
    assert fit_calibrator(left_out_logits(logits, folds), labels).slope == pytest.approx(wanted, rel=0.06)


@pytest.mark.parametrize("members", [3, 10, 25])
def test_the_band_has_the_variance_that_a_mean_has_across_samples(members):
    folds = np.random.default_rng(0).normal(0, np.sqrt(FOLDS), (40_000, FOLDS))  # their mean has variance 1
    logits = np.column_stack([folds[:, learnt_folds(member)].mean(axis=1) for member in range(members)])
    band = Band.jackknife(members, blended=False, bootstrap=False)
    assert band.inflation * logits.var(axis=1, ddof=1).mean() == pytest.approx(1, abs=0.03)
    for error, tolerance in (0.3, 0.04), (1, 0.1):  # the correction holds to first order
        low, high = band.logits(error * logits, None)
        assert ((low < 0) & (high > 0)).mean() == pytest.approx(0.9, abs=tolerance)


@pytest.mark.parametrize("members", [5, 10, 25])
@pytest.mark.parametrize("seed_variance", [0, 0.3, 3])
def test_only_the_spread_that_comes_from_the_patients_is_scaled_up(members, seed_variance):
    random, rows = np.random.default_rng(0), 20_000
    terms = random.normal(0, np.sqrt(FOLDS), (rows, FOLDS))  # their mean has variance 1
    logits = np.column_stack([terms[:, learnt_folds(member)].mean(axis=1) for member in range(members)])
    logits += random.normal(0, np.sqrt(seed_variance), logits.shape)
    folds = random.integers(FOLDS, size=rows)
    memorised = 5 * np.array([learnt_folds(member) for member in range(members)]).T[folds]
    band = Band.jackknife(members, False, False, luck_share(0.05 * (logits + memorised)[..., None], folds))
    assert band.inflation * logits.var(axis=1, ddof=1).mean() == pytest.approx(1 + seed_variance, rel=0.08)


@pytest.mark.parametrize("members", [1, 2, 10])
def test_members_that_agree_have_no_luck(members):
    assert luck_share(np.ones((30, members, 1)), np.arange(30) % FOLDS) == 0


def test_a_blends_band_widens_where_its_parts_disagree():
    parts = [np.zeros((2, 10, 1)), np.array([0.0, 2.0])[:, None, None]]
    scores = Logits.blended(parts).scores(0, Calibrator(), Band.jackknife(10, blended=True, bootstrap=False))
    np.testing.assert_allclose([scores.low, scores.high], [[0.5, 0.346], [0.5, 0.978]], atol=2e-3)
    assert "another kind of model" in scores.band.meaning


def test_parts_that_agree_on_one_patient_still_give_a_band_if_they_disagree_on_others():
    widths = []
    for gap in 0.0, 0.5, 1.0:
        logits = Logits.blended([np.zeros((2, 10, 1)), np.array([0.0, gap])[:, None, None]])
        band = Band.jackknife(10, blended=True, bootstrap=False)
        band = band.model_copy(update={"floor": shared_error(logits.members, logits.between)})
        scores = logits.scores(0, Calibrator(), band)
        widths.append(scores.high[0] - scores.low[0])
    assert (
        widths[0] == pytest.approx(0, abs=1e-9)
        and widths[2] == pytest.approx(2 * widths[1], rel=0.1)
        and widths[1] > 0.1
    )


def test_models_that_all_give_a_high_risk_have_a_high_band():
    parts = [np.linspace(5, 13, 10)[None, :, None], np.full((1, 10, 1), 3.0)]
    scores = Logits.blended(parts).scores(0, Calibrator(), Band.jackknife(10, blended=True, bootstrap=False))
    assert 0.85 < scores.low[0] < scores.risk[0] <= scores.high[0] <= 1
