"""Measure accuracy and write docs/results.md: `python -m benchmarks.results DIABETES130`.

Ensembles are fitted, calibrated and scored by the same code as `heartgraph train`, which would also explain every
row and write a study.
"""

import argparse
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import pandas as pd

from engine import api
from engine.cohort.rows import Cohort
from engine.config import load_settings
from engine.evaluation.comparison import Comparison
from engine.evaluation.estimate import Estimate
from engine.evaluation.ranking import mean_estimate
from engine.evaluation.scores import Scores
from engine.evaluation.uncertainty import band_coverage
from engine.inference.ensemble import Ensemble, Fitted
from engine.inference.scoring import Assessment, score
from engine.models import model_class
from engine.models.contract import Shape
from engine.pipeline.prepare import Prepared, prepare
from engine.simulator import read_true_risks
from engine.study.results import Rankings
from engine.training.jobs import run_jobs
from engine.training.member import fit_members, learning_turns, task_settings

PAGE, TEMPLATE = Path(__file__).parents[1] / "docs" / "results.md", Path(__file__).with_name("results_page.md")
SIMULATED_PATIENTS, FEW = 6000, 3
RECALLS = ["recall_10", "recall_10_new", "new_only_recall_10", "recall_20"]
SEQGNN_ABLATIONS: dict[str, dict[str, Any]] = {
    "no interactions": {"interactions": False},
    "no changes": {"changes": False},
    "no value slopes": {"value_slopes": False},
    "no return loss": {"return_loss": 0},
    "no shrinkage": {"shrinkage": 0},
    "no concept dropout": {"concept_dropout": 0},
    "no code groups": {"code_groups": False},
    "no weight averaging": {"averaging": 0},
    "no direct path": {"direct_path": False},
}
DRR_ABLATIONS: dict[str, dict[str, Any]] = {
    "no masking": {"mask_rate": 0},
    "no fusion": {"fusion": False},
    "neither": {"mask_rate": 0, "fusion": False},
    "the paper's masking rate, 0.6": {"mask_rate": 0.6},
    "no direct path or code sums": {"direct_path": False, "code_sums": False},
}


@dataclass(frozen=True)
class Bench:
    prepared: Prepared
    cohort: Cohort

    @property
    def test(self) -> np.ndarray:
        return self.cohort.rows_in("test")

    @property
    def patients(self) -> np.ndarray:
        patients: np.ndarray = self.prepared.built.examples[self.cohort.task.name].patients[self.test]
        return patients

    def run(self, model: str, **options: Any) -> Assessment:
        settings, examples = load_settings(**options), self.prepared.built.examples[self.cohort.task.name]
        settings = task_settings(settings, self.cohort.task, model)
        learning, turns = learning_turns(self.cohort, examples, settings)
        groups = [[turn] for turn in turns] if model_class(model).ensemble else [turns]
        jobs = {n: partial(fit_members, model, settings, learning, group) for n, group in enumerate(groups)}
        members = dict(run_jobs(jobs, settings, f"{self.cohort.task.name} {model}"))
        states = [member.state for number in jobs for member in members[number]]
        ensemble = Ensemble(Shape.of(examples), [Fitted(model, settings, states)])
        return score(ensemble, self.cohort, examples, None, "cpu")

    def scores(self, scored: Assessment) -> Scores:
        return scored.scores().take(self.test)

    def compare(self, runs: dict[str, Assessment]) -> Comparison:
        recalls = {name: run.found.recalls for name, run in runs.items() if isinstance(run.found, Rankings)}
        if recalls:
            return Comparison.of_means(recalls, self.patients, RECALLS)
        risks = {name: self.scores(run).risk[:, None] for name, run in runs.items()}
        return Comparison.of_risks(self.cohort.labels[self.test].toarray() > 0, risks, self.patients)


def benches(data: Path, folder: Path, **options: Any) -> dict[str, Bench]:
    prepared = prepare(data, load_settings(**options), folder / "events.parquet")
    return {cohort.task.name: Bench(prepared, cohort) for cohort in prepared.cohorts}


def shown(estimate: Estimate, form: str = ".3f") -> str:
    if estimate.value is None or estimate.low is None:
        return "" if estimate.value is None else f"{estimate.value:{form}}"
    return f"{estimate.value:{form}} ({estimate.low:{form}} to {estimate.high:{form}})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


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
    return f"{size}.\n\n" + table(
        ["Model", *columns.values(), *(f"{title} minus {first}'s" for title in paired.values())], rows
    )


def real_patients(data: Path, folder: Path) -> dict[str, str]:
    tasks = benches(
        data, folder, tasks=["next-heart-failure", "next-diagnoses"], labels=data / "readmitted_30d.parquet"
    )
    readmitted, failure, diagnoses = (
        tasks[name] for name in ("readmitted_30d", "next-heart-failure", "next-diagnoses")
    )

    def runs(bench: Bench, *models: str) -> dict[str, Assessment]:
        return {model: bench.run(model, members=FEW if model == "retain" else None) for model in models}

    def variants(bench: Bench, model: str, changes: dict[str, dict[str, Any]], members: int) -> dict[str, Assessment]:
        every: dict[str, dict[str, Any]] = {"default": {}, **changes}
        return {name: bench.run(model, members=members, **{model: change}) for name, change in every.items()}

    binary, auroc = {"auroc": "AUROC", "auprc": "AUPRC", "slope": "Calibration slope"}, {"auroc": "AUROC"}
    recalls = {"recall_10": "Recall at 10", "new_only_recall_10": "Recall at 10 of new codes"}
    f1 = {"weighted_f1": "w-F1", "weighted_f1_oracle_count": "w-F1 (oracle count)"}
    simple: list[str] = ["retain", "lightgbm", "logistic"]
    returns = runs(readmitted, "seqgnn", *simple, "lace", "prevalence")
    returns["seqgnn, bootstrap"] = readmitted.run("seqgnn", bootstrap=True)
    return {
        "readmitted": models_table(readmitted, returns, binary, auroc),
        "failure": models_table(failure, runs(failure, "seqgnn", "drr", "chet", *simple, "repeat"), binary, auroc),
        "diagnoses": models_table(
            diagnoses, runs(diagnoses, "drr", "chet", "repeat", "prevalence"), recalls | f1, recalls
        ),
        "seqgnn_ablations": models_table(
            readmitted, variants(readmitted, "seqgnn", SEQGNN_ABLATIONS, 2), auroc, auroc | {"log_loss": "Log loss"}
        ),
        "drr_ablations": models_table(diagnoses, variants(diagnoses, "drr", DRR_ABLATIONS, 2), recalls, recalls),
    }


def simulated_patients(folder: Path) -> dict[str, str]:
    api.simulate(folder / "simulated", SIMULATED_PATIENTS, seed=7)
    known, distances, bands = read_true_risks(folder / "simulated"), {}, []
    assert known is not None
    for task, bench in benches(folder / "simulated", folder).items():
        ids = bench.prepared.timeline.records.stays["hadm_id"].iloc[bench.cohort.rows["stay"].iloc[bench.test]]
        truth = known[known["task"] == task].set_index("hadm_id")["true_risk"].loc[ids.astype(int)].to_numpy()
        models = bench.cohort.task.models + (("drr",) if task == "heart-failure" else ())
        runs = {str(model): bench.run(model) for model in models} | {
            "seqgnn, bootstrap": bench.run("seqgnn", bootstrap=True)
        }
        errors = {
            name: mean_estimate(np.abs(bench.scores(run).risk - truth), bench.patients) for name, run in runs.items()
        }
        distances[task] = {name: shown(error) for name, error in errors.items()}
        for kind, name in ("seeds", "seqgnn"), ("bootstrap", "seqgnn, bootstrap"):
            scores = bench.scores(runs[name])
            held = band_coverage(scores.low, scores.high, truth, bench.patients)
            bands.append(
                [task, kind, shown(held["coverage"], ".0%"), shown(held["width"]), shown(runs[name].summary["auroc"])]
            )
    frame = pd.DataFrame(distances).fillna("").reset_index(names="Model")
    return {
        "distances": table(list(frame.columns), frame.to_numpy().tolist()),
        "bands": table(["Task", "Members differ by", "Bands that hold the true risk", "Mean width", "AUROC"], bands),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="Diabetes 130-US Hospitals as MIMIC-IV tables, with its label file")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as name:
        tables = real_patients(data, Path(name)) | simulated_patients(Path(name))
    PAGE.write_text(
        Template(TEMPLATE.read_text("utf-8")).substitute(tables, patients=f"{SIMULATED_PATIENTS:,}"), "utf-8"
    )


if __name__ == "__main__":
    main()
