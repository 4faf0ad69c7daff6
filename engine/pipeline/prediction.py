"""Score other patients with a trained study."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from engine.clinic.facts import recalibration_note
from engine.cohort.active_predictions import active_cohort, active_predictions
from engine.cohort.catalogue import label_files, label_name
from engine.cohort.rows import Cohort
from engine.config import Settings
from engine.config.tasks import Task
from engine.database_url import Data
from engine.display import Displayed
from engine.errors import DataError, SettingsError
from engine.evaluation.estimate import Estimate
from engine.graph.build import build
from engine.graph.since_discharge import with_home_records
from engine.inference.census import Census
from engine.inference.membership import splits_of
from engine.inference.mismatch import check, coverage
from engine.inference.morning_check import MorningCheck
from engine.inference.scoring import Assessment
from engine.inference.stored import stored_ensemble
from engine.pipeline.as_of import census_beside, current_patients, listed_yesterday, previous_census, previous_list
from engine.pipeline.bedside_scores import with_bedside_scores
from engine.pipeline.inspection import Omissions, omissions
from engine.pipeline.prediction_files import COLUMNS, Destination, with_source_keys
from engine.pipeline.prepare import given_labels, read_timeline, scratch_events
from engine.pipeline.results import ScoredCohorts
from engine.pipeline.sharing import may_validate
from engine.progress import console, stage
from engine.sources import Cutoff
from engine.study import files
from engine.study.draft import drafting
from engine.study.manifest import AsOf, Coverage
from engine.study.prepared import Prepared
from engine.study.reader import Rankings, Study
from engine.training.splitting import cohort_of

_ABOUT_THIS_RUN = ("labels", "data_end", "date_order", "mapping", "device", "jobs", "threads", "scheduler")


@dataclass(frozen=True)
class Predictions(Displayed):
    """The risks that `predict` gave, and what it found out about the records."""

    table: pd.DataFrame
    """The risks, with [the columns](predictions.md#columns) that `predict` writes."""
    coverage: list[Coverage]
    """How much of the data the model knows."""
    validation: dict[tuple[str, str], dict[str, Estimate]]
    """By task and model: performance on the stays that have outcomes and are new to the study."""
    omissions: Omissions
    mismatches: list[str]
    """How the records are unlike the study's. They were scored because mismatches were allowed."""
    as_of: AsOf | None
    task_names: dict[str, str]
    """For each task of `validation`, such as `survival@30`, its name in words."""


def tasks_to_score(study: Study, options: Settings, cutoff: Cutoff | None = None) -> list[Task]:
    """Return the study's tasks that the options choose, each with only the models asked for."""
    stems = dict.fromkeys(study.task(name).task.stem for name in options.tasks or study.tasks)
    tasks = [study.task(name).task for name in stems]
    custom = [task for task in tasks if task.from_file]
    needs_custom = bool(options.tasks) or custom == tasks
    if cutoff and (options.labels or (custom and needs_custom)):
        raise SettingsError("A task trained on a label file has no window that --as-of could find open. Drop --as-of.")
    if options.labels and not custom:
        raise SettingsError("--labels gives the times for a task trained on a label file, and there is none. Drop it.")
    labels = label_files(options.labels, custom)
    for file in options.labels:
        if file not in labels.values() or label_name(file) in study.tasks.keys() - labels:
            names = ", ".join(task.name for task in custom)
            raise SettingsError(f"No task takes its times from {file}. Name each label file after its task: {names}.")
    for task in (task for task in custom if task.name not in labels):
        if options.tasks or (needs_custom and not labels):
            raise SettingsError(f"The task {task.name} needs prediction times. Give them with --labels FILE.")
        console.print(f"Skipping {task.name}, which needs --labels.")
        tasks.remove(task)
    for model in options.models:
        if not any(model in task.models for task in tasks):
            study.model(tasks[0].name, model)  # raises, and names the models that there are
    wanted = [tuple(model for model in task.models if model in (options.models or task.models)) for task in tasks]
    return [task.model_copy(update={"models": models}) for task, models in zip(tasks, wanted, strict=True) if models]


def _with_rows(cohorts: list[Cohort]) -> list[Cohort]:
    """Return the cohorts that have rows. Raise if none has, or if a label file matched no stay."""
    for cohort in (cohort for cohort in cohorts if cohort.task.from_file):
        if not len(cohort.rows):
            raise DataError(
                "No row of the label file has a stay begun by its time. Check its ids against the records'."
            )
        if untied := cohort.flow[0].rows - len(cohort.rows):
            console.print(f"{untied:,} label rows are not scored: they repeat a row, or no stay had begun by then.")
    if not any(len(cohort.rows) for cohort in cohorts):
        raise DataError(
            "No stay has reached a prediction time. If the export is later than its last event, set --data-end."
        )
    return [cohort for cohort in cohorts if len(cohort.rows)]


def score_records(
    study: Study,
    tasks: list[Task],
    data: Data,
    options: Settings,
    allow_mismatch: bool,
    cutoff: Cutoff | None = None,
    previous: Census | None = None,
    *,
    events_file: Path,
) -> tuple[ScoredCohorts, Census | None]:
    """Read, check and score `data`. With `cutoff`, only the current patients are scored, the export is compared with
    the `previous` list's census, and its own census comes back too."""
    changes = {name: getattr(options, name) for name in _ABOUT_THIS_RUN}
    if "text_model" in options.model_fields_set:
        changes["text_model"] = options.text_model
    if options.time_zone or not study.has_patients:  # models alone may have gone to another hospital
        changes["time_zone"] = options.time_zone
    settings = study.settings.model_copy(update=changes)
    ensembles = {
        (task.name, model): stored_ensemble(study, task.name, model) for task in tasks for model in task.models
    }
    given_labels(settings, tasks)  # refuses a bad file before the records are read
    timeline = export = read_timeline(data, settings, events_file, cutoff, study)
    as_of, anomalies, census = None, [], None
    with stage("Building the graph"):
        if cutoff:
            timeline, as_of = current_patients(export, tasks, cutoff.on_clock(export.records.provenance.time_zone))
            previous = previous if previous and previous.time <= np.datetime64(as_of.time) else None
            settings = settings.model_copy(update={"data_end": as_of.time})
            morning = MorningCheck(study, replace(export, data_end=as_of.time), timeline, as_of, previous)
            anomalies, census = morning.anomalies(), morning.census()
        timeline = with_home_records(timeline, tasks, settings.reads_courses)
        splits = splits_of(timeline.records.stays, study)
        outputs = {name: entry.outputs for name, entry in study.tasks.items()}
        if cutoff:
            cohorts = [active_cohort(timeline, task, splits, outputs[task.name], tasks) for task in tasks]
            cohorts = [cohort for cohort in cohorts if len(cohort.rows)]
        else:
            labels = given_labels(settings, tasks, timeline)
            cohorts = _with_rows([cohort_of(timeline, task, splits, labels, outputs[task.name]) for task in tasks])
        text = replace(study.text, model=settings.text_model)
        built = build(timeline, cohorts, text, settings, study.vocabulary)
    keys = [(cohort.task.name, model) for cohort in cohorts for model in cohort.task.models]
    prepared = check(
        study, Prepared(settings, timeline, splits, cohorts, built, as_of=as_of), allow_mismatch, anomalies
    )
    prepared = with_bedside_scores(prepared, new_patients=True)
    return ScoredCohorts.of(prepared, {key: ensembles[key] for key in keys}, study), census


def _risks(cohort: Cohort, scored: Assessment) -> Iterator[pd.DataFrame]:
    if isinstance(scored.predictions, Rankings):
        ranked = scored.predictions.ranked
        codes, calibrated = np.array(cohort.outputs)[ranked["output"]], scored.calibrators[0].method != "none"
        yield ranked.drop(columns="output").assign(code=codes, calibrated=calibrated)
        return
    for output, code in enumerate(cohort.outputs):
        scores = scored.scores(output)
        table = pd.DataFrame({"risk": scores.risk, "low": scores.low, "high": scores.high})
        table = table.assign(
            row=table.index, happened=cohort.labels[:, [output]].toarray(), calibrated=scores.calibrated
        )
        if cohort.task.horizons:
            table["days"] = pd.Series(cohort.task.days, table.index, "Int32")
        yield table if cohort.task.binary else table.assign(code=code)


def _prediction_table(results: ScoredCohorts, study: Study) -> pd.DataFrame:
    """Return a row for each stay, task and model and, where a task has several outputs, for each `code` or `days`."""
    prepared, tables = results.prepared, []
    for task, cohort in prepared.judged.items():
        rows = with_source_keys(prepared.rows(cohort), prepared.timeline)
        if prepared.as_of:
            active = active_predictions(prepared.timeline, cohort.task)[rows["stay"]]
            rows = rows[active].drop_duplicates("stay", keep="last")
        for model in cohort.task.models:
            for risks in _risks(cohort, results.scored[task, model]):
                table = risks.join(rows, on="row", how="inner").assign(task=cohort.task.stem, model=model)
                tables.append(table.assign(label=table["happened"].astype("Int8").where(table["label"].notna())))
    table = pd.concat(tables, ignore_index=True).assign(
        retrospective=study.retrospective, study=study.models_id, scored_at=pd.Timestamp.now("UTC").floor("s")
    )
    return table.filter(COLUMNS)


def _predictions(study: Study, tasks: list[Task], results: ScoredCohorts) -> Predictions:
    prepared = results.prepared
    validates = not prepared.as_of and (study.has_patients or may_validate(study, prepared.timeline.records.provenance))
    validation = {key: scored.summary for key, scored in results.scored.items() if validates}
    scored_stays = {cohort.task.name: cohort.rows["stay"] for cohort in prepared.cohorts}
    awaited = [task.name for task in tasks if not task.from_file and (task.before_discharge or not prepared.as_of)]
    left_out = omissions(prepared.timeline, {task: scored_stays.get(task, []) for task in awaited})
    known = coverage(next(iter(prepared.built.examples.values())).graph)
    table = _prediction_table(results, study)
    names = {name: cohort.task.full_name for name, cohort in prepared.judged.items()}
    return Predictions(table, known, validation, left_out, prepared.mismatches, prepared.as_of, names)


def predict(
    study: Study, data: Data, options: Settings, to: Destination, allow_mismatch: bool, cutoff: Cutoff | None
) -> Predictions:
    """Score `data`, and write the predictions. With `cutoff`, give only those that are active then."""
    study = study.origin
    tasks = tasks_to_score(study, options, cutoff)
    if cutoff and all(entry.task.at != "daily" for entry in study.tasks.values()):
        console.print("No risk here follows a stay day by day. For that, train with --task ward-round.")
    if cutoff and (note := recalibration_note(study)):
        console.print(f"These models were recalibrated. {note}")
    if to.browse and study.folder.resolve() == to.browse.resolve():
        raise SettingsError("--browse would replace the trained study. Give the new patients a folder of their own.")
    earlier = previous_list(to.browse) if cutoff and to.browse else None
    census_file = census_beside(to.file) if to.file and not to.browse else None
    previous = previous_census(earlier, census_file) if cutoff else None
    score = partial(score_records, study, tasks, data, options, allow_mismatch, cutoff, previous)
    if to.browse:
        same_models = earlier is not None and earlier.models_id == study.models_id
        with drafting(to.browse, {}, to.overwrite or same_models) as draft:
            results, census = score(events_file=draft.events_file)
            predictions = _predictions(study, tasks, results)
            to.checked(predictions.table)  # a file that is refused leaves the folder as it was
            draft.add_records(results.prepared.timeline.records)
            if census:
                census.write(draft.folder / files.CENSUS)
            as_of = results.prepared.as_of
            if earlier and same_models and as_of and (shown := listed_yesterday(earlier, as_of.time)) is not None:
                files.write_table(draft.folder / files.YESTERDAY, shown)
            results.publish(draft, data)
    else:
        with scratch_events() as events_file:
            results, census = score(events_file=events_file)
        predictions = _predictions(study, tasks, results)
    to.write(predictions.table, study, results.prepared.timeline.records.provenance.time_zone)
    if census and census_file:
        census.write(census_file)
    return predictions
