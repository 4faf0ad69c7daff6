"""How much the members disagree, and what that is worth."""

from dataclasses import replace

import numpy as np
import pandas as pd

from engine.evaluation.conformal import conformal_coverage
from engine.evaluation.estimate import MIN_GROUP_PATIENTS, Estimate, estimate_table
from engine.evaluation.masking import holds_few, is_small, safe_cuts
from engine.evaluation.ranking import mean_estimate
from engine.evaluation.summary import risk_bins
from engine.evaluation.uncertainty import (
    DEFERRED_SHARES,
    band_coverage,
    crosses_threshold,
    deferral_table,
    split_uncertainty,
)
from engine.figures.categories import stacked_bars
from engine.figures.curves import Line, axis, line_chart, outcome_histogram
from engine.figures.theme import BLUE, ORANGE
from engine.research.blocks import Blank, Block, Card, Cards, Chart, Table, Text
from engine.research.estimates import INTERVALS, card, cautions, each_estimate, estimates_table
from engine.research.judged import Judged, development, estimable, held_out, training_rate, without_development
from engine.research.masking import WITHHELD, hidden_count, histogram, masked_rate, pooling
from engine.research.section import Section, View
from engine.study.reader import Study, cached
from engine.wording import written

ONE_MEMBER = "This model has only one member, so there is no disagreement to measure."
_MEASURES = {
    "risk": ("Risk", ".0%", ".1%"),
    "entropy_total": ("Entropy of the mean risk, bits", None, ".3f"),
    "variance_epistemic": ("Variance across members", None, ".5f"),
}
_SETS = {
    "coverage_events": "Holds the outcome, for patients who had the event",
    "coverage_non_events": "Holds the outcome, for patients who did not",
    "only_event": "Holds only “event”",
    "only_non_event": "Holds only “no event”",
    "both": "Holds both, and so rules nothing out",
    "neither": "Is empty",
}


def _distribution(study: Study, judged: Judged, values: np.ndarray, measure: str) -> Chart:
    name, ticks, _ = _MEASURES[measure]
    bins = histogram(study, judged.labels, np.minimum(values, np.quantile(values, 0.99)), judged.patients, 30)
    figure = outcome_histogram(bins, axis(name, ticks))
    caption = pooling(study, "The last bin also holds the highest 1%.")
    return Chart(f"{name.split()[0]} by outcome", figure, caption, half=True)


@cached
@estimable("Distributions by outcome")
def distributions(study: Study, view: View, judged: Judged) -> list[Block]:
    parts = split_uncertainty(judged.scores.member_risks).assign(risk=judged.scores.risk)
    measures = list(_MEASURES)[: 3 if judged.members > 1 else 2]
    blocks: list[Block] = [_distribution(study, judged, parts[measure].to_numpy(), measure) for measure in measures]
    if judged.members < 2:
        blocks.append(Blank("Variance by outcome", ONE_MEMBER, half=True))
    outcomes = {"With the outcome": judged.labels, "Without the outcome": ~judged.labels}
    means = {
        (measure, name): mean_estimate(parts[measure][rows], judged.patients[rows])
        for measure in measures
        for name, rows in outcomes.items()
    }
    shown = {name: [written(means[m, name], _MEASURES[m][2]) for m in measures] for name in outcomes}
    data = estimate_table(
        [({"measure": m, "outcome": name}, one) for (m, name), one in means.items()], ["measure", "outcome"]
    )
    table = pd.DataFrame({"Mean": [_MEASURES[measure][0] for measure in measures], **shown})
    return [*blocks, Table("Means by outcome", table, INTERVALS, data)]


@cached
@estimable("Entropy in parts")
def entropy(study: Study, view: View, judged: Judged) -> list[Block]:
    if judged.members < 2:
        return [Blank("Entropy in parts", ONE_MEMBER)]
    parts = split_uncertainty(judged.scores.member_risks)
    names = {part: f"entropy_{part.lower()}" for part in ("Total", "Aleatoric", "Epistemic")}
    means = {part: mean_estimate(parts[column], judged.patients) for part, column in names.items()}
    bins = parts.groupby(
        risk_bins(parts["risk"].to_numpy(), min(10, judged.sample.patients.count // MIN_GROUP_PATIENTS))
    ).mean()
    bars = {part: bins[names[part]] for part in ("Aleatoric", "Epistemic")}
    figure = stacked_bars([f"Risk about {risk:.1%}" for risk in bins["risk"]], bars, axis("Mean entropy, bits"))
    share = parts["entropy_epistemic"].sum() / (parts["entropy_total"].sum() or 1)
    return [
        Text(f"Disagreement between the members makes up {share:.1%} of the entropy.", "finding"),
        Cards([card(f"{part} entropy, bits", estimate, ".4f") for part, estimate in means.items()]),
        Text(
            "The total is the entropy of the members' mean risk. The aleatoric part is the mean of their own "
            "entropies: what these inputs leave to chance. The epistemic part, the rest, is their disagreement.",
            "note",
        ),
        Chart("Entropy by level of risk", figure, "Groups of about equal counts. The total mostly restates the risk."),
    ]


@cached
@estimable("Deferring uncertain cases")
def deferral(study: Study, view: View, judged: Judged) -> list[Block]:
    parts = split_uncertainty(judged.scores.member_risks)
    rules = {"total entropy": ("entropy_total", ORANGE)}
    rules |= {"disagreement": ("entropy_epistemic", BLUE)} if judged.members > 1 else {}
    tables: list[Block] = []
    scores, lost = [], []
    for name, (column, colour) in rules.items():
        doubt, shares = parts[column].to_numpy(), np.array(DEFERRED_SHARES)
        if study.masked:
            cuts = np.quantile(doubt, 1 - shares, method="lower")
            shares = shares[safe_cuts(judged.labels, -doubt, judged.patients, -cuts)]
        found = deferral_table(*judged.arrays, doubt, shares.tolist())
        kept, legend = found[(found["metric"] == "auroc") & found["value"].notna()], f"By {name}"
        band = kept["low"], kept["high"]
        scores.append(Line(legend, kept["deferred"], kept["value"], colour, band=band, marks="lines+markers"))
        lost.append(Line(legend, found["deferred"], found["events_deferred"], colour, marks="lines+markers"))
        beside = {"Events deferred": found["events_deferred"].map("{:.0%}".format)}
        worded = found.assign(deferred=found["deferred"].map("{:.1%}".format))
        metrics = ["rate", "auroc", "auprc", "brier"]
        table = estimates_table(f"Deferring by {name}", worded, "deferred", metrics, pooling(study), beside)
        tables.append(replace(table, data=found[found["metric"].isin(metrics)]))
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


@cached
def _band_and_truth(study: Study, view: View) -> list[Block]:
    judged, title = held_out(study, view), "Does the band hold the true risk?"
    if "true_risk" not in judged.rows:
        return [Blank(title, "Only simulated patients have a known true risk, and only for some yes-or-no tasks.")]
    truth, scores = judged.rows["true_risk"].to_numpy(), judged.scores
    held = band_coverage(scores.low, scores.high, truth, judged.patients)["coverage"]
    if held.value is None:
        return [Blank(title, str(held.reason))]
    distance = mean_estimate(100 * np.abs(scores.risk - truth), judged.patients)
    return [
        Text(f"The band holds the true risk in {held.value:.0%} of these simulated predictions.", "finding"),
        Cards(
            [card("Bands that hold the true risk", held, ".1%"), card("Mean distance from it, points", distance, ".1f")]
        ),
        Text(
            "The true risk also rests on things that no record holds, so no band can be expected to hold it always.",
            "note",
        ),
    ]


@estimable("The band")
def band(study: Study, view: View, judged: Judged) -> list[Block]:
    if judged.members < 2:
        return [Blank("The band", ONE_MEMBER)]
    scores, owners, threshold = (
        judged.scores,
        judged.sample.patients.index,
        view.threshold or training_rate(study, view),
    )
    crossing = crosses_threshold(scores.low, scores.high, threshold)
    wrong = (scores.risk >= threshold) != judged.labels

    def wrong_calls(rows: np.ndarray) -> Estimate:
        few = study.masked and holds_few(owners, wrong, crossing)
        return Estimate(reason=WITHHELD) if few else masked_rate(study, wrong[rows], owners[rows])

    claim = (
        f"{scores.band.name}. {scores.band.meaning} Where the band crosses the threshold, the call could go either "
        "way: those are the cases to review."
    )
    cards = [
        card("Mean width, points", _width(study, View(view.task, view.model, view.output)), ".1f"),
        card(f"Bands that cross {threshold:.0%}", masked_rate(study, crossing, owners), ".1%"),
        card("Wrong calls where it crosses", wrong_calls(crossing), ".1%"),
        card("Wrong calls elsewhere", wrong_calls(~crossing), ".1%"),
    ]
    return [Text(claim), Cards(cards), *_band_and_truth(study, View(view.task, view.model, view.output))]


@cached
def _width(study: Study, view: View) -> Estimate:
    judged = held_out(study, view)
    return mean_estimate(100 * (judged.scores.high - judged.scores.low), judged.patients)


def _masked_sets(found: pd.DataFrame) -> pd.DataFrame:
    """The kinds of set add up to everyone, so none is shown if one is rare."""
    patients = found["patients"].astype(float)
    hits, kinds = (found["value"] * patients).round(), ~found["measure"].str.startswith("coverage")
    few = pd.Series(is_small(hits) | is_small(patients - hits), found.index)
    few |= kinds & any(few[kinds])
    figures = {column: found[column].mask(few) for column in ("patients", "value", "low", "high")}
    return found.assign(**figures, reason=found["reason"].mask(few, WITHHELD))


@cached
def conformal(study: Study, view: View) -> list[Block]:
    if reason := without_development(study):
        return [Blank("Conformal sets", reason)]
    found = conformal_coverage(
        *development(study, view, "calibration").arrays, *held_out(study, view).arrays, view.confidence
    )
    if too_few := each_estimate(found)[0].reason:
        return [Blank("Conformal sets", too_few)]
    found = _masked_sets(found) if study.masked else found
    estimates = each_estimate(found)
    shown = {
        "The set": found["measure"].map(_SETS),
        "Share": [written(estimate, ".1%") for estimate in estimates],
        "Of patients": found["patients"].map(hidden_count),
    }
    promise = (
        f"A conformal set lists the outcomes that cannot be ruled out. It should hold the true one for "
        f"{view.confidence:.0%} of the patients with the event and {view.confidence:.0%} of those without, on average, "
        "if they are like the calibration patients. It is not a range for the risk."
    )
    cards = [
        Card("Target", f"{view.confidence:.0%}"),
        card("Coverage of events", estimates[0], ".1%"),
        card("Coverage of non-events", estimates[1], ".1%"),
    ]
    hidden = any(estimate.reason == WITHHELD for estimate in estimates)
    reused = "The tuning patients also chose the epoch, so the guarantee is only approximate." * study.retrospective
    if study.task(view.task).cross_fitted:
        promise += " The sets rest on single members' scores of patients whom they left out, so this is approximate."
    return [
        *cautions([estimates[0].caution, reused]),
        Text(promise),
        Cards(cards),
        Table(
            "Conformal sets",
            pd.DataFrame(shown),
            f"One prediction for each patient, drawn at random. {INTERVALS}" + f" {WITHHELD}" * hidden,
            found,
        ),
    ]


SECTIONS = [
    Section("By outcome", distributions, essential=True),
    Section("Entropy", entropy),
    Section("The band", band, ("task", "model", "output", "threshold")),
    Section("Deferral", deferral),
    Section("Conformal sets", conformal, ("task", "model", "output", "confidence")),
]
