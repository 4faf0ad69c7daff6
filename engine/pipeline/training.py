"""From records to a finished study."""

from functools import partial
from pathlib import Path

from engine.cohort.catalogue import chosen_tasks
from engine.config import Settings
from engine.inference.ensemble import Ensemble
from engine.models.contract import Shape
from engine.pipeline.prepare import Prepared, plan_of, prepare
from engine.pipeline.results import ScoredCohorts
from engine.progress import console
from engine.study.draft import Draft, drafting
from engine.study.reader import Study
from engine.training.jobs import require_workers, run_jobs
from engine.training.member import fit_member, learning_rows, member_seeds, task_settings


def _fit_missing_members(prepared: Prepared, settings: Settings, draft: Draft) -> None:
    jobs = {}
    for cohort in prepared.cohorts:
        task = cohort.task
        train, tuning = learning_rows(cohort, prepared.built.examples[task.name])
        for model in task.models:
            for number, seed in enumerate(member_seeds(settings, model)):
                jobs[task.name, model, number] = partial(
                    fit_member, model, task_settings(settings, task), train, tuning, seed
                )
    missing = {key: job for key, job in jobs.items() if not draft.has_member(*key)}
    if len(missing) < len(jobs):
        console.print(f"Resuming: {len(jobs) - len(missing)} of {len(jobs)} members are already fitted.")
    for key, member in run_jobs(missing, settings, "Fitting members"):
        draft.add_member(*key, member)


def train(data: Path, out: Path, settings: Settings, overwrite: bool = False) -> Study:
    chosen_tasks(settings)  # a wrong choice is refused before any reading
    require_workers(settings)
    with drafting(out, plan_of(data, settings), overwrite) as draft:
        prepared = prepare(data, settings, draft.events_file)
        draft.add_records(prepared.timeline.records)
        _fit_missing_members(prepared, settings, draft)
        ensembles, fitting = {}, {}
        for task in (cohort.task for cohort in prepared.cohorts):
            shape = Shape.of(prepared.built.examples[task.name])
            for model in task.models:
                seeds = member_seeds(settings, model)
                members = [draft.member(task.name, model, number) for number in range(len(seeds))]
                states = [member.state for member in members]
                ensembles[task.name, model] = Ensemble(model, task_settings(settings, task), shape, states)
                fitting[task.name, model] = seeds, sum(member.seconds for member in members)
        return ScoredCohorts.of(prepared, ensembles).publish(draft, data, fitting)
