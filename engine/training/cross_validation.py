"""Fit everything again for each test fold and each repeat, and keep only the scores of the patients left out."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from engine.cohort.designs import Split, assign_folds, require_enough, testing
from engine.cohort.folds import with_folds
from engine.cohort.rows import Cohort
from engine.config import Settings
from engine.evaluation.calibration import Calibrator
from engine.evaluation.estimate import estimate_table
from engine.evaluation.scores import Logits
from engine.inference.cohort_scoring import Key, score_cohorts
from engine.inference.scoring import Assessment
from engine.progress import console
from engine.study.draft import Draft
from engine.study.prepared import Prepared, with_graph
from engine.study.reader import Rankings
from engine.training.ensembles import fit_ensembles
from engine.training.splitting import Splitter

_MANY_FITS = 30


@dataclass
class _PooledPredictions:
    """One model's scores in one repeat. Each row gets those of the fit that tested it."""

    cohort: Cohort
    logits: Logits | None = None
    rankings: list[Rankings] = field(default_factory=list)
    calibrators: list[list[Calibrator]] = field(default_factory=list)

    def add(self, scored: Assessment, outputs: list[str], rows: np.ndarray) -> None:
        predictions = scored.predictions
        self.calibrators.append(scored.calibrators)
        if isinstance(predictions, Rankings):
            ranked = predictions.ranked[predictions.ranked["row"].isin(predictions.recalls["row"])]
            if len(ranked):  # a fit has outputs only for the codes that its own training patients had
                places = pd.Index(self.cohort.outputs).get_indexer(pd.Index(outputs)).astype(np.int32)
                ranked = ranked.assign(output=places[ranked["output"]])
            self.rankings.append(Rankings(ranked, predictions.recalls))
            return
        if self.logits is None:
            between = None if predictions.between is None else np.full_like(predictions.between, np.nan)
            self.logits = Logits(np.full_like(predictions.members, np.nan), between, np.full(len(rows), np.nan))
        assert self.logits.inflation is not None
        self.logits.inflation[rows] = scored.band.inflation
        self.logits.members[rows] = predictions.members[rows]
        if self.logits.between is not None and predictions.between is not None:
            self.logits.between[rows] = predictions.between[rows]

    @property
    def predictions(self) -> Logits | Rankings:
        def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
            return pd.concat([table for table in tables if len(table)] or tables).sort_values("row", kind="stable")

        return self.logits or Rankings(
            joined([part.ranked for part in self.rankings]), joined([part.recalls for part in self.rankings])
        )


@dataclass(frozen=True)
class CrossValidation:
    """The fits that judge a study, besides the one that it keeps."""

    prepared: Prepared
    test_folds: np.ndarray
    """[stays, repeats]. Without --folds there is one fold, which holds everyone."""

    @classmethod
    def planned(cls, prepared: Prepared) -> Self:
        """Assign the test folds. One that leaves too little to train on is refused before anything is fitted."""
        settings, timeline = prepared.settings, prepared.timeline
        if not settings.fold_choice:
            return cls(prepared, np.zeros((len(timeline), settings.repeats), np.int16))
        folds = assign_folds(
            timeline, prepared.cohorts, settings.fold_choice, settings.splitting_seed, settings.repeats
        )
        plan, fix = cls(prepared, folds), "More patients are needed, or other --folds."
        for repeat in range(settings.repeats):
            for fold in range(plan.count):
                for cohort in plan._split(repeat, fold)[1]:
                    require_enough(cohort, timeline, 0, "A test fold", fix)
        if plan.count >= _MANY_FITS and not settings.fold_choice.count:
            console.print(f"Every model is fitted for each of {plan.count:,} sites. --folds sites:10 takes ten fits.")
        return plan

    @property
    def count(self) -> int:
        return int(self.test_folds.max()) + 1

    def _split(self, repeat: int, fold: int) -> tuple[Split, list[Cohort]]:
        timeline, splitter = self.prepared.timeline, Splitter.of(self.prepared.settings, self.prepared.labels)
        split = testing(timeline, self.test_folds[:, repeat] == fold)
        return split, [splitter.cohort(timeline, cohort.task, split) for cohort in self.prepared.cohorts]

    def _fit(
        self, draft: Draft, settings: Settings, repeat: int, fold: int
    ) -> tuple[dict[str, Cohort], dict[Key, Assessment]]:
        prepared, timeline = self.prepared, self.prepared.timeline
        places = [("repeat", repeat, settings.repeats), ("test fold", fold, self.count)]
        console.print(", ".join(f"{name} {n + 1} of {total}" for name, n, total in places if total > 1).capitalize())
        if settings.folds:
            prepared = with_graph(settings, timeline, *self._split(repeat, fold))
        else:
            cohorts = [with_folds(cohort, timeline.patient, settings) for cohort in prepared.cohorts]
            prepared = replace(prepared, settings=settings, cohorts=cohorts)
        return prepared.judged, score_cohorts(prepared, fit_ensembles(prepared, draft.beside(repeat, fold))[0], None)

    def _assessed(
        self, draft: Draft, kept: dict[Key, Assessment], repeat: int
    ) -> Iterator[tuple[int, Key, Assessment, list[str]]]:
        """Yield each fold's assessments, with the names of the outputs that its fit had."""
        settings = self.prepared.settings
        seeds = {"seed": (settings.seed + repeat) % 2**32, "split_seed": settings.splitting_seed}
        for fold in range(self.count):
            cohorts, assessments = self.prepared.judged, kept
            if settings.folds or repeat:
                cohorts, assessments = self._fit(draft, settings.model_copy(update=seeds), repeat, fold)
            yield from ((fold, key, scored, cohorts[key[0]].outputs) for key, scored in assessments.items())

    def run(self, draft: Draft, kept: dict[Key, Assessment]) -> None:
        """Fit and score every test fold and repeat, and add the results to the draft. `kept` is the study's own fit."""
        settings, cohorts = self.prepared.settings, self.prepared.judged
        if not settings.pooled:
            return
        figures: dict[Key, list[pd.DataFrame]] = {key: [] for key in kept}
        for repeat in range(settings.repeats):
            pools = {key: _PooledPredictions(cohorts[key[0]]) for key in kept}
            for fold, key, scored, outputs in self._assessed(draft, kept, repeat):
                pools[key].add(scored, outputs, self.test_folds[cohorts[key[0]].rows["stay"], repeat] == fold)
                lines = [
                    ({"repeat": repeat, "fold": fold, "metric": name}, estimate)
                    for name, estimate in scored.summary.items()
                ]
                figures[key].append(estimate_table(lines, ["repeat", "fold", "metric"]))
            for (task, model), pool in pools.items():
                draft.add_repeat(task, model, repeat, pool.predictions, pool.calibrators)
        for (task, model), tables in figures.items():
            draft.add_fits(task, model, pd.concat(tables))
        if settings.folds:
            draft.add_test_folds(self.test_folds)
