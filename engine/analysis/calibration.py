"""Whether risks come true as often as they say."""

from typing import get_args

import numpy as np
import pandas as pd

from engine.analysis.blocks import Blank, Block, Cards, Chart, Table, Text
from engine.analysis.codes import subtype_calibration
from engine.analysis.groupings import BY_CODE, CODE_NOTE, GROUPINGS
from engine.analysis.judged import Judged, development, estimable, held_out
from engine.analysis.section import Section, View, has_subtypes
from engine.analysis.wording import INTERVALS, cautions, count, estimates_table, metric_cards, written
from engine.evaluation.calibration import Method, fit_calibrator
from engine.evaluation.curves import distribution_by_outcome
from engine.evaluation.estimate import Estimate
from engine.evaluation.groups import subgroup_table
from engine.evaluation.reliability import binned_reliability, compare_calibrators, smooth_reliability
from engine.figures.categories import forest
from engine.figures.curves import Line, axis, guide, line_chart, with_histogram
from engine.figures.theme import BLUE, GREEN, ORANGE, PURPLE
from engine.study.reader import Study, remembered

METHODS: dict[Method, str] = {"none": "None", "temperature": "Temperature", "platt": "Platt", "isotonic": "Isotonic"}
_MEASURES = ("ece", "slope", "intercept", "observed_expected")


def _diagram(title: str, lines: list[Line], caption: str) -> Chart:
    top = min(1.0, 1.05 * max(np.nanmax(np.r_[line.x, line.band[1] if line.band else line.y]) for line in lines))
    x, y = (axis(name, ".0%", (-0.02 * top, top)) for name in ("Predicted risk", "Observed rate"))
    return Chart(title, line_chart([guide("Perfect", [0, 1], [0, 1]), *lines], x, y, 440), caption, half=True)


def _verdict(summary: dict[str, Estimate]) -> str:
    def side(metric: str, under: str, over: str) -> str | None:
        found = summary[metric]
        if found.low is None or found.high is None:
            return None
        return under if found.high < 1 else over if found.low > 1 else None

    level = side("observed_expected", "too high on average", "too low on average")
    spread = side("slope", "too extreme", "too close to the average")
    if level or spread:
        return f"The risks are {' and '.join(filter(None, [level, spread]))}."
    if summary["slope"].value is None:
        return "The average risk is compatible with the observed rate. The slope cannot be estimated."
    return "The intervals of the slope and of observed / expected both hold 1, so neither shows miscalibration."


def _calibrated_by(study: Study, judged: Judged) -> Text:
    calibrator = judged.scores.calibrator
    if not judged.scores.calibrated:
        return Text(calibrator.reason or "Uncalibrated, as the study's settings ask.", "caution")
    patients = "tuning" if study.retrospective else "calibration"
    return Text(
        f"{judged.size} {METHODS[calibrator.method]} calibration was fitted on the {patients} patients. Perfect risks "
        "have a slope of 1 and an intercept of 0. Noise inflates ECE, so read it by its interval.",
        "note",
    )


@remembered
@estimable("Reliability")
def reliability(study: Study, view: View, judged: Judged) -> list[Block]:
    binned, smooth = binned_reliability(*judged.arrays), smooth_reliability(*judged.arrays)
    blocks: list[Block] = [
        Text(_verdict(judged.summary), "finding"),
        Cards(metric_cards(judged.summary, _MEASURES)),
        _calibrated_by(study, judged),
    ]
    for title, curve, caption in [
        ("Reliability in bins", binned, "Bins of about equal counts, with 95% intervals."),
        ("Smooth reliability", smooth, f"A spline with a pointwise 95% band. {smooth.caution or ''}"),
    ]:
        if curve.reason:
            blocks.append(Blank(title, curve.reason, half=True))
            continue
        points, band = curve.points, (curve.points["low"], curve.points["high"])
        line = Line(
            "Observed", points["risk"], points["observed"], band=band, marks="markers" if curve is binned else "lines"
        )
        blocks.append(chart := _diagram(title, [line], f"{caption} The bars show where the risks lie."))
        with_histogram(chart.figure, distribution_by_outcome(*judged.arrays).points)
    if not binned.reason:
        bins = binned.points
        shown = {
            "Mean predicted risk": bins["risk"].map("{:.1%}".format),
            "Observed rate": [
                f"{rate:.1%} ({low:.1%} to {high:.1%})"
                for rate, low, high in bins[["observed", "low", "high"]].to_numpy()
            ],
            "Predictions": bins["rows"].map(count),
            "Events": bins["events"].map(count),
        }
        blocks.append(Table("Reliability bins", pd.DataFrame(shown), data=bins))
    return blocks


@remembered
@estimable("Calibration methods")
def methods(study: Study, view: View, judged: Judged) -> list[Block]:
    fitting, logits = development(study, view, "calibration"), judged.scores.mean_logit
    found = compare_calibrators(fitting.scores.mean_logit, fitting.labels, logits, judged.labels, judged.patients)
    names = METHODS | {(used := judged.scores.calibrator.method): f"{METHODS[used]} (in use)"}
    caption = f"Each is fitted on {len(fitting.labels):,} predictions for other patients. {INTERVALS}"
    metrics = [*_MEASURES[:3], "brier", "log_loss", "auprc"]
    blocks: list[Block] = [
        estimates_table(
            "Calibration methods", found.assign(method=found["method"].map(names)), "method", metrics, caption
        )
    ]
    for method, colour in zip(get_args(Method), (ORANGE, GREEN, BLUE, PURPLE), strict=True):
        calibrator = fit_calibrator(fitting.scores.mean_logit, fitting.labels, method)
        curve = binned_reliability(judged.labels, calibrator.risks(logits), judged.patients)
        if reason := calibrator.reason or curve.reason:
            blocks.append(Blank(names[method], reason, half=True))
            continue
        points, band = curve.points, (curve.points["low"], curve.points["high"])
        line = Line("Observed", points["risk"], points["observed"], colour, band=band, marks="markers")
        blocks.append(chart := _diagram(names[method], [line], ""))
        chart.figure.update_layout(height=300, showlegend=False)
    return blocks


@remembered
def subgroups(study: Study, view: View) -> list[Block]:
    judged, by = held_out(study, view), f"by {view.grouping.lower()}"
    groups = GROUPINGS[view.grouping](study, judged.rows["visit"].to_numpy())
    if not groups:
        return [Blank(f"Performance {by}", "No held-out stay falls in any of these groups.")]
    found = subgroup_table(*judged.arrays, groups)
    predicted = found["group"].map({name: judged.scores.risk[mask].mean() for name, mask in groups.items()})
    found["predicted"] = predicted.where(found["rows"].notna())
    blocks = cautions([judged.sample.caution if not judged.sample.reason else None])
    if len(rates := found[(found["metric"] == "prevalence") & found["value"].notna()]):
        aurocs, names = found[(found["metric"] == "auroc") & found["value"].notna()], rates["group"].tolist()
        overall = judged.summary["auroc"]
        observed = forest(names, rates, axis("Outcome rate", ".0%"), predicted=rates["predicted"])
        blocks += [
            Chart(f"Observed and predicted {by}", observed, "Lines are 95% intervals.", half=True),
            Chart(
                f"AUROC {by}",
                forest(aurocs["group"].tolist(), aurocs, axis("AUROC"), overall.value),
                f"The dotted line is everybody's: {written(overall)}.",
                half=True,
            ),
        ]
    beside = {
        "Patients": found["patients"].map(count),
        "Events": found["events"].map(count),
        "Mean predicted risk": found["predicted"].map("{:.1%}".format, na_action="ignore").fillna("–"),
    }
    metrics = ["prevalence", "observed_expected", "slope", "auroc"]
    caption = f"{CODE_NOTE} {INTERVALS}" if view.grouping == BY_CODE else INTERVALS
    return [*blocks, estimates_table(f"Performance {by}", found, "group", metrics, caption, beside)]


SECTIONS = [
    Section("Subtypes", subtype_calibration, ("task", "model", "part"), has_subtypes, essential=True),
    Section("Reliability", reliability, ("task", "model", "output", "part"), essential=True),
    Section("Methods", methods),
    Section("Subgroups", subgroups, ("task", "model", "output", "grouping")),
]
