"""Time and memory of each command at two sizes, ten times apart: `python -m benchmarks.scaling FOLDER`.

Training has the demo's tasks and a fixed number of epochs, so that both sizes do the same work a patient. The larger
study stays in FOLDER, for `benchmarks.dashboard`.
With `--paper`, time the default study at the paper's shape instead.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.epochs import PATIENTS
from benchmarks.measuring import HEARTGRAPH, Cost, cost
from engine import api
from engine.inference.whatif import what_if
from engine.study.reader import Study

SIZES = (5_000, 50_000)
FIXED_WORK = ["--members", "2", "--epochs", "2", "--model", "seqgnn", "--model", "prevalence"]
DEMO = Path(__file__).parents[1] / "artifacts" / "demo"


def commands(folder: Path, patients: int, shape: str, options: list[str]) -> dict[str, Cost]:
    data, study = folder / f"{shape}-{patients}-data", folder / f"{shape}-{patients}"
    if not data.exists():
        api.simulate(data, patients, shape=shape)
    arguments = {
        "train": [data, "--out", study, "--overwrite", *options],
        "predict": [study, data, "--out", folder / "risks.parquet"],
        "report": [study, "--out", folder / "report.html"],
    }
    return {name: cost([*HEARTGRAPH, name, *rest]) for name, rest in arguments.items()}


def _milliseconds(call: Callable[[], object]) -> float:
    call()
    started = time.perf_counter()
    call()
    return (time.perf_counter() - started) * 1000


def longest_history(study: Study) -> None:
    rows = study.rows("readmission")
    stays = study.stays.groupby("subject_id").cumcount().to_numpy()[rows["stay"]] + 1
    row = int(np.abs(stays - 20).argmin())
    reading, rerun = (
        _milliseconds(call)
        for call in (lambda: study.drivers("readmission", row), lambda: what_if(study, "readmission", row))
    )
    print(f"A patient's stay {stays[row]}: drivers in {reading:.0f} ms, what-if in {rerun:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--paper", action="store_true")
    options = parser.parse_args()
    if options.paper:
        for name, each in commands(options.folder, PATIENTS, "paper", []).items():
            print(f"{name:8}{each}")
        return
    tasks = [f"--task={task}" for task in Study(DEMO).tasks]
    small, large = (commands(options.folder, patients, "clinic", FIXED_WORK + tasks) for patients in SIZES)
    for name in small:
        ratios = large[name].seconds / small[name].seconds, large[name].gigabytes / small[name].gigabytes
        print(f"{name:8}{small[name]} |{large[name]} | {ratios[0]:.1f}x the time, {ratios[1]:.1f}x the memory")
    longest_history(Study(DEMO))


if __name__ == "__main__":
    main()
