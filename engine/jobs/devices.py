"""Which devices this machine has, which of them some work should use, and how a job is set up on one."""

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

_ONE_JOB_A_PROCESS = threading.RLock()
_GPU_BYTES_A_WORKER = 5e9
_PASSES_FOR_WORKERS = 100_000
"""Less work is done before worker processes would have imported torch."""
_PASSES_A_CORE_FOR_GPU = 200_000


def gpus(settings: Settings) -> list[str]:
    """The GPUs that the `device` setting allows on this machine. Asking for one that is absent is an error."""
    if settings.device == "cpu":
        return []
    present = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    allowed = [gpu for gpu in present if settings.device in ("auto", "cuda", gpu)]
    if not allowed and settings.device != "auto":
        raise SettingsError(
            f"There is no device {settings.device}: PyTorch sees {len(present)} GPUs. "
            "Use --device auto, or install PyTorch's CUDA build."
        )
    return allowed


def cpu_workers(settings: Settings) -> int:
    """How many jobs this machine's cores can run at once."""
    return max(1, int(cpu_count()) // settings.threads)


def gpu_workers(settings: Settings) -> int:
    """How many processes the GPUs have memory for. Launching kernels is slower than running them, so one process
    does not fill a GPU."""
    memory = [torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus(settings)]
    return len(memory) * max(1, int(min(memory, default=0) // _GPU_BYTES_A_WORKER))


def choose_hardware(settings: Settings, passes: int) -> Settings:
    """The settings for work in which members read a row `passes` times in all. Unless the user chose otherwise,
    modest work stays off the GPU, and small work in this process. No clock is read, so a machine always chooses alike.
    """
    chosen: dict[str, Any] = {}
    if settings.device == "auto" and not settings.scheduler and passes < _PASSES_A_CORE_FOR_GPU * cpu_workers(settings):
        chosen["device"] = "cpu"
    if not settings.jobs and passes < _PASSES_FOR_WORKERS:
        chosen["jobs"] = 1
    return settings.model_copy(update=chosen)


def is_out_of_gpu_memory(error: BaseException) -> bool:
    """Torch's allocator has an exception for it. CUDA, cuBLAS and cuDNN only say so in their messages."""
    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and bool(re.search("out of memory|ALLOC(ATION)?_FAILED", str(error)))
    )


@contextmanager
def _deterministic_on(gpu: str) -> Iterator[None]:
    """Sum in a fixed order, and afterwards leave the GPU's memory to the next job."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    options: Any = torch.utils.deterministic  # its properties are hidden from type checkers
    mode, filling = torch.get_deterministic_debug_mode(), options.fill_uninitialized_memory
    torch.set_deterministic_debug_mode("warn")
    options.fill_uninitialized_memory = False  # a kernel more for every tensor
    try:
        # The fused attention kernels sum in any order, unless whatever cannot be repeated is made an error.
        with torch.cuda.device(gpu), sdpa_kernel(SDPBackend.MATH), warnings.catch_warnings():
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
    available = gpus(settings) or ["cpu"]
    device = available[slot % len(available)]
    with _ONE_JOB_A_PROCESS, threadpool_limits(settings.threads):
        threads = torch.get_num_threads()
        torch.set_num_threads(settings.threads)
        torch.backends.cudnn.allow_tf32 = False  # or the RNNs' risks would differ from the CPU's in the third digit
        try:
            with nullcontext() if device == "cpu" else _deterministic_on(device):
                yield device
        except RuntimeError as error:
            if is_out_of_gpu_memory(error):
                raise TrainingError(
                    "The GPU ran out of memory. Run again with --jobs 1, which fits one member at a time, or with "
                    "--device cpu; both keep the finished work. If one member is too large, lower batch_size."
                ) from None
            if isinstance(error, torch.AcceleratorError):
                cause = str(error).partition("\n")[0]
                raise TrainingError(
                    f"The GPU failed ({cause}). Run again, or with --device cpu; both keep the finished work."
                ) from None
            raise
        finally:
            torch.set_num_threads(threads)
