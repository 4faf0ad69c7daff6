"""Members side by side, from CUDA graphs. On the CPU a stand-in captures the steps."""

from dataclasses import replace
from functools import partial
from typing import get_args
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from engine import api
from engine.config import Encoder, load_settings
from engine.errors import TrainingError
from engine.jobs.devices import on_device
from engine.models import new_model
from engine.models.batch import Steps
from engine.models.contract import Shape
from engine.models.seqgnn import SeqGNN, SeqGNNNetwork
from engine.training import loop
from engine.training.cuda_graphs import CaptureError, MemberStream, run_fitting_jobs
from engine.training.members import SharedBatches, can_capture, fit_side_by_side, member_splits
from tests.engine.commands import QUICK
from tests.engine.training.stand_in import StandIn, memory
from tests.experimenting import results, search

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
NARROW = {"dim": 8, "hidden": 8, "output": 8, "decoder_width": 8, "value_dim": 4, "course_dim": 4}
EXTRAS = {"interactions": True, "changes": True, "value_slopes": True}
DEEP = {"encoder_layers": 2, "decoder_layers": 2}
SEQGNNS = [{}, DEEP | {"cycle_epochs": 0, "averaging": 0.98}, DEEP | EXTRAS | {"decoder": "lstm"}]
SEQGNNS += [{"encoder": encoder, "decoder": "transformer"} for encoder in get_args(Encoder) if encoder != "gin"]
NETWORKS = [("seqgnn", seqgnn) for seqgnn in SEQGNNS]
OTHERS = ("drr", "chet", "retain", "low-rank", "stagenet", "adacare", "dipole", "hitanet")
NETWORKS += [(name, {}) for name in OTHERS]


@pytest.fixture(scope="module")
def learning(prepared):
    return member_splits(prepared.cohorts[0], prepared.built.examples["heart-failure"], prepared.settings)


@pytest.fixture
def stand_in(monkeypatch):
    """Call it to have steps captured from then on. It returns the list of the streams that are made."""
    on_host, streams, kept_alive, steps_of = set(), [], [], Steps.of

    def steps(*arguments):
        kept_alive.append(steps_of(*arguments))
        on_host.add(memory(kept_alive[-1].sizes))
        return kept_alive[-1]

    def new_stream(room, device, number, capture):
        streams.append(StandIn(on_host, room) if capture else MemberStream())
        return streams[-1]

    monkeypatch.setattr(Steps, "of", steps)
    return lambda room=10: monkeypatch.setattr(loop, "new_stream", partial(new_stream, room)) or streams


def fitted(learning, device, name="seqgnn", seqgnn=None, members=(0,), rows=None, capture=True, **options):
    """Members, each from its first `rows` training rows."""
    examples, splits = learning
    settings = load_settings(**{"epochs": 2, "seqgnn": NARROW | (seqgnn or {})} | options)
    splits = [replace(splits[n], train=splits[n].train[:rows], tuning=splits[n].tuning[:rows]) for n in members]
    return fit_side_by_side(name, settings, examples, splits, device, capture)


def assert_alike(members, others, tolerance=0.0):
    for member, other in zip(members, others, strict=True):
        losses = (fit.curve[["train_loss", "tuning_loss"]] for fit in (member, other))
        np.testing.assert_allclose(*losses, rtol=tolerance)
        for name in member.state if not tolerance else ():
            np.testing.assert_array_equal(member.state[name], other.state[name], name)


@pytest.mark.parametrize(("name", "seqgnn"), NETWORKS)
def test_every_network_learns_from_replayed_steps_as_from_eager_ones(learning, stand_in, name, seqgnn):
    fit = partial(fitted, learning, "cpu", name, seqgnn, rows=90)
    eager, streams = fit(), stand_in()
    assert_alike(fit(), eager, 1e-4)
    assert can_capture(name) and streams[0].captured >= 2


def test_nothing_is_captured_until_every_batch_has_had_an_eager_step(learning, stand_in, monkeypatch):
    streams, step, first_steps = stand_in(), loop.Trainer.step, {}

    def noted(trainer, labelled):
        first_steps.setdefault(id(labelled), streams[0].capture_begun)
        step(trainer, labelled)

    monkeypatch.setattr(loop.Trainer, "step", noted)
    fitted(learning, "cpu", seqgnn={"batch_size": 8}, rows=90)
    assert list(first_steps.values()) == [False] * streams[0].captured and streams[0].captured > 3


def test_members_end_together_as_they_do_alone_however_many_there_is_room_for(learning, stand_in):
    seqgnn = {"cycle_epochs": 0, "patience": 1, "learning_rate": 0.1, "batch_size": 100}
    fit, streams = partial(fitted, learning, "cpu", seqgnn=seqgnn, epochs=6), stand_in(room=2)
    together = fit(members=range(3))
    assert all(stream.captured and not stream.replays for stream in streams)
    assert len({len(member.curve) for member in together}) > 1
    assert_alike(together, [fit(members=[number])[0] for number in range(3)])


def test_members_share_the_batches_of_their_common_folds_and_get_no_other_rows(learning):
    (examples, splits), shared = learning, SharedBatches(learning[0])
    model = new_model("seqgnn", load_settings(), Shape.of(examples))
    model.batcher = lambda examples: lambda rows: rows.patients
    first, second = (shared.of(split, model, 8) for split in splits[:2])
    for split, batches in (splits[0], first), (splits[1], second):
        assert sorted(np.concatenate([labelled.batch for labelled in batches])) == sorted(
            examples.patients[split.train]
        )
        assert max(len(set(labelled.batch)) for labelled in batches) <= 9
    assert len(set(map(id, first)) & set(map(id, second))) > 0.8 * len(first)


def _reads(network, loss):
    return loss if loss.item() else 0


def _counts(network, loss):
    network.count = getattr(network, "count", 0) + 1
    return loss * network.count


def _replaces(network, loss):
    network.scale = getattr(network, "scale", torch.ones(())) * 2
    return loss * network.scale


def breach(monkeypatch, change):
    losses = SeqGNNNetwork.losses
    monkeypatch.setattr(SeqGNNNetwork, "losses", lambda self, batch: (change(self, losses(self, batch)[0]), 0.0))


@pytest.mark.parametrize(("change", "cause"), [(_reads, "not permitted"), (_counts, "differs"), (_replaces, "differs")])
def test_what_a_graph_cannot_hold_is_a_capture_error(learning, stand_in, monkeypatch, change, cause):
    breach(monkeypatch, change)
    stand_in()
    with pytest.raises(CaptureError, match=cause):
        fitted(learning, "cpu", rows=90)


def test_errors_in_the_warm_up_and_a_lack_of_memory_are_not_blamed_on_the_capture(learning, stand_in, monkeypatch):
    stand_in()
    monkeypatch.setattr(StandIn, "capture", Mock(side_effect=torch.OutOfMemoryError))
    with pytest.raises(torch.OutOfMemoryError):
        fitted(learning, "cpu", rows=90)
    breach(monkeypatch, Mock(side_effect=RuntimeError("A plug-in's mistake.")))
    with pytest.raises(RuntimeError, match="mistake"):
        fitted(learning, "cpu", rows=90)


@pytest.mark.parametrize("change", [_reads, _counts])
def test_after_a_failed_capture_a_search_goes_on_to_the_same_results(
    few, tmp_path, stand_in, monkeypatch, capsys, change
):
    breach(monkeypatch, change)
    small = partial(search, few, grid={"encoder": ["gin", "gcn"]}, epochs=2)
    eager, _ = small(tmp_path / "eager"), stand_in()
    assert results(small(tmp_path / "failed")) == results(eager)
    assert capsys.readouterr().err.count("CUDA graphs failed") == 1


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (torch.OutOfMemoryError(), "GPU ran out of memory"),
        (torch.AcceleratorError("CUDA error: unspecified launch failure\nFor debugging"), r"GPU failed \(.*failure\)"),
    ],
)
def test_a_gpus_fault_stops_a_search_and_is_not_stored_as_a_trials_result(few, tmp_path, monkeypatch, error, message):
    with monkeypatch.context() as patch, pytest.raises(TrainingError, match=message):
        breach(patch, Mock(side_effect=error))
        search(few, tmp_path / "study", grid={"dropout": [0.1]}, epochs=1)
    assert search(few, tmp_path / "study", grid={"dropout": [0.1]}, epochs=1).best


def test_a_subclass_is_not_captured_unless_it_says_so():
    assert SeqGNN.recordable and not type("Changed", (SeqGNN,), {}).recordable


@cuda
@pytest.mark.parametrize(("name", "seqgnn"), NETWORKS)
def test_on_a_gpu_members_replayed_together_equal_eager_ones_alone(learning, name, seqgnn):
    with on_device(load_settings(device="cuda")) as device:
        fit = partial(fitted, learning, device, name, seqgnn, range(3), epochs=4)
        assert_alike(fit(capture=True), fit(capture=False))


@cuda
def test_on_a_gpu_a_failed_capture_loses_nothing(learning, capsys):
    examples, splits = learning
    fit = partial(fit_side_by_side, "seqgnn", load_settings(epochs=3), examples, splits[:2])

    def job(device, capture):
        losses = SeqGNNNetwork.losses
        SeqGNNNetwork.losses = lambda self, batch: (pair := losses(self, batch), pair[0].item())[0]
        try:
            return fit(device, capture)
        finally:
            SeqGNNNetwork.losses = losses

    settings = load_settings(device="cuda", jobs=1)
    retried = dict(run_fitting_jobs({0: job}, settings, "Failing"))[0]
    assert "CUDA graphs failed" in capsys.readouterr().err
    with on_device(settings) as device:
        assert_alike(retried, fit(device, False))


@cuda
def test_on_a_gpu_a_seed_gives_the_same_study(simulated, tmp_path, capsys):
    options = QUICK | {"models": ["blend"], "members": 4, "epochs": 4, "device": "cuda"}
    first, second = (api.train(simulated, tmp_path / str(jobs), **options | {"jobs": jobs}) for jobs in (1, 3))
    assert "CUDA graphs failed" not in capsys.readouterr().err
    for name in first.manifest.files:
        if "member-" not in name:  # members also hold their times
            assert first.manifest.files[name] == second.manifest.files[name], name
