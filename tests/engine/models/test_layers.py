"""Our sparse layers against the stock PyG and torch ones, in outputs and gradients."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch

from benchmarks.stock import StockSeqGNN, padded, per_stay, shared
from engine.config import PRESETS, Decoder, Encoder, load_settings
from engine.models.contract import Shape
from engine.models.seqgnn import SeqGNN
from engine.pipeline.prepare import prepare

NARROW = {"dim": 8, "hidden": 16, "output": 12, "decoder_width": 8, "encoder_layers": 3, "decoder_layers": 2}


@pytest.fixture(scope="module")
def examples(simulated, tmp_path_factory):
    settings = load_settings(tasks=["mortality"], population="all")
    found = prepare(simulated, settings, tmp_path_factory.mktemp("layers") / "events.parquet").built.examples[
        "mortality"
    ]
    found = found.take(slice(60)).compact()
    return replace(found, graph=found.graph.without(found.graph.edges(np.array([3]))))  # one stay has nothing at all


def untrained(examples, **seqgnn):
    torch.manual_seed(0)
    model = SeqGNN(load_settings(seqgnn=seqgnn), Shape.of(examples))
    model.structure = model.learn_structure(examples)
    model.network = model.build().eval()
    for name, value in model.network.state_dict().items():
        if "running" in name or "eps" in name or "start" in name or "bias" in name:
            value.uniform_(0.2, 0.8)
    return model


@pytest.mark.parametrize("decoder", get_args(Decoder))
@pytest.mark.parametrize("encoder", get_args(Encoder))
def test_outputs_and_gradients_equal_stock_pyg_with_padding(examples, encoder, decoder):
    model = untrained(examples, **PRESETS["mortality"] | NARROW | {"encoder": encoder, "decoder": decoder})
    ours = model.network(model.prepare(examples))
    (gradient,) = torch.autograd.grad(ours.square().sum(), model.network.inputs.identity)
    assert ours.std() > 1e-4 and gradient.abs().max() > 0
    for form in per_stay, shared:
        stock = StockSeqGNN(model.network).eval()
        theirs = stock(form(model, examples), padded(examples, 16, "cpu"))
        torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
        (expected,) = torch.autograd.grad(theirs.square().sum(), stock.inputs.identity)
        torch.testing.assert_close(gradient, expected, atol=float(expected.abs().max()) * 1e-3, rtol=1e-3)


@pytest.mark.parametrize("encoder", get_args(Encoder))
def test_an_edge_of_weight_zero_is_an_absent_edge(examples, encoder):
    """That is how concept dropout hides one."""
    model, one = (
        untrained(examples, encoder=encoder, encoder_layers=2, interactions=True),
        examples.take(np.array([examples.lengths.argmax()])).compact(),
    )
    weights = torch.ones(len(one.graph.concept))
    weights[-2] = 0
    removed = model.logits(model.prepare(replace(one, graph=one.graph.without(np.array([len(weights) - 2])))))
    model.network.training, model.network._dropped = True, lambda batch: weights  # its layers stay in evaluation
    weighted = model.logits(model.prepare(one))
    model.network.training = False
    assert weighted == pytest.approx(removed, abs=1e-5)
    assert weighted != pytest.approx(model.logits(model.prepare(one)), abs=1e-6)


def test_summing_concepts_first_gives_the_same_outputs_and_gradients(examples):
    model = untrained(examples, value_slopes=True)
    network, batch = model.network, model.prepare(examples)
    weights = network._dropped(batch)
    network.training, network._dropped = True, lambda batch: weights  # its layers stay in evaluation
    assert network.encoder.reads_only_sums and network.inputs.text and (weights == 0).any()

    def outputs_and_gradients(summing_first):
        network.encoder.reads_only_sums = summing_first
        embedded = network.embed(batch)
        return embedded, torch.autograd.grad(embedded.square().sum(), list(network.inputs.parameters()))

    torch.testing.assert_close(outputs_and_gradients(True), outputs_and_gradients(False), atol=1e-3, rtol=1e-3)
