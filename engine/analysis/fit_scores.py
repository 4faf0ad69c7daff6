"""The scores of each test fold or repeat, beside a pooled score that is measured in the same way."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from engine.analysis.compared_models import compared_metrics, verdict_on
from engine.analysis.held_out import held_out_by_output, labels_of, patients_of, stacked
from engine.analysis.publication import masked_groups
from engine.analysis.stored_tables import stored
from engine.analysis.view import View
from engine.evaluation.estimate import Estimate, estimates_in, metric_table
from engine.evaluation.multilabel import code_scores
from engine.evaluation.ranking import mean_estimate
from engine.evaluation.sample import Sample
from engine.study.reader import Study


@dataclass(frozen=True)
class _Fit:
    repeat: int
    fold: int
    name: str
    tested: np.ndarray
    """Which of the task's tested rows it scored."""


def _fits(study: Study, task: str) -> Iterator[_Fit]:
    stays, choice = study.rows(task)["stay"].to_numpy()[study.tested_rows(task)], study.settings.fold_choice
    for repeat in range(study.repeats):
        folds = study.test_folds[stays, repeat] if choice else np.zeros(len(stays), int)
        for fold in np.unique(folds):
            names = [f"Repeat {repeat + 1}"] if study.repeats > 1 else []
            if choice:
                site = study.stays["site"].iloc[stays[folds == fold][0]]
                names.append(f"Fold {fold + 1}" if choice.count else f"Site {site.strip()}")
            yield _Fit(repeat, fold, ", ".join(names), folds == fold)


def shared_outputs(study: Study, task: str) -> np.ndarray:
    """The outputs that are estimable in every fit that can estimate any. Macro scores over other outputs differ."""
    labels, _, patients = stacked(held_out_by_output(study, View(task)))
    estimable = np.array(
        [
            [not Sample(column, patients[fit.tested]).reason for column in labels[fit.tested].T]
            for fit in _fits(study, task)
        ]
    )
    return np.flatnonzero(estimable[estimable.any(axis=1)].all(axis=0))


def _macro_scores(
    study: Study, view: View, rows: np.ndarray, repeats: int | slice, outputs: np.ndarray
) -> dict[str, Estimate]:
    labels, risks, patients = stacked(held_out_by_output(study, view))
    names = [str(output) for output in outputs]
    return code_scores(labels[rows][:, outputs], risks[rows][:, outputs][:, :, repeats], patients[rows], names).macro


@stored("model")
def fit_estimates(study: Study, view: View) -> pd.DataFrame:
    """An estimate table by `metric` and `fit`, a name. The macro scores of subtypes are over `shared_outputs`."""
    fits, trained = list(_fits(study, view.task)), study.fits(view.task, view.model)
    if study.task(view.task).task.has_subtypes:
        outputs = shared_outputs(study, view.task)
        tables = [metric_table(_macro_scores(study, view, fit.tested, fit.repeat, outputs)) for fit in fits]
    else:
        tables = [trained[(trained["repeat"] == fit.repeat) & (trained["fold"] == fit.fold)] for fit in fits]
    named = pd.concat([table.assign(fit=fit.name) for fit, table in zip(fits, tables, strict=True)], ignore_index=True)
    return named.drop(columns=["repeat", "fold"], errors="ignore")


def headline_by_fit(study: Study, view: View) -> pd.Series:
    """Each fit's headline score, by its name. It is NaN where the fit is too small to judge."""
    table = fit_estimates(study, view)
    return table[table["metric"] == compared_metrics(study.task(view.task).task)[0]].set_index("fit")["value"]


@stored("model")
def pooled_estimate(study: Study, view: View) -> pd.DataFrame:
    task, rows, headlines = study.task(view.task).task, study.tested_rows(view.task), headline_by_fit(study, view)
    metric, judged = compared_metrics(task)[0], np.ones(len(rows), bool)
    for fit in _fits(study, view.task):
        if np.isnan(headlines[fit.name]):
            judged &= ~fit.tested
    if judged.all() and not task.has_subtypes:
        score = verdict_on(study, view.task, str(view.model)).score
    elif task.ranked:
        recalls = study.recalls(view.task, view.model).set_index("row")[metric].reindex(rows[judged])
        score = mean_estimate(recalls, patients_of(study, view.task, rows[judged]))
    else:
        score = _macro_scores(study, view, judged, slice(None), shared_outputs(study, view.task))[metric]
    return metric_table({metric: score})


def pooled_headline(study: Study, view: View) -> Estimate:
    """The headline score of all the fits that can be judged, on the same patients and outputs as theirs."""
    return estimates_in(pooled_estimate(study, view))[0]


def scores_by_fit(study: Study, view: View) -> pd.DataFrame:
    """`fit_estimates`, with each fit's `patients` and, in a yes-or-no task, its `events`."""
    rows, binary, tables = study.tested_rows(view.task), study.task(view.task).task.binary, []
    labels = labels_of(study, view.task, rows) if binary else np.zeros(len(rows), bool)
    patients, estimates = patients_of(study, view.task, rows), fit_estimates(study, view)
    for repeat in range(study.repeats):
        groups = {fit.name: fit.tested for fit in _fits(study, view.task) if fit.repeat == repeat}
        table = estimates[estimates["fit"].isin(groups)].copy()
        table["patients"] = table["fit"].map({fit: len(np.unique(patients[tested])) for fit, tested in groups.items()})
        if binary:
            table["events"] = table["fit"].map({fit: labels[tested].sum() for fit, tested in groups.items()})
        tables.append(masked_groups(study, table, "fit", labels, patients, groups))
    return pd.concat(tables, ignore_index=True)
