"""Run independent jobs. A job takes all it needs as arguments and returns its result, so it can run anywhere."""

import warnings
from collections.abc import Callable, Container, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from itertools import count
from typing import TypeVar

from joblib import Parallel, delayed

from engine.config import Settings
from engine.config.registry import Declaration, adopt, registered
from engine.errors import TrainingError
from engine.jobs.cluster import connected, run_on_cluster
from engine.jobs.devices import cpu_workers, gpu_workers, gpus, on_device
from engine.progress import with_progress

Key = TypeVar("Key")
Result = TypeVar("Result")


def _run(
    key: Key, settings: Settings, slot: int, models: dict[str, Declaration], job: Callable[[str], Result]
) -> tuple[Key, Result]:
    """`models` are those that were registered in the process that sent the job."""
    adopt(models)
    with on_device(settings, slot) as device:
        return key, job(device)


def workers(settings: Settings, gpu_jobs: int = 0) -> int:
    """How many jobs run at once. Any worker may take a GPU job, so if there are more of those than the GPUs have
    memory for, the memory sets the number."""
    room = gpu_workers(settings) if gpu_jobs else 0
    return settings.jobs or (min(cpu_workers(settings), room) if 0 < room < gpu_jobs else cpu_workers(settings))


def require_workers(settings: Settings) -> None:
    """Refuse a device or a scheduler that is not there, before any records are read."""
    if settings.scheduler:
        with connected(settings.scheduler):
            return
    gpus(settings)


def _results(
    jobs: Mapping[Key, Callable[[str], Result]], settings: Settings, cpu_only: Container[Key], isolate_gpu: bool
) -> Iterator[tuple[Key, Result]]:
    on_cpu, slots, calls = settings.model_copy(update={"device": "cpu"}), count(), []
    for key, job in jobs.items():
        place = (on_cpu, 0) if key in cpu_only else (settings, next(slots))
        calls.append((partial(_run, key, *place, dict(registered)), job))
    if settings.scheduler:
        yield from run_on_cluster(settings.scheduler, calls)
        return
    gpu_jobs = next(slots) if gpus(settings) else 0
    processes, dispatched = workers(settings, gpu_jobs) if len(jobs) > 1 else 1, "2 * n_jobs"
    if processes == 1 and gpu_jobs and isolate_gpu:
        processes, dispatched = 2, "1"  # joblib would run a pool of one in this process
    # Joblib replaces a worker that has grown by 300 MB, between jobs and losing nothing, and warns of a leak.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given to the executor")
    parallel = Parallel(
        processes, return_as="generator_unordered", pre_dispatch=dispatched, batch_size=1, mmap_mode="c"
    )
    try:
        yield from parallel(delayed(runner)(job) for runner, job in calls)
    except BrokenProcessPool:
        remedy = "fewer --jobs, or with --device cpu" if gpu_jobs else "fewer --jobs"
        raise TrainingError(
            f"A worker process was killed, most likely for want of memory. Run again with {remedy}; "
            "finished work is kept."
        ) from None


def _threaded_results(jobs: Mapping[Key, Callable[[str], Result]], settings: Settings) -> Iterator[tuple[Key, Result]]:
    with on_device(settings) as device, ThreadPoolExecutor(workers(settings)) as threads:
        yield from zip(jobs, threads.map(lambda job: job(device), jobs.values()), strict=True)


def run_jobs(
    jobs: Mapping[Key, Callable[[str], Result]],
    settings: Settings,
    description: str,
    cpu_only: Container[Key] = (),
    isolate_gpu: bool = False,
    threaded: bool = False,
) -> Iterator[tuple[Key, Result]]:
    """Start the jobs in order, each with a device, and yield each key and result as they come.

    With `isolate_gpu`, no GPU job runs in this process, even one at a time. Joblib ends all its workers when a job
    raises, so whatever that job did to CUDA goes with them. `threaded` jobs share this process, and so torch's random
    generator: they may score, but not train.
    """
    if jobs:
        results = _threaded_results(jobs, settings) if threaded else _results(jobs, settings, cpu_only, isolate_gpu)
        yield from with_progress(results, description, len(jobs))
