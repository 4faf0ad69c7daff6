import subprocess
import sys

import numpy as np
import pytest
from scipy.special import logit
from sklearn import metrics as reference

from engine.evaluation.metrics import Ordering, auprc, auroc, log_loss
from tests.engine.evaluation.cohorts import draw


@pytest.mark.parametrize("decimals", [1, 12])
def test_areas_match_scikit_learn_with_and_without_ties(decimals):
    labels, risks, _ = draw(500)
    risks = risks.round(decimals)
    assert auroc(labels, risks) == pytest.approx(reference.roc_auc_score(labels, risks))
    assert auprc(labels, risks) == pytest.approx(reference.average_precision_score(labels, risks))


def test_weighted_areas_equal_those_of_the_repeated_rows():
    labels, risks, _ = draw(300)
    risks = risks.round(2)
    weights = np.random.default_rng(1).poisson(1, (5, 300))
    for counts, areas in zip(weights, Ordering(labels, risks).areas(weights.astype(float)), strict=True):
        repeated = labels.repeat(counts), risks.repeat(counts)
        assert areas == pytest.approx(
            [reference.roc_auc_score(*repeated), reference.average_precision_score(*repeated)]
        )


def test_log_loss_takes_logits_and_survives_extreme_ones():
    labels, risks, _ = draw(200)
    assert log_loss(labels, logit(risks)) == pytest.approx(reference.log_loss(labels, risks))
    assert log_loss([0, 1], [1000.0, 1000.0]) == pytest.approx(500)


@pytest.mark.parametrize("metric", [auroc, auprc, log_loss])
@pytest.mark.parametrize("rows", [([], []), ([0, 0], [0.1, 0.2]), ([1, 1], [0.1, 0.2]), ([0, 1], [0.1, np.nan])])
def test_one_class_or_a_diverged_model_scores_nan(metric, rows):
    assert np.isnan(metric(*rows))


def test_an_unknown_outcome_is_refused_and_not_counted_as_an_event():
    with pytest.raises(ValueError, match="unknown"):
        auroc([0, 1, np.nan], [0.1, 0.2, 0.3])


def test_importing_every_statistic_loads_no_slow_library():
    script = (
        "import importlib, pkgutil, sys, engine.evaluation as package\n"
        "for module in pkgutil.iter_modules(package.__path__, 'engine.evaluation.'):\n"
        "    importlib.import_module(module.name)\n"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "engine.evaluation.conformal" in loaded
    assert not loaded & {"torch", "sklearn", "crepes", "scipy.stats", "scipy.optimize", "plotly"}
