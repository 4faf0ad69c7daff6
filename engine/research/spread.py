"""How far the figures move from one test fold, or one repeat, to the next."""

import numpy as np
import pandas as pd

from engine.figures.categories import forest
from engine.figures.curves import axis
from engine.research.blocks import Blank, Block, Chart, Text
from engine.research.design import design_of
from engine.research.estimates import INTERVALS, METRICS, estimates_table
from engine.research.judged import patients_of
from engine.research.masking import hidden_count, masked_groups
from engine.research.section import View
from engine.research.verdict import measure, told
from engine.study.reader import Study, cached
from engine.wording import counted, rounded, written

_SHOWN = ("auroc", "auprc", "observed_expected", "slope", "recall_10", "recall_20", "new_only_recall_10")
_MOST_DRAWN = 50


def _headline(study: Study, task: str) -> str:
    return "recall_10" if study.task(task).task.ranked else "auroc"


def _one(study: Study) -> str:
    """What one line is."""
    return "test fold" if study.cross_validated else "repeat"


def _of_repeat(study: Study, view: View, repeat: int) -> pd.DataFrame:
    """An estimate table by `fit`, a name, with its `patients` and `events`."""
    rows, choice = study.tested_rows(view.task), study.settings.fold_choice
    stays, patients = study.rows(view.task)["stay"].to_numpy()[rows], patients_of(study, view.task, rows)
    labels = study.rows(view.task)["label"].to_numpy()[rows] > 0
    fold = study.test_folds[stays, repeat] if choice else np.zeros(len(rows), int)

    def name(number: int) -> str:
        own = f"Fold {number + 1}" * bool(choice)
        if choice and not choice.count:
            own = f"Site {study.stays['site'].iloc[stays[fold == number][0]].strip()}"
        return ", ".join(filter(None, [f"Repeat {repeat + 1}" * (study.repeats > 1), own]))

    names = {number: name(number) for number in np.unique(fold)}
    groups = {names[number]: fold == number for number in names}
    fits = study.fits(view.task, view.model)
    found = fits[(fits["repeat"] == repeat) & fits["fold"].isin(names)]
    found = found.assign(fit=found["fold"].map(names)).drop(columns=["repeat", "fold"])
    found["patients"] = found["fit"].map({fit: len(np.unique(patients[own])) for fit, own in groups.items()})
    if study.task(view.task).task.binary:
        found["events"] = found["fit"].map({fit: labels[own].sum() for fit, own in groups.items()})
    else:
        labels = np.zeros_like(labels)
    return masked_groups(study, found, "fit", labels, patients, groups)


def _finding(study: Study, task: str, values: pd.Series) -> str:
    """A value is NaN where its fit cannot be judged."""
    among = counted(len(values), _one(study))
    if values.hasnans:
        among = f"{values.count():,} of the {among} that are large enough to judge alone"
    elif study.cross_validated and study.repeats > 1:
        among += f" of {study.repeats} repeats"
    spread = f"{rounded(values.mean())} (SD {rounded(values.std())}), from {rounded(values.min())}"
    return f"Over the {among}, mean {measure(study.task(task).task)} is {spread} to {rounded(values.max())}."


def spread_in_words(study: Study, task: str) -> str:
    """The lead model's. Empty if there are no two fits to compare."""
    if not (study.pooled and study.has_patients):
        return ""
    fits = study.fits(task)
    values = fits.loc[fits["metric"] == _headline(study, task), "value"]
    return _finding(study, task, values) if values.count() > 1 else ""


@cached
def across_fits(study: Study, view: View) -> list[Block]:
    metric, title = _headline(study, view.task), f"Scores by {_one(study)}"
    pooled = told(study, view.task, view.model).verdict.score
    if pooled.value is None:
        return [Blank(title, str(pooled.reason))]
    found = pd.concat([_of_repeat(study, view, repeat) for repeat in range(study.repeats)], ignore_index=True)
    every = found[found["metric"] == metric]
    scored, design = every.dropna(subset="value"), design_of(study)
    method = Text(f"{design.method} {design.repeats}".strip(), "note")
    if len(scored) < 2:
        fix = "Fewer, larger folds would show the spread, as with --folds 5 or --folds sites:5."
        return [Blank(title, f"The test folds are too small to be judged one by one. {fix}"), method]
    drawn, name = scored.head(_MOST_DRAWN), METRICS[metric]
    caption = f"Lines are 95% intervals. The dotted line is all of them together: {written(pooled)}."
    if study.cross_validated and metric == "auroc":
        caption += " That also ranks one fold's patients against another's, so it is lower where their rates differ."
    caption += f" The first {_MOST_DRAWN} are drawn." * (len(scored) > len(drawn))
    found = found[found["fit"].isin(scored["fit"])]
    beside = {count.capitalize(): found[count].map(hidden_count) for count in ("patients", "events") if count in found}
    metrics = [one for one in _SHOWN if (found["metric"] == one).any()]
    shared = "Fits share most of their training patients, so their spread is no confidence interval."
    return [
        Text(_finding(study, view.task, every["value"]), "finding"),
        Chart(f"{name} by {_one(study)}", forest(drawn["fit"].tolist(), drawn, axis(name), pooled.value), caption),
        estimates_table(title, found, "fit", metrics, f"{INTERVALS} {shared}", beside),
        method,
    ]
