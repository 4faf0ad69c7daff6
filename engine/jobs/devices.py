"""Where a job runs."""

import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from joblib import cpu_count
from threadpoolctl import threadpool_limits
from torch.nn.attention import SDPBackend, sdpa_kernel

from engine.config import Settings
from engine.errors import SettingsError, TrainingError
from engine.models.lanes import RecordingError

_ONE_JOB_A_PROCESS = threading.RLock()
_BYTES_A_SEAT = 5e9


def devices(choice: str) -> list[str]:
    """The devices that the `device` setting stands for on this machine."""
    cards = [] if choice == "cpu" else [f"cuda:{card}" for card in range(torch.cuda.device_count())]
    if choice in ("auto", "cpu"):
        return cards or ["cpu"]
    if chosen := [card for card in cards if choice in ("cuda", card)]:
        return chosen
    raise SettingsError(
        f"There is no device {choice}: PyTorch sees {len(cards)} CUDA cards. "
        "Use --device auto, or install PyTorch's CUDA build."
    )


def cores(settings: Settings) -> int:
    """How many jobs this machine's cores can run at once."""
    return max(1, int(cpu_count()) // settings.threads)


def seats(settings: Settings) -> int:
    """How many processes the cards have memory for. Launching kernels is slower than running them, so one process
    does not fill a card."""
    cards = [card for card in devices(settings.device) if card != "cpu"]
    memory = [torch.cuda.get_device_properties(card).total_memory for card in cards]
    return len(cards) * max(1, int(min(memory, default=0) // _BYTES_A_SEAT))


@contextmanager
def _on_card(device: str) -> Iterator[None]:
    """Sum in a fixed order, and leave the card's memory to the next job."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    options: Any = torch.utils.deterministic  # its properties are hidden from type checkers
    mode, filling = torch.get_deterministic_debug_mode(), options.fill_uninitialized_memory
    torch.set_deterministic_debug_mode("warn")
    options.fill_uninitialized_memory = False  # a kernel more for every tensor
    try:
        # The fused attention kernels sum in any order, unless whatever cannot be repeated is made an error.
        with torch.cuda.device(device), sdpa_kernel(SDPBackend.MATH), warnings.catch_warnings():
            # A sum along the middle of an array runs in order. `Recurrent` copies its layers' weights on purpose.
            warnings.filterwarnings("ignore", "cumsum_cuda_kernel|RNN module weights are not part")
            yield
        torch.cuda.empty_cache()
    finally:
        torch.set_deterministic_debug_mode(mode)
        options.fill_uninitialized_memory = filling


@contextmanager
def on_device(settings: Settings, slot: int = 0) -> Iterator[str]:
    """Give a job its device and a fixed number of threads, so that its result does not depend on what runs beside it.

    Jobs in one process take turns, because they would share torch's random generator.
    """
    available = devices(settings.device)
    device = available[slot % len(available)]
    with _ONE_JOB_A_PROCESS, threadpool_limits(settings.threads):
        threads = torch.get_num_threads()
        torch.set_num_threads(settings.threads)
        torch.backends.cudnn.allow_tf32 = False  # or the RNNs' risks would differ from the CPU's in the third digit
        try:
            with nullcontext() if device == "cpu" else _on_card(device):
                yield device
        except RecordingError:
            raise
        except RuntimeError as error:
            # CUDA's own libraries report it in their own words.
            if not isinstance(error, torch.OutOfMemoryError) and not re.search(
                "out of memory|ALLOC_FAILED", str(error)
            ):
                raise
            raise TrainingError(
                "The GPU ran out of memory. Run again with --jobs 1 or --device cpu, which keeps the finished members, "
                "or lower batch_size."
            ) from None
        finally:
            torch.set_num_threads(threads)
