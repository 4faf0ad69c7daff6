import pytest

from engine.config import SearchSettings, SeqGNNSettings
from engine.errors import SettingsError
from engine.experiments.runs import Run
from engine.experiments.search.halving import checked_grid, plan_rounds, survivors
from engine.experiments.search.trials import configurations


def rounds(trials, epochs=100, **settings):
    return [tuple(dict(round).values()) for round in plan_rounds(trials, epochs, SearchSettings.checked(settings))]


def grid(**settings):
    return checked_grid(SearchSettings.checked(settings), SeqGNNSettings.checked({}))


def test_each_round_has_fewer_trials_and_more_training_and_the_last_is_full():
    assert rounds(576) == [(576, 1, 0.5), (96, 2, 1), (16, 4, 1), (3, 100, 1)]
    assert rounds(576, epochs=2) == [(576, 1, 0.5), (96, 2, 1)]


def test_an_exhaustive_search_or_a_tiny_grid_has_one_full_round():
    assert rounds(576, exhaustive=True) == [(576, 100, 1)]
    assert rounds(3) == [(3, 100, 1)]


def test_the_best_go_on_ties_to_the_lower_number_and_failures_never():
    runs = [Run(candidate=n, step=0, seconds=1, auroc=s, auprc=s) for n, s in enumerate([0.6, None, 0.8, 0.6, 0.5])]
    assert survivors(reversed(runs), 2) == [0, 2]
    assert survivors(runs, 5) == [0, 2, 3, 4]


def test_the_default_grid_is_the_papers_less_what_is_fixed():
    assert len(configurations(grid())) == 576
    assert len(configurations(grid(fixed={"encoder": "gin"}))) == 144


def test_a_repeated_value_is_tried_once():
    assert grid(grid={"dim": [8, 8.0, "8", 16], "time_gap": [True, False]}) == {
        "dim": [8, 16],
        "time_gap": [True, False],
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"grid": {"depth": [1]}}, "depth: no such setting"),
        ({"grid": {"dim": []}}, "grid.dim"),
        ({"grid": {"dim": 30}}, "grid.dim"),
        ({"grid": {}}, "grid"),
        ({"grid": {"encoder": ["gin", "gat"], "hidden": [30]}}, "multiples of 4"),
        ({"grid": {"dim": [8]}, "fixed": {"dim": 8}}, "dim is in both"),
        ({"grid": dict.fromkeys(["dim", "hidden", "output"], tuple(range(1, 1001)))}, "limit is 10,000"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_trained(settings, message):
    with pytest.raises(SettingsError, match=message):
        grid(**settings)
