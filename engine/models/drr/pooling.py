"""Attention over a row's stays."""

import torch
from torch import Tensor

from engine.models.batch import Steps


def attend(scores: Tensor, values: Tensor, steps: Steps) -> Tensor:
    """[rows, width]: the softmax-weighted sum of the `values` [steps, k, width] up to each row's own step.

    `scores` is [steps, k].
    """
    later, earlier, starts = steps.pairs
    total = scores.logsumexp(dim=1).index_select(0, earlier)
    within = (scores.softmax(dim=1)[..., None] * values).sum(dim=1)
    peak = torch.segment_reduce(total.detach(), "max", offsets=starts, unsafe=True)
    shares = (total - peak.index_select(0, later)).exp()[:, None]
    summed = torch.zeros_like(within).index_add(0, later, shares * within.index_select(0, earlier))
    return (summed / torch.segment_reduce(shares, "sum", offsets=starts, unsafe=True)).index_select(0, steps.readout)
