"""Score every cohort with its ensembles, dividing the longest among the workers."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from engine.evaluation.scores import Logits
from engine.graph.phkg import Examples
from engine.inference.ensemble import ROWS_A_CHUNK, Ensemble, chunks
from engine.inference.scoring import Assessment, score
from engine.jobs.costs import Cost, Size, placed, scoring_cost, uses_card
from engine.jobs.pool import run_jobs, workers
from engine.study.prepared import Prepared
from engine.study.reader import Study

Key = tuple[str, str]
"""A task and a model."""


def has_network(ensemble: Ensemble) -> bool:
    return any(uses_card(part.name) for part in ensemble.parts)


def cost_of(ensemble: Ensemble, examples: Examples, passes: float = 1) -> Cost:
    parts = [(part.name, part.settings, len(part.states)) for part in ensemble.parts]
    return scoring_cost(parts, Size.of(examples), passes)


def _logits(ensemble: Ensemble, examples: Examples, device: str) -> np.ndarray:
    return ensemble.on(device).logits(examples)


def score_cohorts(prepared: Prepared, ensembles: dict[Key, Ensemble], origin: Study | None) -> dict[Key, Assessment]:
    """`origin` is the trained study, when the patients are new."""
    cohorts, examples = {cohort.task.name: cohort for cohort in prepared.cohorts}, prepared.built.examples
    # A blend reuses its parts' logits, except the next stay's codes, which are too many to keep.
    blends = [key for key, one in ensembles.items() if len(one.parts) > 1 and not cohorts[key[0]].task.ranked]
    costs = {key: cost_of(one, examples[key[0]]) for key, one in ensembles.items() if key not in blends}
    settings = placed(prepared.settings, [cost for key, cost in costs.items() if has_network(ensembles[key])])
    total, spans = sum(cost.on_core for cost in costs.values()), {}
    for (task, model), cost in costs.items():
        # Whole chunks, so that the logits are the same however they are dealt.
        pieces, rows = math.ceil(workers(settings) * cost.on_core / max(total, 1.0)), len(examples[task])
        size = ROWS_A_CHUNK * math.ceil(rows / max(1, pieces) / ROWS_A_CHUNK)
        if size < rows and not cohorts[task].task.ranked:
            for span in chunks(rows, size):
                spans[task, model, span.start] = partial(_logits, ensembles[task, model], examples[task].take(span))
    found = dict(run_jobs(spans, settings, "Predicting", {key for key in spans if not has_network(ensembles[key[:2]])}))
    scored = dict[Key, Assessment]()

    def known(task: str, model: str) -> Logits | None:
        if own := [found.pop(key) for key in spans if key[:2] == (task, model)]:
            return Logits(np.concatenate(own))
        parts = [scored[task, part.name].found for part in ensembles[task, model].parts if (task, part.name) in scored]
        logits = [part.members for part in parts if isinstance(part, Logits)]
        return Logits.blended(logits) if len(logits) == len(ensembles[task, model].parts) else None

    for keys, description in (sorted(costs, key=lambda key: -costs[key].on_core), "Scoring"), (blends, "Blending"):
        jobs, on_cores = dict[Key, Callable[[str], Assessment]](), set[Key]()
        for task, model in keys:
            ensemble, logits = ensembles[task, model], known(task, model)
            trained = origin.model(task, model) if origin else None
            jobs[task, model] = partial(score, ensemble, cohorts[task], examples[task], trained, known=logits)
            if logits or not has_network(ensemble):
                on_cores.add((task, model))
        scored.update(run_jobs(jobs, settings, description, on_cores))
    return {key: scored[key] for key in ensembles}
