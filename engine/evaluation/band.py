"""The band round a risk. `docs/models.md` derives it."""

from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from engine.cohort.folds import FOLDS, learnt_folds

LEVEL = 0.9
_SMALLEST_ANGLE = 1e-4


def _angle(logits: np.ndarray) -> np.ndarray:
    """The arcsine of the risk's root. Between logits, 99 and 99.99 in 100 would be as far apart as 50 and 99."""
    return np.asarray(np.arctan(np.exp(logits.astype(np.float64).clip(-100, 100) / 2)))


def _logit(angles: np.ndarray) -> np.ndarray:
    return np.asarray(2 * np.log(np.tan(angles.clip(_SMALLEST_ANGLE, np.pi / 2 - _SMALLEST_ANGLE))))


class Band(BaseModel):
    """How a band is made from the members' logits, and the words for it."""

    model_config = ConfigDict(frozen=True)

    method: Literal["range", "jackknife"] = "range"
    name: str = ""
    """Goes before the two figures. It is empty for a lone member, which has no band."""
    meaning: str = ""
    inflation: float = 1.0
    """From the variance across members to the variance across samples of training patients."""
    quantile: float = 0.0

    @classmethod
    def across(cls, members: int) -> Self:
        """For members that all learnt from the same patients, or are too few for a variance."""
        if members < 2:
            return cls()
        meaning = f"The lowest and the highest risk from {members} models. It is not a confidence interval."
        return cls(name=f"Range across {members} models", meaning=meaning)

    @classmethod
    def jackknife(cls, members: int, blended: bool, bootstrap: bool) -> Self:
        """For cross-fitted members. With ten, this is the grouped jackknife that deletes two folds in ten.

        To first order a logit is a weighted mean of one term for each fold, and each term has `FOLDS` times the
        variance that is wanted. So the members' weights say what share of it shows in their spread.
        """
        from scipy.special import stdtrit

        if members < 3:  # one degree of freedom would give a band from nothing to certainty
            return cls.across(members)
        learnt = np.array([learnt_folds(member) for member in range(members)])
        shown = FOLDS * (learnt / learnt[0].sum()).var(axis=0, ddof=1).sum() + bootstrap / learnt.mean()
        varied = "other training patients" + " and another kind of model" * blended
        return cls(
            method="jackknife",
            name="Plausible range",
            meaning=f"How far the risk could move with {varied}. It cannot allow for what the records leave out.",
            inflation=1 / shown,
            quantile=stdtrit(min(members, FOLDS) - 1, (1 + LEVEL) / 2),
        )

    def logits(self, members: np.ndarray, between: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The band's ends, from logits [rows, members] and the deviation `between` the kinds of model."""
        if self.method == "range":
            return members.min(axis=1), members.max(axis=1)
        mean, gap = members.mean(axis=1, dtype=np.float64), 0 if between is None else between
        kinds = (_angle(mean + gap) - _angle(mean - gap)) / 2
        reach = self.quantile * np.sqrt(self.inflation * _angle(members).var(axis=1, ddof=1) + kinds**2)
        return np.minimum(_logit(_angle(mean) - reach), mean), np.maximum(_logit(_angle(mean) + reach), mean)
