"""A machine with other hardware, as far as this process can tell. Worker processes see the real one."""

from types import SimpleNamespace

import torch

from engine.jobs import devices


def pretend_hardware(monkeypatch, cores, *gpu_gigabytes):
    monkeypatch.setattr(devices, "cpu_count", lambda: cores)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpu_gigabytes))
    properties = {f"cuda:{n}": SimpleNamespace(total_memory=size * 1e9) for n, size in enumerate(gpu_gigabytes)}
    monkeypatch.setattr(torch.cuda, "get_device_properties", properties.get)
