"""The tasks with many outputs: heart-failure subtypes, and the diagnoses of the next stay."""

import numpy as np
import pandas as pd

from engine.evaluation.estimate import estimate_table
from engine.evaluation.masking import holds_few
from engine.evaluation.multilabel import NO_CODE, code_scores
from engine.evaluation.ranking import CUTOFFS
from engine.evaluation.sample import rate
from engine.figures.categories import forest, stacked_bars
from engine.figures.curves import axis
from engine.research.blocks import Blank, Block, Card, Cards, Chart, Table, Text
from engine.research.estimates import (
    F1_NOTE,
    INTERVALS,
    METRICS,
    card,
    cautions,
    estimates_table,
    metric_cards,
    subtype,
)
from engine.research.judged import held_out, training_rate
from engine.research.masking import withhold
from engine.research.section import View
from engine.study.reader import Study, cached
from engine.wording import count, percentage, written

_SCORES = ("auroc", "auprc", "prevalence", "f1", "brier")


@cached
def subtypes(study: Study, view: View) -> list[Block]:
    codes = [subtype(code) for code in study.task(view.task).outputs]
    each = [held_out(study, View(view.task, view.model, output, view.part)) for output in range(len(codes))]
    truth, risks = np.column_stack([one.labels for one in each]), np.stack([one.risks for one in each], axis=1)
    thresholds = [training_rate(study, View(view.task, output=output)) for output in range(len(codes))]
    found = code_scores(truth, risks, each[0].patients, codes, thresholds)
    if not found.scored:
        return [Blank("Scores by subtype", NO_CODE)]
    aurocs = found.per_code.query("metric == 'auroc'").dropna(subset="value")
    events = found.per_code["code"].map({code: one.sample.events for code, one in zip(codes, each, strict=True)})
    few = [code for code, one in zip(codes, each, strict=True) if study.masked and holds_few(one.patients, one.labels)]
    scores = withhold(found.per_code.assign(events=events.where(found.per_code["value"].notna())), "code", few)
    beside = {"Events": scores["events"].map(count)}
    note = (
        f"Macro scores: the plain mean over the {len(found.scored)} of {len(codes)} codes that are estimable. "
        "There is no pooled score, because always answering the commonest code would do well on it."
    )
    return [
        *cautions([found.macro["auroc"].caution]),
        Cards(metric_cards(found.macro, _SCORES)),
        Text(note, "note"),
        Chart("AUROC by subtype", forest(aurocs["code"].tolist(), aurocs, axis("AUROC"), 0.5), "0.5 is chance."),
        estimates_table("Scores by subtype", scores, "code", _SCORES, f"{F1_NOTE} {INTERVALS}", beside),
    ]


@cached
def subtype_calibration(study: Study, view: View) -> list[Block]:
    title, rows = "Observed and predicted by subtype", []
    for output, code in enumerate(study.task(view.task).outputs):
        one = held_out(study, View(view.task, view.model, output, view.part))
        if not (one.sample.reason or (study.masked and holds_few(one.patients, one.labels))):
            names = {"code": subtype(code), "predicted": one.scores.risk.mean(), "calibrated": one.scores.calibrated}
            rows.append(({**names, "metric": "rate"}, rate(one.labels, one.sample.patients.index)))
    if not rows:
        return [Blank(title, NO_CODE)]
    found = estimate_table(rows, ["code", "predicted", "calibrated", "metric"])
    beside = {
        "Calibrated": found["calibrated"].map({True: "Yes", False: "No"}),
        "Mean predicted risk": found["predicted"].map(percentage),
    }
    figure = forest(found["code"].tolist(), found, axis("Rate", ".0%"), predicted=found["predicted"])
    return [
        Chart(title, figure, "Codes with too few events are left out."),
        estimates_table("Calibration by subtype", found, "code", ["rate"], INTERVALS, beside),
    ]


@cached
def next_diagnoses(study: Study, view: View) -> list[Block]:
    model = study.model(view.task, view.model)
    summary = model.summary
    if reason := summary["weighted_f1"].reason:
        return [Blank("Recall of the next stay's diagnoses", reason)]
    parts = {"All codes": "", "Recurring codes": "_recurring", "New codes": "_new"}
    names = [f"Top {cutoff}" for cutoff in CUTOFFS]
    recalls = {part: [summary[f"recall_{cutoff}{end}"] for cutoff in CUTOFFS] for part, end in parts.items()}
    rows = [
        ({"top": k, "part": part}, one) for part, each in recalls.items() for k, one in zip(CUTOFFS, each, strict=True)
    ]
    shown = pd.DataFrame(
        {"Predicted": names, **{part: [written(one) for one in each] for part, each in recalls.items()}}
    )
    bars = {part: [one.value or 0 for one in each] for part, each in recalls.items() if parts[part]}
    tuned, oracle = (card("", summary[name]).value for name in ("weighted_f1", "weighted_f1_oracle_count"))
    threshold = f"At a risk of {model.threshold or 0:.0%}, chosen without the test patients"
    if study.pooled:
        threshold = "Mean of the fits, each at a risk chosen without its test patients"
    cards = [
        *(card(METRICS[name], summary[name]) for name in ("recall_10", "new_only_recall_10")),
        Card("Weighted F1", tuned, threshold),
        Card("w-F1 (oracle count)", oracle, "Uses hindsight; for comparison with the papers"),
    ]
    note = (
        "Scored only on patients who were admitted again. Recall is the share of the next stay's diagnoses that are "
        "among the likeliest codes; a code the model cannot output is a miss. New-only recall ranks just the codes "
        "absent from this stay. The oracle count predicts exactly as many codes as the patient turned out to have."
    )
    caption = "A recurring code was also coded in this stay. The two parts add up."
    return [
        *cautions([summary["recall_10"].caution]),
        Cards(cards),
        Text(note, "note"),
        Chart("Recall of the next stay's diagnoses", stacked_bars(names, bars, axis("Recall", ".0%")), caption),
        Table("Recall at k", shown, INTERVALS, estimate_table(rows, ["top", "part"])),
    ]
