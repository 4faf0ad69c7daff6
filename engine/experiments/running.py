"""What searches and ablations share: from records to each task's examples, and resuming from a logbook."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any, Generic

import numpy as np

from engine.cohort.catalogue import chosen_tasks, label_files, offered_tasks
from engine.cohort.folds import member_rows, population_if_enough
from engine.cohort.rows import Cohort, auxiliary
from engine.cohort.timeline import Timeline
from engine.config import ExperimentSettings, Section, Settings, Value
from engine.config.registry import declared, model_settings, table_of
from engine.config.settings import names_history
from engine.config.tasks import Task
from engine.database_url import Data
from engine.errors import DataError, SettingsError, TrainingError
from engine.experiments.candidates import Candidate
from engine.experiments.logbook import COHORT_SETTINGS, SPLIT_SETTINGS, Kind, Logbook
from engine.experiments.runs import Run, Setup, VariedModel
from engine.graph.phkg import Examples
from engine.graph.since_discharge import with_home_records
from engine.hashing import digest
from engine.jobs.pool import require_workers
from engine.models import code_version
from engine.pipeline.prepare import given_labels, read_timeline, scratch_events, settings_plan, with_default_tasks
from engine.progress import console
from engine.sources import fingerprint
from engine.study.files import MANIFEST
from engine.study.prepared import with_graph
from engine.study.reader import Study
from engine.study.settings import changed, stored
from engine.study.workspace import require_room, workspace
from engine.training.splitting import Splitter

_GRAPH_SETTINGS = ("terminology", "terminology_edition", "text_model", "min_patients", "max_visits", "measurements")
_CARRIED = {
    *SPLIT_SETTINGS,
    *COHORT_SETTINGS,
    *_GRAPH_SETTINGS,
    "without",
    "seed",
    "split_seed",
    "label_days",
    "epochs",
}


class TooFewPatients(DataError):
    """One task cannot be scored. The others may be."""


class Plan(ABC, Generic[Kind]):
    """One task's experiment, to be run. Each task has a graph of its own, so its results depend on no other."""

    kind: type[Kind]
    scored_on = "tuning patients"
    train: Examples
    tuning: Examples
    scored: Examples

    def __init__(self, task: Task, settings: Settings, options: ExperimentSettings) -> None:
        self.task, self.model, self.labels = task, options.model, given_labels(settings, [task])
        self.settings = settings.model_copy(update={"epochs": options.epochs or settings.epochs, "bootstrap": False})
        self.base = model_settings(options.model, settings, task)
        self.base = self.varied(options.fixed)

    def varied(self, changes: Mapping[str, Value]) -> Section:
        """The model's settings, with some changed."""
        return self.base.checked(self.base.model_dump() | dict(changes), table_of(self.model))

    def candidate(
        self, number: int, step: int, changes: Mapping[str, Value], seed: int, noise: bool, epochs: int
    ) -> Candidate:
        settings = self.settings.model_copy(update={table_of(self.model): self.varied(changes), "epochs": epochs})
        return Candidate(number, step, self.model, settings, self.task.ranked, seed, noise)

    @abstractmethod
    def design(self) -> dict[str, Any]:
        """The fields of the experiment that are known before any record is read."""

    @abstractmethod
    def missing_runs(self, experiment: Kind) -> Iterator[Run]:
        """Fit the runs that `experiment` lacks."""

    def identity(self) -> dict[str, Any]:
        """Return all that the results depend on besides the input files. A study's ensembles are no part of it."""
        return {
            "settings": self.settings.model_dump(mode="json", include={*_CARRIED, "precision", "threads"}),
            "model": [self.model, stored(self.base), code_version(self.model)],
            "task": self.task.model_dump(mode="json", exclude={"models"}),
            "design": repr(self.design()),
        }

    def choose_rows(self, cohort: Cohort, examples: Examples) -> None:
        """Take the first member's rows, compacted, so that no test patient's graph reaches a job."""
        train, tuning = member_rows(cohort.rows, 0)
        self.train = examples.take(train).compact()
        self.scored = self.tuning = self.judged(cohort, examples, tuning)
        self.require_both_outcomes(self.tuning, "tuning patients")

    def judged(self, cohort: Cohort, examples: Examples, rows: np.ndarray) -> Examples:
        """Return the examples to score on among some rows, and say in `scored_on` if they go beyond the population."""
        rows = population_if_enough(cohort.rows, rows)
        beyond = (
            " of any diagnosis, since the population had too few events" if auxiliary(cohort.rows)[rows].any() else ""
        )
        self.scored_on = type(self).scored_on + beyond
        return examples.take(rows).compact()

    def require_both_outcomes(self, examples: Examples, who: str) -> None:
        if not 0 < examples.labels.sum() < np.prod(examples.labels.shape):
            raise TooFewPatients(
                f"The {who} for {self.task.name} do not include both outcomes, so no score can be computed. "
                "More patients are needed; --population all may give them."
            )

    def prepare(self, timeline: Timeline) -> Kind:
        """Build the examples, and give the experiment without its runs."""
        settings = self.settings
        splitter = Splitter.of(settings, given_labels(settings, [self.task], timeline))
        split = splitter.split(timeline, self.task)
        cohort = splitter.cohort(timeline, self.task, split)
        splitter.require_enough(timeline, cohort)
        prepared = with_graph(settings, timeline, split, [cohort])
        self.choose_rows(prepared.cohorts[0], prepared.built.examples[self.task.name])
        local = {"text_model": Path(settings.text_model).name} if Path(settings.text_model).is_absolute() else {}
        local |= {"labels": label_files(settings.labels, [self.task])[self.task.name].name} if self.labels else {}
        local |= {"split": splitter.recorded} if splitter.given is not None else {}
        name, carried = self.task.name, settings.model_dump(mode="json", include=_CARRIED)
        carried |= settings.model_dump(mode="json", include={"define": {name}}) if name in settings.define else {}
        setup = Setup(
            task=cohort.task,
            started=datetime.now(UTC),
            data=digest(timeline.records.provenance.fingerprints),
            synthetic=timeline.records.provenance.synthetic,
            settings=carried | local,
            local=list(local),
            model=VariedModel(
                name=self.model,
                title=declared(self.model).title,
                table=table_of(self.model),
                settings=stored(self.base),
                changed=changed(self.base),
            ),
            training_patients=len(np.unique(self.train.patients)),
            scored_on=self.scored_on,
            scored_patients=len(np.unique(self.scored.patients)),
            prevalence=self.scored.labels.sum() / np.count_nonzero(self.scored.observed),
        )
        return self.kind.model_validate({"setup": setup, **self.design()})


def _following(study: Path, settings: Settings, options: ExperimentSettings) -> Settings:
    """A task that the study was trained on need not be defined again, and what it left out stays out."""
    if not (study / MANIFEST).exists():
        return settings
    trained = Study(study).settings
    if trained.without and "without" not in settings.model_fields_set:
        max_visits = 1 if names_history(trained.without) else settings.max_visits
        settings = settings.model_copy(update={"without": trained.without, "max_visits": max_visits})
    if set(options.tasks or settings.tasks) <= offered_tasks(settings).keys():
        return settings
    return settings.model_copy(update={"define": trained.define | settings.define})


def _tasks(settings: Settings, options: ExperimentSettings) -> list[Task]:
    if parts := declared(options.model).parts:
        raise SettingsError(f"{options.model} only averages other models. Choose --model {' or '.join(parts)}.")
    named = options.tasks or settings.tasks
    if table_of(options.model) == "drr" and not (named or settings.labels or settings.define):
        named = ["next-diagnoses"]  # the task that DRR and Chet were made for
    return chosen_tasks(settings.model_copy(update={"tasks": named, "models": [options.model]}))


def _complete(plan: Plan[Kind], logbook: Logbook[Kind], timeline: Timeline, earlier: Kind | None) -> Kind:
    fresh = plan.prepare(timeline)
    if earlier:
        console.print(f"Resuming {plan.task.name}: {len(earlier.runs):,} runs are already done.")
    else:
        logbook.begin(fresh)
    for run in plan.missing_runs(earlier or fresh):
        logbook.add(run)
    return logbook.finish()


def run_experiment(
    plan_for: type[Plan[Kind]], data: Data, out: Path, settings: Settings, options: ExperimentSettings, overwrite: bool
) -> list[Kind]:
    """Run one experiment a task. Each identity gets a logbook of its own, so nothing finished is replaced."""
    settings = with_default_tasks(data, _following(out, settings, options))
    if settings.pooled:
        console.print("Only train takes folds and repeats. This uses one split.")
        settings = settings.model_copy(update={"folds": None, "repeats": 1})
    plans = [plan_for(task, settings, options) for task in _tasks(settings, options)]
    require_workers(settings)
    inputs = settings_plan(settings) | {"settings": None}
    hashed = fingerprint(data, settings.mapping) if isinstance(data, Path) else None  # files may need no reading
    experiments, refusals = [], []
    with workspace(out), scratch_events() as events_file:
        require_room(out, overwrite=True)
        read = partial(read_timeline, data, settings, events_file, hashed=hashed)
        timeline = cache(lambda: with_home_records(read(), [plan.task for plan in plans], settings.reads_courses))
        inputs["files"] = hashed or timeline().records.provenance.fingerprints
        for plan in plans:
            logbook = Logbook.of(out, plan.kind, plan.task.name, inputs | plan.identity())
            earlier = logbook.read() if logbook.exists() and not overwrite else None
            if earlier and earlier.finished:
                console.print(f"The {earlier.kind} for {plan.task.name} is already finished; --overwrite repeats it.")
                experiments.append(logbook.finish())
                continue
            try:
                experiments.append(_complete(plan, logbook, timeline(), earlier))
            except TooFewPatients as refusal:
                refusals.append(str(refusal))
    if not experiments:
        raise DataError(refusals[0])
    for refusal_text in refusals:
        console.print(f"Left out. {refusal_text}")
    if failed := next((experiment for experiment in experiments if experiment.all_failed), None):
        reason = next(run.failure for run in failed.runs if run.failure)
        raise TrainingError(f"Every run for {failed.setup.task.name} failed. The first: {reason}")
    return experiments
