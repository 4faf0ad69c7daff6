"""Whether a model is better than the simpler ones, on the same resamples of patients."""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, ConfigDict

from engine.evaluation.comparison import Comparison
from engine.evaluation.estimate import Estimate


class Verdict(BaseModel):
    model_config = ConfigDict(frozen=True)

    score: Estimate
    """On the comparison's first metric."""
    gaps: dict[str, Estimate]
    """Each simpler model's score minus this one's, with a paired interval."""

    @classmethod
    def of(cls, found: Comparison, model: str, simpler: Sequence[str]) -> Self:
        metric = found.metrics[0]
        gaps = {rival: found.scores(rival, minus=model)[metric] for rival in simpler}
        return cls(score=found.scores(model)[metric], gaps=gaps)

    @property
    def winners(self) -> list[str]:
        return [rival for rival, gap in self.gaps.items() if gap.low is not None and gap.low > 0]

    @property
    def unbeaten(self) -> list[str]:
        """The simpler models that win or tie."""
        return [rival for rival, gap in self.gaps.items() if gap.high is not None and gap.high >= 0]

    @property
    def nearest(self) -> str | None:
        """The simpler model that does best, or None if none can be compared."""
        known = {rival: gap.value for rival, gap in self.gaps.items() if gap.value is not None}
        return max(self.winners or self.unbeaten or known, key=known.__getitem__, default=None)
