"""Run independent jobs. A job takes all it needs as arguments and returns its result, so it can run anywhere."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed

from engine.config import Settings
from engine.errors import TrainingError
from engine.progress import counted
from engine.training.devices import devices, on_device

Key = TypeVar("Key")
Result = TypeVar("Result")

_JOBS_A_CARD = 4


def _run(key: Key, job: Callable[[str], Result], settings: Settings, slot: int) -> tuple[Key, Result]:
    with on_device(settings, slot) as device:
        return key, job(device)


def _workers(settings: Settings) -> int:
    cores: int = max(1, cpu_count() // settings.threads)
    available = devices(settings.device)
    return settings.jobs or (cores if available == ["cpu"] else min(cores, _JOBS_A_CARD * len(available)))


def run_jobs(
    jobs: Mapping[Key, Callable[[str], Result]], settings: Settings, description: str
) -> Iterator[tuple[Key, Result]]:
    """Call each job with a device, and yield the results as they come."""
    if not jobs:
        return
    calls = (delayed(_run)(key, job, settings, slot) for slot, (key, job) in enumerate(jobs.items()))
    workers = _workers(settings) if len(jobs) > 1 else 1
    parallel = Parallel(workers, return_as="generator_unordered", batch_size=1, mmap_mode="c")
    try:
        yield from counted(parallel(calls), description, len(jobs))
    except BrokenProcessPool:
        raise TrainingError(
            "A worker process was killed, most likely for want of memory. Run again with fewer --jobs; "
            "finished work is kept."
        ) from None
