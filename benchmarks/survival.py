"""What censoring costs the task `survival` on SUPPORT, and its time beside a task with one horizon.

`python -m benchmarks.survival FOLDER [TRAIN OPTIONS]`, where FOLDER holds support2.csv.gz. A fifth of the patients are
tested, and keep their whole follow-up. Half of the others are censored at a random day from 3 to 300.
"""

import argparse
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.measuring import HEARTGRAPH, cost
from engine import api
from engine.evaluation.metrics import auroc

MAPPING = Path(__file__).parents[1] / "docs" / "registry-examples" / "support2.toml"
SINGLE = '[define.single]\nat = "discharge"\noutcome = "death"\ndays = 180\n'


def write_censored(patients: pd.DataFrame, folder: Path, seed: int) -> None:
    generator = np.random.default_rng(seed)
    tested, chosen = generator.random((2, len(patients))) < [[0.2], [0.5]]
    day = generator.integers(3, 301, len(patients))
    lost = ~tested & chosen & (day < patients["d.time"])
    censored = {"d.time": patients["d.time"].mask(lost, day), "death": patients["death"].mask(lost, 0)}
    (folder / "data").mkdir()
    patients.assign(**censored).to_csv(folder / "data" / "support2.csv", index=False)
    shutil.copy(MAPPING, folder / "data" / "mapping.toml")
    splits = {"subject_id": patients["sno"], "split": np.where(tested, "test", "train")}
    pd.DataFrame(splits).to_csv(folder / "split.csv", index=False)
    (folder / "single.toml").write_text(SINGLE)


def train(folder: Path, task: str, options: list[str]) -> np.ndarray:
    """Return the seconds that training took on the clock and on the CPU."""
    command = [*HEARTGRAPH, "train", folder / "data", "--out", folder / task, "--task", task, "--population", "all"]
    command += ["--split", folder / "split.csv", "--config", folder / "single.toml", *options]
    before = os.times()
    seconds, after = cost(command).seconds, os.times()
    return np.array([seconds, after.children_user + after.children_system - sum(before[2:4])])


def accuracy(folder: Path) -> pd.DataFrame:
    """Return each model's mean risk, the rate observed and the AUROC, for test patients followed to each horizon."""
    survival, single, lines = api.open_study(folder / "survival"), api.open_study(folder / "single"), []
    for study, task in [*((survival, name) for name in survival.horizons("survival").values()), (single, "single")]:
        rows = study.tested_rows(task)
        labels = study.rows(task)["label"].to_numpy()[rows]
        for model in study.task(task).models:
            risks = study.scores(task, model).risk[rows]
            name = study.task(task).task.full_name
            lines.append((name, model, len(rows), labels.mean(), risks.mean(), auroc(labels, risks)))
    return pd.DataFrame(lines, columns=["task", "model", "tested", "observed", "mean risk", "AUROC"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draw", type=int, default=0, help="The seed of the split and the censoring.")
    arguments, options = parser.parse_known_args()
    with TemporaryDirectory() as name:
        write_censored(pd.read_csv(arguments.folder / "support2.csv.gz"), folder := Path(name), arguments.draw)
        several, one = (train(folder, task, options) for task in ("survival", "single"))
        print(accuracy(folder).round(3).to_string(index=False))
    for clock, longer, shorter in zip(["Wall-clock", "CPU"], several, one, strict=True):
        print(f"{clock}: {longer:.0f} s with four horizons and {shorter:.0f} s with one, {longer / shorter:.2f} times.")


if __name__ == "__main__":
    main()
