"""How well risks tell the patients with the outcome from those without."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from engine.analysis import performance
from engine.analysis.held_out import HeldOutPredictions, held_out
from engine.analysis.view import EVERYONE, View, has_parts
from engine.evaluation.curves import precision_recall_curve, roc_curve
from engine.evaluation.estimate import Curve, estimates_in
from engine.evaluation.summary import PAPER_THRESHOLD
from engine.figures.lines import Line, axis, guide, line_chart
from engine.figures.theme import BLUE, GREY, ORANGE
from engine.research.blocks import Block, Card, Cards, Chart, Table, Text, cautions
from engine.research.design import why_apart
from engine.research.estimates import (
    F1_NOTE,
    INTERVALS,
    METRICS,
    count_or_suppressed,
    estimates_table,
    mean_and_sd,
    metric_cards,
    with_pooling_note,
)
from engine.research.section import estimable, sample_size
from engine.study.reader import Study, cached
from engine.wording import percentage, rounded, written

MOST_MEMBERS_DRAWN = 20
_MEMBER_POINTS = 80
_UNIT = (-0.01, 1.01)


def _curves(study: Study, named: Mapping[str, HeldOutPredictions], with_members: bool) -> list[Block]:
    def drawn(curve: Callable[..., Curve], x: str, y: str) -> list[Line]:
        lines = []
        for (name, predictions), colour in zip(named.items(), (BLUE, ORANGE), strict=False):
            for risks in predictions.scores.member_risks.T[:MOST_MEMBERS_DRAWN] if with_members else []:
                points = performance.curve_points(study, curve, predictions, risks, _MEMBER_POINTS)
                lines.append(Line("Members", points[x], points[y], GREY, "faint"))
            points = performance.curve_points(study, curve, predictions, predictions.scores.risk)
            lines.append(Line(name, points[x], points[y], colour))
        return lines

    roc = [guide("Chance", [0, 1], [0, 1]), *drawn(roc_curve, "false_positive_rate", "recall")]
    precision = [guide("Prevalence", [0, 1], [predictions.sample.prevalence] * 2) for predictions in named.values()]
    for line in drawn(precision_recall_curve, "recall", "precision"):
        # Each precision holds back to the recall before it, the first back to 0.
        across, up = np.asarray(line.x), np.asarray(line.y)
        precision.append(replace(line, x=np.r_[0, across], y=np.r_[up[0], up], shape="vh"))
    recall = axis("Recall (sensitivity)", ".0%", _UNIT)
    figures = {
        "ROC curve": line_chart(roc, axis("False positive rate", ".0%", _UNIT), recall),
        "Precision-recall curve": line_chart(precision, recall, axis("Precision", ".0%", _UNIT)),
    }
    return [Chart(title, figure, with_pooling_note(study), half=True) for title, figure in figures.items()]


def _member_cells(scores: pd.DataFrame) -> pd.DataFrame:
    ensemble, members = scores.iloc[0, 1:], scores.iloc[1:, 1:]
    lines = {
        "Ensemble": ensemble.map(rounded),
        "Members: mean (SD)": members.apply(mean_and_sd),
        "Members: lowest": members.min().map(rounded),
        "Members: highest": members.max().map(rounded),
    }
    return pd.DataFrame(lines).T.reset_index(names="Model")


def _members(study: Study, view: View) -> Table:
    scores = performance.member_scores(study, view).rename(columns=METRICS)
    scores.insert(0, "Scores of", ["Ensemble", *(f"Member {number}" for number in range(1, len(scores)))])
    caption = "The spread is across the members' training runs. The CSV file lists every member."
    if study.repeats > 1:
        caption += " These are the first repeat's."
    return Table("Ensemble and members", scores, caption, _member_cells)


@cached
@estimable("Discrimination")
def discrimination(study: Study, view: View, predictions: HeldOutPredictions) -> list[Block]:
    task = study.task(view.task).task
    summary, f1_table = performance.summary(study, view), performance.f1_scores(study, view)
    (threshold, f1), *tuned = zip(f1_table["threshold"].map("{:.0%}".format), estimates_in(f1_table), strict=True)
    notes = [sample_size(predictions), "An AUPRC equal to the prevalence is chance.", F1_NOTE]
    notes += [
        f"At {at}, the threshold that is best on patients left out of training, it is {written(best)}."
        for at, best in tuned
    ]
    if (predictions.scores.risk >= PAPER_THRESHOLD).any():
        notes.append(f"At the papers' {percentage(PAPER_THRESHOLD, 0)} it is {written(summary['f1'])}.")
    if has_parts(task) and view.part == EVERYONE:
        notes.append(why_apart(task))
    is_ensemble = predictions.members > 1
    name = "Ensemble" if is_ensemble else study.model(view.task, view.model).about.title
    cards = metric_cards(summary, ["auroc", "auprc", "prevalence", "brier", "log_loss"])
    return [
        Cards([*cards, Card(f"F1 at {threshold}", f1)]),
        Text(" ".join(notes), "note"),
        *_curves(study, {name: predictions}, with_members=is_ensemble),
        *([_members(study, view)] if is_ensemble else []),
    ]


@cached
def patients_apart(study: Study, view: View) -> list[Block]:
    scores = performance.scores_by_part(study, view)
    counted_parts = [part for part in scores.dropna(subset="rows")["patients"].unique() if part != EVERYONE]
    parts = {part: held_out(study, replace(view, part=part)) for part in counted_parts}
    drawn = {part: predictions for part, predictions in parts.items() if not predictions.sample.reason}
    counts = {"Predictions": ("rows", count_or_suppressed), "Events": ("events", count_or_suppressed)}
    metrics = ["prevalence", "auroc", "auprc", "brier", "observed_expected"]
    return [
        Text(why_apart(study.task(view.task).task)),
        *cautions(f"{part}. {drawn[part].sample.caution}" for part in drawn if drawn[part].sample.caution),
        estimates_table("Scores by patients", scores, "patients", metrics, INTERVALS, counts),
        *(_curves(study, drawn, with_members=False) if drawn else []),
    ]
