"""A graph is built a part at a time, so that building it takes little more memory than the graph itself."""

import ctypes
import pickle
import sys
from collections.abc import Iterator
from typing import IO, Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

_EDGES = 1_000_000
_PARTS_BETWEEN_RELEASES = 32

Part = TypeVar("Part")


def slices(length: int) -> list[slice]:
    """Divide so many edges into parts, of which there is at least one."""
    return [slice(start, min(start + _EDGES, length)) for start in range(0, length or 1, _EDGES)]


def release_memory() -> None:
    """Give freed memory back to the system. Allocators keep it for small arrays, where large ones cannot use it."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)


class GrowingColumns:
    """Arrays that grow at their ends. Joining a list of parts would hold everything twice."""

    def __init__(self) -> None:
        self._bytes: dict[str, bytearray] = {}
        self._types: dict[str, np.dtype[Any]] = {}
        self._count = 0

    def append(self, **parts: np.ndarray) -> None:
        for name, part in parts.items():
            typed = np.ascontiguousarray(part, self._types.setdefault(name, part.dtype))
            self._bytes.setdefault(name, bytearray()).extend(typed.ravel().data)
        self._count += 1
        if self._count % _PARTS_BETWEEN_RELEASES == 0:
            release_memory()

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the columns as flat arrays. Nothing can be appended afterwards."""
        return {name: np.frombuffer(buffer, self._types[name]) for name, buffer in self._bytes.items()}


class SpilledList(Generic[Part]):
    """A list that waits in a private temporary file, to be read through once it is whole."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._start, self._count = file, file.tell(), 0

    def append(self, part: Part) -> None:
        pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)
        self._count += 1

    def __iter__(self) -> Iterator[Part]:
        self._file.seek(self._start)
        return (pickle.load(self._file) for _ in range(self._count))
