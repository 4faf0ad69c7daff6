"""How the members learned, and what they gain by being an ensemble."""

import numpy as np
import pandas as pd

from engine.evaluation.ensemble_gain import gain_over_members, gain_with_size
from engine.figures.curves import Line, axis, line_chart
from engine.figures.theme import BLUE, GREEN, ORANGE, PURPLE
from engine.research.blocks import Blank, Block, Cards, Chart, Table, Text
from engine.research.discrimination import MOST_MEMBERS_DRAWN
from engine.research.estimates import METRICS, card
from engine.research.judged import Judged, estimable
from engine.research.section import View
from engine.study.reader import Study, cached
from engine.wording import NOTHING, duration, rounded


def _whole_numbers(title: str, last: int) -> dict[str, object]:
    return axis(title) | {"dtick": 1 if last <= 12 else None}


@cached
@estimable("Gain with ensemble size")
def ensemble_size(study: Study, view: View, judged: Judged) -> list[Block]:
    if judged.members < 2:
        return [Blank("Gain with ensemble size", "This model has only one member.")]
    arguments = judged.labels, judged.scores.logits, judged.patients, judged.scores.calibrator
    gains, points = gain_over_members(*arguments), gain_with_size(*arguments).points
    blocks: list[Block] = [
        Cards(
            [card(f"{METRICS[name]}, change", gains[name], "+.4f") for name in ("auroc", "auprc", "brier", "log_loss")]
        ),
        Text(
            f"The ensemble of {judged.members} minus its average member, with paired 95% intervals. Lower is better "
            "for the Brier score and log loss. The bands below are the range across choices of members.",
            "note",
        ),
    ]
    for metric in "auroc", "log_loss":
        own, name = points[points["metric"] == metric], METRICS[metric]
        line = Line("Mean", own["size"], own["mean"], band=(own["lowest"], own["highest"]), marks="lines+markers")
        figure = line_chart([line], _whole_numbers("Members", judged.members), axis(name), 320)
        blocks.append(Chart(f"{name} by ensemble size", figure.update_layout(showlegend=False), half=True))
    return blocks


@cached
def learning_curves(study: Study, view: View) -> list[Block]:
    about = study.model(view.task, view.model).about
    fitted = {
        model: study.members(view.task, model) for model in about.parts or [view.model or study.task(view.task).lead]
    }
    if not (model := next((model for model, members in fitted.items() if len(members[0].curve)), None)):
        return [Blank("Learning curves", f"{about.title} is not trained in epochs.")]
    members, part = (
        fitted[model],
        f"These are the curves of its part {study.origin.model(view.task, model).about.title}.",
    )
    curves = [member.curve.set_axis(member.curve.index + 1) for member in members]
    epochs = _whole_numbers("Epoch", max(map(len, curves)))

    def chart(title: str, y: str, series: dict[str, tuple[str, str]]) -> Block:
        lines = [
            Line(name, curve.index, curve[column], colour, "thin", marks="lines" if len(curve) > 1 else "markers")
            for column, (name, colour) in series.items()
            for curve in curves[:MOST_MEMBERS_DRAWN]
            if curve[column].notna().any()
        ]
        if not lines:
            return Blank(title, "These need a yes-or-no task, and tuning patients with each outcome.", half=True)
        return Chart(title, line_chart(lines, epochs, axis(y)), "One line for each member.", half=True)

    lowest = [curve["tuning_loss"].min() for curve in curves]
    summary = {
        "Member": np.arange(1, len(curves) + 1),
        "Epochs": [len(curve) for curve in curves],
        "Best epoch": [
            NOTHING if np.isnan(low) else curve["tuning_loss"].idxmin()
            for curve, low in zip(curves, lowest, strict=True)
        ],
        "Lowest tuning log loss": [rounded(low, ".4f") for low in lowest],
        "Training time": [duration(member.seconds) for member in members],
    }
    data = pd.concat(dict(enumerate(curves, 1)), names=["member", "epoch"]).reset_index()
    return [
        *([Text(part, "note")] if about.parts else []),
        chart("Loss by epoch", "Log loss", {"train_loss": ("Training", BLUE), "tuning_loss": ("Tuning", ORANGE)}),
        chart("Tuning scores by epoch", "Score", {"tuning_auroc": ("AUROC", GREEN), "tuning_auprc": ("AUPRC", PURPLE)}),
        Table("Members' training", pd.DataFrame(summary), "The CSV file has every epoch.", data),
    ]
