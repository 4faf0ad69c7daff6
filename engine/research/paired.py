"""A task's models on the same held-out patients, and the verdict on each."""

import numpy as np

from engine.evaluation.comparison import Comparison
from engine.evaluation.verdict import Verdict
from engine.research.judged import held_out, held_out_part, patients_of, training_rate
from engine.research.parts import EVERYONE
from engine.research.section import View
from engine.study.manifest import Manifest, TaskEntry
from engine.study.reader import Study, cached

RECALLS = ("recall_10", "recall_20", "new_only_recall_10")


def of_repeat(values: np.ndarray, repeat: int | None) -> np.ndarray:
    """One of [rows, outputs, repeats], or all. A lone one stands for every repeat."""
    return values if repeat is None else np.atleast_3d(values).take([repeat], axis=2, mode="clip")


@cached
def compared(study: Study, task: str, part: str, repeat: int | None = None) -> Comparison:
    """Its first metric is the task's headline. Without a `repeat`, each figure is the mean over them all."""
    entry, rows = study.task(task), held_out_part(study, task, part)
    patients = patients_of(study, task, rows)
    if entry.task.ranked:
        recalls = {model: study.recalls(task, model, repeat).set_index("row").reindex(rows) for model in entry.models}
        return Comparison.of_means(recalls, patients, RECALLS)
    outputs = range(len(entry.outputs))
    each = {model: [held_out(study, View(task, model, output, part)) for output in outputs] for model in entry.models}
    risks = {
        model: of_repeat(np.stack([one.risks for one in judged], axis=1), repeat) for model, judged in each.items()
    }
    labels = np.column_stack([one.labels for one in each[entry.lead]])
    return Comparison.of_risks(labels, risks, patients, [training_rate(study, View(task, output=k)) for k in outputs])


def simpler_than(entry: TaskEntry, model: str) -> list[str]:
    """The simplest first. A blend's own parts are simpler than it."""
    own = entry.models[model].about
    ranks = {name: rank for name, other in entry.models.items() if (rank := other.about.complexity) is not None}
    below = [name for name in ranks if own.complexity is None or ranks[name] < own.complexity]
    parts = [part for part in own.parts if part in entry.models and part not in below]
    return [*sorted(below, key=ranks.__getitem__), *parts]


def verdict_on(study: Study, task: str, model: str, part: str = EVERYONE) -> Verdict:
    """As it was stored. Only a part of the patients, or a study in format 1, has none stored."""
    stored = study.model(task, model).verdict if part == EVERYONE else None
    return stored or Verdict.of(compared(study, task, part, None), model, simpler_than(study.task(task), model))


def with_verdicts(study: Study) -> Manifest:
    """The study's manifest, with the verdict on every model."""
    manifest = study.manifest.model_copy(deep=True)
    for task, entry in manifest.tasks.items():
        for model, own in entry.models.items():
            entry.models[model] = own.model_copy(update={"verdict": verdict_on(study, task, model)})
    return manifest
