"""A task's models and its outside scores, on the same resamples of the same patients. A verdict, which clinicians read
and shared models carry, never rests on an outside score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Concatenate

import numpy as np
import pandas as pd

from engine.evaluation.comparison import Comparison
from engine.evaluation.estimate import Estimate, estimate_table
from engine.research.judged import held_out_part, labels_of, patients_of, training_rate
from engine.research.paired import RECALLS, compared, of_repeat
from engine.research.section import View
from engine.research.verdict import measure
from engine.study.outside_scores import OutsideScores, read_all, stamps
from engine.study.reader import Arguments, Result, Study, cached
from engine.wording import written

UNKNOWN_TRAINING = (
    "HeartGraph cannot know what an outside model learnt from, or what it read. If it saw these patients, or anything "
    "after the prediction time, its figures are too good."
)
_ONLY_RANKS = Estimate(reason="Points rank patients and are not risks, so they have no F1, Brier score or log loss.")
_OF_RISKS = ("f1", "brier", "log_loss")


def until_scores_change(
    function: Callable[Concatenate[Study, Arguments], Result],
) -> Callable[Concatenate[Study, Arguments], Result]:
    """As `cached`, for what shows outside scores. They can change while a study is open."""
    recall = cached(lambda study, stamp, *args, **options: function(study, *args, **options))

    @wraps(function)
    def current(study: Study, /, *args: Arguments.args, **options: Arguments.kwargs) -> Result:
        return recall(study, stamps(study), *args, **options)

    return current


@dataclass(frozen=True)
class Entrants:
    found: Comparison
    """The study's models go by their names, and outside scores by their titles."""
    titles: dict[str, str]
    outside: list[OutsideScores]
    faults: list[str]
    """Why some outside scores are left out."""

    def scores(self, model: str, minus: str | None = None) -> dict[str, Estimate]:
        scores = self.found.scores(model, minus)
        if any(one.title == model and one.heading.kind == "points" for one in self.outside):
            scores |= {metric: _ONLY_RANKS for metric in _OF_RISKS if metric in scores}
        return scores

    def estimates(self, minus: str | None = None) -> pd.DataFrame:
        """An estimate table by `model`, as its title, and `metric`."""
        rows = [
            ({"model": title, "metric": metric}, estimate)
            for model, title in self.titles.items()
            for metric, estimate in self.scores(model, minus).items()
        ]
        return estimate_table(rows, ["model", "metric"])


def _risks(scores: OutsideScores) -> np.ndarray:
    """Points become their ranks, between 0 and 1, which leaves AUROC and AUPRC as they are."""
    values = scores.values
    if scores.heading.kind == "risk":
        return values
    ranks = pd.DataFrame(values.reshape(len(values), -1)).rank() / (len(values) + 1)
    return ranks.to_numpy().reshape(values.shape)


def _compared(study: Study, task: str, part: str, outside: list[OutsideScores], repeat: int | None) -> Comparison:
    entry, rows = study.task(task), held_out_part(study, task, part)
    at, patients = np.searchsorted(study.tested_rows(task), rows), patients_of(study, task, rows)
    if entry.task.ranked:
        recalls = {
            one.title: pd.DataFrame(of_repeat(one.values[at], repeat).mean(axis=2), columns=RECALLS) for one in outside
        }
        return Comparison.of_means(recalls, patients, RECALLS)
    outputs = range(len(entry.outputs))
    labels = np.column_stack([labels_of(study, task, rows, output) for output in outputs])
    thresholds = [training_rate(study, View(task, output=output)) for output in outputs]
    risks = {one.title: of_repeat(_risks(one)[at], repeat) for one in outside}
    return Comparison.of_risks(labels, risks, patients, thresholds)


@until_scores_change
def entrants(study: Study, task: str, part: str, repeat: int | None = None) -> Entrants:
    found, (outside, faults) = compared(study, task, part, repeat), read_all(study, task)
    if outside and not found.reason:  # the same patients give the same resamples
        found = replace(found, draws={**found.draws, **_compared(study, task, part, outside, repeat).draws})
    titles = {model: own.about.title for model, own in study.task(task).models.items()}
    return Entrants(found, titles | {one.title: one.title for one in outside}, outside, faults)


def outside_findings(study: Study, task: str, model: str, part: str) -> list[str]:
    """A sentence on each outside score against one of the study's models."""
    every, sentences = entrants(study, task, part), []
    metric, own = every.found.metrics[0], every.titles[model]
    for one in every.outside:
        gap, score = every.scores(one.title, model)[metric], every.scores(one.title)[metric]
        if gap.low is None or gap.high is None:
            continue
        how = "better than" if gap.low > 0 else "worse than" if gap.high < 0 else "about as well as"
        difference = f"the difference in {measure(study.task(task).task)} is {written(gap, '+.3f')}"
        sentences.append(f"{one.title} does {how} {own}: {difference}.")
        if metric == "auroc" and score.high is not None and score.high < 0.5:
            sentences.append("It ranks backwards: if its low numbers mean a high risk, add it again with a minus sign.")
    return sentences
