import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from engine.evaluation.comparison import Comparison
from engine.evaluation.ranking import THRESHOLDS, CodeTally, ranking_rows
from engine.evaluation.sample import mean_estimate


def stays(codes):
    """Tied risks, and true codes of which the last five have no output."""
    generator = np.random.default_rng(0)
    chances = generator.random((80, codes + 5)) ** 6
    truth = generator.random(chances.shape) < chances
    truth[0] = False
    return chances[:, :codes].round(2), truth, generator.random(chances.shape) < 0.3


@pytest.mark.parametrize("codes", [6, 70])
def test_recalls_match_a_row_by_row_count(codes):
    risks, truth, seen = stays(codes)
    table = ranking_rows(risks, truth[:, :codes], seen[:, :codes], truth.sum(axis=1), (truth & ~seen).sum(axis=1))
    for row, recalls_of_row in table.iterrows():
        ranked = sorted(range(codes), key=lambda code: -risks[row, code])
        true, known = set(np.flatnonzero(truth[row])), set(np.flatnonzero(seen[row]))
        unseen = [code for code in ranked if code not in known]
        expected = {"new_only_recall_10": len(true & set(unseen[:10])) / (len(true - known) or np.nan)}
        for k in 10, 20, 30, 40:
            hits = true & set(ranked[:k])
            for part, counted in ("", hits), ("_recurring", hits & known), ("_new", hits - known):
                expected[f"recall_{k}{part}"] = len(counted) / (len(true) or np.nan)
        assert recalls_of_row.to_dict() == pytest.approx(expected, nan_ok=True)


def test_weighted_f1_in_chunks_matches_scikit_learn_with_codes_outside_the_outputs_missed():
    risks, truth, _ = stays(30)
    tally = CodeTally(30)
    for rows in slice(0, 1), slice(1, 1), slice(1, 33), slice(33, None):
        tally.add(risks[rows], truth[rows, :30], truth[rows].sum(axis=1))

    def expected(flags):
        return f1_score(truth, np.pad(flags, ((0, 0), (0, 5))), average="weighted", zero_division=0)

    ranks = stats.rankdata(-risks, method="ordinal", axis=1)
    assert tally.oracle_f1() == pytest.approx(expected(ranks <= truth.sum(axis=1, keepdims=True)))
    best = tally.weighted_f1(tally.best_threshold())
    assert best == max(map(tally.weighted_f1, THRESHOLDS))
    for threshold in 0.01, 0.3, tally.best_threshold(), 0.99:
        assert tally.weighted_f1(threshold) == pytest.approx(expected(risks >= threshold))


def test_an_empty_tally_has_no_score():
    assert np.isnan([CodeTally(3).oracle_f1(), CodeTally(3).weighted_f1(0.5)]).all()


def test_a_mean_and_a_paired_difference_match_t_intervals_and_skip_undefined_rows():
    first, noise = np.random.default_rng(0).normal(size=(2, 400))
    second = first + 0.1 * noise
    mean = mean_estimate(np.r_[first, np.nan], np.arange(401))
    models = {"first": pd.DataFrame({"recall": first}), "second": pd.DataFrame({"recall": second})}
    difference = Comparison.of_means(models, np.arange(400), ["recall"]).scores("first", minus="second")["recall"]
    assert (mean.low, mean.high) == pytest.approx(stats.ttest_1samp(first, 0).confidence_interval(), abs=0.012)
    expected = stats.ttest_rel(first, second).confidence_interval()
    assert (difference.low, difference.high) == pytest.approx(expected, abs=0.0012)


def test_a_mean_over_a_few_patients_is_withheld():
    assert mean_estimate(np.ones(100), np.arange(100) % 10).value is None
    assert mean_estimate([], []).value is None
