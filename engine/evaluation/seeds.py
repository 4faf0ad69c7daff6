"""Compare runs that differ in their seeds: an ablation's, or a study's repeats."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import nctdtrinc, stdtrit

from engine.evaluation.estimate import LEVEL, Estimate

MIN_SEEDS = 3
AMPLE_SEEDS = 10
_TOO_FEW = Estimate(reason=f"Not estimable: fewer than {MIN_SEEDS} seeds have a score.")
_LARGEST_D = 500  # Beyond this the spread is mere rounding, and inverting the noncentral t can take minutes.


def _few_seeds(seeds: int) -> str | None:
    return f"Imprecise: only {seeds} seeds." if seeds < AMPLE_SEEDS else None


def paired_difference(scores: ArrayLike, reference_scores: ArrayLike) -> Estimate:
    """The mean difference between runs of the same seed, with its t interval. A seed that either lacks is NaN."""
    gaps = np.subtract(scores, reference_scores)
    gaps = gaps[np.isfinite(gaps)]
    if len(gaps) < MIN_SEEDS:
        return _TOO_FEW
    value, margin = gaps.mean(), stdtrit(len(gaps) - 1, (1 + LEVEL) / 2) * gaps.std(ddof=1) / np.sqrt(len(gaps))
    return Estimate(value=value, low=value - margin, high=value + margin, caution=_few_seeds(len(gaps)))


def cohens_d(scores: ArrayLike, reference_scores: ArrayLike) -> Estimate:
    """The difference in mean score over seeds, in pooled standard deviations, with the exact (noncentral t) interval.

    It weighs a difference against training noise only: a large d can be a tiny gain, or luck in the test patients.
    """
    first, second = (runs[np.isfinite(runs)] for runs in map(np.asarray, (scores, reference_scores)))
    seeds = min(len(first), len(second))
    if seeds < MIN_SEEDS:
        return _TOO_FEW
    freedom = len(first) + len(second) - 2
    gap = first.mean() - second.mean()
    spread = np.sqrt((len(first) * first.var() + len(second) * second.var()) / freedom)
    if spread <= abs(gap) / _LARGEST_D or np.ptp(first) == np.ptp(second) == 0:
        return Estimate(reason="Not estimable: the score hardly varies with the seed.")
    value = gap / spread
    scale = np.sqrt(1 / len(first) + 1 / len(second))
    low, high = scale * nctdtrinc(freedom, [(1 + LEVEL) / 2, (1 - LEVEL) / 2], value / scale)
    return Estimate(value=value, low=low, high=high, caution=_few_seeds(seeds))
