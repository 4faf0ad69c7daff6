"""What a study stores about its own performance once its scores are written: summaries, verdicts and intervals."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from operator import call

import pandas as pd
from threadpoolctl import threadpool_limits

from engine.analysis import fit_scores, home_rivals, performance
from engine.analysis.cohort_tables import code_outcome_estimates
from engine.analysis.compared_models import paired_estimates, verdict_on
from engine.analysis.disagreement import deferral_estimates
from engine.analysis.groupings import GROUPINGS
from engine.analysis.held_out import (
    commonest_output,
    has_development_rows,
    held_out,
    held_out_by_output,
    patients_of,
    stacked,
)
from engine.analysis.observed_rates import calibration_methods
from engine.analysis.over_time import period_estimates
from engine.analysis.stored_tables import StoredTable
from engine.analysis.survival import concordance_estimate
from engine.analysis.table_one import described_cohort
from engine.analysis.training_profile import training_inputs, training_profile
from engine.analysis.view import View, parts_of
from engine.evaluation.estimate import Estimate
from engine.evaluation.multilabel import code_scores
from engine.evaluation.sample import mean_estimate
from engine.study import files
from engine.study.manifest import Manifest
from engine.study.reader import Study
from engine.threads import thread_count

FEWEST_ROWS_TO_STORE = 2_000
"""A task with fewer rows is resampled when a page asks, which is quick for so few."""


def _pooled_recalls(study: Study, task: str, model: str) -> dict[str, Estimate]:
    """A metric that is no mean over rows, as weighted F1 is not, is the mean of the fits' values."""
    recalls = study.recalls(task, model).set_index("row")
    patients, summary = patients_of(study, task, recalls.index.to_numpy()), {}
    for name, fits in study.fits(task, model).groupby("metric", sort=False):
        if name in recalls:
            summary[str(name)] = mean_estimate(recalls[str(name)], patients)
        elif fits["value"].notna().any():
            summary[str(name)] = Estimate(value=fits["value"].mean())
        else:
            summary[str(name)] = Estimate(reason=fits["reason"].iloc[0])
    return summary


def _pooled_summary(study: Study, task: str, model: str) -> dict[str, Estimate]:
    entry, view = study.task(task), View(task, model)
    if entry.task.ranked:
        return _pooled_recalls(study, task, model)
    if entry.task.binary:
        return performance.summary(study, view)
    return code_scores(*stacked(held_out_by_output(study, view)), entry.outputs).macro


def with_headlines(study: Study) -> Manifest:
    """The study's manifest, with the verdict on every model and, where fits are pooled, its summary over them all."""
    manifest = study.manifest.model_copy(deep=True)
    for task, entry in manifest.tasks.items():
        for name, model in entry.models.items():
            headlines: dict[str, object] = {"verdict": verdict_on(study, task, name)}
            if study.pooled and not model.verdict:
                headlines["summary"] = _pooled_summary(study, task, name)
            entry.models[name] = model.model_copy(update=headlines)
    return manifest


def _opening_tables(study: Study, task: str) -> Iterator[tuple[StoredTable, View]]:
    """The resampled tables behind each page as it opens, and behind every model's headline figures."""
    entry = study.task(task)
    view = View(task, output=commonest_output(study, task) if entry.task.has_subtypes else 0)
    parts = [replace(view, part=part) for part in parts_of(entry.task)]
    yield described_cohort, view
    models = [replace(view, model=model) for model in entry.models]
    yield from ((paired_estimates, part) for part in parts)
    if study.pooled:
        yield from [(fit_scores.fit_estimates, view), (fit_scores.pooled_headline, view)]
    if entry.task.ranked or held_out(study, view).sample.reason:
        return
    yield from ((performance.summary_table, chosen) for chosen in [*parts, *models])
    yield from ((performance.net_benefit, model) for model in models)
    groupings = [*GROUPINGS, performance.BY_DAY] if entry.task.at == "daily" else list(GROUPINGS)
    if entry.task.at_home:
        groupings = [*groupings, performance.BY_DAY_AT_HOME]
        if not home_rivals.rivals_obstacle(study, task):
            yield from [(home_rivals.rivals_overall, view), (home_rivals.rivals_by_day, view)]
    yield from ((performance.subgroup_estimates, replace(view, grouping=grouping)) for grouping in groupings)
    tables = [performance.f1_scores, performance.ensemble_gain, deferral_estimates, code_outcome_estimates]
    tables.append(period_estimates if entry.task.binary else performance.subtype_estimates)
    if entry.task.horizons:
        tables.append(concordance_estimate)
    if has_development_rows(study):
        tables.append(calibration_methods)
    yield from ((table, view) for table in tables)


def tables_to_store(study: Study) -> dict[str, pd.DataFrame]:
    """Return the tables that are slow to compute, by file: a trained study's description of its inputs, which every
    `predict` checks against, and a large task's `StoredTable`s. A list of current patients has no outcomes to judge."""
    wanted: dict[str, Callable[[], pd.DataFrame]] = {}
    for task in study.manifest.tasks:
        if study.origin is study:
            for inputs in training_inputs, training_profile:
                wanted[files.of_aggregate(inputs.name, task)] = partial(inputs, study, task)
        if len(study.rows(task)) >= FEWEST_ROWS_TO_STORE and not study.manifest.as_of:
            for table, view in _opening_tables(study, task):
                wanted[files.of_aggregate(table.name(study, view), task)] = partial(table, study, view)
    with threadpool_limits(1), ThreadPoolExecutor(thread_count()) as threads:
        return dict(zip(wanted, threads.map(call, wanted.values()), strict=True))
