"""Several models on the same rows and the same resamples of patients, so that any two can be compared in pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict

from engine.evaluation.estimate import Estimate, Flags, Floats
from engine.evaluation.multilabel import NO_CODE, SCARCE_CODES
from engine.evaluation.sample import Patients, Sample, interval, weighted_ratio
from engine.evaluation.summary import PAIRED_METRICS, score_statistic


@dataclass(frozen=True)
class Comparison:
    metrics: Sequence[str]
    draws: Mapping[str, Floats] = field(default_factory=dict)
    """Each model's `Patients.resample` of the metrics; empty if there is a `reason`."""
    reason: str | None = None
    caution: str | None = None

    @classmethod
    def of_risks(
        cls, labels: Flags, risks: Mapping[str, Floats], patients: ArrayLike, thresholds: Sequence[float] = ()
    ) -> Self:
        """`labels` and each model's `risks` are [rows, outputs]. Several outputs give the mean over the estimable.

        F1 is at each output's threshold, or else at the papers'.
        """
        samples = [Sample(column, patients) for column in labels.T]
        scored = [output for output, sample in enumerate(samples) if not sample.reason]
        if not scored:
            return cls(PAIRED_METRICS, reason=NO_CODE if len(samples) > 1 else samples[0].reason)
        statistics = [
            score_statistic(
                labels[:, output], samples[output].risks(values[:, output]), thresholds[output] if thresholds else None
            )
            for values in risks.values()
            for output in scored
        ]
        draws = np.array(samples[0].patients.resample(*statistics))
        means = draws.reshape(len(risks), len(scored), *draws.shape[1:]).mean(axis=1)
        caution = next(filter(None, (samples[output].caution for output in scored)), None)
        caution = caution and (SCARCE_CODES if len(samples) > 1 else caution)
        return cls(PAIRED_METRICS, dict(zip(risks, means, strict=True)), caution=caution)

    @classmethod
    def of_means(cls, values: Mapping[str, pd.DataFrame], patients: ArrayLike, metrics: Sequence[str]) -> Self:
        """Compare means over predictions. Each model's table has a column for each of `metrics`; NaN is left out."""
        sampled = Patients(patients)
        if sampled.reason:
            return cls(metrics, reason=sampled.reason)
        tables = (table[list(metrics)] for table in values.values())
        draws = sampled.resample(*(weighted_ratio(table.fillna(0), table.notna()) for table in tables))
        return cls(metrics, dict(zip(values, draws, strict=True)), caution=sampled.caution)

    def scores(self, model: str, minus: str = "") -> dict[str, Estimate]:
        """A model's metrics, or their differences from another's."""
        if self.reason:
            return dict.fromkeys(self.metrics, Estimate(reason=self.reason))
        draws = self.draws[model] - (self.draws[minus] if minus else 0)
        return {metric: interval(column, self.caution) for metric, column in zip(self.metrics, draws.T, strict=True)}


class Verdict(BaseModel):
    """One model against the others of its task, on the task's headline metric."""

    model_config = ConfigDict(frozen=True)

    score: Estimate
    gaps: dict[str, Estimate]
    """Each other model's score minus this one's, with a paired interval. Format 2 stored only the simpler models'."""
