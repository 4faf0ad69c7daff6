"""The tasks with many outputs: heart-failure subtypes, and the diagnoses of the next stay."""

import pandas as pd

from engine.analysis import observed_rates
from engine.analysis.performance import scores_by_subtype
from engine.analysis.view import View
from engine.evaluation.estimate import MIN_GROUP_PATIENTS, estimate_table, estimates_in
from engine.evaluation.multilabel import NO_CODE
from engine.evaluation.ranking import CUTOFFS
from engine.figures.categories import forest, stacked_bars
from engine.figures.lines import axis, banded, reliability_diagram
from engine.figures.theme import BLUE, ORANGE
from engine.research.blocks import Blank, Block, Card, Cards, Chart, Table, Text, cautions
from engine.research.design import how_calibrated
from engine.research.estimates import F1_NOTE, INTERVALS, ExtraColumns, estimates_table, metric_cards, with_intervals
from engine.study.reader import Study, cached
from engine.wording import count, counted, percentage, written
from engine.wording.plain import diagnosis_code

_SCORES = ("auroc", "auprc", "prevalence", "f1", "brier")
_RECALL_PARTS = {"All codes": "", "Recurring codes": "_recurring", "New codes": "_new"}
_LISTED_TITLE = "Reliability of the listed diagnoses"
_COLOURS = {"New": BLUE, "Recurring": ORANGE}


@cached
def subtypes(study: Study, view: View) -> list[Block]:
    scores, macro = scores_by_subtype(study, view)
    aurocs = scores.query("metric == 'auroc'").dropna(subset="value")
    if aurocs.empty:
        return [Blank("Scores by subtype", NO_CODE)]
    note = (
        f"Macro scores: the plain mean over the {len(aurocs)} of {scores['code'].nunique()} codes that are estimable. "
        "There is no pooled score, because always answering the commonest code would do well on it."
    )
    events = {"Events": ("events", count)}
    return [
        *cautions([macro["auroc"].caution]),
        Cards(metric_cards(macro, _SCORES)),
        Text(note, "note"),
        Chart("AUROC by subtype", forest(aurocs["code"].tolist(), aurocs, axis("AUROC"), 0.5), "0.5 is chance."),
        estimates_table("Scores by subtype", scores, "code", _SCORES, f"{F1_NOTE} {INTERVALS}", events),
    ]


@cached
def subtype_calibration(study: Study, view: View) -> list[Block]:
    title, rates = "Observed and predicted by subtype", observed_rates.rates_by_subtype(study, view)
    if rates.empty:
        return [Blank(title, NO_CODE)]
    figure = forest(rates["code"].tolist(), rates, axis("Rate", ".0%"), predicted=rates["predicted"])
    beside = {
        "Calibrated": ("calibrated", lambda yes: "Yes" if yes else "No"),
        "Mean predicted risk": ("predicted", percentage),
    }
    return [
        Chart(title, figure, "Codes with too few events are left out."),
        estimates_table("Calibration by subtype", rates, "code", ["rate"], INTERVALS, beside),
    ]


def _recall_cells(recalls: pd.DataFrame) -> pd.DataFrame:
    parts = {str(part): with_intervals(lines) for part, lines in recalls.groupby("part", sort=False)}
    return pd.DataFrame({"Predicted": [f"Top {cutoff}" for cutoff in CUTOFFS], **parts})


@cached
def next_diagnoses(study: Study, view: View) -> list[Block]:
    title, model = "Recall of the next stay's diagnoses", study.model(view.task, view.model)
    summary = model.summary
    if reason := summary["weighted_f1"].reason:
        return [Blank(title, reason)]
    rows = [
        ({"top": k, "part": part}, summary[f"recall_{k}{end}"]) for part, end in _RECALL_PARTS.items() for k in CUTOFFS
    ]
    recalls = estimate_table(rows, ["top", "part"])
    bars = {part: recalls["value"][recalls["part"] == part].fillna(0) for part, end in _RECALL_PARTS.items() if end}
    threshold = f"At a risk of {model.threshold or 0:.0%}, chosen without the test patients"
    if study.pooled:
        threshold = "Mean of the fits, each at a risk chosen without its test patients"
    hindsight = "Uses hindsight; for comparison with the papers"
    cards = [
        *metric_cards(summary, ["recall_10", "new_only_recall_10"]),
        Card("Weighted F1", summary["weighted_f1"], note=threshold),
        Card("w-F1 (oracle count)", summary["weighted_f1_oracle_count"], note=hindsight),
    ]
    note = (
        "Scored only on patients who were admitted again. Recall is the share of the next stay's diagnoses that are "
        "among the likeliest codes; a code the model cannot output is a miss. New-only recall ranks just the codes "
        "absent from this stay. The oracle count predicts exactly as many codes as the patient turned out to have."
    )
    figure = stacked_bars([f"Top {cutoff}" for cutoff in CUTOFFS], bars, axis("Recall", ".0%"))
    return [
        *cautions([summary["recall_10"].caution]),
        Cards(cards),
        Text(note, "note"),
        Chart(title, figure, "A recurring code was also coded in this stay. The two parts add up."),
        Table("Recall at k", recalls, INTERVALS, _recall_cells),
    ]


def _listed_table(title: str, rates: pd.DataFrame, by: str, caption: str) -> Table:
    beside: ExtraColumns = {"Times listed": ("listed", count), "Mean predicted risk": ("predicted", percentage)}
    return estimates_table(title, rates, by, ["rate"], f"{caption} {INTERVALS}", beside)


def _listed_finding(rates: pd.DataFrame) -> Text:
    findings = []
    for kind, predicted, observed in zip(rates["kind"], rates["predicted"], estimates_in(rates), strict=True):
        assert observed.low is not None and observed.high is not None
        bias = "high" if predicted > observed.high else "low" if predicted < observed.low else None
        finding = f"{kind} codes were given {percentage(predicted)} on average, and {written(observed, '.1%')} came"
        findings.append(f"{finding}, so their risks run {bias}." if bias else f"{finding}.")
    return Text(" ".join(findings), "finding")


def _listed_by_risk(listed: pd.DataFrame) -> list[Block]:
    rates = observed_rates.listed_rates_by_risk(listed)
    lines = [
        banded(f"{kind} codes", bins, "predicted", "value", colour=_COLOURS[str(kind)], marks="markers")
        for kind, bins in rates.groupby("kind")
    ]
    figure = reliability_diagram(lines, rates[["predicted", "high"]].to_numpy().max(), 440)
    caption = f"Bins are joined until {MIN_GROUP_PATIENTS} patients in each had a code, and as many did not."
    named = rates.assign(bin=rates["kind"] + " " + (rates["bin"] + 1).astype(str))
    return [Chart(_LISTED_TITLE, figure, caption, half=True), _listed_table("Reliability bins", named, "bin", caption)]


def _listed_by_code(study: Study, task: str, listed: pd.DataFrame) -> list[Block]:
    title, rates = "Observed and predicted by code", observed_rates.listed_rates_by_code(study, task, listed)
    if rates.empty:
        return [Blank(title, "No single code is common enough to judge.", half=True)]
    codes = rates["kind"] + ": " + [diagnosis_code(*key.split(":", 1)) for key in rates["code"]]
    figure = forest(codes.tolist(), rates, axis("Rate", ".0%"), predicted=rates["predicted"])
    caption = "The codes that came most often. One calibration serves all codes, so a single one can still be off."
    table = _listed_table("Calibration by code", rates.assign(code=codes + " " + rates["name"]), "code", caption)
    return [Chart(title, figure, caption, half=True), table]


@cached
def code_calibration(study: Study, view: View) -> list[Block]:
    """Whether the next stay's diagnoses come as often as their risks say."""
    if (listed := observed_rates.listed_codes(study, view)) is None:
        return [Blank(_LISTED_TITLE, "The study lists no codes of this model for held-out patients.")]
    if (overall := observed_rates.listed_rates(listed, ["kind"])).empty:
        return [Blank(_LISTED_TITLE, f"Not estimable: listed codes came for fewer than {MIN_GROUP_PATIENTS} patients.")]
    calibrator = study.model(view.task, view.model).calibrators[0]
    note = (
        f"Judged on the likeliest codes of each of {counted(listed['row'].nunique(), 'prediction')}, which are those "
        "that the pages list. A recurring code was also coded in the current stay. "
        + how_calibrated(study, view.task, calibrator, "One calibration for all codes")
    )
    blocks = [*_listed_by_risk(listed), *_listed_by_code(study, view.task, listed)]
    return [_listed_finding(overall), Text(note, "note"), *sorted(blocks, key=lambda block: isinstance(block, Table))]
