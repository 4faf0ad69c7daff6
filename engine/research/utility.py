"""What acting on the risks would do: the workload at a threshold, and net benefit across thresholds."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd

from engine.evaluation.decisions import decision_curve, workload
from engine.evaluation.masking import holds_few, safe_cuts
from engine.figures.curves import Line, axis, guide, line_chart
from engine.figures.theme import GREY, PALETTE
from engine.research.blocks import Blank, Block, Cards, Chart, Table, Text
from engine.research.estimates import card
from engine.research.judged import Judged, estimable, held_out, training_rate
from engine.research.masking import WITHHELD, pooling
from engine.research.section import View
from engine.study.reader import Study, cached
from engine.wording import percentage, rounded


@cached
def _benefits(study: Study, view: View) -> dict[str, pd.DataFrame]:
    """The chosen model's decision curve, then the simple models', by title."""
    entry = study.task(view.task)
    # The range comes from the training patients alone.
    thresholds = np.arange(1, np.clip(round(300 * training_rate(study, view)), 20, 95) + 1) / 100
    models = dict.fromkeys(
        [view.model or entry.lead, *(name for name, one in entry.models.items() if one.about.complexity)]
    )
    curves = {}
    for model in models:
        arrays = held_out(study, replace(view, model=model)).arrays
        curve = curves[entry.models[model].about.title] = decision_curve(*arrays, thresholds).points
        if study.masked:
            curve.loc[~safe_cuts(*arrays, thresholds), ["net_benefit", "low", "high"]] = np.nan
    return curves


def _decisions(study: Study, view: View, threshold: float) -> list[Block]:
    curves = _benefits(study, replace(view, threshold=None))
    model, own = next(iter(curves.items()))
    cuts, top = own["threshold"], max(0.01, own["treat_all"].max(), own["high"].max())
    given = {name: curve.dropna(subset="net_benefit") for name, curve in curves.items()}
    drawn = given.pop(model)
    lines = [
        guide("Treat nobody", cuts, cuts * 0),
        Line("Treat everybody", cuts, own["treat_all"], GREY, "dashed"),
        *(
            Line(name, curve["threshold"], curve["net_benefit"], colour, "dashed")
            for (name, curve), colour in zip(given.items(), cycle(PALETTE[1:-1]))
        ),
        Line(model, drawn["threshold"], drawn["net_benefit"], band=(drawn["low"], drawn["high"])),
    ]
    x = axis("Risk threshold", ".0%", (0, cuts.max()))
    figure = line_chart(lines, x, axis("Net benefit", limits=(-0.15 * top, 1.05 * top)), 400)
    figure.add_vline(threshold, line={"color": GREY, "width": 1})
    data = pd.DataFrame(
        {
            "Threshold": cuts,
            "Treat everybody": own["treat_all"],
            **{m: c["net_benefit"] for m, c in curves.items()},
        }
    )
    some = data.loc[drawn.index] if len(drawn) else data
    some = some.iloc[np.unique(np.linspace(0, len(some) - 1, 6).round().astype(int))]
    shown = some.map(rounded).assign(Threshold=some["Threshold"].map("{:.0%}".format))
    caption = (
        "Events caught for each prediction, less false alarms weighted by the threshold's odds. A model is worth using "
        "where it lies above the alternatives. The band is a pointwise 95% interval."
    )
    whole = data.assign(low=own["low"], high=own["high"])
    more = "The CSV file has every threshold, and the chosen model's interval."
    return [
        Chart("Decision curve", figure, pooling(study, caption)),
        Table("Net benefit", shown, pooling(study, more), whole),
    ]


@estimable("Workload and net benefit")
def utility(study: Study, view: View, judged: Judged) -> list[Block]:
    threshold = view.threshold or training_rate(study, view)
    if study.masked and holds_few(judged.patients, judged.labels, judged.scores.risk >= threshold):
        return [Blank("Workload", WITHHELD), *_decisions(study, view, threshold)]
    work = workload(*judged.arrays, threshold)
    counts = {"Flagged": work.flagged, "Caught": work.caught, "Missed": work.missed, "False alarms": work.false_alarms}
    shares = {"Sensitivity": work.sensitivity, "Specificity": work.specificity, "Precision": work.precision}
    flagged, caught, missed = (one.value or 0 for one in (work.flagged, work.caught, work.missed))
    finding = (
        f"At a threshold of {percentage(threshold, 0)}, {flagged:.1f} of every 100 predictions are flagged. "
        f"Of those, {caught:.1f} have the outcome; another {missed:.1f} have it and are missed."
    )
    return [
        Text(finding, "finding"),
        Cards([card(f"{name}, per 100", estimate, ".1f") for name, estimate in counts.items()]),
        Cards([card(name, estimate, ".1%") for name, estimate in shares.items()]),
        *_decisions(study, view, threshold),
    ]
