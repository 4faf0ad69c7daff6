import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from engine.evaluation.multilabel import code_scores
from tests.engine.evaluation.cohorts import draw


def test_macro_scores_match_scikit_learn_over_the_codes_with_enough_events():
    truth, risks, _ = map(np.column_stack, zip(draw(400, 1), draw(400, 2, mean=-7), draw(400, 3, mean=-2), strict=True))
    by_code = code_scores(truth, risks, np.arange(400), ["4280", "4281", "4289"])
    assert set(by_code.per_code.dropna(subset="value")["code"]) == {"4280", "4289"}
    common, scores = truth[:, [0, 2]], risks[:, [0, 2]]
    assert by_code.macro["auroc"].value == pytest.approx(roc_auc_score(common, scores))
    assert by_code.macro["auprc"].value == pytest.approx(average_precision_score(common, scores))
    assert by_code.macro["f1"].value == pytest.approx(f1_score(common, scores >= 0.5, average="macro"))
    values = by_code.per_code.pivot(index="code", columns="metric", values="value")
    assert values.loc["4289", "auroc"] == pytest.approx(roc_auc_score(truth[:, 2], risks[:, 2]))
    assert values.loc["4289", "prevalence"] == truth[:, 2].mean()
    assert values.loc["4281"].isna().all()


@pytest.mark.parametrize("rows", [0, 30])
def test_without_any_common_code_there_is_no_macro_score(rows):
    by_code = code_scores(np.zeros((rows, 2)), np.zeros((rows, 2)), np.arange(rows), ["a", "b"])
    assert by_code.per_code["value"].isna().all()
    assert {estimate.value for estimate in by_code.macro.values()} == {None}
