"""Whether risks come true as often as they say."""

import pandas as pd

from engine.analysis.held_out import HeldOutPredictions, development
from engine.analysis.observed_rates import calibration_methods, reliability_under
from engine.analysis.performance import summary
from engine.analysis.publication import histogram
from engine.analysis.survival import reliability_against_incidence
from engine.analysis.view import View
from engine.evaluation.calibration import Method
from engine.evaluation.estimate import Curve, Estimate
from engine.evaluation.reliability import binned_reliability, smooth_reliability
from engine.figures.lines import banded, reliability_diagram, with_histogram
from engine.research.blocks import Blank, Block, Cards, Chart, Table, Text
from engine.research.design import how_calibrated, without_development
from engine.research.estimates import INTERVALS, estimates_table, metric_cards, with_intervals, with_pooling_note
from engine.research.section import estimable, sample_size
from engine.research.survival import estimator
from engine.study.reader import Study, cached
from engine.wording import count, listed, percentage

METHODS: dict[Method, str] = {"none": "None", "temperature": "Temperature", "platt": "Platt", "isotonic": "Isotonic"}
_SMOOTH = "Smooth reliability"


def _diagrams(curves: dict[str, tuple[Curve, str]], height: int, risks: pd.DataFrame | None = None) -> list[Block]:
    """Reliability diagrams on the same axes, from each title's curve and caption, over any histogram of the `risks`."""
    highest = [curve.points[["risk", "high"]].to_numpy().max() for curve, _ in curves.values() if not curve.reason]

    def diagram(title: str, curve: Curve, caption: str) -> Block:
        if curve.reason:
            return Blank(title, curve.reason, half=True)
        line = banded("Observed", curve.points, "risk", "observed", marks="lines" if title == _SMOOTH else "markers")
        figure = reliability_diagram([line], max(highest), height)
        return Chart(title, figure if risks is None else with_histogram(figure, risks), caption, half=True)

    return [diagram(title, curve, caption) for title, (curve, caption) in curves.items()]


def _slope_fault(slope: Estimate) -> str | None:
    if slope.value is None or slope.low is None or slope.high is None or slope.low <= 1 <= slope.high:
        return None
    if slope.high < 0:
        return "the wrong way round: patients with higher risks had fewer events"
    if slope.low <= 0:
        return "not shown to rise with the outcome at all: the slope's interval holds 0"
    return "too extreme" if slope.high < 1 else "too timid: the high ones should be higher and the low ones lower"


def _finding(ratio: Estimate, slope: Estimate) -> str:
    level = None
    if ratio.low is not None and ratio.high is not None:
        level = "too high on average" if ratio.high < 1 else "too low on average" if ratio.low > 1 else None
    if faults := list(filter(None, [level, _slope_fault(slope)])):
        return f"The risks are {listed(faults)}."
    if slope.low is None:
        return "The average risk is compatible with the observed rate. The slope cannot be estimated."
    if slope.low <= 0:
        return "The average risk is compatible with the observed rate. The slope's interval is too wide to tell more."
    return "The intervals of the slope and of observed / expected both hold 1, so neither shows miscalibration."


def _calibration_note(study: Study, task: str, predictions: HeldOutPredictions) -> Text:
    calibrator = predictions.scores.calibrator
    fitted = how_calibrated(study, task, calibrator, f"{METHODS[calibrator.method]} calibration")
    if not predictions.scores.calibrated:
        return Text(fitted, "caution")
    advice = "Perfect risks have a slope of 1 and an intercept of 0. Noise inflates ECE, so read it by its interval."
    return Text(f"{sample_size(predictions)} {fitted} {advice}", "note")


def _bin_cells(bins: pd.DataFrame) -> pd.DataFrame:
    cells = {
        "Mean predicted risk": bins["risk"].map(percentage),
        "Observed rate": with_intervals(bins, ".1%", ["observed", "low", "high"]),
        "Predictions": bins["rows"].map(count),
        "Events": bins["events"].map(count),
    }
    return pd.DataFrame(cells)


@cached
@estimable("Reliability")
def reliability(study: Study, view: View, predictions: HeldOutPredictions) -> list[Block]:
    scores, smooth = summary(study, view), smooth_reliability(*predictions.arrays)
    in_bins = "Bins of about equal counts, with 95% intervals. The bars show where the risks lie."
    if (task := study.task(view.task).task).horizons:
        binned = reliability_against_incidence(study, view)
        in_bins += f" Each bin's observed rate is its {estimator(task)} estimate."
    else:
        binned = binned_reliability(*predictions.arrays, masked=study.masked)
    spline = f"A spline with a pointwise 95% band. {smooth.caution or ''}"
    curves = {"Reliability in bins": (binned, with_pooling_note(study, in_bins)), _SMOOTH: (smooth, spline)}
    return [
        Text(_finding(scores["observed_expected"], scores["slope"]), "finding"),
        Cards(metric_cards(scores, ["ece", "slope", "intercept", "observed_expected"])),
        _calibration_note(study, view.task, predictions),
        *_diagrams(curves, 440, histogram(study, *predictions.arrays, 40)),
        *([] if binned.reason else [Table("Reliability bins", binned.points, with_pooling_note(study), _bin_cells)]),
    ]


@cached
@estimable("Calibration methods")
def methods(study: Study, view: View, predictions: HeldOutPredictions) -> list[Block]:
    if reason := without_development(study):
        return [Blank("Calibration methods", reason)]
    in_use, scores = predictions.scores.calibrator.method, calibration_methods(study, view)
    names = METHODS | {in_use: f"{METHODS[in_use]} (in use)"}
    fitted_on = len(development(study, view, "calibration").labels)
    caption = f"Each is fitted on {fitted_on:,} predictions for other patients. {INTERVALS}"
    metrics = ["ece", "slope", "intercept", "brier", "log_loss", "auprc"]
    named = scores.assign(method=scores["method"].map(names))
    table = estimates_table("Calibration methods", named, "method", metrics, caption)
    about = with_pooling_note(study, "Reliability under this calibration, with 95% intervals.")
    curves = {f"Calibration: {name}": (reliability_under(study, view, method), about) for method, name in names.items()}
    return [table, *_diagrams(curves, 320)]
