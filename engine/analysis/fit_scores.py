"""The scores of each test fold or repeat, beside a pooled score that is measured in the same way."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from engine.analysis.compared_models import compared_metrics
from engine.analysis.held_out import held_out_by_output, labels_of, patients_of, stacked
from engine.analysis.publication import masked_groups
from engine.analysis.stored_tables import stored
from engine.analysis.view import View
from engine.evaluation.estimate import estimate_table, metric_table
from engine.evaluation.metrics import Ordering
from engine.evaluation.multilabel import code_scores
from engine.evaluation.sample import Sample, Statistic, interval, mean_of, weighted_ratio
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
    samples = ([Sample(column, patients[fit.tested]) for column in labels[fit.tested].T] for fit in _fits(study, task))
    estimable = np.array([[not sample.reason for sample in of_fit] for of_fit in samples])
    return np.flatnonzero(estimable[estimable.any(axis=1)].all(axis=0))


@stored("model")
def fit_estimates(study: Study, view: View) -> pd.DataFrame:
    """An estimate table by `metric` and `fit`, a name. The macro scores of subtypes are over `shared_outputs`."""
    fits, trained = list(_fits(study, view.task)), study.fits(view.task, view.model)
    tables = [trained[(trained["repeat"] == fit.repeat) & (trained["fold"] == fit.fold)] for fit in fits]
    if study.task(view.task).task.has_subtypes:
        (labels, risks, patients), outputs = stacked(held_out_by_output(study, view)), shared_outputs(study, view.task)
        labels, risks, names = labels[:, outputs], risks[:, outputs], list(map(str, outputs))
        arrays = ((labels[fit.tested], risks[fit.tested, :, fit.repeat], patients[fit.tested]) for fit in fits)
        tables = [metric_table(code_scores(*of_fit, names).macro) for of_fit in arrays]
    named = pd.concat([table.assign(fit=fit.name) for fit, table in zip(fits, tables, strict=True)], ignore_index=True)
    return named.drop(columns=["repeat", "fold"], errors="ignore")


def headline_by_fit(study: Study, view: View) -> pd.Series:
    """Each fit's headline score, by its name. It is NaN where the fit is too small to judge."""
    table = fit_estimates(study, view)
    return table[table["metric"] == compared_metrics(study.task(view.task).task)[0]].set_index("fit")["value"]


def _headline_among(study: Study, view: View, repeat: int, included: np.ndarray) -> Statistic:
    """One repeat's headline score on the `included` tested rows, as a statistic of them all."""
    task = study.task(view.task).task
    if task.ranked:
        recalls = study.recalls(view.task, view.model, repeat).set_index("row")[compared_metrics(task)[0]]
        recalls = recalls.reindex(study.tested_rows(view.task)).where(included)
        return weighted_ratio(recalls.fillna(0), recalls.notna())
    labels, risks, _ = stacked(held_out_by_output(study, view))
    orderings = [Ordering(labels[:, output], risks[:, output, repeat]) for output in shared_outputs(study, view.task)]
    areas = mean_of([ordering.areas for ordering in orderings])
    return lambda weights: areas(weights * included)[:, 0]


@stored("model")
def pooled_headline(study: Study, view: View) -> pd.DataFrame:
    """One estimate: the headline score of the fits that can be judged, together, on their patients and outputs."""
    headlines, included = headline_by_fit(study, view).dropna(), dict[int, np.ndarray]()
    for fit in (fit for fit in _fits(study, view.task) if fit.name in headlines):
        included[fit.repeat] = included.get(fit.repeat, False) | fit.tested
    if not included:
        return estimate_table([], [])
    statistic = mean_of([_headline_among(study, view, repeat, rows) for repeat, rows in included.items()])
    (draws,) = patients_of(study, view.task, study.tested_rows(view.task)).resample(statistic)
    return estimate_table([({}, interval(draws))], [])


def scores_by_fit(study: Study, view: View) -> pd.DataFrame:
    """`fit_estimates`, with each fit's `patients` and, in a yes-or-no task, its `events`."""
    rows, binary, tables = study.tested_rows(view.task), study.task(view.task).task.binary, []
    labels = labels_of(study, view.task, rows) if binary else np.zeros(len(rows), bool)
    patients, estimates = patients_of(study, view.task, rows), fit_estimates(study, view)
    for repeat in range(study.repeats):
        groups = {fit.name: fit.tested for fit in _fits(study, view.task) if fit.repeat == repeat}
        table = estimates[estimates["fit"].isin(groups)].copy()
        table["patients"] = table["fit"].map({fit: patients[tested].count for fit, tested in groups.items()})
        if binary:
            table["events"] = table["fit"].map({fit: labels[tested].sum() for fit, tested in groups.items()})
        tables.append(masked_groups(study, table, "fit", labels, patients, groups))
    return pd.concat(tables, ignore_index=True)
