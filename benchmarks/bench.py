"""One task's rows, on which ensembles are fitted, calibrated and scored by the same code as `heartgraph train`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from engine.cohort.rows import Cohort
from engine.config import load_settings
from engine.config.registry import declared
from engine.evaluation.comparison import Comparison
from engine.evaluation.estimate import Estimate
from engine.experiments.ablation.removal import without_relation
from engine.graph.phkg import Examples
from engine.inference.ensemble import Ensemble, EnsemblePart
from engine.inference.scoring import Assessment, score
from engine.jobs.pool import run_jobs
from engine.models import model_class
from engine.models.contract import Shape
from engine.pipeline.prepare import prepare
from engine.schema import KINDS
from engine.study.prepared import Prepared
from engine.study.reader import Rankings
from engine.training.members import fit_members, member_splits, task_settings

RECALLS = ["recall_10", "recall_10_new", "new_only_recall_10", "recall_20"]


@dataclass(frozen=True)
class Bench:
    prepared: Prepared
    cohort: Cohort
    fitted: dict[str, EnsemblePart] = field(default_factory=dict)
    """So that a blend's parts are fitted once."""

    @property
    def examples(self) -> Examples:
        return self.prepared.built.examples[self.cohort.task.name]

    @property
    def test(self) -> np.ndarray:
        return self.cohort.rows_in("test")

    @property
    def patients(self) -> np.ndarray:
        patients: np.ndarray = self.examples.patients[self.test]
        return patients

    def _fit(self, model: str, options: dict[str, Any]) -> EnsemblePart:
        if (key := f"{model} {options}") not in self.fitted:
            settings = task_settings(
                load_settings(jobs=self.prepared.settings.jobs, **options), self.cohort.task, model
            )
            learning, splits = member_splits(self.cohort, self.examples, settings)
            groups = [[split] for split in splits] if model_class(model).ensemble else [splits]
            jobs = {n: partial(fit_members, model, settings, learning, group) for n, group in enumerate(groups)}
            members = dict(run_jobs(jobs, settings, f"{self.cohort.task.name} {model}"))
            self.fitted[key] = EnsemblePart(
                model, settings, [member.state for number in jobs for member in members[number]]
            )
        return self.fitted[key]

    def only(self, kind: str) -> "Bench":
        """The same rows, with one kind of record."""
        examples = reduce(without_relation, (other for other in KINDS if other != kind), self.examples)
        built = replace(self.prepared.built, examples={self.cohort.task.name: examples})
        return Bench(replace(self.prepared, built=built), self.cohort)

    def ensemble(self, model: str, **options: Any) -> Ensemble:
        return Ensemble(
            Shape.of(self.examples), [self._fit(part, options) for part in declared(model).parts or [model]]
        )

    def run(self, model: str, **options: Any) -> Assessment:
        return score(self.ensemble(model, **options), self.cohort, self.examples, None, "cpu")

    def risks(self, run: Assessment) -> np.ndarray:
        return run.scores().take(self.test).risk

    def compare(self, runs: dict[str, Assessment]) -> Comparison:
        recalls = {name: run.predictions.recalls for name, run in runs.items() if isinstance(run.predictions, Rankings)}
        if recalls:
            return Comparison.of_means(recalls, self.patients, RECALLS)
        risks = {name: self.risks(run)[:, None] for name, run in runs.items()}
        return Comparison.of_risks(self.cohort.labels[self.test].toarray() > 0, risks, self.patients)


def benches(data: Path, folder: Path, **options: Any) -> dict[str, Bench]:
    prepared = prepare(data, load_settings(**options), folder / f"{data.name}.parquet")
    return {cohort.task.name: Bench(prepared, cohort) for cohort in prepared.cohorts}


def shown(estimate: Estimate, form: str = ".3f") -> str:
    if estimate.value is None or estimate.low is None:
        return "" if estimate.value is None else f"{estimate.value:{form}}"
    return f"{estimate.value:{form}} ({estimate.low:{form}} to {estimate.high:{form}})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
