"""The drivers and the embeddings of each binary task's lead model."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from engine.inference.embed import embed
from engine.inference.ensemble import Ensemble, chunks
from engine.inference.explain import explain
from engine.inference.scoring import Assessment
from engine.models import model_class
from engine.models.neural import NeuralModel
from engine.pipeline.prepare import Prepared
from engine.study.draft import Draft
from engine.study.reader import held_out_rows
from engine.training.jobs import run_jobs

_ROWS_A_JOB = 4096


def add_insight(draft: Draft, prepared: Prepared, leads: Mapping[str, tuple[Ensemble, Assessment]], new: bool) -> None:
    """`leads` is by task. The patients are `new` if the models were trained on others."""
    explaining: dict[tuple[str, int | None], Callable[[str], Any]] = {}
    embedding: dict[tuple[str, int | None], Callable[[str], Any]] = {}
    for cohort in (cohort for cohort in prepared.cohorts if cohort.task.binary):
        task = cohort.task.name
        (ensemble, assessment), examples = leads[task], prepared.built.examples[task]
        scores = assessment.scores()
        for rows in chunks(len(examples), _ROWS_A_JOB):
            own = examples.take(rows), scores.logits[rows], scores.calibrator, rows.start
            explaining[task, rows.start] = partial(explain, ensemble, *own)
        if networks := [part for part in ensemble.parts if issubclass(model_class(part.name), NeuralModel)]:
            embedding[task, None] = partial(embed, networks[0], examples, held_out_rows(cohort.rows, new))
    longest_first = dict(sorted(explaining.items(), key=lambda item: item[0][1] or 0))
    done = dict(run_jobs(longest_first | embedding, prepared.settings, "Explaining"))
    for task, _ in embedding:
        draft.add_embeddings(task, done[task, None])
    for task in {task for task, _ in explaining}:
        draft.add_drivers(task, pd.concat([done[key] for key in explaining if key[0] == task], ignore_index=True))
