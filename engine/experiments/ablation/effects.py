"""An ablation and the effect of each variant."""

from dataclasses import dataclass
from typing import Literal, Self

import pandas as pd
from pydantic import Field, model_validator

from engine.evaluation.estimate import Estimate
from engine.evaluation.seeds import cohens_d, paired_difference
from engine.experiments.runs import Experiment, Metric, Record


class Variant(Record):
    group: Literal["reference", "text", "encoder", "without"]
    name: str
    title: str


@dataclass(frozen=True)
class Effect:
    variant: Variant
    scores: list[float]
    """One for each seed that has one."""
    d: Estimate
    """Cohen's d against the full model, which has none itself. It is negative if the variant does worse."""
    gap: Estimate
    """The mean difference from the full model, paired by seed."""
    parameters: int | None

    @property
    def mean(self) -> float:
        return float(pd.Series(self.scores, dtype=float).mean())

    @property
    def sd(self) -> float:
        return float(pd.Series(self.scores, dtype=float).std())


class Ablation(Experiment):
    """A run's candidate is its variant, of which the first is the full model, and its step numbers its seed."""

    kind = "ablation"
    variants: list[Variant] = Field(min_length=1)
    seeds: list[int]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        return self._require_runs_within(len(self.variants), len(self.seeds))

    @property
    def planned(self) -> int:
        return len(self.variants) * len(self.seeds)

    @property
    def metrics(self) -> dict[Metric, str]:
        """What variants can be compared by, the usual one first."""
        mean: dict[Metric, str] = {} if self.setup.task.ranked else {"score": "Mean of AUROC and AUPRC"}
        return mean | self.setup.measures

    def effects(self, metric: Metric = "score") -> list[Effect]:
        scores = self.table().pivot(index="step", columns="candidate", values=metric)
        scores, effects = scores.reindex(columns=range(len(self.variants))), []
        sizes = {run.candidate: run.parameters for run in self.runs if run.parameters}
        for number, variant in enumerate(self.variants):
            variant_scores, full = scores[number], scores[0]
            d, gap = (
                compare(variant_scores, full) if number else Estimate() for compare in (cohens_d, paired_difference)
            )
            effects.append(Effect(variant, variant_scores.dropna().tolist(), d, gap, sizes.get(number)))
        return effects
