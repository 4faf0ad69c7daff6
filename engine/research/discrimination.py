"""How well risks tell the patients with the outcome from those without."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from engine.evaluation.curves import precision_recall_curve, roc_curve
from engine.evaluation.decisions import best_f1_threshold
from engine.evaluation.estimate import Curve, Estimate, estimate_table
from engine.evaluation.masking import coarsened, holds_few
from engine.evaluation.summary import PAIRED_METRICS, PAPER_THRESHOLD, score_intervals, score_statistic
from engine.figures.curves import Line, axis, guide, line_chart
from engine.figures.theme import BLUE, GREY, ORANGE
from engine.research.blocks import Block, Cards, Chart, Table, Text
from engine.research.estimates import F1_NOTE, INTERVALS, METRICS, card, cautions, estimates_table, metric_cards
from engine.research.judged import Judged, development, estimable, held_out, training_rate, without_development
from engine.research.masking import hidden_count, pooling, withhold
from engine.research.parts import EVERYONE, has_parts, parts_of, why_apart
from engine.research.section import View
from engine.study.reader import Study, cached
from engine.wording import percentage, rounded, written

HEADLINE = ("auroc", "auprc", "prevalence", "brier", "log_loss")
MOST_MEMBERS_DRAWN = 20
_MEMBER_POINTS = 80
_UNIT = (-0.01, 1.01)


def _curves(study: Study, judged: Mapping[str, Judged], with_members: bool) -> list[Block]:
    def arrays(one: Judged, risks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return one.labels, coarsened(one.labels, risks, one.patients) if study.masked else risks, one.patients

    def drawn(curve: Callable[..., Curve], x: str, y: str) -> list[Line]:
        lines = []
        for (name, one), colour in zip(judged.items(), (BLUE, ORANGE), strict=False):
            for risks in one.scores.member_risks.T[:MOST_MEMBERS_DRAWN] if with_members and one.members > 1 else []:
                points = curve(*arrays(one, risks), _MEMBER_POINTS).points
                lines.append(Line("Members", points[x], points[y], GREY, "faint"))
            points = curve(*arrays(one, one.scores.risk)).points
            lines.append(Line(name, points[x], points[y], colour))
        return lines

    roc = [guide("Chance", [0, 1], [0, 1]), *drawn(roc_curve, "false_positive_rate", "recall")]
    precision = [guide("Prevalence", [0, 1], [one.labels.mean()] * 2) for one in judged.values()]
    for line in drawn(precision_recall_curve, "recall", "precision"):
        # Each precision holds back to the recall before it, the first back to 0.
        across, up = np.asarray(line.x), np.asarray(line.y)
        precision.append(replace(line, x=np.r_[0, across], y=np.r_[up[0], up], shape="vh"))
    recall = axis("Recall (sensitivity)", ".0%", _UNIT)
    figures = {
        "ROC curve": line_chart(roc, axis("False positive rate", ".0%", _UNIT), recall),
        "Precision-recall curve": line_chart(precision, recall, axis("Precision", ".0%", _UNIT)),
    }
    return [Chart(title, figure, pooling(study), half=True) for title, figure in figures.items()]


def _members(judged: Judged, threshold: float) -> Table:
    once, each = np.ones((1, len(judged.labels))), [judged.scores.risk, *judged.scores.member_risks.T]
    data = pd.DataFrame(
        [score_statistic(judged.labels, risks, threshold)(once)[0] for risks in each],
        ["Ensemble", *(f"Member {number}" for number in range(1, len(each)))],
        [METRICS[name] for name in PAIRED_METRICS],
    )
    members = data.iloc[1:]
    lines = {
        "Ensemble": data.iloc[0].map(rounded).tolist(),
        "Members: mean (SD)": [f"{rounded(one.mean())} ({rounded(one.std())})" for _, one in members.items()],
        "Members: lowest": members.min().map(rounded).tolist(),
        "Members: highest": members.max().map(rounded).tolist(),
    }
    shown = pd.DataFrame(lines, index=data.columns).T.rename_axis("Model").reset_index()
    caption = "The spread is across the members' training runs. The CSV file lists every member."
    caption += " These are the first repeat's." * bool(judged.later)
    return Table("Ensemble and members", shown, caption, data.reset_index(names="Scores of"))


def _f1(judged: Judged, threshold: float) -> Estimate:
    (draws,) = judged.sample.patients.resample(score_statistic(judged.labels, judged.risks, threshold))
    return score_intervals(draws, None)["f1"]


def _other_f1s(study: Study, view: View, judged: Judged) -> list[str]:
    sentences = []
    if tuned := not without_development(study) and best_f1_threshold(*development(study, view, "tuning").arrays):
        f1 = written(_f1(judged, tuned))
        sentences.append(
            f"At {percentage(tuned, 0)}, the threshold that is best on patients left out of training, it is {f1}."
        )
    if (judged.scores.risk >= PAPER_THRESHOLD).any():
        sentences.append(f"At the papers' {percentage(PAPER_THRESHOLD, 0)} it is {written(judged.summary['f1'])}.")
    return sentences


@cached
@estimable("Discrimination")
def discrimination(study: Study, view: View, judged: Judged) -> list[Block]:
    task, threshold = study.task(view.task).task, training_rate(study, view)
    name = "Ensemble" if judged.members > 1 else study.model(view.task, view.model).about.title
    notes = [judged.size, "An AUPRC equal to the prevalence is chance.", F1_NOTE, *_other_f1s(study, view, judged)]
    if has_parts(task) and view.part == EVERYONE:
        notes.append(why_apart(task))
    f1 = card(f"F1 at {percentage(threshold, 0)}", _f1(judged, threshold))
    return [
        Cards([*metric_cards(judged.summary, HEADLINE), f1]),
        Text(" ".join(notes), "note"),
        *_curves(study, {name: judged}, with_members=True),
        *([_members(judged, threshold)] if judged.members > 1 else []),
    ]


def _withheld_parts(judged: Mapping[str, Judged]) -> list[str]:
    """Either part is everyone less the other."""
    few = [part for part, one in judged.items() if holds_few(one.patients, one.labels)]
    return [part for part in judged if few and (part != EVERYONE or part in few)]


@cached
def patients_apart(study: Study, view: View) -> list[Block]:
    task = study.task(view.task).task
    judged = {part: held_out(study, replace(view, part=part)) for part in parts_of(task)}
    rows = [
        ({"patients": part, "rows": len(one.labels), "events": one.sample.events, "metric": metric}, estimate)
        for part, one in judged.items()
        for metric, estimate in one.summary.items()
    ]
    found = estimate_table(rows, ["patients", "rows", "events", "metric"])
    hidden = _withheld_parts(judged) if study.masked else []
    found = withhold(found, "patients", hidden)
    counts = {"Predictions": found["rows"].map(hidden_count), "Events": found["events"].map(hidden_count)}
    metrics = ["prevalence", "auroc", "auprc", "brier", "observed_expected"]
    apart = {part: one for part, one in judged.items() if part not in (EVERYONE, *hidden) and not one.sample.reason}
    return [
        Text(why_apart(task)),
        *cautions(f"{part}. {one.sample.caution}" for part, one in apart.items() if one.sample.caution),
        estimates_table("Scores by patients", found, "patients", metrics, INTERVALS, counts),
        *(_curves(study, apart, with_members=False) if apart else []),
    ]
