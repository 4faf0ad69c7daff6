"""A training epoch of SeqGNN against the same network in stock PyG: `python -m benchmarks.epochs [STUDY]`.

It runs on the graph of a study (`--device cuda` for a GPU), or on simulated patients of the paper's shape. The stock
forms are slow, so `--batches` of 256 patients are timed in each, in full precision, and scaled to all the patients.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from benchmarks.stock import StockSeqGNN, padded, per_stay, shared
from engine import api
from engine.config import PRESETS, load_settings
from engine.graph.build import assemble, plan_snapshots
from engine.graph.edges import read_edges
from engine.graph.phkg import Examples
from engine.jobs.devices import on_device
from engine.models.contract import Shape
from engine.models.neural import LabelledBatch
from engine.models.seqgnn import SeqGNN
from engine.study.reader import Study
from engine.training.cuda_graphs import new_stream
from engine.training.loop import Trainer, run_epoch

PATIENTS, BATCH = 10_154, 256
NETWORKS: dict[str, dict[str, Any]] = {
    **{f"{name} preset": preset for name, preset in PRESETS.items()},
    **{f"readmission, {encoder}": PRESETS["readmission"] | {"encoder": encoder} for encoder in ("gcn", "gat", "rgcn")},
}


def every_stay(study: Study) -> Examples:
    """A row at the end of each stay, labelled with whether it ended in death."""
    timeline, task = study.timeline, next(iter(study.tasks.values())).task
    snapshots = plan_snapshots(timeline, task, np.arange(len(timeline)), timeline.discharged, study.settings.max_visits)
    edges = read_edges(study.records, snapshots.stay, snapshots.cut, study.scope(task.name))
    graph, _ = assemble(timeline, study.codes, snapshots.stay, edges, study.vocabulary, study.text)
    labels, outputs = sparse.csr_array(timeline.died[:, None]), sparse.csr_array((len(graph.concepts), 1))
    return Examples(graph, snapshots.sequences, timeline.patient, labels, np.ones(len(timeline)), outputs)


def _stock_step(network: nn.Module, optimiser: torch.optim.Adam, labelled: LabelledBatch, *inputs: object) -> None:
    optimiser.zero_grad()
    labelled.loss(network(*inputs)).backward()
    optimiser.step()


def _seconds(step: Callable[[], object], device: str) -> float:
    wait = torch.get_device_module(torch.device(device)).synchronize
    wait()
    started = time.perf_counter()
    step()
    wait()
    return time.perf_counter() - started


def _new_model(examples: Examples, seqgnn: dict[str, Any], device: str) -> SeqGNN:
    model = SeqGNN(load_settings(seqgnn=seqgnn, precision="full"), Shape.of(examples), device)
    model.structure = model.learn_structure(examples)
    model.network = model.build().to(device)
    return model


def _parts(examples: Examples, batches: int) -> list[Examples]:
    return [examples.take(np.flatnonzero(examples.patients // BATCH == number)) for number in range(batches)]


def our_step(examples: Examples, seqgnn: dict[str, Any], device: str, batches: int, members: int = 1) -> float:
    """The seconds of a step, for each of some members side by side, as `train` runs it: on a GPU, replayed and
    summing in a fixed order. The first two epochs, which warm up and capture, are not counted."""
    settings, trainers = load_settings(device=device, threads=torch.get_num_threads()), []
    with on_device(settings) as device, ExitStack() as opened:
        for number in range(members):
            opened.callback((stream := new_stream(device, number, capture=True)).close)
            with stream.active():
                model = _new_model(examples, seqgnn, device)
                labelled = [model.labelled_batches(part, BATCH)[0] for part in _parts(examples, batches)]
                trainers.append(Trainer(model, labelled, stream))
        epochs = [_seconds(partial(run_epoch, trainers), device) for _ in range(3 if device == "cpu" else 7)]
    return float(np.median(epochs[2:])) / batches / members


def stock_steps(examples: Examples, seqgnn: dict[str, Any], device: str, batches: int) -> np.ndarray:
    """The median seconds of a step, per stay and shared, once both are seen to give our logits."""
    model, parts = _new_model(examples, seqgnn, device), _parts(examples, batches)
    stock = StockSeqGNN(model.network.eval()).to(device).eval()
    with torch.no_grad():
        logits: Tensor = model.network(model.prepare(parts[0]))
        for form in per_stay, shared:
            torch.testing.assert_close(
                stock(form(model, parts[0]), padded(parts[0], 16, device)), logits, atol=2e-3, rtol=1e-3
            )

    optimiser, times = torch.optim.Adam(stock.train().parameters(), fused=True), list[list[float]]()
    for part in parts:
        step = partial(_stock_step, stock, optimiser, model.labelled_batches(part, BATCH)[0])
        steps = [partial(step, form(model, part), padded(part, 16, device)) for form in (per_stay, shared)]
        for first in steps if not times else ():  # the first pass allocates
            first()
        times.append([_seconds(step, device) for step in steps])
    seconds: np.ndarray = np.median(times, axis=0)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batches", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not options.study:
            api.simulate(Path(folder, "data"), PATIENTS, shape="paper")
            options.study = api.train(Path(folder, "data"), Path(folder, "study"), model="prevalence").folder
        examples = every_stay(Study(options.study))
    graph, steps = examples.graph, (examples.patients.max() + 1) / BATCH
    print(f"{len(graph):,} stays, {len(graph.concepts):,} concepts, {len(graph.concept) / len(graph):.0f} a stay.")
    print(f"Seconds an epoch on {options.device}, {torch.get_num_threads()} threads: ours, per stay, shared.")
    for name, seqgnn in NETWORKS.items():
        arguments = examples, seqgnn, options.device, options.batches
        ours, stock = our_step(*arguments) * steps, stock_steps(*arguments) * steps
        print(f"{name:20}{ours:8.2f}", *(f"{other:8.2f} ({other / ours:4.1f}x)" for other in stock), flush=True)


if __name__ == "__main__":
    main()
