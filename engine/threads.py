"""Work on large arrays a part at a time, on several cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

_MOST_THREADS = 4

Part = TypeVar("Part")
Result = TypeVar("Result")


def thread_count() -> int:
    return min(int(pa.cpu_count()), _MOST_THREADS)


def ahead(work: Callable[[Part], Result], parts: Iterable[Part]) -> Iterator[Result]:
    """`map`, on threads that keep only a few parts ahead of the reader."""
    count = thread_count()
    with ThreadPoolExecutor(count) as threads:
        running: deque[Future[Result]] = deque()
        for part in parts:
            running.append(threads.submit(work, part))
            if len(running) > count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
