"""From records to finished ablations."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from engine.cohort.rows import Cohort
from engine.cohort.tasks import Task
from engine.config import AblationSettings, Settings
from engine.experiments.ablation.variants import missing_variants, text_vectors, variants_of
from engine.experiments.ablation.words import require_gensim
from engine.experiments.running import Runner, conduct, experiment_tasks
from engine.experiments.runs import Ablation, Run
from engine.graph.phkg import Examples
from engine.graph.text import model_identity
from engine.training.member import member_seeds

_SET_ASIDE = 8
"""Where there are no calibration patients, one training patient in this many is scored in their place."""


class _AblationRunner(Runner[Ablation]):
    kind = Ablation
    scored_on = "calibration patients"

    def __init__(self, task: Task, settings: Settings, own: AblationSettings) -> None:
        super().__init__(task, settings, own)
        self.encoders, self.variants = own.encoders, variants_of(own, self.settings)
        self.seeds = member_seeds(settings.model_copy(update={"members": own.seeds}), "seqgnn")

    def design(self) -> dict[str, Any]:
        return {"variants": self.variants, "seeds": self.seeds}

    def plan(self) -> dict[str, Any]:
        return super().plan() | {"encoders": [model_identity(model) for model in self.encoders]}

    def choose_rows(self, cohort: Cohort, examples: Examples) -> None:
        """Early stopping has seen the tuning patients, and the test patients are kept for the final model."""
        super().choose_rows(cohort, examples)
        self.scored = examples.take(cohort.rows_in("calibration")).compact()
        if self.settings.protocol == "paper" and not len(self.scored):
            aside = np.unique(self.train.patients, return_inverse=True)[1] % _SET_ASIDE == _SET_ASIDE - 1
            self.scored, self.train = (self.train.take(np.flatnonzero(rows)).compact() for rows in (aside, ~aside))
            self.scored_on = "patients set aside from training"
        self.require_both_outcomes(self.scored, self.scored_on)
        self.text = text_vectors(self.variants, self.encoders, self.train, self.settings.seed)

    def missing_runs(self, experiment: Ablation) -> Iterator[Run]:
        return missing_variants(experiment, self.settings, self.text, self.train, self.tuning, self.scored)


def ablate(data: Path, out: Path, settings: Settings, own: AblationSettings, overwrite: bool = False) -> list[Ablation]:
    if "word2vec" in own.text:
        require_gensim()
    tasks = experiment_tasks(settings, own)
    return conduct(data, out, settings, [_AblationRunner(task, settings, own) for task in tasks], overwrite)
