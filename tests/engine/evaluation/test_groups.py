import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import matthews_corrcoef, roc_auc_score

from engine.evaluation.groups import correlation_matrix, groups_of, outcome_rates, subgroup_table
from tests.engine.evaluation.cohorts import draw


def test_missing_values_form_a_group_of_their_own():
    groups = groups_of(["M", None, "F", "Unknown"])
    assert {name: np.flatnonzero(mask).tolist() for name, mask in groups.items()} == {
        "F": [2],
        "M": [0],
        "Unknown": [1, 3],
    }


def test_a_group_is_scored_on_its_own_rows_and_a_small_one_shows_nothing():
    labels, risks, rows = draw(600)
    patients = np.where(rows < 100, rows % 10, rows)
    groups = {"large": rows >= 300, "ten patients": rows < 100, "no events": ~labels, "empty": rows < 0}
    table = subgroup_table(labels, risks, patients, groups).set_index(["group", "metric"])
    assert table.loc[("large", "auroc"), "value"] == pytest.approx(roc_auc_score(labels[300:], risks[300:]))
    assert table.loc[("large", "auroc"), ["patients", "events"]].tolist() == [300, labels[300:].sum()]
    for hidden in table.drop("large", level="group"), outcome_rates(labels, patients, groups).query("group != 'large'"):
        assert hidden["reason"].str.startswith("Suppressed").all()
        assert hidden[["patients", "rows", "events", "value", "low", "high"]].isna().all(axis=None)


def test_rates_and_correlations_by_code_match_scipy():
    labels, risks, patients = draw(600)
    groups = {"high": risks > 0.3, "odd": patients % 2 == 1, "nearly all": patients > 4}
    table = outcome_rates(labels, patients, groups).set_index(["group", "metric"])
    expected = stats.pearsonr(groups["high"] * 1.0, labels * 1.0)
    assert table.loc[("high", "rate"), "value"] == labels[risks > 0.3].mean()
    assert table.loc[("high", "correlation"), "value"] == pytest.approx(expected.statistic)
    ends = table.loc[("high", "correlation"), ["low", "high"]].tolist()
    assert ends == pytest.approx(expected.confidence_interval(), abs=0.02)
    assert np.isnan(table.loc[("nearly all", "correlation"), "value"])
    matrix = correlation_matrix(patients, groups)
    assert matrix.loc["high", "odd"] == pytest.approx(matthews_corrcoef(groups["high"], groups["odd"]))
    assert matrix["nearly all"].isna().all()
    assert correlation_matrix([1, 2], {"a": [True, False]}).isna().all(axis=None)
