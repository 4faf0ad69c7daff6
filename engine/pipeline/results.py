"""What training and prediction share: score prepared cohorts, and write the results as a study."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from engine.analysis.headlines import tables_to_store, with_headlines
from engine.clinic.drivers import opening_rows
from engine.cohort.folds import cross_fitted
from engine.cohort.rows import Cohort
from engine.config.registry import declared, model_settings, providers
from engine.config.tasks import Task
from engine.hashing import sha256
from engine.inference.cohort_scoring import Key, score_cohorts
from engine.inference.ensemble import Ensemble
from engine.inference.insight import add_insight
from engine.inference.mismatch import coverage
from engine.inference.scoring import Assessment
from engine.pipeline.sharing import add_origin, without_others
from engine.simulator import read_true_risks
from engine.study.draft import Draft
from engine.study.manifest import Manifest, ModelEntry, TaskEntry
from engine.study.prepared import Prepared
from engine.study.reader import Study
from engine.study.settings import stored

_PACKAGES = ("heartgraph", "torch", "sentence-transformers", "lightgbm", "scikit-learn", "duckdb", "numpy", "pandas")


def _complete(draft: Draft, study: Study) -> Manifest:
    """Add to the draft what has to be computed from the study itself, and return the manifest that lists it."""
    manifest, tables = with_headlines(study), tables_to_store(study)
    draft.add_aggregates(tables.items())
    return manifest.model_copy(
        update={"files": manifest.files | {name: sha256(draft.folder / name) for name in tables}}
    )


@dataclass(frozen=True)
class ScoredCohorts:
    prepared: Prepared
    ensembles: dict[Key, Ensemble]
    scored: dict[Key, Assessment]
    origin: Study | None

    @classmethod
    def of(cls, prepared: Prepared, ensembles: dict[Key, Ensemble], origin: Study | None = None) -> "ScoredCohorts":
        """Score every cohort. `origin` is the trained study, when the patients are new."""
        return cls(prepared, ensembles, score_cohorts(prepared, ensembles, origin), origin)

    def _entry(self, task: Task, model: str, seeds: list[int], seconds: float) -> ModelEntry:
        scored = self.scored[task.name, model]
        if self.origin:
            return self.origin.model(task.name, model).model_copy(update={"summary": scored.summary, "verdict": None})
        return ModelEntry(
            about=declared(model).about,
            settings=stored(model_settings(model, self.prepared.settings, task)),
            seeds=seeds,
            seconds=seconds,
            parameters=self.ensembles[task.name, model].parameters,
            calibrators=scored.calibrators,
            band=scored.band,
            threshold=scored.threshold,
            summary=scored.summary,
        )

    def _rows(self, cohort: Cohort, truth: pd.DataFrame | None) -> pd.DataFrame:
        rows = self.prepared.rows(cohort)
        if truth is not None and (of_task := truth[truth["task"] == cohort.task.name]).size:
            stay = self.prepared.timeline.records.stays["hadm_id"].iloc[rows["stay"]]
            rows["true_risk"] = of_task["true_risk"].set_axis(of_task["hadm_id"].astype(str)).reindex(stay).to_numpy()
        return rows

    def publish(
        self, draft: Draft, data: Path, fitting: dict[Key, tuple[list[int], float]], test_folds: int = 0
    ) -> Study:
        """Finish the draft. `fitting` holds each ensemble's seeds and seconds."""
        timeline, built, tasks = self.prepared.timeline, self.prepared.built, {}
        truth = read_true_risks(data) if timeline.records.provenance.synthetic else None
        graph = next(iter(built.examples.values())).graph
        text = without_others(built.text, built.vocabulary, graph) if self.origin else built.text
        draft.add_vocabulary(built.vocabulary, text)
        for cohort in self.prepared.cohorts:
            name, models = cohort.task.name, {}
            subtypes = cohort.labels.toarray() > 0 if cohort.task.has_subtypes else None
            draft.add_rows(name, self._rows(cohort, truth), subtypes)
            for model in cohort.task.models:
                draft.add_scores(name, model, self.scored[name, model].predictions)
                models[model] = self._entry(cohort.task, model, *fitting[name, model])
            folded = self.origin.task(name).cross_fitted if self.origin else cross_fitted(cohort.rows)
            tasks[name] = TaskEntry(
                task=cohort.task, outputs=cohort.outputs, flow=cohort.flow, cross_fitted=folded, models=models
            )
        if self.origin:
            add_origin(draft, self.origin)
        manifest = Manifest(
            created=datetime.now(UTC).replace(microsecond=0),
            settings=stored(self.prepared.settings) | {"labels": [], "scheduler": None},
            packages={package: version(package) for package in _PACKAGES} | providers(model for _, model in fitting),
            provenance=timeline.records.provenance,
            coverage=coverage(graph),
            tasks=tasks,
            holds="new patients" if self.origin else "own patients",
            as_of=self.prepared.as_of,
            test_folds=test_folds,
        )
        draft.seal(manifest)  # the lists, and so the rows to explain, come from the study itself
        study = Study(draft.folder)
        explained = {name: opening_rows(study, name) for name, entry in tasks.items() if entry.task.binary}
        add_insight(draft, study, self.prepared, self.ensembles, explained)
        return draft.publish(manifest, partial(_complete, draft))
