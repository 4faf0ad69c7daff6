"""Whether risks come true as often as they say."""

from dataclasses import replace

import pandas as pd

from engine.evaluation.calibration import Method, fit_calibrator
from engine.evaluation.estimate import Curve, Estimate
from engine.evaluation.reliability import binned_reliability, compare_calibrators, smooth_reliability
from engine.figures.curves import Line, axis, guide, line_chart, with_histogram
from engine.research.blocks import Blank, Block, Cards, Chart, Table, Text
from engine.research.code_calibration import code_calibration
from engine.research.codes import subtype_calibration
from engine.research.estimates import INTERVALS, estimates_table, metric_cards
from engine.research.judged import Judged, calibrated_on, development, estimable, without_development
from engine.research.masking import histogram, pooling
from engine.research.section import Section, View, has_subtypes
from engine.research.subgroups import subgroups
from engine.study.reader import Study, cached
from engine.wording import count, listed, percentage, written

METHODS: dict[Method, str] = {"none": "None", "temperature": "Temperature", "platt": "Platt", "isotonic": "Isotonic"}
_MEASURES = ("ece", "slope", "intercept", "observed_expected")


def _diagrams(curves: dict[str, Curve], height: int, smooth: str | None = None) -> list[Chart | Blank]:
    """Reliability diagrams on the same axes. All are drawn as bins but the one titled `smooth`."""
    highest = (curve.points[["risk", "high"]].to_numpy().max() for curve in curves.values() if not curve.reason)
    top = min(1.01, 1.05 * max(highest, default=1))
    x, y = (axis(name, ".0%", (-0.02 * top, top)) for name in ("Predicted risk", "Observed rate"))

    def diagram(title: str, points: pd.DataFrame) -> Chart:
        line = Line("Observed", points["risk"], points["observed"], band=(points["low"], points["high"]))
        lines = [guide("Perfect", [0, 1], [0, 1]), line if title == smooth else replace(line, marks="markers")]
        return Chart(title, line_chart(lines, x, y, height), half=True)

    return [Blank(title, c.reason, half=True) if c.reason else diagram(title, c.points) for title, c in curves.items()]


def _spread(slope: Estimate) -> str | None:
    if slope.value is None or slope.low is None or slope.high is None or slope.low <= 1 <= slope.high:
        return None
    if slope.high < 0:
        return "the wrong way round: patients with higher risks had fewer events"
    if slope.low <= 0:
        return "not shown to rise with the outcome at all: the slope's interval holds 0"
    return "too extreme" if slope.high < 1 else "too timid: the high ones should be higher and the low ones lower"


def _verdict(summary: dict[str, Estimate]) -> str:
    ratio, slope = summary["observed_expected"], summary["slope"]
    level = None
    if ratio.low is not None and ratio.high is not None:
        level = "too high on average" if ratio.high < 1 else "too low on average" if ratio.low > 1 else None
    if faults := list(filter(None, [level, _spread(slope)])):
        return f"The risks are {listed(faults)}."
    if slope.low is None:
        return "The average risk is compatible with the observed rate. The slope cannot be estimated."
    if slope.low <= 0:
        return "The average risk is compatible with the observed rate. The slope's interval is too wide to tell more."
    return "The intervals of the slope and of observed / expected both hold 1, so neither shows miscalibration."


def _calibrated_by(study: Study, task: str, judged: Judged) -> Text:
    calibrator = judged.scores.calibrator
    if not judged.scores.calibrated:
        return Text(calibrator.reason or "Uncalibrated, as the study's settings ask.", "caution")
    again = "anew for each test fold, " * study.cross_validated
    return Text(
        f"{judged.size} {METHODS[calibrator.method]} calibration was fitted {again}on {calibrated_on(study, task)}. "
        "Perfect risks have a slope of 1 and an intercept of 0. Noise inflates ECE, so read it by its interval.",
        "note",
    )


@cached
@estimable("Reliability")
def reliability(study: Study, view: View, judged: Judged) -> list[Block]:
    binned, smooth = binned_reliability(*judged.arrays, masked=study.masked), smooth_reliability(*judged.arrays)
    blocks: list[Block] = [
        Text(_verdict(judged.summary), "finding"),
        Cards(metric_cards(judged.summary, _MEASURES)),
        _calibrated_by(study, view.task, judged),
    ]
    diagrams = _diagrams({"Reliability in bins": binned, "Smooth reliability": smooth}, 440, "Smooth reliability")
    captions = [
        pooling(study, "Bins of about equal counts, with 95% intervals. The bars show where the risks lie."),
        f"A spline with a pointwise 95% band. {smooth.caution or ''}",
    ]
    spread = histogram(study, *judged.arrays, 40)
    for one, caption in zip(diagrams, captions, strict=True):
        drawn = isinstance(one, Chart) and replace(one, figure=with_histogram(one.figure, spread), caption=caption)
        blocks.append(drawn or one)
    if not binned.reason:
        bins = binned.points
        shown = {
            "Mean predicted risk": bins["risk"].map(percentage),
            "Observed rate": [
                written(Estimate(value=rate, low=low, high=high), ".1%")
                for rate, low, high in bins[["observed", "low", "high"]].to_numpy()
            ],
            "Predictions": bins["rows"].map(count),
            "Events": bins["events"].map(count),
        }
        blocks.append(Table("Reliability bins", pd.DataFrame(shown), pooling(study), bins))
    return blocks


@cached
@estimable("Calibration methods")
def methods(study: Study, view: View, judged: Judged) -> list[Block]:
    if reason := without_development(study):
        return [Blank("Calibration methods", reason)]
    fitting, logits = development(study, view, "calibration"), judged.scores.mean_logit
    found = compare_calibrators(fitting.scores.mean_logit, fitting.labels, logits, judged.labels, judged.patients)
    names = METHODS | {(used := judged.scores.calibrator.method): f"{METHODS[used]} (in use)"}
    caption = f"Each is fitted on {len(fitting.labels):,} predictions for other patients. {INTERVALS}"
    metrics = [*_MEASURES[:3], "brier", "log_loss", "auprc"]
    curves = {}
    for method, name in names.items():
        fit = fit_calibrator(fitting.scores.mean_logit, fitting.labels, method)
        curves[f"Calibration: {name}"] = (
            Curve(reason=fit.reason)
            if fit.reason
            else binned_reliability(judged.labels, fit.risks(logits), judged.patients, masked=study.masked)
        )
    found = found.assign(method=found["method"].map(names))
    about = pooling(study, "Reliability under this calibration, with 95% intervals.")
    diagrams = [replace(one, caption=about) if isinstance(one, Chart) else one for one in _diagrams(curves, 320)]
    return [estimates_table("Calibration methods", found, "method", metrics, caption), *diagrams]


SECTIONS = [
    Section("Subtypes", subtype_calibration, ("task", "model", "part"), has_subtypes, essential=True),
    Section("Diagnoses", code_calibration, ("task", "model"), lambda task: task.ranked, essential=True),
    Section("Reliability", reliability, ("task", "model", "output", "part"), essential=True),
    Section("Methods", methods),
    Section("Subgroups", subgroups, ("task", "model", "output", "grouping")),
]
