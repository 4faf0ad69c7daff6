"""Measure accuracy, and rewrite its tables in docs/: `python -m benchmarks.results DATA [TABLE ...]`."""

import argparse
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import small_cohorts
from benchmarks.bench import Bench, benches, shown, table
from benchmarks.diagnoses import by_density, by_frequency, parts
from engine import api
from engine.evaluation.sample import mean_estimate
from engine.inference.scoring import Assessment
from engine.simulator import read_true_risks

PAGES = [Path(__file__).parents[1] / "docs" / "reference" / name for name in ("results.md", "validation.md")]
SIMULATED_PATIENTS, FEW = 3000, 3
BINARY, AUROC = {"auroc": "AUROC", "auprc": "AUPRC", "slope": "Calibration slope"}, {"auroc": "AUROC"}
RECALLS = {"recall_10": "Recall at 10", "new_only_recall_10": "Recall at 10 of new codes"}
F1 = {"weighted_f1": "w-F1", "weighted_f1_oracle_count": "w-F1 (oracle count)"}
NEXT_CODES: dict[str, dict[str, Any]] = {
    "code-blend": {}, "low-rank": {}, "drr": {"members": FEW}, "chet": {"members": FEW}, "repeat": {}, "prevalence": {}
}  # fmt: skip


def models_table(bench: Bench, runs: dict[str, Assessment], columns: dict[str, str], paired: dict[str, str]) -> str:
    """Each run's own figures, and its paired differences from the first run."""
    comparison, first = bench.compare(runs), next(iter(runs))
    rows = [
        [
            name,
            *(shown(run.summary[metric]) for metric in columns),
            *(shown(comparison.scores(name, first)[metric], "+.4f") * (name != first) for metric in paired),
        ]
        for name, run in runs.items()
    ]
    size = f"{len(bench.test):,} test rows of {len(np.unique(bench.patients)):,} patients"
    if bench.cohort.task.binary:
        size += f", {bench.cohort.labels[bench.test].mean():.1%} positive"
    header = ["Model", *columns.values(), *(f"{title} minus {first}'s" for title in paired.values())]
    return f"{size}.\n\n{table(header, rows)}"


def _runs(bench: Bench, *models: str) -> dict[str, Assessment]:
    main = {model: bench.run(model) for model in ("blend", "seqgnn", "lightgbm", "logistic")}
    return main | {model: bench.run(model, members=FEW) for model in models}


@dataclass(frozen=True)
class Tables:
    data: Path
    folder: Path
    jobs: int | None

    def _intensive_care(self, **options: Any) -> Bench:
        data = self.data / "physionet2012"
        (bench,) = benches(
            data, self.folder, labels=data / "death_after_48h.parquet", jobs=self.jobs, **options
        ).values()
        return bench

    @cached_property
    def _courses(self) -> Bench:
        return self._intensive_care()

    @cached_property
    def _diabetes(self) -> dict[str, Bench]:
        data, tasks = self.data / "diabetes130", ["next-heart-failure", "next-diagnoses"]
        return benches(data, self.folder, tasks=tasks, labels=data / "readmitted_30d.parquet", jobs=self.jobs)

    def death(self) -> str:
        bench, latest = self._courses, self._intensive_care(measurements="latest-labs", terminology="source")
        runs = _runs(bench, "retain")
        runs |= {f"{model}, latest results only": latest.run(model) for model in ("blend", "seqgnn", "lightgbm")}
        return models_table(bench, runs, BINARY, AUROC)

    def readmitted(self) -> str:
        bench = self._diabetes["readmitted_30d"]
        return models_table(bench, _runs(bench, "retain") | {"lace": bench.run("lace")}, BINARY, AUROC)

    def failure(self) -> str:
        bench = self._diabetes["next-heart-failure"]
        runs = _runs(bench, "retain", "drr", "chet") | {"repeat": bench.run("repeat")}
        return models_table(bench, runs, BINARY, AUROC)

    def inputs(self) -> str:
        bench = self._diabetes["next-heart-failure"]
        coded = bench.only("diagnosis")
        runs = {"drr": bench.run("drr", members=FEW), "logistic, diagnoses only": coded.run("logistic")}
        return models_table(bench, runs | {"logistic": bench.run("logistic")}, AUROC, AUROC)

    @cached_property
    def _next_codes(self) -> dict[str, Assessment]:
        return {model: self._diabetes["next-diagnoses"].run(model, **own) for model, own in NEXT_CODES.items()}

    def diagnoses(self) -> str:
        return models_table(
            self._diabetes["next-diagnoses"], self._next_codes, RECALLS | F1, {"recall_10": "Recall at 10"}
        )

    def frequency(self) -> str:
        bench, flags = self._diabetes["next-diagnoses"], {}
        for model in "code-blend", "low-rank", "drr", "repeat":
            run, running = self._next_codes[model], bench.ensemble(model, **NEXT_CODES[model]).on("cpu")
            logits = running.logits(bench.examples.take(bench.test)).mean(axis=1)
            flags[model] = run.calibrators[0].risks(logits) >= (run.threshold or 0)
        return by_frequency(bench, flags)

    def drr(self) -> str:
        return parts(self.data / "diabetes130", self.folder, self.jobs)

    def density(self) -> str:
        return by_density(self.folder, self.jobs)

    def registry(self) -> str:
        return small_cohorts.registry(self.data / "support2", self.folder / "registry", self.jobs)

    def hospitals(self) -> str:
        return small_cohorts.hospitals(self.data / "eicu-demo", self.folder / "hospitals", self.jobs)

    def withheld(self) -> str:
        return small_cohorts.withheld(self._courses)

    def simulated(self) -> str:
        data, distances = self.folder / "simulated", {}
        api.simulate(data, SIMULATED_PATIENTS, seed=7)
        known = read_true_risks(data)
        assert known is not None
        for task, bench in benches(data, self.folder, jobs=self.jobs).items():
            ids = bench.prepared.timeline.records.stays["hadm_id"].iloc[bench.cohort.rows["stay"].iloc[bench.test]]
            truth = known[known["task"] == task].set_index("hadm_id")["true_risk"].loc[ids.astype(int)].to_numpy()
            errors = {
                model: np.abs(bench.risks(bench.run(model, members=FEW)) - truth) for model in bench.cohort.task.models
            }
            distances[task] = {model: shown(mean_estimate(error, bench.patients)) for model, error in errors.items()}
        frame = pd.DataFrame(distances).fillna("").reset_index(names="Model")
        return table(list(frame.columns), frame.to_numpy().tolist())


def main() -> None:
    names = {name: page for page in PAGES for name in re.findall(r"<!-- (\w+) -->", page.read_text("utf-8"))}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets, with their labels")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--jobs", type=int)
    chosen = parser.parse_args()
    if unknown := set(chosen.tables) - set(names):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as folder:
        tables = Tables(chosen.data, Path(folder), chosen.jobs)
        for name in chosen.tables or names:
            measure: Callable[[], str] = getattr(tables, name)
            measured, page = measure(), names[name]
            before, start, rest = page.read_text("utf-8").partition(f"<!-- {name} -->")
            page.write_text(f"{before}{start}\n\n{measured}\n\n{rest[rest.index('<!-- /') :]}", "utf-8")


if __name__ == "__main__":
    main()
