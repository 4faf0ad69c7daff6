"""How the members learned, and what they gain by being an ensemble."""

import pandas as pd

from engine.analysis.held_out import HeldOutPredictions
from engine.analysis.performance import ensemble_gain
from engine.analysis.view import View
from engine.evaluation.ensemble_gain import gain_with_size
from engine.evaluation.estimate import by_metric
from engine.figures.lines import Line, axis, line_chart
from engine.figures.theme import BLUE, GREEN, ORANGE, PURPLE
from engine.research.blocks import Blank, Block, Card, Cards, Chart, Table, Text
from engine.research.discrimination import MOST_MEMBERS_DRAWN
from engine.research.estimates import METRICS
from engine.research.section import estimable
from engine.study.reader import Study, cached
from engine.wording import count, duration, rounded


def _whole_numbers(title: str, last: int) -> dict[str, object]:
    return axis(title) | {"dtick": 1 if last <= 12 else None}


@cached
@estimable("Gain with ensemble size")
def ensemble_size(study: Study, view: View, predictions: HeldOutPredictions) -> list[Block]:
    if predictions.members < 2:
        return [Blank("Gain with ensemble size", "This model has only one member.")]
    gains, scores = by_metric(ensemble_gain(study, view)), predictions.scores
    points = gain_with_size(predictions.labels, scores.logits, predictions.patients, scores.calibrator).points
    cards = [Card(f"{METRICS[name]}, change", gains[name], "+.4f") for name in ("auroc", "auprc", "brier", "log_loss")]
    blocks: list[Block] = [
        Cards(cards),
        Text(
            f"The ensemble of {predictions.members} minus its average member, with paired 95% intervals. Lower is "
            "better for the Brier score and log loss. The bands below are the range across choices of members.",
            "note",
        ),
    ]
    for metric in "auroc", "log_loss":
        sizes, name = points[points["metric"] == metric], METRICS[metric]
        spread = sizes["lowest"], sizes["highest"]
        line = Line("Mean", sizes["size"], sizes["mean"], band=spread, marks="lines+markers")
        figure = line_chart([line], _whole_numbers("Members", predictions.members), axis(name), 320)
        blocks.append(Chart(f"{name} by ensemble size", figure.update_layout(showlegend=False), half=True))
    return blocks


@cached
def learning_curves(study: Study, view: View) -> list[Block]:
    about = study.model(view.task, view.model).about
    parts = about.parts or [view.model or study.task(view.task).lead]
    fitted = {model: study.members(view.task, model) for model in parts}
    if not (model := next((model for model, members in fitted.items() if len(members[0].curve)), None)):
        return [Blank("Learning curves", f"{about.title} is not trained in epochs.")]
    members, part = fitted[model], study.origin.model(view.task, model).about.title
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

    def summary(history: pd.DataFrame) -> pd.DataFrame:
        best = history.dropna(subset="tuning_loss").sort_values("tuning_loss", kind="stable").groupby("member").first()
        cells = history.groupby("member").size().to_frame("Epochs").join(best[["epoch", "tuning_loss"]])
        cells["Best epoch"] = cells.pop("epoch").map(count)
        cells["Lowest tuning log loss"] = cells.pop("tuning_loss").map(lambda loss: rounded(loss, ".4f"))
        cells["Training time"] = [duration(members[number - 1].seconds) for number in cells.index]
        return cells.reset_index(names="Member")

    history = pd.concat(dict(enumerate(curves, 1)), names=["member", "epoch"]).reset_index()
    return [
        *([Text(f"These are the curves of its part {part}.", "note")] if about.parts else []),
        chart("Loss by epoch", "Log loss", {"train_loss": ("Training", BLUE), "tuning_loss": ("Tuning", ORANGE)}),
        chart("Tuning scores by epoch", "Score", {"tuning_auroc": ("AUROC", GREEN), "tuning_auprc": ("AUPRC", PURPLE)}),
        Table("Members' training", history, "The CSV file has every epoch.", summary),
    ]
