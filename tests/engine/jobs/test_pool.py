import os
import time
from contextlib import nullcontext

import pytest
import torch

from engine.config import load_settings
from engine.errors import TrainingError
from engine.jobs.devices import choose_hardware, on_device
from engine.jobs.pool import run_jobs, workers
from engine.training.cuda_graphs import CaptureError, run_fitting_jobs
from tests.engine.pretending import pretend_hardware


def test_small_work_stays_in_this_process_and_only_large_work_takes_the_gpu(monkeypatch):
    pretend_hardware(monkeypatch, 16, 24)
    chosen = [choose_hardware(load_settings(), passes) for passes in (10**4, 10**6, 10**8)]
    assert [(settings.device, settings.jobs) for settings in chosen] == [("cpu", 1), ("cpu", None), ("auto", None)]
    asked = load_settings(device="cuda", jobs=3)
    assert choose_hardware(asked, 1) == asked
    assert [workers(load_settings(), gpu_jobs) for gpu_jobs in (0, 3, 576)] == [16, 16, 4]


def test_jobs_take_the_gpus_in_turn_and_sum_in_a_fixed_order_only_there(monkeypatch):
    pretend_hardware(monkeypatch, 4, 80, 80)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    jobs = dict.fromkeys("abcd", lambda device: (device, torch.are_deterministic_algorithms_enabled()))
    results = dict(run_jobs(jobs, load_settings(jobs=1), "Jobs", cpu_only={"b"}))
    assert results == {"a": ("cuda:0", True), "b": ("cpu", False), "c": ("cuda:1", True), "d": ("cuda:0", True)}


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError(), RuntimeError("CUDA error: out of memory"), RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")],
)
def test_running_out_of_gpu_memory_gets_the_fix(error):
    with pytest.raises(TrainingError, match="--jobs 1"), on_device(load_settings()):
        raise error


def test_with_one_job_at_a_time_a_failed_capture_is_retried_in_a_fresh_process(monkeypatch, tmp_path, capsys):
    """Then the next run captures again, and its killed worker is not taken for a failed capture."""
    pretend_hardware(monkeypatch, 2, 80)
    settings = load_settings(jobs=1)

    def succeeds(device, capture):
        (tmp_path / "running").touch(exist_ok=False)
        time.sleep(0.1)
        (tmp_path / "running").unlink()
        return capture, os.getpid()

    def fails_to_capture(device, capture):
        if capture:
            (tmp_path / "failed").write_text(str(os.getpid()))
            raise CaptureError("Planted.")
        return succeeds(device, capture)

    jobs = {"a": succeeds, "b": fails_to_capture, "c": succeeds, "d": succeeds}
    results = dict(run_fitting_jobs(jobs, settings, "Jobs"))
    assert [results[key][0] for key in jobs] == [True, False, False, False]
    damaged = {int((tmp_path / "failed").read_text()), results["a"][1]}
    assert os.getpid() not in damaged and not {results[key][1] for key in "bcd"} & {*damaged, os.getpid()}
    assert capsys.readouterr().err.count("CUDA graphs failed") == 1

    with pytest.raises(TrainingError, match="worker process was killed"):
        list(run_fitting_jobs({"a": lambda device, capture: capture and os._exit(1)}, settings, "Jobs"))
    assert "CUDA graphs failed" not in capsys.readouterr().err
