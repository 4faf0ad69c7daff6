"""An ablation and the effect of each variant."""

from dataclasses import dataclass
from typing import Literal, Self

import pandas as pd
from pydantic import Field, model_validator

from engine.evaluation.estimate import Estimate
from engine.experiments.runs import Experiment, Record
from engine.experiments.statistics import cohens_d

Metric = Literal["score", "auroc", "auprc"]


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

    def effects(self, metric: Metric = "score") -> list[Effect]:
        runs = self.table().dropna(subset=metric)
        scores = [runs.loc[runs["candidate"] == number, metric].tolist() for number in range(len(self.variants))]
        return [
            Effect(variant, own, cohens_d(own, scores[0]) if number else Estimate())
            for number, (variant, own) in enumerate(zip(self.variants, scores, strict=True))
        ]
