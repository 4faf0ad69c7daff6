"""Where a job runs."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from engine.config import Settings
from engine.errors import SettingsError, TrainingError

_ONE_JOB_A_PROCESS = threading.RLock()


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


@contextmanager
def on_device(settings: Settings, slot: int = 0) -> Iterator[str]:
    """Give a job its device and a fixed number of threads, so that its result does not depend on what runs beside it.

    Jobs in one process take turns, because they would share torch's random generator.
    """
    available = devices(settings.device)
    with _ONE_JOB_A_PROCESS, threadpool_limits(settings.threads):
        threads = torch.get_num_threads()
        torch.set_num_threads(settings.threads)
        torch.backends.cudnn.allow_tf32 = False  # or the RNNs' risks would differ from the CPU's in the third digit
        try:
            yield available[slot % len(available)]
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
