"""Members side by side, from recorded steps. On the CPU a stand-in records them."""

from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np
import pytest
import torch

from engine import api
from engine.config import Encoder, load_settings
from engine.jobs.costs import records
from engine.jobs.devices import on_device
from engine.jobs.pool import run_jobs
from engine.models import lanes, new_model
from engine.models.batch import Steps
from engine.models.contract import Shape
from engine.models.lanes import RecordingError, WarmUp, warm_up
from engine.models.seqgnn import SeqGNN, SeqGNNNetwork
from engine.training.members import fit_side_by_side, member_splits
from engine.training.shared import SharedBatches
from tests.engine.commands import QUICK
from tests.engine.training.stand_in import StandIn, memory
from tests.experimenting import results, search

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
NARROW = {"dim": 8, "hidden": 8, "output": 8, "decoder_width": 8, "value_dim": 4, "course_dim": 4}
EXTRAS = {"interactions": True, "changes": True, "value_slopes": True}
DEEP = {"encoder_layers": 2, "decoder_layers": 2}
SEQGNNS = [{}, DEEP | {"averaging": 0.0}, DEEP | EXTRAS | {"decoder": "lstm"}]
SEQGNNS += [{"encoder": encoder, "decoder": "transformer"} for encoder in get_args(Encoder) if encoder != "gin"]
NETWORKS = [("seqgnn", own) for own in SEQGNNS]
OTHERS = ("drr", "chet", "retain", "low-rank", "stagenet", "adacare", "dipole", "hitanet")
NETWORKS += [(name, {}) for name in OTHERS]


@pytest.fixture(autouse=True)
def first_way():
    token = warm_up.set(WarmUp.STEP)
    yield
    warm_up.reset(token)


@pytest.fixture(scope="module")
def learning(prepared):
    return member_splits(prepared.cohorts[0], prepared.built.examples["heart-failure"], prepared.settings)


@pytest.fixture
def stand_in(monkeypatch):
    """Call it to have steps recorded from then on. It gives the list of the lanes that are made."""
    on_host, made, steps_of = set(), [], Steps.of

    def steps(*arguments):
        kept.append(found := steps_of(*arguments))
        on_host.add(memory(found.sizes))
        return found

    def new_lane(room, device, number, record):
        made.append(StandIn(on_host, room) if record and warm_up.get() < WarmUp.ALL else lanes.Lane())
        return made[-1]

    kept = []
    monkeypatch.setattr(Steps, "of", steps)
    return lambda room=10: monkeypatch.setattr(lanes, "new_lane", partial(new_lane, room)) or made


def fitted(learning, device, name="seqgnn", own=None, members=(0,), rows=None, **options):
    """Members, each from its first `rows` training rows."""
    examples, splits = learning
    settings = load_settings(**{"epochs": 2, "seqgnn": NARROW | (own or {})} | options)
    splits = [replace(splits[n], train=splits[n].train[:rows], tuning=splits[n].tuning[:rows]) for n in members]
    return fit_side_by_side(name, settings, examples, splits, device)


def assert_alike(some, others, tolerance=0.0):
    for one, other in zip(some, others, strict=True):
        losses = (member.curve[["train_loss", "tuning_loss"]] for member in (one, other))
        np.testing.assert_allclose(*losses, rtol=tolerance)
        for name in one.state if not tolerance else ():
            np.testing.assert_array_equal(one.state[name], other.state[name], name)


@pytest.mark.parametrize(("name", "own"), NETWORKS)
def test_every_network_learns_from_recorded_steps_as_from_plain_ones(learning, stand_in, name, own):
    fit = partial(fitted, learning, "cpu", name, own, rows=90)
    plain, made = fit(), stand_in()
    assert_alike(fit(), plain, 1e-4)
    assert records(name) and made[0].recorded >= 2


def test_members_end_together_as_they_do_alone_however_many_there_is_room_for(learning, stand_in):
    own = {"patience": 1, "learning_rate": 0.1, "batch_size": 100}
    fit, made = partial(fitted, learning, "cpu", own=own, epochs=6), stand_in(room=2)
    together = fit(members=range(3))
    assert all(lane.recorded and not lane.replays for lane in made)
    assert len({len(member.curve) for member in together}) > 1
    assert_alike(together, [fit(members=[number])[0] for number in range(3)])


def test_members_share_the_batches_of_their_common_folds_and_get_no_other_rows(learning):
    (examples, splits), shared = learning, SharedBatches(learning[0])
    model = new_model("seqgnn", load_settings(), Shape.of(examples))
    model.batcher = lambda examples: lambda rows: rows.patients
    first, second = (shared.of(split, model, 8) for split in splits[:2])
    for split, batches in (splits[0], first), (splits[1], second):
        assert sorted(np.concatenate([one.batch for one in batches])) == sorted(examples.patients[split.train])
        assert max(len(set(one.batch)) for one in batches) <= 9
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


@pytest.mark.parametrize("change", [_reads, _counts, _replaces])
def test_the_stand_in_notices_what_a_recording_cannot_hold(learning, stand_in, monkeypatch, change):
    breach(monkeypatch, change)
    plain, _ = fitted(learning, "cpu", rows=90, epochs=3), stand_in()
    with pytest.raises(RecordingError if change is _reads else AssertionError):
        assert_alike(fitted(learning, "cpu", rows=90, epochs=3), plain, 1e-4)


def test_after_a_failed_recording_the_run_goes_on_to_the_same_results(
    simulated, tmp_path, stand_in, monkeypatch, capsys
):
    breach(monkeypatch, _reads)
    small = partial(search, simulated, grid={"encoder": ["gin", "gcn"]}, epochs=2)
    plain, _ = small(tmp_path / "plain"), stand_in()
    assert results(small(tmp_path / "failed")) == results(plain)
    assert capsys.readouterr().err.count("with plain steps") == 1


def test_a_subclass_is_not_recorded_unless_it_says_so():
    assert SeqGNN.recordable and not type("Changed", (SeqGNN,), {}).recordable


@cuda
@pytest.mark.parametrize(("name", "own"), NETWORKS)
def test_on_a_card_members_replayed_together_equal_plain_ones_alone(learning, name, own):
    found = {}
    for way in WarmUp:
        warm_up.set(way)
        with on_device(load_settings(device="cuda")) as device:
            found[way] = fitted(learning, device, name, own, range(3), epochs=4)
    assert_alike(found[WarmUp.STEP], found[WarmUp.ALL])
    assert_alike(found[WarmUp.EPOCH], found[WarmUp.ALL])


@cuda
def test_on_a_card_a_failed_capture_loses_nothing(learning):
    examples, splits = learning

    def job(device):
        losses = SeqGNNNetwork.losses
        SeqGNNNetwork.losses = lambda self, batch: (found := losses(self, batch), found[0].item())[0]
        try:
            return fit_side_by_side("seqgnn", load_settings(epochs=3), examples, splits[:2], device)
        finally:
            SeqGNNNetwork.losses = losses

    settings = load_settings(device="cuda", jobs=2)
    failed = dict(run_jobs({0: job}, settings, "Failing"))[0]
    assert warm_up.get() == WarmUp.ALL
    with on_device(settings) as device:
        assert_alike(failed, fit_side_by_side("seqgnn", load_settings(epochs=3), examples, splits[:2], device))


@cuda
def test_on_a_card_a_seed_gives_the_same_study(simulated, tmp_path):
    options = QUICK | {"models": ["blend"], "members": 4, "epochs": 4, "device": "cuda"}
    first, second = (api.train(simulated, tmp_path / str(jobs), **options | {"jobs": jobs}) for jobs in (1, 3))
    assert warm_up.get() == WarmUp.STEP
    for name in first.manifest.files:
        if "member-" not in name:  # members also hold their times
            assert first.manifest.files[name] == second.manifest.files[name], name
