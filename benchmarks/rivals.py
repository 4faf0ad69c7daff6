"""The search that chose the rival networks' defaults: `python -m benchmarks.rivals DATA`.

`DATA` is diabetes130. Only its training patients are read.
"""

import argparse
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.bench import Bench, benches, table
from engine.config import load_settings
from engine.config.networks import RIVAL_GRID
from engine.evaluation.metrics import auroc, log_loss
from engine.jobs.pool import run_jobs
from engine.models.contract import Shape
from engine.training.members import trainable_model

RIVALS = ("stagenet", "adacare", "dipole", "hitanet")
FOLDS = (0, 1), (2,), (3, 4, 5, 6, 7, 8, 9)
"""Of the training patients: those that a trial learns from, stops on, and is scored on."""


def trial(bench: Bench, model: str, values: dict[str, float], device: str) -> tuple[float, float]:
    train, tuning, scored = (bench.examples.take(np.flatnonzero(bench.cohort.rows["fold"].isin(f))) for f in FOLDS)
    member = trainable_model(model, load_settings({model: values}), Shape.of(train), device)
    member.fit(train, tuning, 0)
    labels, logits = scored.labels.toarray()[:, 0], member.logits(member.prepare(scored))[:, 0]
    return log_loss(labels, logits), auroc(labels, logits)


def search(bench: Bench) -> str:
    points = list(product(*RIVAL_GRID.values()))
    jobs = {
        (model, point): partial(trial, bench, model, dict(zip(RIVAL_GRID, point, strict=True)))
        for model, point in product(RIVALS, points)
    }
    scores = dict(run_jobs(jobs, bench.prepared.settings, "Trials"))
    rows = [[*map(str, point), *("{:.4f} / {:.3f}".format(*scores[m, point]) for m in RIVALS)] for point in points]
    return f"Log loss / AUROC.\n\n{table([*RIVAL_GRID, *RIVALS], rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--jobs", type=int)
    chosen = parser.parse_args()
    options = {
        "labels": chosen.data / "readmitted_30d.parquet",
        "jobs": chosen.jobs,
        "text_model": "none",
    }  # no rival reads text
    with tempfile.TemporaryDirectory() as folder:
        (bench,) = benches(chosen.data, Path(folder), **options).values()
        print(search(bench))


if __name__ == "__main__":
    main()
