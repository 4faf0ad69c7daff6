"""Every model of ours passes the suite that authors get as `check_model`, and learns."""

from dataclasses import replace
from itertools import product
from typing import get_args

import numpy as np
import pytest

from engine.config import Decoder, Encoder, Settings
from engine.config.networks import RivalSettings
from engine.config.registry import declared, installed
from engine.evaluation.calibration import Calibrator
from engine.evaluation.scores import Scores
from engine.inference.explain import measure_drivers
from engine.models import model_class
from engine.plugins.checks import CHECKS, ModelUnderTest
from tests.engine.models.scoring import points_of

NARROW = {"hidden": 32, "output": 16, "decoder_width": 16, "encoder_layers": 2, "decoder_layers": 2, "batch_size": 64}
NARROW |= {"interactions": True, "changes": True, "value_slopes": True}
PAIRS = {
    f"{encoder}-{decoder}": ("seqgnn", NARROW | {"encoder": encoder, "decoder": decoder, "learning_rate": 0.01})
    for encoder, decoder in product(get_args(Encoder), get_args(Decoder))
}
MODELS = PAIRS | {name: (name, {}) for name in installed() if not declared(name).parts}


@pytest.fixture(scope="module", params=MODELS)
def tested(request):
    name, seqgnn = MODELS[request.param]
    options = {"seqgnn": seqgnn, "drr": {"learning_rate": 0.02}, "text_model": Settings().text_model}
    if issubclass(declared(name).settings, RivalSettings):
        options[name] = {"width": 16, "learning_rate": 0.01, "dropout": 0.1}
    if name == "hitanet":  # with few steps and a prior, whether it leaves its first plateau depends on the seed
        options[name] |= {"learning_rate": 0.005, "shrinkage": 0, "batch_size": 16}
    return ModelUnderTest(name, options)


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_that(tested, check):
    check(tested)


@pytest.mark.parametrize("name", ["drr", "chet"])
def test_a_model_that_reads_some_kinds_is_explained_by_those_and_moved_by_no_other(name):
    tested = ModelUnderTest(name, {"drr": {"hidden": 8}, "text_model": Settings().text_model})
    examples = tested.examples.take(slice(40)).compact()
    graph, scores = examples.graph, Scores(tested.ensemble.logits(examples)[:, :, 0], Calibrator())
    read = graph.concepts.table["kind"].isin(model_class(name).reads).to_numpy()
    bare = replace(examples, graph=graph.without(np.flatnonzero(~read[graph.concept])))
    assert len(bare.graph.concept) < len(graph.concept) / 2
    np.testing.assert_allclose(tested.ensemble.logits(bare)[:, :, 0], scores.logits, atol=1e-5)
    (drivers,) = measure_drivers(tested.ensemble, examples, np.arange(len(examples)), [Calibrator()])
    assert {-1} < set(drivers["code_id"]) <= {-1, *graph.concepts.table["code_id"][read]}


def test_a_planted_signal_is_found_by_every_model_that_reads_the_record(tested):
    examples, concepts = tested.examples, tested.examples.graph.concepts.table
    if tested.name == "news2":
        pytest.skip("these records have no vital signs: see test_bedside_scores.py")
    if declared(tested.name).bedside:
        points = points_of(tested.name, examples).sum(axis=1)
        planted = (points > points.median()).to_numpy()
    else:
        code = "428" if tested.name == "repeat" else "2724"
        carriers = (concepts["kind"] == "diagnosis") & concepts["code"].str.startswith(code)
        planted = (examples.graph.matrix() @ carriers.to_numpy())[examples.current] > 0
    assert 0.1 < planted.mean() < 0.9
    assert (tested.unseen_auroc(planted, epochs=15) > 0.9) == (tested.name != "prevalence")
