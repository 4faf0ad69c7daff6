"""What acting on the risks would do: the workload at a threshold, and net benefit across thresholds."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd

from engine.analysis.held_out import HeldOutPredictions, training_rate
from engine.analysis.performance import decision_curves
from engine.analysis.publication import WITHHELD
from engine.analysis.view import View
from engine.evaluation.decisions import workload
from engine.evaluation.masking import holds_few
from engine.figures.lines import Line, axis, banded, guide, line_chart
from engine.figures.theme import GREY, PALETTE
from engine.research.blocks import Blank, Block, Card, Cards, Chart, Table, Text
from engine.research.estimates import with_pooling_note
from engine.research.section import estimable
from engine.study.reader import Study
from engine.wording import percentage, rounded


def _benefit_cells(benefits: pd.DataFrame) -> pd.DataFrame:
    """Six evenly spaced thresholds, of those at which the chosen model's net benefit may be shown."""
    shown = benefits.dropna(subset="low") if benefits["low"].count() else benefits
    shown = shown.iloc[np.unique(np.linspace(0, len(shown) - 1, 6).round().astype(int))].drop(columns=["low", "high"])
    return shown.map(rounded).assign(Threshold=shown["Threshold"].map("{:.0%}".format))


def _decisions(study: Study, view: View, threshold: float) -> list[Block]:
    curves = decision_curves(study, replace(view, threshold=None))
    model, chosen = next(iter(curves.items()))
    cuts, top = chosen["threshold"], max(0.01, chosen["treat_all"].max(), chosen["high"].max())
    others = {name: curve.dropna(subset="net_benefit") for name, curve in curves.items()}
    drawn = others.pop(model)
    lines = [
        guide("Treat nobody", cuts, cuts * 0),
        Line("Treat everybody", cuts, chosen["treat_all"], GREY, "dashed"),
        *(
            Line(name, curve["threshold"], curve["net_benefit"], colour, "dashed")
            for (name, curve), colour in zip(others.items(), cycle(PALETTE[1:-1]))
        ),
        banded(model, drawn, "threshold", "net_benefit"),
    ]
    x = axis("Risk threshold", ".0%", (0, cuts.max()))
    figure = line_chart(lines, x, axis("Net benefit", limits=(-0.15 * top, 1.05 * top)), 400)
    figure.add_vline(threshold, line={"color": GREY, "width": 1})
    models = {name: curve["net_benefit"] for name, curve in curves.items()}
    benefits = pd.DataFrame({"Threshold": cuts, "Treat everybody": chosen["treat_all"], **models})
    benefits[["low", "high"]] = chosen[["low", "high"]]
    caption = (
        "Events caught for each prediction, less false alarms weighted by the threshold's odds. A model is worth using "
        "where it lies above the alternatives. The band is a pointwise 95% interval."
    )
    more = "The CSV file has every threshold, and the chosen model's interval."
    return [
        Chart("Decision curve", figure, with_pooling_note(study, caption)),
        Table("Net benefit", benefits, with_pooling_note(study, more), _benefit_cells),
    ]


@estimable("Workload and net benefit")
def at_threshold(study: Study, view: View, predictions: HeldOutPredictions) -> list[Block]:
    threshold = view.threshold or training_rate(study, view)
    if study.masked and holds_few(predictions.patients, predictions.labels, predictions.scores.risk >= threshold):
        return [Blank("Workload", WITHHELD), *_decisions(study, view, threshold)]
    work = workload(*predictions.arrays, threshold)
    counts = {"Flagged": work.flagged, "Caught": work.caught, "Missed": work.missed, "False alarms": work.false_alarms}
    shares = {"Sensitivity": work.sensitivity, "Specificity": work.specificity, "Precision": work.precision}
    flagged, caught, missed = (per_100.value or 0 for per_100 in (work.flagged, work.caught, work.missed))
    finding = (
        f"At a threshold of {percentage(threshold, 0)}, {flagged:.1f} of every 100 predictions are flagged. "
        f"Of those, {caught:.1f} have the outcome; another {missed:.1f} have it and are missed."
    )
    return [
        Text(finding, "finding"),
        Cards([Card(f"{name}, per 100", estimate, ".1f") for name, estimate in counts.items()]),
        Cards([Card(name, estimate, ".1%") for name, estimate in shares.items()]),
        *_decisions(study, view, threshold),
    ]
