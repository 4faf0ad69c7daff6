"""Successive halving (Jamieson and Talwalkar 2016): train every trial briefly, and only the best for longer."""

import math
from collections.abc import Iterable

from engine.config import SearchSettings
from engine.experiments.runs import Run
from engine.experiments.search.results import Round


def plan_rounds(trials: int, epochs: int, search: SearchSettings) -> list[Round]:
    """The last round is always a full training: every patient, and `epochs` with early stopping."""
    rounds: list[Round] = []
    while trials > search.reduction and not search.exhaustive:
        growth = 2 ** len(rounds)
        brief = Round(
            trials=trials, epochs=min(search.first_epochs * growth, epochs), share=min(search.first_share * growth, 1)
        )
        if (brief.epochs, brief.share) == (epochs, 1):
            break
        rounds.append(brief)
        trials = math.ceil(trials / search.reduction)
    return [*rounds, Round(trials=trials, epochs=epochs, share=1)]


def survivors(runs: Iterable[Run], count: int) -> list[int]:
    """The best trials of a round. A failed trial never goes on, and a tie goes to the lower number."""
    ranked = sorted((-run.score, run.candidate) for run in runs if run.score is not None)
    return sorted(trial for _, trial in ranked[:count])
