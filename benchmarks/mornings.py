"""Ten mornings a stay against one, in CPU seconds on one job: `python -m benchmarks.mornings [--patients N]`.

Every stay lasts ten days, with 12 labs each day and 5 vital signs three times a day. The one prediction is at the last
morning, so both tasks read the same records. Networks run for a fixed number of epochs.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from engine import api
from engine.pipeline import results, training
from engine.scratch import scratch
from engine.study import prepared

OUTCOME = {"outcome": "death-in-hospital", "population": "all"}
TASKS = {"one": OUTCOME | {"at": "admission + 234h"}, "ten": OUTCOME | {"at": "daily"}}
STAGES = {
    "graph": (prepared, "build"),
    "training": (training, "fit_ensembles"),
    "scoring": (results.ScoredCohorts, "of"),
    "explaining": (results, "add_drivers_and_embeddings"),
    "train": (training, "train"),
}


def write_export(folder: Path, patients: int) -> None:
    random, ids = np.random.default_rng(0), np.arange(patients)
    admitted, frailty = pd.Timestamp("2024-01-01 12:00") + pd.to_timedelta(ids % 300, "D"), random.normal(size=patients)
    stays = pd.DataFrame({"patient_id": ids, "stay_id": ids, "admit_time": admitted, "age": 60 + ids % 30})
    died = (frailty + random.logistic(size=patients) > 2).astype(int)
    stays.assign(discharge_time=admitted + pd.Timedelta(days=10), died=died).to_csv(folder / "stays.csv", index=False)
    for table, tests, every in ("labs", 12, 24), ("vitals", 5, 8):
        stay, test, hour = (axis.ravel() for axis in np.meshgrid(ids, range(tests), range(1, 240, every)))
        rows = {"patient_id": stay, "stay_id": stay, "time": admitted[stay] + pd.to_timedelta(hour, "h")}
        value = (50 + 5 * frailty[stay] * (test < 3) + 10 * random.normal(size=len(stay))).round(1)
        names = np.array([f"{table} {number}" for number in range(tests)])
        pd.DataFrame(rows | {"test": names[test], "value": value}).to_csv(folder / f"{table}.csv", index=False)


@contextmanager
def timing() -> Iterator[dict[str, float]]:
    seconds: dict[str, float] = {}

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            started = time.process_time()
            result = function(*arguments, **options)
            seconds[stage] = time.process_time() - started
            return result

        return call

    with ExitStack() as patches:
        for stage, (owner, name) in STAGES.items():
            patches.enter_context(patch.object(owner, name, timed(stage, getattr(owner, name))))
        yield seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=5000)
    parser.add_argument("--epochs", type=int, default=10)
    options, found = parser.parse_args(), {}
    settings: dict[str, Any] = {
        "define": TASKS,
        "text_model": "none",
        "jobs": 1,
        "seqgnn": {"patience": options.epochs},
    }
    with scratch() as folder:
        (data := folder / "data").mkdir()
        write_export(data, options.patients)
        api.train(data, folder / "warm-up", task="one", members=1, epochs=1, **settings)
        for task in TASKS:
            with timing() as found[task]:
                api.train(data, folder / task, task=task, epochs=options.epochs, **settings)
    table = pd.DataFrame(found)
    print(table.assign(ratio=table["ten"] / table["one"]).round(2))


if __name__ == "__main__":
    main()
