"""Run calls on a Dask cluster. Their arguments, patient data included, travel to its scheduler and its workers."""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from engine.errors import SettingsError, TrainingError
from engine.graph.phkg import Examples, Graph
from engine.progress import console

Result = TypeVar("Result")

_SECONDS_TO_CONNECT = 10


@contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise SettingsError(
            "--scheduler needs Dask, here and on the workers: pip install 'heartgraph[dask]'."
        ) from None
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise SettingsError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and give the address that it "
            "prints, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        yield client


class _Shipper:
    """Sends each graph and array once, however many calls use it, as the result of a task of its own.

    Dask can run such a task again if the worker that held it dies. Data that was scattered would be lost.
    """

    def __init__(self, client: Any) -> None:
        self.client = client
        self.sent: dict[int, tuple[object, Any]] = {}  # the object is kept so that its id is not reused

    def submit(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(function, *arguments, pure=False, **keywords)

    def shared(self, value: Any) -> Any:
        if not isinstance(value, Examples | Graph | np.ndarray):
            return value
        if id(value) not in self.sent:
            if isinstance(value, Examples):
                rows = replace(value, graph=None)  # type: ignore[arg-type]
                future = self.submit(replace, rows, graph=self.shared(value.graph))
            else:
                future = self.submit(pickle.loads, pickle.dumps(value))
            self.sent[id(value)] = value, future
        return self.sent[id(value)][1]


def _call(runner: Callable[..., Result], job: Callable[..., Any], *arguments: Any) -> Result:
    return runner(partial(job, *arguments))


def run_on_cluster(address: str, calls: Iterable[tuple[Callable[..., Result], Callable[..., Any]]]) -> Iterator[Result]:
    """Yield `runner(job)` for each pair, as they come. A job's large arguments should be bound by `partial`."""
    with connected(address) as client:
        from distributed import KilledWorker, as_completed

        if not client.nthreads():
            console.print("The scheduler has no workers yet. Waiting for one.")
        shipper, futures = _Shipper(client), []
        for runner, job in calls:
            function, bound = (partial(job.func, **job.keywords), job.args) if isinstance(job, partial) else (job, ())
            futures.append(shipper.submit(_call, runner, function, *map(shipper.shared, bound)))
        try:
            for future in as_completed(futures, loop=client.loop):
                yield future.result()
                future.release()
        except KilledWorker:
            raise TrainingError(
                "One job ended several Dask workers in a row, most likely for want of memory. "
                "Give the workers more, and run again; finished work is kept."
            ) from None
        except ImportError:
            raise TrainingError("A Dask worker lacks HeartGraph. Install the same version on every machine.") from None
        except (CancelledError, OSError):
            raise TrainingError(f"The scheduler at {address} was lost. Run again; finished work is kept.") from None
