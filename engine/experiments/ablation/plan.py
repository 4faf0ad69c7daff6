"""Run an ablation: every variant over the same seeds."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from engine.cohort.folds import left_out_rows
from engine.cohort.rows import Cohort
from engine.config import AblationSettings, Settings
from engine.config.tasks import Task
from engine.experiments.ablation.effects import Ablation
from engine.experiments.ablation.variants import changes_of, run_variant, text_vectors, variants_of
from engine.experiments.candidates import run_missing
from engine.experiments.running import Plan
from engine.experiments.runs import Run
from engine.graph.phkg import Examples
from engine.graph.text_model import model_identity
from engine.training.members import member_examples, member_seeds

_SET_ASIDE = 8
"""Where there are no calibration patients, one training patient in this many is scored in their place."""


class AblationPlan(Plan[Ablation]):
    kind = Ablation
    scored_on = "patients left out of training"

    def __init__(self, task: Task, settings: Settings, options: AblationSettings) -> None:
        super().__init__(task, settings, options)
        self.encoders, self.variants = options.encoders, variants_of(options, self.settings, self.base)
        self.seeds = member_seeds(settings.model_copy(update={"members": options.seeds}), self.model)

    def design(self) -> dict[str, Any]:
        return {"variants": self.variants, "seeds": self.seeds}

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"encoders": [model_identity(model) for model in self.encoders]}

    def choose_rows(self, cohort: Cohort, examples: Examples) -> None:
        """Score on the left-out fold: early stopping sees the tuning patients, and test patients are for the study."""
        self.train, self.tuning = (part.compact() for part in member_examples(cohort, examples))
        self.require_both_outcomes(self.tuning, "tuning patients")
        self.scored = self.judged(cohort, examples, left_out_rows(cohort.rows, 0))
        if self.settings.protocol == "paper" and not len(cohort.rows_in("calibration")):
            aside = np.unique(self.train.patients, return_inverse=True)[1] % _SET_ASIDE == _SET_ASIDE - 1
            self.scored, self.train = (self.train.take(np.flatnonzero(rows)).compact() for rows in (aside, ~aside))
            self.scored_on = "patients set aside from training"
        self.require_both_outcomes(self.scored, self.scored_on)
        self.text = text_vectors(self.variants, self.encoders, self.train, self.settings.seed)

    def missing_runs(self, experiment: Ablation) -> Iterator[Run]:
        jobs, examples = [], (self.train, self.tuning, self.scored)
        for step, seed in enumerate(self.seeds):
            for number, variant in enumerate(self.variants):
                changes, is_full_model = changes_of(variant, self.base), number == 0
                candidate = self.candidate(number, step, changes, seed, is_full_model, self.settings.epochs)
                jobs.append((candidate, partial(run_variant, candidate, variant, self.text.get(number), *examples)))
        return run_missing(jobs, experiment.runs, self.train, self.task.name)
