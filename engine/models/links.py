"""The sparse product that carries messages from concepts to stays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


def tensor(array: np.ndarray, device: str, dtype: torch.dtype = torch.int64) -> Tensor:
    return torch.tensor(array, dtype=dtype, device=device)


@dataclass(frozen=True)
class Links:
    """Edges from concepts to snapshots, snapshot after snapshot."""

    source: Tensor
    """[edges]: the concept."""
    offsets: Tensor
    """[snapshots + 1]."""
    sources: int

    @classmethod
    def of(cls, source: np.ndarray, offsets: np.ndarray, sources: int, device: str) -> Self:
        return cls(tensor(source, device, torch.int32), tensor(offsets, device, torch.int32), sources)

    @cached_property
    def target(self) -> Tensor:
        """[edges]: the snapshot."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.source))

    @cached_property
    def reversed(self) -> tuple["Links", Tensor]:
        """The same edges from snapshots to concepts, and the place of each among these."""
        source, order = self.source.sort(stable=True)
        bounds = torch.arange(self.sources + 1, device=source.device, dtype=source.dtype)
        offsets = torch.searchsorted(source, bounds, out_int32=True)
        return Links(self.target[order], offsets, len(self.offsets) - 1), order.int()

    def gather(self, states: Tensor, weights: Tensor | None = None) -> Tensor:
        """[snapshots, width]: the weighted sum of each snapshot's concept `states`."""
        summed: Tensor = _Gather.apply(states.float(), None if weights is None else weights.float(), self)  # type: ignore[no-untyped-call]
        return summed

    def total(self, values: Tensor) -> Tensor:
        """[snapshots, …]: the sum of `values` over each snapshot's edges."""
        return torch.segment_reduce(values, "sum", offsets=self.offsets, unsafe=True)


def _bag(states: Tensor, weights: Tensor | None, links: Links) -> Tensor:
    return embedding_bag(
        links.source,
        states.contiguous(),
        links.offsets,
        mode="sum",
        per_sample_weights=weights,
        include_last_offset=True,
    )


class _Gather(torch.autograd.Function):
    """`embedding_bag` sorts its edges in every backward pass. A batch's edges never change, so sort them once."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weights: Tensor | None, links: Links) -> Tensor:
        ctx.links = links
        ctx.save_for_backward(states, weights)
        return _bag(states.detach(), None if weights is None else weights.detach().contiguous(), links)

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (gradient,), (states, weights) = outputs, ctx.saved_tensors
        for_states = for_weights = None
        if ctx.needs_input_grad[0]:
            reverse, order = ctx.links.reversed
            for_states = _bag(gradient, None if weights is None else weights.index_select(0, order), reverse)
        if ctx.needs_input_grad[1]:
            with torch.enable_grad():
                free = weights.detach().contiguous().requires_grad_()
                (for_weights,) = torch.autograd.grad(_bag(states.detach(), free, ctx.links), free, gradient)
        return for_states, for_weights, None
