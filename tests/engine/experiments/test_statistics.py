from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from engine.evaluation.metrics import auprc, auroc
from engine.evaluation.seeds import cohens_d
from engine.experiments.statistics import score_noise, setting_importance, within_noise
from tests.engine.evaluation.cohorts import draw


def test_score_noise_is_the_spread_over_fresh_sets_of_patients():
    scores = [(auroc(*rows) + auprc(*rows)) / 2 for rows in (draw(600, seed)[:2] for seed in range(300))]
    assert score_noise(*draw(600)) == pytest.approx(np.std(scores), rel=0.2)
    assert score_noise(*draw(12)) is None


def test_trials_near_the_best_are_within_noise_and_failed_ones_never_are():
    scores = [0.70, np.nan, 0.685, 0.60]
    assert within_noise(scores, 0.02, best=0.70).tolist() == [True, False, True, False]
    assert within_noise(scores, None, best=0.70).tolist() == [True, False, True, True]
    assert within_noise(scores, 0.02, best=0.61).tolist() == [True, False, True, True]
    assert within_noise([], 0.02, best=0.70).tolist() == []


def test_the_setting_that_moves_the_score_comes_first_and_matches_scipys_anova():
    grid = pd.DataFrame(
        product([1, 2, 3, 4], ["gin", "gat", "gcn"], [8], range(3)), columns=["depth", "encoder", "w", "s"]
    )
    scores = np.random.default_rng(0).normal(0.7, 0.01, len(grid)) + 0.05 * (grid["encoder"] == "gat")
    scores[0] = np.nan
    table = setting_importance(grid[["depth", "encoder", "w"]], scores)
    assert table["setting"].tolist() == ["encoder", "depth"]
    assert table["best"][0] == "gat"
    for row in table.itertuples():
        expected = stats.f_oneway(*(group for _, group in scores[1:].groupby(grid[row.setting][1:])))
        assert row.p_value == pytest.approx(expected.pvalue, rel=1e-6, abs=0)
    assert setting_importance(grid, np.full(len(grid), np.nan)).empty


def test_cohens_d_and_its_interval_agree_with_the_t_test():
    first, second = [0.71, 0.72, 0.70, 0.73, 0.715], [0.69, 0.70, 0.71, 0.68]
    found, t, scale = (
        cohens_d([*first, np.nan], second),
        stats.ttest_ind(first, second).statistic,
        np.sqrt(1 / 5 + 1 / 4),
    )
    assert found.value == pytest.approx(t * scale)
    assert stats.nct.cdf(t, 7, [found.low / scale, found.high / scale]) == pytest.approx([0.975, 0.025], abs=1e-4)
    assert "4 seeds" in found.caution


@pytest.mark.parametrize("scores", [[], [0.7, 0.8], [0.7] * 3, [0.7, 0.7, 0.7 + 1e-9]])
def test_cohens_d_needs_three_seeds_that_differ(scores):
    assert cohens_d(scores, [0.6] * 3).value is None
