"""A stand-in for CUDA graphs on the CPU, and as strict: it replays operations on fixed memory, and no Python."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from engine.training.cuda_graphs import MemberStream

READS = ("_local_scalar_dense", "nonzero", "masked_select", "_unique2", "unique_dim", "unique_consecutive", "bincount")
READS += ("equal", "is_nonzero", "_pack_padded_sequence")


def tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def memory(tensor):
    return tensor.untyped_storage().data_ptr()


class Tape(TorchDispatchMode):
    def __init__(self, on_host):
        super().__init__()
        self.on_host, self.calls, self.before, self.made = on_host, [], {}, set()

    def refuse_waiting(self, name, args, kwargs):
        """Whatever would make the host wait for a GPU, or copy an array to it."""
        masked = name in ("index", "index_put", "index_put_") and any(i.dtype == torch.bool for i in tensors(args[1]))
        unsized = name == "repeat_interleave" and "output_size" not in kwargs
        checked = name == "segment_reduce" and not kwargs.get("unsafe")
        read = name in READS and memory(args[0]) not in self.on_host
        if masked or unsized or checked or read or name == "lift_fresh":
            raise RuntimeError(f"{name} is not permitted when a stream is capturing")

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        self.refuse_waiting(operation.__name__.split(".")[0], args, kwargs)
        for given in tensors((args, kwargs)):
            if memory(given) not in self.made and memory(given) not in self.before:
                self.before[memory(given)] = given.untyped_storage(), given.untyped_storage().clone()
        result = operation(*args, **kwargs)
        self.made |= {memory(output) for output in tensors(result)} - self.before.keys()
        if operation.namespace == "aten" and not operation.is_view and torch.Tag.inplace_view not in operation.tags:
            self.calls.append((operation, *tree_map_only(torch.Tensor, torch.detach, (args, kwargs, result))))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, captured in self.calls:
            for place, result in zip(tensors(captured), tensors(operation(*args, **kwargs)), strict=True):
                if memory(place) != memory(result):
                    place.copy_(result)


class StandIn(MemberStream):
    """`on_host` is the memory of tensors that would stay on the host."""

    captures = True

    def __init__(self, on_host, room):
        super().__init__()
        self.on_host, self.room, self.captured = on_host, room, 0

    def capture(self, step):
        with torch.random.fork_rng([]), Tape(self.on_host) as tape:
            step()
        for storage, before in tape.before.values():  # a capture runs nothing
            storage.copy_(before)
        self.captured += 1
        return tape.replay

    def has_room(self, members):
        return members < self.room
