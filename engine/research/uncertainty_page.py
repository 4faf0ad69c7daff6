"""How much the members disagree, and what that is worth."""

from dataclasses import replace

import numpy as np
import pandas as pd

from engine.analysis import disagreement
from engine.analysis.held_out import HeldOutPredictions, training_rate
from engine.analysis.publication import WITHHELD, histogram
from engine.analysis.view import View
from engine.evaluation.estimate import estimates_in
from engine.figures.categories import stacked_bars
from engine.figures.lines import Line, axis, banded, line_chart, outcome_histogram
from engine.figures.theme import BLUE, ORANGE
from engine.research.blocks import Blank, Block, Card, Cards, Chart, Table, Text, cautions
from engine.research.design import without_development
from engine.research.estimates import INTERVALS, count_or_suppressed, estimates_table, with_intervals, with_pooling_note
from engine.research.section import estimable
from engine.study.reader import Study, cached
from engine.wording import sentences, written

ONE_MEMBER = "This model has only one member, so there is no disagreement to measure."
# Each measure's name, and the formats of its ticks and its mean.
_MEASURES = {
    "risk": ("Risk", ".0%", ".1%"),
    "entropy_total": ("Entropy of the mean risk, bits", None, ".3f"),
    "variance_epistemic": ("Variance across members", None, ".5f"),
}
_RULES = {"entropy_total": ("total entropy", ORANGE), "entropy_epistemic": ("disagreement", BLUE)}
_SETS = {
    "coverage_events": "Holds the outcome, for patients who had the event",
    "coverage_non_events": "Holds the outcome, for patients who did not",
    "only_event": "Holds only “event”",
    "only_non_event": "Holds only “no event”",
    "both": "Holds both, and so rules nothing out",
    "neither": "Is empty",
}


def _distribution(study: Study, predictions: HeldOutPredictions, measure: str, values: np.ndarray) -> Chart:
    name, ticks, _ = _MEASURES[measure]
    bins = histogram(study, predictions.labels, np.minimum(values, np.quantile(values, 0.99)), predictions.patients, 30)
    caption = with_pooling_note(study, "The last bin also holds the highest 1%.")
    return Chart(f"{name.split()[0]} by outcome", outcome_histogram(bins, axis(name, ticks)), caption, half=True)


def _mean_cells(means: pd.DataFrame) -> pd.DataFrame:
    cells = {"Mean": [_MEASURES[measure][0] for measure in means["measure"].unique()]}
    for measure, outcome, mean in zip(means["measure"], means["outcome"], estimates_in(means), strict=True):
        cells.setdefault(outcome, []).append(written(mean, _MEASURES[measure][2]))
    return pd.DataFrame(cells)


@cached
@estimable("Distributions by outcome")
def distributions(study: Study, view: View, predictions: HeldOutPredictions) -> list[Block]:
    uncertainty = disagreement.row_uncertainty(study, view).assign(risk=predictions.scores.risk)
    measures = {name: uncertainty[name].to_numpy() for name in list(_MEASURES)[: 3 if predictions.members > 1 else 2]}
    blocks: list[Block] = [_distribution(study, predictions, name, values) for name, values in measures.items()]
    if predictions.members < 2:
        blocks.append(Blank("Variance by outcome", ONE_MEMBER, half=True))
    means = disagreement.means_by_outcome(study, view, measures)
    return [*blocks, Table("Means by outcome", means, INTERVALS, _mean_cells)]


@cached
@estimable("Entropy in parts")
def entropy(study: Study, view: View, predictions: HeldOutPredictions) -> list[Block]:
    if predictions.members < 2:
        return [Blank("Entropy in parts", ONE_MEMBER)]
    means, bins = disagreement.mean_entropies(study, view), disagreement.entropy_by_risk(study, view)
    bars = {part.capitalize(): bins[f"entropy_{part}"] for part in ("aleatoric", "epistemic")}
    figure = stacked_bars([f"Risk about {risk:.1%}" for risk in bins["risk"]], bars, axis("Mean entropy, bits"))
    share = (means["epistemic"].value or 0) / (means["total"].value or 1)
    return [
        Text(f"Disagreement between the members makes up {share:.1%} of the entropy.", "finding"),
        Cards([Card(f"{part.capitalize()} entropy, bits", mean, ".4f") for part, mean in means.items()]),
        Text(
            "The total is the entropy of the members' mean risk. The aleatoric part is the mean of their own "
            "entropies: what these inputs leave to chance. The epistemic part, the rest, is their disagreement.",
            "note",
        ),
        Chart("Entropy by level of risk", figure, "Groups of about equal counts. The total mostly restates the risk."),
    ]


@cached
@estimable("Deferring uncertain cases")
def deferral(study: Study, view: View, predictions: HeldOutPredictions) -> list[Block]:
    metrics, caption = ["rate", "auroc", "auprc", "brier"], with_pooling_note(study)
    scores, lost, tables = [], [], []
    beside = {"Deferred": ("deferred", "{:.1%}".format), "Events deferred": ("events_deferred", "{:.0%}".format)}
    for rule, table in disagreement.deferrals(study, view).items():
        name, colour = _RULES[rule]
        kept = table[(table["metric"] == "auroc") & table["value"].notna()]
        lost.append(Line(f"By {name}", table["deferred"], table["events_deferred"], colour, marks="lines+markers"))
        scores.append(banded(f"By {name}", kept, "deferred", "value", colour=colour, marks="lines+markers"))
        tables.append(estimates_table(f"Deferring by {name}", table, "deferred", metrics, caption, beside))
    x = axis("Predictions deferred", ".0%")
    return [
        Text(
            "The most uncertain predictions go to a person, and the rest are scored. Deferring the sickest patients "
            "lowers the Brier score without making any prediction better, so read it beside the events deferred."
        ),
        Chart("AUROC of what is kept", line_chart(scores, x, axis("AUROC")), "Bands are 95% intervals.", half=True),
        Chart("Events deferred", line_chart(lost, x, axis("Share of all events", ".0%")), half=True),
        *tables,
    ]


@estimable("The band")
def band(study: Study, view: View, predictions: HeldOutPredictions) -> list[Block]:
    if predictions.members < 2:
        return [Blank("The band", ONE_MEMBER)]
    kind, threshold = predictions.scores.band, view.threshold or training_rate(study, view)
    calls = disagreement.calls_near_threshold(study, view, threshold)
    quality = disagreement.band_quality(study, replace(view, threshold=None))
    claim = (
        f"{kind.name}. {kind.meaning} Where the band crosses the threshold, the call could go either "
        "way: those are the cases to review."
    )
    cards = [
        Card("Mean width, points", quality["width"], ".1f"),
        Card(f"Bands that cross {threshold:.0%}", calls["crossing"], ".1%"),
        Card("Wrong calls where it crosses", calls["inside"], ".1%"),
        Card("Wrong calls elsewhere", calls["outside"], ".1%"),
    ]
    blocks: list[Block] = [Text(claim), Cards(cards)]
    if not (coverage := quality.get("coverage")) or coverage.value is None:
        unknown = "Only simulated patients have a known true risk, and only for some yes-or-no tasks."
        return [*blocks, Blank("Does the band hold the true risk?", str(coverage.reason) if coverage else unknown)]
    distance = Card("Mean distance from it, points", quality["distance"], ".1f")
    note = "The true risk also rests on things that no record holds, so no band can be expected to hold it always."
    return [
        *blocks,
        Text(f"The band holds the true risk in {coverage.value:.0%} of these simulated predictions.", "finding"),
        Cards([Card("Bands that hold the true risk", coverage, ".1%"), distance]),
        Text(note, "note"),
    ]


def _set_cells(shares: pd.DataFrame) -> pd.DataFrame:
    cells = {"The set": shares["measure"].map(_SETS), "Share": with_intervals(shares, ".1%")}
    return pd.DataFrame(cells | {"Of patients": shares["patients"].map(count_or_suppressed)})


@cached
def conformal(study: Study, view: View) -> list[Block]:
    title = "Conformal sets"
    if reason := without_development(study):
        return [Blank(title, reason)]
    shares = disagreement.conformal_shares(study, view)
    events, non_events, *_ = estimates_in(shares)
    if events.reason and events.reason != WITHHELD:
        return [Blank(title, events.reason)]
    promise = (
        f"A conformal set lists the outcomes that cannot be ruled out. It should hold the true one for "
        f"{view.confidence:.0%} of the patients with the event and {view.confidence:.0%} of those without, on average, "
        "if they are like the calibration patients. It is not a range for the risk."
    )
    if study.task(view.task).cross_fitted:
        promise += " The sets rest on single members' scores of patients whom they left out, so this is approximate."
    cards = [
        Card("Target", view.confidence, ".0%"),
        Card("Coverage of events", events, ".1%"),
        Card("Coverage of non-events", non_events, ".1%"),
    ]
    reused = "The tuning patients also chose the epoch, so the guarantee is only approximate."
    withheld = WITHHELD if (shares["reason"] == WITHHELD).any() else ""
    caption = sentences("One prediction for each patient, drawn at random.", INTERVALS, withheld)
    return [
        *cautions([events.caution, reused if study.retrospective else None]),
        Text(promise),
        Cards(cards),
        Table(title, shares, caption, _set_cells),
    ]
