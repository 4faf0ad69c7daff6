"""What training and prediction share: score prepared cohorts, and write the results as a study."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from engine.cohort.rows import Cohort
from engine.config import ModelName
from engine.graph.phkg import Graph
from engine.inference.embed import embed
from engine.inference.ensemble import Ensemble, chunks
from engine.inference.explain import explain
from engine.inference.scoring import Assessment, score
from engine.models import model_class
from engine.models.neural import NeuralModel
from engine.pipeline.prepare import Prepared
from engine.schema import KINDS
from engine.simulator import read_true_risks
from engine.study.draft import Draft
from engine.study.manifest import Coverage, Manifest, ModelEntry, TaskEntry
from engine.study.reader import Study, held_out_rows
from engine.study.results import evidence
from engine.study.settings import stored
from engine.training.jobs import run_jobs

Key = tuple[str, ModelName]
"""A task and a model."""

_PACKAGES = ("heartgraph", "torch", "sentence-transformers", "lightgbm", "scikit-learn", "duckdb", "numpy", "pandas")
_ROWS_A_JOB = 2048


def coverage(graph: Graph) -> list[Coverage]:
    concepts = graph.concepts
    links = np.bincount(graph.concept, minlength=len(concepts))
    total, known, grouped = (
        np.bincount(concepts.relation, links * counted, len(KINDS))
        for counted in (1, concepts.tokens[:, 0] > 0, concepts.tokens[:, 1] > 0)
    )
    return [
        Coverage(kind=kind, links=int(total[k]), known_share=known[k] / total[k], group_share=grouped[k] / total[k])
        for k, kind in enumerate(KINDS)
        if total[k]
    ]


@dataclass(frozen=True)
class ScoredCohorts:
    prepared: Prepared
    ensembles: dict[Key, Ensemble]
    scored: dict[Key, Assessment]
    origin: Study | None

    @classmethod
    def of(cls, prepared: Prepared, ensembles: dict[Key, Ensemble], origin: Study | None = None) -> "ScoredCohorts":
        """Score every cohort. `origin` is the trained study, when the patients are new."""
        cohorts = {cohort.task.name: cohort for cohort in prepared.cohorts}
        jobs = {
            (task, model): partial(
                score,
                ensemble,
                cohorts[task],
                prepared.built.examples[task],
                origin.model(task, model) if origin else None,
            )
            for (task, model), ensemble in ensembles.items()
        }
        scored = dict(run_jobs(jobs, prepared.settings, "Scoring"))
        return cls(prepared, ensembles, {key: scored[key] for key in jobs}, origin)

    def _add_insight(self, draft: Draft) -> None:
        """The drivers and embeddings of each binary task's lead model."""
        jobs: dict[tuple[str, int | None], Callable[[str], Any]] = {}
        for cohort in self.prepared.cohorts:
            task, lead = cohort.task.name, cohort.task.models[0]
            if cohort.task.outputs != "binary" or not issubclass(model_class(lead), NeuralModel):
                continue
            ensemble, examples = self.ensembles[task, lead], self.prepared.built.examples[task]
            jobs[task, None] = partial(embed, ensemble, examples, held_out_rows(cohort.rows, self.origin is not None))
            for rows in chunks(len(examples), _ROWS_A_JOB) if lead == "seqgnn" else []:
                calibrator = self.scored[task, lead].calibrators[0]
                jobs[task, rows.start] = partial(explain, ensemble, examples.take(rows), calibrator, rows.start)
        done = dict(run_jobs(jobs, self.prepared.settings, "Explaining"))
        for task in {task for task, _ in jobs}:
            draft.add_embeddings(task, done[task, None])
            if parts := [done[key] for key in jobs if key[0] == task and key[1] is not None]:
                draft.add_drivers(task, pd.concat(parts, ignore_index=True))

    def _rows(self, cohort: Cohort, truth: pd.DataFrame | None) -> pd.DataFrame:
        rows = cohort.rows.join(evidence(self.prepared.built.examples[cohort.task.name]))
        if truth is not None and (own := truth[truth["task"] == cohort.task.name]).size:
            stay = self.prepared.timeline.records.stays["hadm_id"].iloc[rows["stay"]]
            rows["true_risk"] = own["true_risk"].set_axis(own["hadm_id"].astype(str)).reindex(stay).to_numpy()
        return rows

    def publish(self, draft: Draft, data: Path, fitting: dict[Key, tuple[list[int], float]]) -> Study:
        """Finish the draft. `fitting` holds each ensemble's seeds and seconds."""
        timeline, built, tasks = self.prepared.timeline, self.prepared.built, {}
        truth = read_true_risks(data) if timeline.records.provenance.synthetic else None
        draft.add_vocabulary(built.vocabulary, built.text)
        for cohort in self.prepared.cohorts:
            name, models = cohort.task.name, {}
            subtypes = cohort.labels.toarray() > 0 if cohort.task.outputs == "subtypes" else None
            draft.add_rows(name, self._rows(cohort, truth), subtypes)
            for model in cohort.task.models:
                scored, (seeds, seconds) = self.scored[name, model], fitting[name, model]
                draft.add_scores(name, model, scored.scores)
                models[model] = ModelEntry(
                    seeds=seeds,
                    seconds=seconds,
                    calibrators=scored.calibrators,
                    threshold=scored.threshold,
                    summary=scored.summary,
                )
            seqgnn = self.ensembles[name, cohort.task.models[0]].settings.seqgnn
            tasks[name] = TaskEntry(
                task=cohort.task, outputs=cohort.outputs, flow=cohort.flow, seqgnn=seqgnn, models=models
            )
        self._add_insight(draft)
        if self.origin:
            draft.add_origin(self.origin)
        manifest = Manifest(
            created=datetime.now(UTC).replace(microsecond=0),
            settings=stored(self.prepared.settings) | {"labels": [], "scheduler": None},
            packages={package: version(package) for package in _PACKAGES},
            provenance=timeline.records.provenance,
            coverage=coverage(next(iter(built.examples.values())).graph),
            tasks=tasks,
            holds="new patients" if self.origin else "own patients",
        )
        return draft.publish(manifest)
