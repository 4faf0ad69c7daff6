"""Fit every ensemble of some prepared cohorts: which jobs there are, and in what order."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from engine.cohort.auxiliary import without_auxiliary
from engine.cohort.folds import FOLDS
from engine.config import Settings
from engine.config.registry import declared
from engine.graph.phkg import Examples
from engine.hashing import digest
from engine.inference.cohort_scoring import Key
from engine.inference.ensemble import Ensemble, EnsemblePart
from engine.jobs.devices import choose_hardware, gpus
from engine.jobs.pool import workers
from engine.models import model_class, uses_gpu
from engine.models.contract import MemberSplit, Shape
from engine.progress import console
from engine.study.draft import Draft
from engine.study.prepared import Prepared
from engine.training.cuda_graphs import run_fitting_jobs
from engine.training.members import can_capture, fit_members, fitting_passes, member_seeds, member_splits, task_settings


@dataclass(frozen=True, eq=False)
class _EnsemblePlan:
    """The members of one model that one task needs."""

    task: str
    model: str
    settings: Settings
    examples: Examples
    splits: list[MemberSplit]

    def passes(self) -> int:
        return sum(fitting_passes(self.model, self.settings, len(split.train)) for split in self.splits)


def _plans(prepared: Prepared) -> Iterator[_EnsemblePlan]:
    for cohort in prepared.cohorts:
        task, divide = cohort.task, partial(member_splits, examples=prepared.built.examples[cohort.task.name])
        everyone = divide(cohort, settings=prepared.settings)
        for model in (model for model in task.models if not declared(model).parts):
            narrow = model_class(model).population_only
            examples, splits = divide(without_auxiliary(cohort), settings=prepared.settings) if narrow else everyone
            settings = task_settings(prepared.settings, task, model)
            yield _EnsemblePlan(task.name, model, settings, examples, splits[: len(member_seeds(settings, model))])


def _member_groups(plan: _EnsemblePlan, missing: list[int], gpu_count: int) -> list[tuple[int, ...]]:
    """Return the numbers of the members that each job fits, given how many GPUs the ensemble has."""
    if not model_class(plan.model).ensemble:  # one job fits them all, since they share a table
        return [tuple(range(len(plan.splits)))]
    size = 1
    if gpu_count and can_capture(plan.model):
        size = min(math.ceil(len(missing) / gpu_count), plan.settings.jobs or FOLDS, FOLDS)
    return [tuple(missing[start : start + size]) for start in range(0, len(missing), size)]


def _fit_missing_members(prepared: Prepared, draft: Draft) -> None:
    records_digest, plans = digest(prepared.timeline.records.provenance.fingerprints), list(_plans(prepared))
    # Finished members count too, so that a resumed run chooses the same device.
    settings = choose_hardware(prepared.settings, sum(plan.passes() for plan in plans))
    networks = [plan.model for plan in plans if uses_gpu(plan.model)]
    gpus_each = math.ceil(len(gpus(settings)) / len(networks)) if networks and not settings.scheduler else 0
    for model in dict.fromkeys(networks):
        if gpus_each and not can_capture(model):
            console.print(f"The model {model} does not set `recordable`, so it takes eager steps on the GPU.")

    groups = []
    for plan in plans:
        missing = [n for n in range(len(plan.splits)) if not draft.has_member(plan.task, plan.model, n, records_digest)]
        groups += [(plan, numbers) for numbers in _member_groups(plan, missing, gpus_each)] if missing else []
    total, unfitted = sum(len(plan.splits) for plan in plans), sum(len(numbers) for _, numbers in groups)
    if unfitted < total:
        console.print(f"Resuming: {total - unfitted} of {total} members are already fitted.")

    jobs, cores = {}, 1 if settings.scheduler else math.ceil(workers(settings) / len(prepared.cohorts))
    for plan, numbers in sorted(groups, key=lambda group: -len(group[1]) * len(group[0].examples)):  # longest first
        splits = [plan.splits[number] for number in numbers]
        fit = partial(fit_members, plan.model, plan.settings, plan.examples, splits, cores=cores)
        jobs[plan.task, plan.model, numbers] = fit
    cpu_only = {(task, model, numbers) for task, model, numbers in jobs if not uses_gpu(model)}
    for (task, model, numbers), members in run_fitting_jobs(jobs, settings, "Fitting members", cpu_only):
        for number, member in zip(numbers, members, strict=True):
            draft.add_member(task, model, number, member, records_digest)


def fit_ensembles(prepared: Prepared, draft: Draft) -> tuple[dict[Key, Ensemble], dict[Key, tuple[list[int], float]]]:
    """Return each ensemble, and its seeds and seconds. A blend's members are its parts', so nothing is fitted twice."""
    _fit_missing_members(prepared, draft)
    settings, ensembles, fitting = prepared.settings, {}, {}
    for task in (cohort.task for cohort in prepared.cohorts):
        shape, fitted, seconds = Shape.of(prepared.built.examples[task.name]), {}, {}
        for model in (model for model in task.models if not declared(model).parts):
            members = [draft.member(task.name, model, number) for number in range(len(member_seeds(settings, model)))]
            fitted[model] = EnsemblePart(
                model, task_settings(settings, task, model), [member.state for member in members]
            )
            seconds[model] = sum(member.seconds for member in members)
        for model in task.models:
            parts = declared(model).parts or [model]
            ensembles[task.name, model] = Ensemble(shape, [fitted[part] for part in parts])
            seeds = max((member_seeds(settings, part) for part in parts), key=len)
            fitting[task.name, model] = seeds, sum(seconds[part] for part in parts)
    return ensembles, fitting
