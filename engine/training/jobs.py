"""Run independent jobs. A job takes all it needs as arguments and returns its result, so it can run anywhere."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed

from engine.config import Settings
from engine.errors import TrainingError
from engine.progress import counted
from engine.training.cluster import connected, run_on_cluster
from engine.training.devices import devices, on_device

Key = TypeVar("Key")
Result = TypeVar("Result")

_JOBS_A_CARD = 4


def _run(key: Key, settings: Settings, slot: int, job: Callable[[str], Result]) -> tuple[Key, Result]:
    with on_device(settings, slot) as device:
        return key, job(device)


def _workers(settings: Settings) -> int:
    cores: int = max(1, cpu_count() // settings.threads)
    available = devices(settings.device)
    return settings.jobs or (cores if available == ["cpu"] else min(cores, _JOBS_A_CARD * len(available)))


def require_workers(settings: Settings) -> None:
    """Refuse a device or a scheduler that is not there, before any records are read."""
    if settings.scheduler:
        with connected(settings.scheduler):
            return
    devices(settings.device)


def run_jobs(
    jobs: Mapping[Key, Callable[[str], Result]], settings: Settings, description: str
) -> Iterator[tuple[Key, Result]]:
    """Call each job with a device, and yield the results as they come."""
    if not jobs:
        return
    calls = [(partial(_run, key, settings, slot), job) for slot, (key, job) in enumerate(jobs.items())]
    if settings.scheduler:
        yield from counted(run_on_cluster(settings.scheduler, calls), description, len(jobs))
        return
    workers = _workers(settings) if len(jobs) > 1 else 1
    parallel = Parallel(workers, return_as="generator_unordered", batch_size=1, mmap_mode="c")
    try:
        yield from counted(parallel(delayed(runner)(job) for runner, job in calls), description, len(jobs))
    except BrokenProcessPool:
        raise TrainingError(
            "A worker process was killed, most likely for want of memory. Run again with fewer --jobs; "
            "finished work is kept."
        ) from None
