"""Samples a second of the default SeqGNN on one thread: `python -m benchmarks.samples DATA [--peer 'COMMAND']`.

A sample is a live discharge with its history, labelled with 30-day readmission. The peer's command is run straight
afterwards on one thread, and prints its own rates.
"""

import argparse
import os
import shlex
import time
from pathlib import Path

from benchmarks.measuring import cost
from engine.config import load_settings
from engine.jobs.devices import on_device
from engine.pipeline.prepare import prepare, scratch_events
from engine.training.members import fit_member, member_examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer")
    options, base = parser.parse_args(), {"task": "readmission", "population": "all", "device": "cpu", "epochs": 3}
    with scratch_events() as events:
        prepared = prepare(options.data, load_settings(None, **base), events)
    train, tuning = member_examples(prepared.cohorts[0], prepared.built.examples["readmission"])
    for name, seqgnn in ("warm-up", {}), ("default batches", {}), ("32 patients a batch", {"batch_size": 32}):
        settings, started = load_settings(None, **base, seqgnn=seqgnn), time.perf_counter()
        with on_device(settings) as device:
            member = fit_member("seqgnn", settings, train, tuning, 0, device)
        rate = len(train) * len(member.curve) / (time.perf_counter() - started)
        print(f"{name}: {rate:,.0f} samples/s, with batching and tuning checks", flush=True)
    if options.peer:
        os.environ["OMP_NUM_THREADS"] = "1"
        cost(shlex.split(options.peer), show=True)


if __name__ == "__main__":
    main()
