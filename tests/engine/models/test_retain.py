from dataclasses import replace

import numpy as np
import torch
from scipy import sparse

from benchmarks.drr import diagnosis_examples
from engine.config import Settings
from engine.models.contract import Shape
from engine.models.retain import Retain


def plain_logits(network, examples, sequence):
    """One prefix, by the paper's equations."""
    tokens = torch.tensor(examples.graph.concepts.tokens)
    marks = torch.nn.functional.one_hot(tokens, len(network.identity)).sum(dim=1).float()
    marks[:, 0] = 0
    stays = (torch.tensor(examples.graph.matrix()[sequence].toarray()) @ marks @ network.identity).flip(0)
    shares = network.score(network.stay_reader(stays)[0]).softmax(dim=0)
    gates = network.gate(network.feature_reader(stays)[0]).tanh()
    return network.head((shares * gates * stays).sum(dim=0))


def test_outputs_and_gradients_match_reading_each_prefix_backwards_with_every_kind_of_concept():
    random = np.random.default_rng(0)
    coded = random.random((8, 10)) < 0.4
    coded[2] = False
    patients = diagnosis_examples(sparse.csr_array(coded), np.array([4, 1, 3]))
    concepts = replace(patients.graph.concepts, tokens=random.integers(11, size=(10, 3)), relation=np.arange(10) // 2)
    patient, last = np.nonzero(patients.sequences >= 0)
    prefixes = np.where(np.arange(4) <= last[:, None], patients.sequences[patient], -1)
    rows = replace(patients.take(patient), sequences=prefixes, graph=replace(patients.graph, concepts=concepts))

    torch.manual_seed(0)
    model = Retain(Settings.checked({}), Shape.of(rows))
    network = model.build().eval()
    torch.nn.init.normal_(network.identity)
    logits = network(model.prepare(rows))
    expected = torch.stack([plain_logits(network, rows, row[row >= 0]) for row in prefixes])
    torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)
    weights, direction = dict(network.named_parameters()), torch.randn_like(logits)
    fast, plain = (torch.autograd.grad(result, weights, direction) for result in (logits, expected))
    torch.testing.assert_close(fast, plain, atol=1e-3, rtol=1e-3)
