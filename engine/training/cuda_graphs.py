"""Let members train side by side in one process, and on a GPU from CUDA graphs.

A step is hundreds of tiny kernels, which take a GPU less time to run than Python takes to launch. So each batch's
step is captured once as a CUDA graph, and members replay theirs at the same time, each on its own stream.
"""

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial

import torch

from engine.config import Settings
from engine.jobs.pool import Key, Result, run_jobs
from engine.progress import console

_MOST_STREAMS = 16
"""Torch has only 32 streams a GPU, and hands them out in turn."""


class CaptureError(Exception):
    """A CUDA graph could not be captured, or replayed wrongly. The process's CUDA state is then undefined."""


class MemberStream:
    """A member's own random numbers, so that it does not matter who trains beside it. Its steps are eager."""

    captures = False

    def __init__(self) -> None:
        self.replays: dict[int, Callable[[], None]] = {}
        """By batch number, a function that replays that batch's step."""
        self.capture_begun = False
        self.gpus: list[int] = []
        """The GPUs whose random numbers a step draws."""
        self._cpu_random_state = torch.get_rng_state()

    @contextmanager
    def active(self) -> Iterator[None]:
        torch.set_rng_state(self._cpu_random_state)
        yield
        self._cpu_random_state = torch.get_rng_state()

    def capture(self, step: Callable[[], None]) -> Callable[[], None]:
        """Return a function that does to tensors what `step` would do. Capturing does not run the step."""
        raise NotImplementedError

    def has_room(self, members: int) -> bool:
        """Whether another member may join the `members` that are training together."""
        return False

    def close(self) -> None:
        self.replays.clear()


@cache
def _cuda_streams(device: str) -> list[torch.cuda.Stream]:
    """A GPU's streams are made once, because cuBLAS keeps a workspace for every stream that it has met."""
    torch.cuda.init()
    return [torch.cuda.Stream(device) for _ in range(_MOST_STREAMS)]


class CudaMemberStream(MemberStream):
    """A member's own CUDA stream, generator and memory pool. Its graphs can share the pool and yet be replayed in any
    order, because they never run at once and no step reads what another left there."""

    captures = True

    def __init__(self, device: str, number: int) -> None:
        super().__init__()
        self.stream, self.pool = _cuda_streams(device)[number], torch.cuda.graph_pool_handle()
        self.generator, self.gpus = torch.Generator(self.stream.device), [self.stream.device.index]

    @contextmanager
    def active(self) -> Iterator[None]:
        default = torch.cuda.default_generators[self.stream.device.index]
        outer = default.graphsafe_get_state()
        default.graphsafe_set_state(self.generator)
        try:
            with super().active(), torch.cuda.stream(self.stream):
                yield
        finally:
            default.graphsafe_set_state(outer)

    def capture(self, step: Callable[[], None]) -> Callable[[], None]:
        # `torch.cuda.graph` would wait for the whole GPU and empty its cache each time.
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(pool=self.pool)
        try:
            step()
        except BaseException:
            with suppress(RuntimeError):  # a stream that is left capturing refuses all other work
                graph.capture_end()
            raise
        graph.capture_end()
        return graph.replay

    def has_room(self, members: int) -> bool:
        """Leave a quarter of the GPU for other processes, and twice what a member has taken so far."""
        free, total = torch.cuda.mem_get_info(self.stream.device)
        per_member = torch.cuda.memory_reserved(self.stream.device) / members
        return members < _MOST_STREAMS and free > total / 4 + 2 * per_member

    def close(self) -> None:
        """Destroy the graphs now. The garbage collector might do so in the middle of another capture."""
        self.stream.synchronize()
        super().close()


def new_stream(device: str, number: int, capture: bool) -> MemberStream:
    return CudaMemberStream(device, number) if capture and device != "cpu" else MemberStream()


def run_fitting_jobs(
    jobs: Mapping[Key, Callable[..., Result]], settings: Settings, description: str, cpu_only: Container[Key] = ()
) -> Iterator[tuple[Key, Result]]:
    """`run_jobs`, for jobs that take the keyword `capture`. If a capture fails, the unfinished jobs begin again from
    their seeds, in fresh processes and with eager steps. A Dask worker cannot be replaced, so it never captures."""
    unfinished = dict(jobs)
    try:
        capturing = {key: partial(job, capture=not settings.scheduler) for key, job in jobs.items()}
        for key, result in run_jobs(capturing, settings, description, cpu_only, isolate_gpu=True):
            del unfinished[key]
            yield key, result
    except CaptureError as error:
        console.print(f"CUDA graphs failed, so training goes on with eager steps, which are slower. The cause: {error}")
        eager = {key: partial(job, capture=False) for key, job in unfinished.items()}
        yield from run_jobs(eager, settings, description, cpu_only, isolate_gpu=True)
