from typing import get_args

import numpy as np
import pytest
import torch

from engine import api
from engine.config import Encoder, load_settings
from engine.models import new_model
from engine.models.contract import Shape
from engine.training.cuda_graphs import MemberStream
from engine.training.loop import Trainer, run_epoch
from tests.engine.commands import QUICK

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
NETWORKS = [("seqgnn", {"encoder": encoder, "decoder": "transformer"}) for encoder in get_args(Encoder)]
NETWORKS += [("seqgnn", {}), ("drr", {}), ("chet", {}), ("retain", {})]
NETWORKS += [(rival, {}) for rival in ("stagenet", "adacare", "dipole", "hitanet")]
NETWORKS += [("seqgnn", {"decoder": "lstm", "interactions": True, "changes": True, "value_slopes": True})]


@pytest.fixture(scope="module")
def examples(prepared):
    return prepared.built.examples["heart-failure"]


def built(name, seqgnn, examples, device, **options):
    model = new_model(name, load_settings(seqgnn=seqgnn, **options), Shape.of(examples), device)
    torch.manual_seed(0)
    model.structure = model.learn_structure(examples)
    model.network = model.build().to(device)
    return model


def trained(model, batches):
    """The trainer, after one epoch."""
    trainer = Trainer(model, batches, MemberStream())
    run_epoch([trainer])
    return trainer


@pytest.mark.parametrize(("name", "seqgnn"), NETWORKS)
def test_mixed_precision_learns_as_full_precision_does(examples, name, seqgnn):
    models = [built(name, seqgnn, examples, "cpu", precision=precision) for precision in ("full", "mixed")]
    full, mixed = (float(trained(model, model.labelled_batches(examples, 100)).total_loss) for model in models)
    assert mixed == pytest.approx(full, rel=0.1) and mixed != full
    assert all(weight.grad.isfinite().all() for model in models for weight in model.network.parameters())


@cuda
@pytest.mark.parametrize(("name", "seqgnn"), NETWORKS)
def test_cuda_agrees_with_the_cpu_and_steps_without_synchronising(examples, name, seqgnn):
    models = [built(name, seqgnn, examples, device) for device in ("cpu", "cuda")]
    for model in models:
        model.network.eval()
    np.testing.assert_allclose(*(model.logits(model.prepare(examples)) for model in models), atol=2e-3)
    trainer = trained(models[1], models[1].labelled_batches(examples, 1000))
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.step(trainer.batches[0])
    finally:
        torch.cuda.set_sync_debug_mode("default")


@cuda
@pytest.mark.parametrize(("trained_on", "scored_on"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_study_trained_on_one_device_scores_on_the_other(simulated, tmp_path, trained_on, scored_on):
    study = api.train(simulated, tmp_path / "study", device=trained_on, **QUICK)
    risks = api.predict(study, simulated, device=scored_on).table["risk"]
    np.testing.assert_allclose(risks, study.scores("readmission").risk, atol=1e-3)
