"""A task's models and its outside scores on the same resamples of the same patients, and the verdict on each model.

A verdict, which clinicians read and shared models carry, never rests on an outside score.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from itertools import product
from typing import Concatenate

import numpy as np
import pandas as pd

from engine.analysis.held_out import f1_thresholds, held_out_by_output, patients_of, stacked
from engine.analysis.stored_tables import stored
from engine.analysis.view import EVERYONE, View, tested_in_part
from engine.config.tasks import Task
from engine.evaluation.comparison import Comparison, Verdict
from engine.evaluation.estimate import Estimate, by_metric, estimate_table
from engine.evaluation.ranking import RECALLS
from engine.evaluation.summary import PAIRED_METRICS, point_scores
from engine.study.manifest import TaskEntry
from engine.study.outside_scores import OutsideScores, read_all, stamps
from engine.study.reader import Arguments, Result, Study, cached

_ONLY_RANKS = Estimate(reason="Points rank patients and are not risks, so they have no F1, Brier score or log loss.")
_NEED_RISKS = ("f1", "brier", "log_loss")


def compared_metrics(task: Task) -> Sequence[str]:
    """The metrics that a task's models are compared on. The first is its headline."""
    return RECALLS if task.ranked else PAIRED_METRICS


def until_scores_change(
    function: Callable[Concatenate[Study, Arguments], Result],
) -> Callable[Concatenate[Study, Arguments], Result]:
    """Cache a function as `cached` does, until the study's outside scores change. They can while it is open."""
    cache = cached(lambda study, stamp, *args, **options: function(study, *args, **options))

    @wraps(function)
    def current(study: Study, /, *args: Arguments.args, **options: Arguments.kwargs) -> Result:
        return cache(study, stamps(study), *args, **options)

    return current


def _as_risks(scores: OutsideScores) -> np.ndarray:
    """Points become their ranks, between 0 and 1, which leaves AUROC and AUPRC as they are."""
    values = scores.values
    if scores.heading.kind == "risk":
        return values
    ranks = pd.DataFrame(values.reshape(len(values), -1)).rank() / (len(values) + 1)
    return ranks.to_numpy().reshape(values.shape)


def _row_values(study: Study, view: View, outside: Sequence[OutsideScores]) -> dict[str, np.ndarray]:
    """Each model's risks [rows, outputs, repeats] or, where the task ranks codes, its `RECALLS` in place of outputs."""
    entry, rows, values = study.task(view.task), tested_in_part(study, view.task, view.part), {}
    for model in entry.models:
        if entry.task.ranked:
            repeats = (study.recalls(view.task, model, repeat).set_index("row") for repeat in range(study.repeats))
            values[model] = np.stack([recalls.reindex(rows)[list(RECALLS)] for recalls in repeats], axis=2)
        else:
            values[model] = stacked(held_out_by_output(study, replace(view, model=model)))[1]
    among_tested = np.searchsorted(study.tested_rows(view.task), rows)
    for scores in outside:
        values[scores.title] = np.atleast_3d((scores.values if entry.task.ranked else _as_risks(scores))[among_tested])
    return values


def _only_ranks(outside: Sequence[OutsideScores]) -> set[tuple[str, str]]:
    """The pairs of an outside score and a metric that it cannot have."""
    return set(product([scores.title for scores in outside if scores.heading.kind == "points"], _NEED_RISKS))


def _paired_estimates(study: Study, view: View, outside: Sequence[OutsideScores] = ()) -> pd.DataFrame:
    """An estimate table by `model`, `minus` (another model, or "" for the score itself) and `metric`."""
    values, entry, only_ranks = _row_values(study, view, outside), study.task(view.task), _only_ranks(outside)
    if entry.task.ranked:
        recalls = {model: pd.DataFrame(repeats.mean(axis=2), columns=RECALLS) for model, repeats in values.items()}
        patients = patients_of(study, view.task, tested_in_part(study, view.task, view.part))
        comparison = Comparison.of_means(recalls, patients, RECALLS)
    else:
        labels, _, patients = stacked(held_out_by_output(study, view))
        comparison = Comparison.of_risks(labels, values, patients, f1_thresholds(study, view.task))
    rows = [
        ({"model": model, "minus": minus, "metric": metric}, _ONLY_RANKS if (model, metric) in only_ranks else estimate)
        for model, minus in product(values, ["", *entry.models])
        for metric, estimate in comparison.scores(model, minus).items()
    ]
    return estimate_table(rows, ["model", "minus", "metric"])


paired_estimates = stored("part")(_paired_estimates)


def _scores(paired: pd.DataFrame, model: str, minus: str = "") -> dict[str, Estimate]:
    return by_metric(paired[(paired["model"] == model) & (paired["minus"] == minus)])


@dataclass(frozen=True)
class ComparedModels:
    """The study's models go by their names, and outside scores by their titles. Figures are means over any repeats."""

    paired: pd.DataFrame
    metrics: Sequence[str]
    titles: dict[str, str]
    outside: list[OutsideScores]
    faults: list[str]
    """Why some outside scores are left out."""

    def scores(self, model: str, minus: str = "") -> dict[str, Estimate]:
        """A model's metrics, or their differences from those of one of the study's models."""
        return _scores(self.paired, model, minus)

    def headline(self, model: str, minus: str = "") -> Estimate:
        return self.scores(model, minus)[self.metrics[0]]

    def estimates(self, minus: str = "") -> pd.DataFrame:
        """An estimate table of every model's `scores`, by `model`, as its title, and `metric`."""
        table = self.paired[self.paired["minus"] == minus].drop(columns="minus")
        return table.assign(model=table["model"].map(self.titles))


@until_scores_change
def compared_models(study: Study, task: str, part: str = EVERYONE) -> ComparedModels:
    entry, view, (outside, faults) = study.task(task), View(task, part=part), read_all(study, task)
    paired = _paired_estimates(study, view, outside) if outside else paired_estimates(study, view)
    titles = {name: model.about.title for name, model in entry.models.items()}
    titles |= {scores.title: scores.title for scores in outside}
    return ComparedModels(paired, compared_metrics(entry.task), titles, outside, faults)


def scores_by_repeat(study: Study, view: View) -> pd.DataFrame:
    """The `value` of each `model`, by title, on each `metric` in each `repeat`. The comparison must be estimable."""
    compared, task, rows = compared_models(study, view.task, view.part), study.task(view.task).task, []
    values, only_ranks = _row_values(study, view, compared.outside), _only_ranks(compared.outside)
    outputs = (
        [] if task.ranked else list(zip(held_out_by_output(study, view), f1_thresholds(study, view.task), strict=True))
    )
    for repeat, (model, repeats) in product(range(study.repeats), values.items()):
        columns = repeats.take(repeat, axis=2, mode="clip")  # a lone outside score stands for every repeat
        by_output = [
            point_scores(predictions.sample, risks, threshold)
            for (predictions, threshold), risks in zip(outputs, columns.T, strict=False)
            if not predictions.sample.reason
        ]
        means = pd.DataFrame(columns if task.ranked else by_output, columns=list(compared.metrics)).mean()
        for metric, mean in means.items():
            rows.append((compared.titles[model], metric, np.nan if (model, metric) in only_ranks else mean, repeat + 1))
    return pd.DataFrame(rows, columns=["model", "metric", "value", "repeat"])


def every_models_headline(study: Study) -> pd.DataFrame:
    """An estimate table by `task` and `model`, with the `seconds` of training, which an outside score lacks."""
    rows: list[tuple[dict[str, object], Estimate]] = []
    for task, entry in study.tasks_and_horizons.items():
        for name, model in entry.models.items():
            seconds = model.seconds if task in study.tasks else 0  # horizons share their members
            rows.append(({"task": task, "model": name, "seconds": seconds}, verdict_on(study, task, name).score))
        for scores in read_all(study, task)[0]:
            rows.append(({"task": task, "model": scores.title}, compared_models(study, task).headline(scores.title)))
    return estimate_table(rows, ["task", "model", "seconds"])


def simpler_than(entry: TaskEntry, model: str) -> list[str]:
    """The task's models that are simpler than this one, the simplest first. A blend's parts are simpler than it."""
    about = entry.models[model].about
    ranks = {name: rank for name, other in entry.models.items() if (rank := other.about.complexity) is not None}
    below = [name for name in ranks if about.complexity is None or ranks[name] < about.complexity]
    parts = [part for part in about.parts if part in entry.models and part not in below]
    return [*sorted(below, key=ranks.__getitem__), *parts]


def _stored_verdict(study: Study, task: str, model: str) -> Verdict | None:
    """The manifest's verdict, unless it lacks a model with a higher score and the patients are here to compare them.

    Format 2 set a model only against simpler ones, so its gap to a less simple one is in that model's verdict.
    """
    verdicts = {name: other.verdict for name, other in study.task(task).models.items() if other.verdict}
    if not (verdict := verdicts.pop(model, None)):
        return None
    gaps = {name: other.gaps[model].negated() for name, other in verdicts.items() if model in other.gaps} | verdict.gaps
    best_uncompared = max((other.score.value or 0 for name, other in verdicts.items() if name not in gaps), default=0)
    if study.has_patients and best_uncompared > (verdict.score.value or 0):
        return None
    return Verdict(score=verdict.score, gaps=gaps)


def verdict_on(study: Study, task: str, model: str, part: str = EVERYONE) -> Verdict:
    """A model's headline score, and each of the task's other models' difference from it."""
    if part == EVERYONE and (verdict := _stored_verdict(study, task, model)):
        return verdict
    entry, paired = study.task(task), paired_estimates(study, View(task, part=part))
    metric = compared_metrics(entry.task)[0]
    gaps = {rival: _scores(paired, rival, model)[metric] for rival in entry.models if rival != model}
    return Verdict(score=_scores(paired, model)[metric], gaps=gaps)
