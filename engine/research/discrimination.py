"""How well risks tell the patients with the outcome from those without."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from engine.evaluation.curves import precision_recall_curve, roc_curve
from engine.evaluation.decisions import best_f1_threshold
from engine.evaluation.estimate import Curve, estimate_table
from engine.evaluation.summary import PAIRED_METRICS, score_intervals, score_statistic
from engine.figures.curves import Line, axis, guide, line_chart
from engine.figures.theme import BLUE, GREY, ORANGE
from engine.research.blocks import Block, Cards, Chart, Table, Text
from engine.research.estimates import INTERVALS, METRICS, MODELS, cautions, estimates_table, metric_cards
from engine.research.judged import Judged, development, estimable, held_out
from engine.research.section import PARTS, View, has_parts
from engine.study.reader import Study, remembered
from engine.wording import count, rounded, written

HEADLINE = ("auroc", "auprc", "prevalence", "f1", "brier", "log_loss")
MOST_MEMBERS_DRAWN = 20
_MEMBER_POINTS = 80
_UNIT = (-0.01, 1.01)


def _curves(judged: Mapping[str, Judged], with_members: bool) -> list[Block]:
    def drawn(curve: Callable[..., Curve], x: str, y: str) -> list[Line]:
        lines = []
        for (name, one), colour in zip(judged.items(), (BLUE, ORANGE), strict=False):
            for risks in one.scores.member_risks.T[:MOST_MEMBERS_DRAWN] if with_members and one.members > 1 else []:
                points = curve(one.labels, risks, one.patients, _MEMBER_POINTS).points
                lines.append(Line("Members", points[x], points[y], GREY, "faint"))
            points = curve(*one.arrays).points
            lines.append(Line(name, points[x], points[y], colour))
        return lines

    roc = [guide("Chance", [0, 1], [0, 1]), *drawn(roc_curve, "false_positive_rate", "recall")]
    precision = [guide("Prevalence", [0, 1], [one.labels.mean()] * 2) for one in judged.values()]
    for line in drawn(precision_recall_curve, "recall", "precision"):
        # Each precision holds back to the recall before it, the first back to 0.
        across, up = np.asarray(line.x), np.asarray(line.y)
        precision.append(replace(line, x=np.r_[0, across], y=np.r_[up[0], up], shape="vh"))
    recall = axis("Recall (sensitivity)", ".0%", _UNIT)
    return [
        Chart("ROC curve", line_chart(roc, axis("False positive rate", ".0%", _UNIT), recall), half=True),
        Chart("Precision-recall curve", line_chart(precision, recall, axis("Precision", ".0%", _UNIT)), half=True),
    ]


def _members(judged: Judged) -> Table:
    once = np.ones((1, len(judged.labels)))
    scores = [score_statistic(judged.labels, risks)(once)[0] for risks in judged.scores.member_risks.T]
    data = pd.DataFrame(scores, columns=[METRICS[name] for name in PAIRED_METRICS])
    lines = {
        "Ensemble": [rounded(judged.summary[name].value or 0) for name in PAIRED_METRICS],
        "Members: mean (SD)": [f"{column.mean():.3f} ({column.std():.3f})" for _, column in data.items()],
        "Members: lowest": data.min().map(rounded).tolist(),
        "Members: highest": data.max().map(rounded).tolist(),
    }
    shown = pd.DataFrame(lines, index=data.columns).T.rename_axis("Model").reset_index()
    caption = "The spread is across training runs on the same patients. The download lists every member."
    return Table("Ensemble and members", shown, caption, data.set_axis(data.index + 1).reset_index(names="Member"))


def _tuned_f1(study: Study, view: View, judged: Judged) -> str:
    threshold = best_f1_threshold(*development(study, view, "tuning").arrays)
    if threshold is None:
        return "There are too few tuning events to choose a threshold for F1."
    (draws,) = judged.sample.patients.resample(score_statistic(judged.labels, judged.scores.risk, threshold))
    f1 = written(score_intervals(draws, None)["f1"])
    return f"At {threshold:.0%}, the threshold that is best on tuning patients, F1 is {f1}."


@remembered
@estimable("Discrimination")
def discrimination(study: Study, view: View, judged: Judged) -> list[Block]:
    name = "Ensemble" if judged.members > 1 else MODELS[view.model or study.task(view.task).lead]
    note = f"{judged.size} An AUPRC equal to the prevalence is chance. {_tuned_f1(study, view, judged)}"
    if has_parts(study.task(view.task).task) and view.part == "All patients":
        note += " Onset and recurrence are taken together here, which flatters a model."
    return [
        Cards(metric_cards(judged.summary, HEADLINE)),
        Text(note, "note"),
        *_curves({name: judged}, with_members=True),
        *([_members(judged)] if judged.members > 1 else []),
    ]


@remembered
def onset_and_recurrence(study: Study, view: View) -> list[Block]:
    judged: dict[str, Judged] = {part: held_out(study, replace(view, part=part)) for part in PARTS}
    rows = [
        ({"patients": part, "rows": len(one.labels), "events": one.sample.events, "metric": metric}, estimate)
        for part, one in judged.items()
        for metric, estimate in one.summary.items()
    ]
    found = estimate_table(rows, ["patients", "rows", "events", "metric"])
    counts = {"Predictions": found["rows"].map(count), "Events": found["events"].map(count)}
    metrics = ["prevalence", "auroc", "auprc", "brier", "observed_expected"]
    apart = {part: one for part, one in judged.items() if part != "All patients" and not one.sample.reason}
    return [
        Text(
            "Onset is heart failure in a patient who has never been coded with it; recurrence is the rest. Taken "
            "together they flatter a model, which scores well just by telling the two groups apart."
        ),
        *cautions(f"{part}. {one.sample.caution}" for part, one in apart.items() if one.sample.caution),
        estimates_table("Onset and recurrence", found, "patients", metrics, INTERVALS, counts),
        *(_curves(apart, with_members=False) if apart else []),
    ]
