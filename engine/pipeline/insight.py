"""The drivers and the embeddings of each binary task's lead model."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from engine.cohort.rows import explained_rows
from engine.inference.cohort_scoring import cost_of, has_network
from engine.inference.embed import embed
from engine.inference.ensemble import Ensemble, chunks
from engine.inference.explain import ROWS_A_CHUNK, explain, typical_effects
from engine.inference.scoring import Assessment
from engine.jobs.costs import placed
from engine.jobs.pool import run_jobs, workers
from engine.models import model_class
from engine.models.neural import NeuralModel
from engine.study.draft import Draft
from engine.study.prepared import Prepared
from engine.study.reader import held_out_rows

_MOST_ROWS_A_JOB = 2048
_PASSES = 6
"""Explaining a row takes about as long as scoring it so many times."""


def add_insight(draft: Draft, prepared: Prepared, leads: Mapping[str, tuple[Ensemble, Assessment]], new: bool) -> None:
    """`leads` is by task. The patients are `new` if the models were trained on others."""
    examples, first = prepared.built.examples, dict[tuple[str, str], Callable[[str], Any]]()
    cohorts = {cohort.task.name: cohort for cohort in prepared.cohorts if cohort.task.binary}
    explained = {task: explained_rows(cohort.task, cohort.rows) for task, cohort in cohorts.items()}
    for task, cohort in cohorts.items():
        ensemble = leads[task][0]
        first[task, "typical"] = partial(typical_effects, ensemble, examples[task].take(explained[task]))
        if networks := [part for part in ensemble.parts if issubclass(model_class(part.name), NeuralModel)]:
            first[task, "embeddings"] = partial(embed, networks[0], examples[task], held_out_rows(cohort.rows, new))
    # Trials of the trees take longest here, and one member's embeddings are not worth starting a card.
    on_cores = set(first if prepared.settings.device == "auto" else ())
    found = dict(run_jobs(first, prepared.settings, "Embedding", on_cores))

    # Whole chunks, so that the results are the same however they are dealt, and a few jobs for each worker.
    each = sum(map(len, explained.values())) // (3 * workers(prepared.settings) * ROWS_A_CHUNK) * ROWS_A_CHUNK
    jobs = {}
    for task in cohorts:
        ensemble, scores = leads[task][0], leads[task][1].scores()
        for part in chunks(len(explained[task]), min(max(each, ROWS_A_CHUNK), _MOST_ROWS_A_JOB)):
            rows = explained[task][part]
            own = examples[task].take(rows), scores.take(rows), found[task, "typical"]
            jobs[task, part.start] = partial(explain, ensemble, *own)
    without_networks = {key for key in jobs if not has_network(leads[key[0]][0])}
    networked = [task for task in cohorts if has_network(leads[task][0])]
    costs = [cost_of(leads[task][0], examples[task].take(explained[task]), _PASSES) for task in networked]
    done = dict(run_jobs(jobs, placed(prepared.settings, costs), "Explaining", without_networks))
    for task in cohorts:
        parts = [done[key].assign(row=done[key]["row"] + key[1]) for key in jobs if key[0] == task]
        drivers = pd.concat(parts, ignore_index=True)
        draft.add_drivers(task, drivers.assign(row=explained[task][drivers["row"]].astype("int32")))
        if (task, "embeddings") in found:
            draft.add_embeddings(task, found[task, "embeddings"])
