"""What training and prediction share: score prepared cohorts, and write the results as a study."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from engine.analysis.headlines import tables_to_store, with_headlines
from engine.clinic.drivers import opening_rows
from engine.cohort.auxiliary import auxiliary_use
from engine.cohort.folds import cross_fitted
from engine.cohort.rows import Cohort
from engine.config.registry import declared, model_settings, providers
from engine.config.tasks import Task
from engine.database_url import Data
from engine.inference.cohort_scoring import Key, score_cohorts
from engine.inference.ensemble import Ensemble
from engine.inference.mismatch import coverage
from engine.inference.precompute import add_drivers_and_embeddings, add_predictors
from engine.inference.scoring import Assessment
from engine.pipeline.sharing import add_models
from engine.simulator import read_true_risks
from engine.study.draft import Draft
from engine.study.manifest import Manifest, ModelEntry, TaskEntry
from engine.study.prepared import Prepared
from engine.study.reader import Study
from engine.study.settings import stored

_PACKAGES = ("heartgraph", "torch", "sentence-transformers", "lightgbm", "scikit-learn", "duckdb", "numpy", "pandas")

Fitting = dict[Key, tuple[list[int], float]]
"""Each ensemble's seeds, and the seconds that it took to fit."""


@dataclass(frozen=True)
class ScoredCohorts:
    prepared: Prepared
    ensembles: dict[Key, Ensemble]
    scored: dict[Key, Assessment]
    origin: Study | None
    """The trained study, when the patients are new."""

    @classmethod
    def of(cls, prepared: Prepared, ensembles: dict[Key, Ensemble], origin: Study | None = None) -> "ScoredCohorts":
        """Score every cohort with its ensembles. Without an `origin`, that also fits weights, calibrators and bands."""
        scored = score_cohorts(prepared, ensembles, origin)
        weighted = {key: replace(ensemble, weights=scored[key].weights) for key, ensemble in ensembles.items()}
        return cls(prepared, weighted, scored, origin)

    def _entry(self, task: Task, model: str, fitting: Fitting | None) -> ModelEntry:
        scored = self.scored[task.name, model]
        if self.origin:
            return self.origin.model(task.name, model).model_copy(update={"summary": scored.summary, "verdict": None})
        assert fitting
        seeds, seconds = fitting[task.stem, model]
        return ModelEntry(
            about=declared(model).about,
            settings=stored(model_settings(model, self.prepared.settings, task)),
            seeds=seeds,
            seconds=seconds,
            parameters=self.ensembles[task.stem, model].parameters,
            weights=scored.weights,
            calibrators=scored.calibrators,
            band=scored.band,
            threshold=scored.threshold,
            summary=scored.summary,
        )

    def _rows(self, cohort: Cohort, data: Data) -> pd.DataFrame:
        rows, records = self.prepared.rows(cohort), self.prepared.timeline.records
        true_risks = None
        if records.provenance.synthetic and isinstance(data, Path):
            true_risks = read_true_risks(data, cohort.task.at_home)
        if true_risks is not None and (of_task := true_risks[true_risks["task"] == cohort.task.name]).size:
            keys = rows.join(records.stays["hadm_id"], on="stay")[["hadm_id", "prediction_time"]]
            rows["true_risk"] = keys.merge(of_task.astype({"hadm_id": str}), how="left")["true_risk"].to_numpy("f4")
        return rows

    def publish(self, draft: Draft, data: Data, fitting: Fitting | None = None, test_folds: int = 0) -> Study:
        """Write the results into the draft, and return it as a study. Newly fitted models need `fitting`."""
        timeline, built, tasks = self.prepared.timeline, self.prepared.built, {}
        graph, text = next(iter(built.examples.values())).graph, built.text
        if self.origin:
            draft.origin.seal(add_models(draft.origin, self.origin))  # unredacted, since they must give these risks
            # The trained study's other descriptions may each be a single training patient's.
            text = text.only(pd.concat([built.vocabulary.descriptions, graph.concepts.table["description"]]))
        draft.add_vocabulary(built.vocabulary, text)
        for name, cohort in self.prepared.judged.items():
            models = {}
            subtypes = cohort.labels.toarray() > 0 if cohort.task.has_subtypes else None
            draft.add_rows(name, self._rows(cohort, data), subtypes)
            for model in cohort.task.models:
                draft.add_scores(name, model, self.scored[name, model].predictions)
                models[model] = self._entry(cohort.task, model, fitting)
            is_cross_fitted = self.origin.task(name).cross_fitted if self.origin else cross_fitted(cohort.rows)
            tasks[name] = TaskEntry(
                task=cohort.task,
                outputs=cohort.outputs,
                flow=cohort.flow,
                auxiliary=auxiliary_use(cohort, timeline, self.prepared.settings.members),
                cross_fitted=is_cross_fitted,
                models=models,
                bedside_scores=self.prepared.bedside_scores.get(cohort.task.stem, {}),
            )
        manifest = Manifest(
            created=datetime.now(UTC).replace(microsecond=0),
            settings=stored(self.prepared.settings) | {"labels": [], "scheduler": None},
            packages={name: version(name) for name in _PACKAGES} | providers(model for _, model in self.scored),
            provenance=timeline.records.provenance,
            coverage=coverage(graph),
            tasks=tasks,
            holds="new patients" if self.origin else "own patients",
            as_of=self.prepared.as_of,
            test_folds=test_folds,
        )
        draft.seal(manifest)  # the rows to explain and the headline figures come from the study itself
        study = Study(draft.folder)
        explained = {name: opening_rows(study, name) for name, entry in study.tasks.items() if entry.task.binary}
        add_drivers_and_embeddings(draft, study, self.prepared, self.ensembles, explained)
        if not self.origin:
            add_predictors(draft, study, self.prepared, self.ensembles)
        draft.add_aggregates(tables_to_store(study))
        return draft.publish(with_headlines(study))
