"""Run independent jobs. A job takes all it needs as arguments and returns its result, so it can run anywhere."""

from collections.abc import Callable, Container, Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from itertools import count
from typing import TypeVar

from joblib import Parallel, delayed

from engine.config import Settings
from engine.config.registry import Declaration, adopt, registered
from engine.errors import TrainingError
from engine.jobs.cluster import connected, run_on_cluster
from engine.jobs.devices import cores, devices, on_device, seats
from engine.models.lanes import RecordingError, WarmUp, warm_up
from engine.progress import console, counted

Key = TypeVar("Key")
Result = TypeVar("Result")

_INSTEAD = {WarmUp.EPOCH: "recording only after a plain epoch", WarmUp.ALL: "with plain steps, which are slower"}


def _run(
    key: Key, settings: Settings, slot: int, way: WarmUp, models: dict[str, Declaration], job: Callable[[str], Result]
) -> tuple[Key, Result]:
    """`way` and `models` are those of the process that sent the job."""
    warm_up.set(way)
    adopt(models)
    with on_device(settings, slot) as device:
        return key, job(device)


def workers(settings: Settings, card_jobs: int = 0) -> int:
    """Any worker may take a card's job, so there are no more workers than seats if there are more such jobs."""
    room = seats(settings) if card_jobs else 0
    return settings.jobs or (min(cores(settings), room) if 0 < room < card_jobs else cores(settings))


def require_workers(settings: Settings) -> None:
    """Refuse a device or a scheduler that is not there, before any records are read."""
    if settings.scheduler:
        with connected(settings.scheduler):
            return
    devices(settings.device)


def _attempt(
    jobs: Mapping[Key, Callable[[str], Result]], settings: Settings, on_cores: Container[Key]
) -> Iterator[tuple[Key, Result]]:
    cpu, slots, calls = settings.model_copy(update={"device": "cpu"}), count(), []
    for key, job in jobs.items():
        place = (cpu, 0) if key in on_cores else (settings, next(slots))
        calls.append((partial(_run, key, *place, warm_up.get(), dict(registered)), job))
    if settings.scheduler:
        yield from run_on_cluster(settings.scheduler, calls)
        return
    card_jobs = 0 if devices(settings.device) == ["cpu"] else next(slots)
    # Even a lone job on a card gets a process of its own, which can be replaced if a recording fails.
    processes = workers(settings, card_jobs) if len(jobs) > 1 or card_jobs else 1
    parallel = Parallel(processes, return_as="generator_unordered", batch_size=1, mmap_mode="c")
    try:
        yield from parallel(delayed(runner)(job) for runner, job in calls)
    except BrokenProcessPool:
        if card_jobs and warm_up.get() < WarmUp.ALL:
            raise RecordingError("A worker process ended.") from None
        raise TrainingError(
            "A worker process was killed, most likely for want of memory. Run again with fewer --jobs; "
            "finished work is kept."
        ) from None


def _results(
    jobs: Mapping[Key, Callable[[str], Result]], settings: Settings, on_cores: Container[Key]
) -> Iterator[tuple[Key, Result]]:
    """If a recording fails, unfinished jobs begin again from their seeds, in new processes and with more caution."""
    waiting = dict(jobs)
    while waiting:
        try:
            for key, result in _attempt(waiting, settings, on_cores):
                del waiting[key]
                yield key, result
        except RecordingError as error:
            warm_up.set(WarmUp(warm_up.get() + 1))
            console.print(f"Recorded steps failed on the card. Going on, {_INSTEAD[warm_up.get()]}. The cause: {error}")


def run_jobs(
    jobs: Mapping[Key, Callable[[str], Result]], settings: Settings, description: str, on_cores: Container[Key] = ()
) -> Iterator[tuple[Key, Result]]:
    """Start the jobs in order, each with a device, and yield the results as they come. Those `on_cores` get no card."""
    if jobs:
        yield from counted(_results(jobs, settings, on_cores), description, len(jobs))
