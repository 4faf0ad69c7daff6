"""What censoring costs on SUPPORT, and the time of four horizons beside that of one:
`python -m benchmarks.survival FILE [TRAIN OPTIONS]`.

`FILE` is the published support2.csv. It may be gzipped. A fifth of the patients are tested, and keep their whole
follow-up. Half of the others are censored at a random day from 3 to 300. One fifth's AUROC is off by about 0.01, so
`survival` is then tested on each of the other fifths.
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.bench import table
from benchmarks.measuring import HEARTGRAPH, cost
from benchmarks.physicians import MAPPING
from engine import api
from engine.evaluation.metrics import auroc

HEADINGS = ["Task", "File", "Days", "Tested", "Died", "Mean risk", "AUROC"]
SINGLE = '[define.single]\nat = "discharge"\noutcome = "death"\ndays = 180\n'
STUDIES = [("survival", "censored"), ("single", "censored"), ("single", "published")]
"""Each one's task and file. A yes-or-no task drops the censored, so only the last has as many patients as the first."""


def write_inputs(patients: pd.DataFrame, folder: Path, fifth: int) -> None:
    generator = np.random.default_rng(0)
    place, chance = generator.random((2, len(patients)))
    tested, chosen = np.floor(5 * place) == fifth, chance < 0.5
    day = generator.integers(3, 301, len(patients))
    lost = ~tested & chosen & (day < patients["d.time"])
    censored = {"d.time": patients["d.time"].mask(lost, day), "death": patients["death"].mask(lost, 0)}
    patients.assign(**censored).to_csv(folder / "censored.csv", index=False)
    patients.to_csv(folder / "published.csv", index=False)
    splits = {"subject_id": patients["sno"], "split": np.where(tested, "test", "train")}
    pd.DataFrame(splits).to_csv(folder / "split.csv", index=False)
    (folder / "single.toml").write_text(SINGLE)


def train(folder: Path, task: str, file: str, options: list[str]) -> float:
    """Train the study `TASK-FILE`, and return the CPU seconds that it took."""
    command = [
        *HEARTGRAPH,
        "train",
        folder / f"{file}.csv",
        "--mapping",
        MAPPING,
        "--task",
        task,
        "--population",
        "all",
    ]
    command += ["--split", folder / "split.csv", "--config", folder / "single.toml"]
    before = os.times()
    cost([*command, "--out", folder / f"{task}-{file}", "--overwrite", *options])
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def accuracy(folder: Path, task: str, file: str) -> list[list[str]]:
    """Return a line for each horizon, on the test patients who were followed so long."""
    study, lines = api.open_study(folder / f"{task}-{file}"), []
    for name in study.up_to(task):
        entry, rows = study.task(name), study.tested_rows(name)
        labels = study.rows(name)["label"].to_numpy()[rows]
        risks = {model: study.scores(name, model).risk[rows] for model in entry.models}
        figures = [labels.mean(), risks[entry.lead].mean()]
        aurocs = ", ".join(f"{model} {auroc(labels, risk):.4f}" for model, risk in risks.items())
        lines.append([task, file, str(entry.task.days), f"{len(rows):,}", *(f"{x:.3f}" for x in figures), aurocs])
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    arguments, options = parser.parse_known_args()
    with TemporaryDirectory() as name:
        write_inputs(patients := pd.read_csv(arguments.file), folder := Path(name), 0)
        train(folder, *STUDIES[-1], ["--model", "seqgnn", "--members", "1", "--epochs", "1"])  # caches the text vectors
        seconds = [train(folder, *study, options) for study in STUDIES]
        lines = [line for study in STUDIES for line in accuracy(folder, *study)]
        print(table(HEADINGS, lines))
        for fifth in range(1, 5):
            write_inputs(patients, folder, fifth)
            train(folder, *STUDIES[0], options)
            print(f"\nFifth {fifth + 1}\n\n{table(HEADINGS, accuracy(folder, *STUDIES[0]))}\n")
    for (task, file), taken in zip(STUDIES, seconds, strict=True):
        print(f"{task}, {file}: {taken:.0f} CPU seconds. Four horizons take {seconds[0] / taken:.2f} times that.")


if __name__ == "__main__":
    main()
