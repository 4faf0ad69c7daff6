import numpy as np
import pytest
from scipy.special import expit

from engine.evaluation.drift import PeriodRun, level_changes, ranking_changes
from engine.evaluation.estimate import Estimate
from engine.evaluation.metrics import auroc

MONTHS, STAYS = 12, 1500


def year(seed, mornings=1, shift=0.0, signal=1.0):
    """Stays whose last four months may have other odds, or scores that say less. Mornings share an outcome."""
    rng = np.random.default_rng(seed)
    month, score = rng.integers(MONTHS, size=STAYS), rng.normal(size=STAYS)
    late = month >= 8
    labels = rng.random(STAYS) < expit(-1.5 + np.where(late, shift + signal * score, score))
    stay = np.repeat(np.arange(STAYS), mornings)
    return labels[stay], expit(score - 1.5)[stay], stay, month[stay]


@pytest.fixture(scope="module")
def tested():
    value = np.mean([auroc(*year(seed)[:2]) for seed in range(1000, 1020)])
    return Estimate(value=value, low=value - 0.005, high=value + 0.005)


@pytest.mark.parametrize("mornings", [1, 6])
def test_steady_years_seldom_raise_an_alarm_however_many_rows_a_stay_has(tested, mornings):
    alarms = 0
    for seed in range(60):
        labels, risks, stay, month = year(seed, mornings)
        alarms += bool(level_changes(labels, risks, stay, stay, month, np.inf))
        alarms += bool(ranking_changes(labels, risks, stay, month, tested))
    assert alarms <= 3


@pytest.mark.parametrize(("shift", "more"), [(0.9, True), (-1.2, False)])
def test_a_lasting_change_in_the_odds_is_dated(shift, more):
    labels, risks, stay, month = year(0, shift=shift)
    change = level_changes(labels, risks, stay, stay, month, 300)[0]
    assert change.run == PeriodRun(8, 11)
    assert (change.size > 1) == more


def test_a_calibration_that_saw_few_events_is_given_more_room():
    labels, risks, stay, month = year(0, shift=0.5)
    assert level_changes(labels, risks, stay, stay, month, 3000)
    assert not level_changes(labels, risks, stay, stay, month, 30)


def test_scores_that_stop_ranking_are_noticed(tested):
    labels, risks, stay, month = year(0, signal=0)
    change = ranking_changes(labels, risks, stay, month, tested)[0]
    assert change.run == PeriodRun(8, 11)
    assert change.size == pytest.approx(auroc(labels[month >= 8], risks[month >= 8]))
