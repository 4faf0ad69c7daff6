"""Fit every ensemble of some prepared cohorts: which jobs there are, and in what order."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

from engine.cohort.folds import FOLDS
from engine.config import Settings
from engine.config.registry import declared
from engine.graph.phkg import Examples
from engine.hashing import digest
from engine.inference.cohort_scoring import Key
from engine.inference.ensemble import Ensemble, EnsemblePart
from engine.jobs.costs import Cost, Size, fitting_cost, placed, records, uses_card
from engine.jobs.devices import devices
from engine.jobs.pool import run_jobs, workers
from engine.models import model_class
from engine.models.contract import MemberSplit, Shape
from engine.progress import console
from engine.study.draft import Draft
from engine.study.prepared import Prepared
from engine.training.members import fit_members, member_seeds, member_splits, task_settings


@dataclass(frozen=True, eq=False)
class _Wanted:
    """One task's members of one model."""

    task: str
    model: str
    settings: Settings
    examples: Examples
    splits: list[MemberSplit]
    cost: Cost


def _wanted(prepared: Prepared) -> Iterator[_Wanted]:
    for cohort in prepared.cohorts:
        task = cohort.task
        examples, splits = member_splits(cohort, prepared.built.examples[task.name], prepared.settings)
        size = Size.of(examples.take(splits[0].train))
        for model in (model for model in task.models if not declared(model).parts):
            settings = task_settings(prepared.settings, task, model)
            own = splits[: len(member_seeds(settings, model))]
            yield _Wanted(task.name, model, settings, examples, own, fitting_cost(model, settings, size, len(own)))


def _cards(settings: Settings) -> int:
    """A cluster's cards cannot be seen from here, so it is taken to have some only if they were asked for."""
    if settings.scheduler:
        return int(settings.device.startswith("cuda"))
    return sum(device != "cpu" for device in devices(settings.device))


@cache
def _say_plain(model: str) -> None:
    console.print(f"The model {model} is not marked as recordable, so it takes plain steps on the card.")


def _groups(wanted: _Wanted, missing: list[int], cards: float) -> list[tuple[int, ...]]:
    """The members that each job fits, given the cards that there are for each ensemble."""
    if not model_class(wanted.model).ensemble:  # later members build on the first, so all are fitted again
        return [tuple(range(len(wanted.splits)))]
    if cards and not records(wanted.model):
        _say_plain(wanted.model)
    size = min(FOLDS, math.ceil(len(missing) / math.ceil(cards))) if cards and records(wanted.model) else 1
    return [tuple(missing[start : start + size]) for start in range(0, len(missing), size)]


def _fit_missing_members(prepared: Prepared, draft: Draft) -> None:
    inputs, ensembles = digest(prepared.timeline.records.provenance.fingerprints), list(_wanted(prepared))
    networks = [one.cost for one in ensembles if uses_card(one.model)]
    settings = placed(prepared.settings, networks)  # by the whole study, so that a resumed run chooses alike
    cards, seconds = _cards(settings), dict[tuple[_Wanted, tuple[int, ...]], float]()
    for one in ensembles:
        if missing := [n for n in range(len(one.splits)) if not draft.has_member(one.task, one.model, n, inputs)]:
            for numbers in _groups(one, missing, cards / max(1, len(networks))):
                seconds[one, numbers] = one.cost.on_core * len(numbers) / len(one.splits)
    total, unfitted = sum(len(one.splits) for one in ensembles), sum(len(numbers) for _, numbers in seconds)
    if unfitted < total:
        console.print(f"Resuming: {total - unfitted} of {total} members are already fitted.")

    for_cores = sum(length for (one, _), length in seconds.items() if not (cards and uses_card(one.model)))
    jobs, available = {}, 1 if settings.scheduler else workers(settings)
    for one, numbers in sorted(seconds, key=lambda job: -seconds[job]):
        # Twice its share of the cores, since its first member is fitted alone.
        spare = min(available, math.ceil(2 * available * seconds[one, numbers] / max(for_cores, 1.0)))
        splits = [one.splits[number] for number in numbers]
        fit = partial(fit_members, one.model, one.settings, one.examples, splits, cores=max(1, spare))
        jobs[one.task, one.model, numbers] = fit
    on_cores = {job for job in jobs if not uses_card(job[1])}
    for (task, model, numbers), members in run_jobs(jobs, settings, "Fitting members", on_cores):
        for number, member in zip(numbers, members, strict=True):
            draft.add_member(task, model, number, member, inputs)


def fit_ensembles(prepared: Prepared, draft: Draft) -> tuple[dict[Key, Ensemble], dict[Key, tuple[list[int], float]]]:
    """Each ensemble, and its seeds and seconds. A blend's members are its parts', so nothing is fitted twice."""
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
