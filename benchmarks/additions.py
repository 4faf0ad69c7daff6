"""What each of SeqGNN's additions is worth, on training patients alone.

Twelve networks each have some of the additions, in Plackett and Burman's design: every addition is in six, and every
pair of additions in three. So each effect rests on all the fits, where removing one at a time would give it two.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.bench import Bench, table
from engine.cohort.folds import FOLDS
from engine.config import Settings, load_settings
from engine.evaluation.metrics import log_loss
from engine.graph.phkg import Examples
from engine.inference.ensemble import Ensemble, EnsemblePart
from engine.jobs.pool import run_jobs
from engine.models.contract import Shape
from engine.training.members import fit_member

ADDITIONS: dict[str, Any] = {
    "interactions": True, "changes": True, "value_slopes": True, "code_groups": True, "direct_path": True,
    "return_loss": 0.5, "shrinkage": 100.0, "concept_dropout": 0.3, "averaging": 0.98,
}  # fmt: skip
_FIRST_RUN = [1, 1, 0, 1, 1, 1, 0, 0, 0, 1, 0]
DESIGN = np.array([*(np.roll(_FIRST_RUN, shift) for shift in range(11)), [0] * 11])[:, : len(ADDITIONS)]
SPLITS = 3
"""Each scores on three folds of its own, stops on the next, and learns from the other six."""


def _loss(settings: Settings, train: Examples, tuning: Examples, scored: Examples, seed: int, device: str) -> float:
    state = fit_member("seqgnn", settings, train, tuning, seed, device).state
    logits = Ensemble(Shape.of(train), [EnsemblePart("seqgnn", settings, [state])]).on(device).logits(scored)
    return log_loss(scored.labels.toarray().ravel(), logits.ravel())


def losses(bench: Bench) -> np.ndarray:
    """[splits, runs]. Every fit has its own seed."""
    fold = bench.cohort.rows["fold"].to_numpy()
    jobs: dict[tuple[int, int], Callable[[str], float]] = {}
    for split in range(SPLITS):
        place = np.where(fold < 0, -1, (fold - 3 * split) % FOLDS)
        rows = place > 3, place == 3, np.isin(place, range(3))
        train, tuning, scored = (bench.examples.take(np.flatnonzero(part)) for part in rows)
        for run, switches in enumerate(DESIGN):
            chosen = {
                name: on if used else type(on)(0) for (name, on), used in zip(ADDITIONS.items(), switches, strict=True)
            }
            jobs[split, run] = partial(_loss, load_settings(seqgnn=chosen), train, tuning, scored, len(jobs))
    results = dict(run_jobs(jobs, bench.prepared.settings, f"{bench.cohort.task.name} additions"))
    return np.reshape([results[key] for key in jobs], (SPLITS, len(DESIGN)))


def effects(losses: np.ndarray) -> list[str]:
    """Each addition's change in log loss, in thousandths, with a 95% t interval from what the effects leave over."""
    signs, centred = DESIGN - 0.5, 1000 * (losses - losses.mean(axis=1, keepdims=True))
    effect = centred.mean(axis=0) @ signs / (len(DESIGN) / 4)
    freedom = losses.size - SPLITS - len(ADDITIONS)
    variance = np.square(centred - signs @ effect).sum() / freedom
    margin = stats.t.ppf(0.975, freedom) * np.sqrt(4 * variance / losses.size)
    return [f"{change:+.1f} ({change - margin:+.1f} to {change + margin:+.1f})" for change in effect]


def additions_table(benches: dict[str, Bench]) -> str:
    defaults = load_settings().seqgnn
    names = [f"`{name}`" for name in ADDITIONS]
    used = ["On" if getattr(defaults, name) else "Off" for name in ADDITIONS]
    columns = [effects(losses(bench)) for bench in benches.values()]
    return table(["Addition", *benches, "Default"], zip(names, *columns, used, strict=True))
