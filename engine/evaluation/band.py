"""The band round a risk. `docs/reference/models.md` derives it."""

from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from engine.cohort.folds import FOLDS, learnt_folds

LEVEL = 0.9
_SMALLEST_ANGLE = 1e-4
_SHARED_ERROR = 1.5
"""In mean squared gaps between a blend's parts. With it, bands hold about 85% of simulated patients' true risks."""


def _angle(logits: np.ndarray) -> np.ndarray:
    """The arcsine of the risk's root. Between logits, 99 and 99.99 in 100 would be as far apart as 50 and 99."""
    return np.asarray(np.arctan(np.exp(logits.astype(np.float64).clip(-100, 100) / 2)))


def _logit(angles: np.ndarray) -> np.ndarray:
    return np.asarray(2 * np.log(np.tan(angles.clip(_SMALLEST_ANGLE, np.pi / 2 - _SMALLEST_ANGLE))))


def _gap_variance(mean: np.ndarray, between: np.ndarray) -> np.ndarray:
    return np.asarray(np.square((_angle(mean + between) - _angle(mean - between)) / 2))


def shared_error(logits: np.ndarray, between: np.ndarray) -> float:
    """The variance that a blend's band allows for errors that its parts share.

    Three parts can agree on one patient and all be wrong. How far they disagree on patients in general says how much
    the cohort leaves open. `logits` is [rows, members, outputs], and `between` is [rows, outputs].
    """
    return _SHARED_ERROR * float(_gap_variance(logits.mean(axis=1, dtype=np.float64), between).mean())


def luck_share(logits: np.ndarray, folds: np.ndarray) -> float:
    """The share of the members' variance that is the luck of their seeds, and not the difference in their patients.

    `logits` is [rows, members, outputs] for training rows, and `folds` gives each row's fold. The squared gap between
    two members grows with the number of folds that only one of them learnt from. A line through those gaps says what
    would be left with the same folds. A pair is compared on rows that both learnt, so that neither has an advantage.
    """
    from scipy.spatial.distance import pdist

    learnt = np.array([learnt_folds(member) for member in range(logits.shape[1])])
    unshared_folds, gaps = [], []
    for fold in np.unique(folds):
        angles = _angle(logits[folds == fold][:, learnt[:, fold]]).swapaxes(0, 1)
        if len(angles) > 1:
            unshared_folds.extend(pdist(learnt[learnt[:, fold]], "cityblock"))
            gaps.extend(pdist(angles.reshape(len(angles), -1), "sqeuclidean") / angles[0].size)
    if len(set(unshared_folds)) < 2 or not any(gaps):
        return 0.0
    slope, luck = np.polyfit(unshared_folds, gaps, 1)
    luck, from_patients = max(luck, 0.0), max(slope, 0.0) * pdist(learnt, "cityblock").mean()
    return float(luck / (luck + from_patients))


class Band(BaseModel):
    """How a band is made from the members' logits, and the words for it."""

    model_config = ConfigDict(frozen=True)

    method: Literal["range", "jackknife"] = "range"
    name: str = ""
    """The words before the two figures. It is empty for a lone member, which has no band."""
    meaning: str = ""
    inflation: float = 1.0
    """The factor from the variance across members to the band's variance."""
    quantile: float = 0.0
    floor: float = 0.0
    """A variance that every row's band has: a blend's `shared_error`."""

    @classmethod
    def across(cls, members: int) -> Self:
        """The band of members that all learnt from the same patients, or are too few for a variance."""
        if members < 2:
            return cls()
        meaning = f"The lowest and the highest risk from {members} models. It is not a confidence interval."
        return cls(name=f"Range across {members} models", meaning=meaning)

    @classmethod
    def jackknife(cls, members: int, blended: bool, bootstrap: bool, luck: float = 0.0) -> Self:
        """The band of cross-fitted members. With ten, it is the grouped jackknife that deletes two folds in ten.

        To first order a logit is a weighted mean of one term for each fold, and each term has `FOLDS` times the
        variance that is wanted. So the members' weights say what share of it shows in their spread. The share of
        the spread that is `luck` is not scaled up. Resampling cannot be told from luck, so `bootstrap` ignores it.
        """
        from scipy.special import stdtrit

        if members < 3:  # one degree of freedom would give a band from nothing to certainty
            return cls.across(members)
        learnt = np.array([learnt_folds(member) for member in range(members)])
        visible_share = FOLDS * (learnt / learnt[0].sum()).var(axis=0, ddof=1).sum()
        visible_share += 1 / learnt.mean() if bootstrap else 0
        varied = "other training patients and another kind of model" if blended else "other training patients"
        return cls(
            method="jackknife",
            name="Plausible range",
            meaning=f"How far the risk could move with {varied}. It cannot allow for what the records leave out.",
            inflation=1 / visible_share if bootstrap else luck + (1 - luck) / visible_share,
            quantile=stdtrit(min(members, FOLDS) - 1, (1 + LEVEL) / 2),
        )

    def logits(
        self, members: np.ndarray, between: np.ndarray | None, inflation: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the band's two ends as logits, from the `members`' logits [rows, members] and the standard error
        `between` a blend's parts. An `inflation` for each row replaces the band's own."""
        if self.method == "range":
            return members.min(axis=1), members.max(axis=1)
        mean = members.mean(axis=1, dtype=np.float64)
        between_kinds = 0 if between is None else _gap_variance(mean, between)
        factor = self.inflation if inflation is None else inflation
        half_width = self.quantile * np.sqrt(factor * _angle(members).var(axis=1, ddof=1) + between_kinds + self.floor)
        return np.minimum(_logit(_angle(mean) - half_width), mean), np.maximum(_logit(_angle(mean) + half_width), mean)
