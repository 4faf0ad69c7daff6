"""A real scheduler and two worker processes, all on loopback."""

import os
import socket
import subprocess
import sys
import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Client

from engine import api
from engine.config import load_settings
from engine.errors import SettingsError
from engine.experiments.logbook import Logbook
from engine.graph.phkg import Graph
from engine.jobs import cluster as shipping
from engine.jobs.pool import run_jobs
from engine.pipeline.prepare import prepare
from tests.experimenting import NARROW, results, search

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"tcp://127.0.0.1:{free.getsockname()[1]}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    address, folder = free_address(), tmp_path_factory.mktemp("dask")
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", folder]
    commands = [["scheduler", "--port", address.rsplit(":", 1)[1]], worker, worker]
    processes = [subprocess.Popen([sys.executable, "-m", "dask", *command, *LOOPBACK]) for command in commands]
    try:
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield SimpleNamespace(address=address, client=client, workers=processes[1:])
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_study_trained_on_a_cluster_equals_the_serial_one(cluster, few, tmp_path):
    options = {"task": "readmission", "model": "seqgnn", "members": 3, "epochs": 2, "text_model": "none"}
    train = partial(api.train, few, seqgnn=NARROW, device="cpu", **options)
    serial, spread = train(tmp_path / "serial", jobs=1), train(tmp_path / "spread", scheduler=cluster.address)
    for name in serial.manifest.files:
        if "member-" not in name:  # members also hold their times; their logits and drivers are compared
            assert spread.manifest.files[name] == serial.manifest.files[name], name


def test_jobs_run_in_the_workers_and_share_one_copy_of_the_graph(cluster, few, tmp_path, monkeypatch):
    settings = load_settings(task="readmission", text_model="none", scheduler=cluster.address, device="cpu")
    examples = prepare(few, settings, tmp_path / "events.parquet").built.examples["readmission"]
    sent = []
    monkeypatch.setattr(Graph, "__getstate__", lambda graph: sent.append(1) or vars(graph), raising=False)

    def job(rows, device):
        time.sleep(0.05)
        return os.getpid(), len(rows), int(rows.graph.concept.sum())

    jobs = {size: partial(job, examples.take(np.arange(size))) for size in range(1, 13)}
    done = dict(run_jobs(jobs, settings, "Jobs"))
    assert {size: result[1:] for size, result in done.items()} == {n: (n, examples.graph.concept.sum()) for n in jobs}
    assert {result[0] for result in done.values()} <= {worker.pid for worker in cluster.workers}
    assert len(sent) == 1


def test_a_search_equals_the_serial_one_though_a_busy_worker_is_killed(cluster, few, tmp_path, monkeypatch):
    serial, add, killed = search(few, tmp_path / "serial"), Logbook.add, []

    def add_then_kill(logbook, run):
        add(logbook, run)
        if not killed and (busy := [address for address, tasks in cluster.client.processing().items() if tasks]):
            pid = cluster.client.run(os.getpid, workers=busy[:1])[busy[0]]
            killed.extend(worker for worker in cluster.workers if worker.pid == pid)
            killed[0].kill()

    monkeypatch.setattr(Logbook, "add", add_then_kill)
    spread = search(few, tmp_path / "spread", scheduler=cluster.address)
    assert killed
    assert results(spread) == results(serial)


def test_an_absent_scheduler_or_extra_gets_a_sentence(few, tmp_path, monkeypatch):
    monkeypatch.setattr(shipping, "_SECONDS_TO_CONNECT", 0.2)
    for address in free_address(), "tcp://127.0.0.1:port":
        with pytest.raises(SettingsError, match="No Dask scheduler answers"):
            search(few, tmp_path / "study", scheduler=address)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(SettingsError, match=r"heartgraph\[dask\]"):
        search(few, tmp_path / "study", scheduler=free_address())
