from functools import reduce
from typing import get_args

import numpy as np
import pytest
import torch

from engine import api
from engine.cohort.catalogue import trained_tasks
from engine.config import Encoder, load_settings
from engine.config.registry import model_settings
from engine.experiments.ablation.removal import without_relation
from engine.models import new_model
from engine.models.contract import Shape
from engine.schema import MEASURED
from engine.training.cuda_graphs import MemberStream
from engine.training.loop import Trainer, run_epoch
from engine.training.members import fit_member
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


def fitted(examples, tuning=slice(200, 260), epochs=100, **seqgnn):
    settings = load_settings(epochs=epochs, seqgnn={"batch_size": 50} | seqgnn)
    return fit_member("seqgnn", settings, examples.take(slice(200)), examples.take(tuning), 0, "cpu")


def test_a_cycle_ends_with_the_same_weights_whoever_the_tuning_patients_are(examples):
    member, untuned = fitted(examples), fitted(examples, slice(0))
    np.testing.assert_equal(member.state, untuned.state)
    assert len(member.curve) == 5 and member.curve["tuning_loss"].notna().all()


def test_a_cycle_grows_with_the_events():
    assert list(map(load_settings().seqgnn.planned_epochs, [0, 100, 1000, 100_000])) == [5, 5, 8, 12]


@pytest.mark.parametrize("limits", [{"cycle_epochs": 3}, {"epochs": 3}])
def test_the_learning_rate_rises_and_has_fallen_by_the_last_epoch_allowed(examples, monkeypatch, limits):
    rates, step = [], Trainer.step

    def noted(trainer, labelled):
        rates.append(float(trainer.optimiser.param_groups[-1]["lr"]))
        step(trainer, labelled)

    monkeypatch.setattr(Trainer, "step", noted)
    assert len(fitted(examples, batch_size=10, learning_rate=0.01, **limits).curve) == 3
    peak = np.argmax(rates)
    assert (np.diff(rates[: peak + 1]) > 0).all() and (np.diff(rates[peak:]) < 0).all() and peak
    assert 0.009 < rates[peak] <= 0.01 and 0 < rates[-1] < 0.001


def test_course_shrinkage_pulls_in_the_items_weights(examples):
    loose, tight = (fitted(examples, course_shrinkage=precision).state for precision in (0, 1000))
    for name in "network.course.summaries.first.weight", "network.course.windows.vectors":
        assert np.abs(tight[name]).mean() < 0.8 * np.abs(loose[name]).mean()


@pytest.mark.parametrize("course", [True, False])
def test_measurements_are_scaled_down_in_the_graph_only_if_their_courses_are_read(examples, course):
    models = [built("seqgnn", {"course": course, "measurement_scale": scale}, examples, "cpu") for scale in (0.25, 1)]
    for rows, differs in (examples, course), (reduce(without_relation, MEASURED, examples), False):
        batch = models[0].prepare(rows.take(slice(50)))
        assert torch.equal(*(model.network.eval()(batch) for model in models)) != differs


def test_measurement_dropout_hides_only_measurements_and_only_in_training(examples):
    quiet = {"concept_dropout": 0.0, "dropout": 0.0}
    model = built("seqgnn", quiet, examples, "cpu")
    coded = reduce(without_relation, MEASURED, examples)
    for rows, training, varies in (examples, True, True), (examples, False, False), (coded, True, False):
        batch, network = model.prepare(rows.take(slice(50))), model.network.train(training)
        assert torch.equal(network(batch), network(batch)) != varies


@pytest.mark.parametrize(
    ("options", "stops_early"),
    [
        ({"task": "readmission"}, False),
        ({"task": "survival"}, False),
        ({"task": "heart-failure-subtypes"}, True),
        ({"task": "readmission", "preset": "mortality"}, True),
        ({"task": "readmission", "protocol": "paper"}, True),
        ({"task": "next-heart-failure", "protocol": "paper"}, True),
    ],
)
def test_the_papers_networks_and_tasks_with_many_outputs_stop_early(options, stops_early):
    settings = load_settings(**options)
    assert (model_settings("seqgnn", settings, *trained_tasks(settings)).planned_epochs(100) == 0) == stops_early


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
