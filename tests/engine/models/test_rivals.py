"""Each padded, batched network against one row at a time, by its paper's equations and torch's own layers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.nn.functional import conv1d, pad

from benchmarks.drr import diagnosis_examples
from engine.config import Settings
from engine.models import new_model
from engine.models.contract import Shape
from engine.models.rivals.adacare import DILATIONS
from engine.models.rivals.hitanet import _positions


def dipole(network, stays, gaps):
    vectors = (stays + network.bias).relu()
    states = torch.cat([network.onwards(vectors)[0], network.backwards(vectors.flip(0))[0].flip(0)], dim=1)
    now, earlier = states[-1], states[:-1]
    scores = {
        "location": lambda: network.score(earlier)[:, 0],
        "general": lambda: earlier @ network.score(now),
        "concatenation": lambda: network.score(torch.cat([now.expand_as(earlier), earlier], dim=1))[:, 0],
    }[network.attention]()
    return network.combine(torch.cat([scores.softmax(dim=0) @ earlier, now])).tanh()


def adacare(network, stays, gaps):
    trends = []
    for scale, dilation in zip(network.scales, DILATIONS, strict=True):
        filters = scale.weight.unflatten(1, (network.kernel, -1)).flip(1).transpose(1, 2)
        trends.append(conv1d(pad(stays.T, ((network.kernel - 1) * dilation, 0)), filters, scale.bias, 1, 0, dilation))
    trends = torch.cat(trends).T.relu()
    weighed = torch.cat([network.weigh_stay(stays) * stays, network.weigh_trends(trends) * trends], dim=1)
    return network.gru(weighed)[0][-1]


def stagenet(network, stays, gaps):
    levels, width = network.levels, network.head.in_features
    cell, states, changes = (
        torch.zeros(width),
        [torch.zeros(width)] * network.window,
        [torch.zeros(())] * network.window,
    )
    for stay, gap in zip(stays, gaps, strict=True):
        total = network.from_stay(torch.cat([stay, gap.log1p()[None] / 4])) + network.from_state(states[-1])
        keep = total[:levels].softmax(0).cumsum(0).repeat_interleave(width // levels)
        write = total[levels : 2 * levels].softmax(0).flip(0).cumsum(0).flip(0).repeat_interleave(width // levels)
        forget, admit, show, fresh = total[2 * levels :].chunk(4)
        both, usual = keep * write, forget.sigmoid() * cell + admit.sigmoid() * fresh.tanh()
        cell = both * usual + (keep - both) * cell + (write - both) * fresh.tanh()
        states, changes = [*states[1:], show.sigmoid() * cell.tanh()], [*changes[1:], 1 - keep.mean()]
    weighted = torch.stack(changes).cumsum(0).softmax(0)[:, None] * torch.stack(states)
    return network.theme(weighted.mean(dim=0)) * network.convolution(weighted.flip(0).flatten()) + states[-1]


def hitanet(network, stays, gaps):
    days = gaps.sum() - gaps.cumsum(0)
    states = torch.cat([network.whole[None], stays + network.time(days)])
    states = network.layers[0](states + _positions(*states.shape, states.device))
    whole, states = states[0], states[1:]
    local = network.local(states)[:, 0].softmax(0)
    overall = (network.keys(days).tanh() @ network.query(whole).relu() / 8).softmax(0)
    mix = network.fusion(whole).softmax(0)
    return (mix[0] * local + mix[1] * overall) @ states


CASES = [(dipole, {"attention": attention}) for attention in ("location", "general", "concatenation")]
CASES += [(adacare, {"kernel": 3}), (stagenet, {"window": 5}), (hitanet, {})]


@pytest.mark.parametrize(("plain", "table"), CASES)
def test_the_logits_of_many_labels_match_reading_each_row_alone(plain, table):
    random, lengths = np.random.default_rng(0), np.array([7, 1, 3, 4, 5, 2])
    rows = diagnosis_examples(sparse.csr_array(random.random((lengths.sum(), 10)) < 0.4), lengths)
    concepts = replace(rows.graph.concepts, tokens=np.arange(1, 11)[:, None] * [1, 0, 0])
    gaps = random.uniform(1, 400, lengths.sum()).astype(np.float32)
    rows = replace(rows, graph=replace(rows.graph, concepts=concepts, gap_days=gaps))

    torch.manual_seed(0)
    settings = Settings.checked({plain.__name__: table | {"width": 8}})
    model = new_model(plain.__name__, settings, replace(Shape.of(rows), outputs=5))
    network = model.build().eval()
    torch.nn.init.normal_(network.identity)
    stays = torch.tensor(rows.graph.matrix().toarray()) @ network.identity[1:]
    alone = [
        plain(network, stays[kept], torch.tensor(gaps[kept])) for kept in (row[row >= 0] for row in rows.sequences)
    ]
    torch.testing.assert_close(network(model.prepare(rows)), network.head(torch.stack(alone)), atol=1e-5, rtol=1e-4)
