"""Time whole commands, and print comparisons."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

HEARTGRAPH = [sys.executable, "-m", "engine"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    """The most that the command and its workers held at once, as summed resident memory."""
    cores: float
    """How many of the machine's cores were busy, on average."""
    cpu_seconds: float
    """Of the command and its workers. Other work on the machine changes it far less than `seconds`."""

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s {self.gigabytes:5.2f} GB {self.cores:4.1f} cores"


def _children_cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def cost(command: Sequence[object], show: bool = False) -> Cost:
    psutil.cpu_percent()
    started, cpu_before, peak = time.perf_counter(), _children_cpu_seconds(), 0
    process = psutil.Popen([str(part) for part in command], stdout=None if show else subprocess.DEVNULL)
    while True:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.2):
                raise SystemExit(f"This failed: {command}")
            busy = psutil.cpu_percent() / 100 * (psutil.cpu_count() or 1)
            return Cost(time.perf_counter() - started, peak / 1e9, busy, _children_cpu_seconds() - cpu_before)
