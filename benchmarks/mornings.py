"""Ten mornings a stay against one, in CPU seconds on one job: `python -m benchmarks.mornings [--patients N]`.

Every stay lasts ten days, with 12 labs each day and 5 vital signs three times a day. The one prediction is at the last
morning, so both tasks read the same records. Networks run for a fixed number of epochs.

With `--at-home` it is 30 mornings at home against one prediction at discharge. Each patient then has a daily weight.
The time of the 30 includes that of the one, since a task at home is trained with its rival at discharge.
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
DEATH = {"outcome": "death", "days": 30, "population": "all"}
TASKS_AT_HOME = {"one": DEATH | {"at": "discharge"}, "thirty": DEATH | {"at": "daily at home"}}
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


def add_days_at_home(folder: Path) -> None:
    """Move each death to the 60 days after the discharge, and weigh everyone on each of the first 30."""
    random, stays = np.random.default_rng(1), pd.read_csv(folder / "stays.csv", parse_dates=["discharge_time"])
    death = stays["discharge_time"] + pd.to_timedelta(random.integers(1, 60, len(stays)), "D")
    stays.assign(died=0, death_time=death.where(stays["died"] > 0)).to_csv(folder / "stays.csv", index=False)
    patient, day = (axis.ravel() for axis in np.meshgrid(stays.index, range(1, 31)))
    time = stays["discharge_time"].to_numpy()[patient] + day.astype("timedelta64[D]")
    weights = pd.DataFrame({"patient_id": patient, "stay_id": None, "time": time, "test": "Weight"})
    weights["value"] = (60 + patient % 40 + random.normal(size=len(patient))).round(1)
    alive = (stays["died"] == 0).to_numpy()[patient] | (time < death.to_numpy()[patient])
    weights[alive].to_csv(folder / "vitals.csv", mode="a", header=False, index=False)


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
    parser.add_argument("--members", type=int, default=10)
    parser.add_argument("--at-home", action="store_true")
    options, seconds = parser.parse_args(), {}
    tasks = TASKS_AT_HOME if options.at_home else TASKS
    settings: dict[str, Any] = {
        "define": tasks,
        "text_model": "none",
        "jobs": 1,
        "seqgnn": {"cycle_epochs": options.epochs},
    }
    with scratch() as folder:
        (data := folder / "data").mkdir()
        write_export(data, options.patients)
        if options.at_home:
            add_days_at_home(data)
        api.train(data, folder / "warm-up", task="one", members=1, epochs=1, **settings)
        for task in tasks:
            with timing() as seconds[task]:
                api.train(data, folder / task, task=task, members=options.members, epochs=options.epochs, **settings)
    table = pd.DataFrame(seconds)
    print(table.assign(ratio=table.iloc[:, 1] / table["one"]).round(2))


if __name__ == "__main__":
    main()
