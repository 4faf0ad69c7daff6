"""From records to a finished study."""

from pathlib import Path

from engine.cohort.catalogue import trained_tasks
from engine.config import Settings
from engine.config.registry import declared, model_settings, providers
from engine.database_url import Data
from engine.jobs.pool import require_workers
from engine.models import code_version
from engine.pipeline.bedside_scores import with_bedside_scores
from engine.pipeline.prepare import prepare, settings_plan, with_default_tasks
from engine.pipeline.results import ScoredCohorts
from engine.study.draft import drafting
from engine.study.reader import Study
from engine.training.cross_validation import CrossValidation
from engine.training.ensembles import fit_ensembles


def train(data: Data, out: Path, settings: Settings, overwrite: bool = False) -> Study:
    """Read the records, fit and calibrate every ensemble, and return the study that is written to `out`."""
    settings = with_default_tasks(data, settings)
    tasks = trained_tasks(settings)  # a wrong choice is refused before any reading
    require_workers(settings)
    used = [(task, model) for task in tasks for model in task.models if not declared(model).parts]
    tables = [model_settings(model, settings, task).model_dump_json() for task, model in used]
    code = [code_version(model) for _, model in used]
    plan = settings_plan(settings) | {"models": tables, "code": code, "packages": providers(model for _, model in used)}
    with drafting(out, plan, overwrite) as draft:
        prepared = with_bedside_scores(prepare(data, settings, draft.events_file))
        draft.add_records(prepared.timeline.records)
        validation = CrossValidation.planned(prepared)
        ensembles, fitting = fit_ensembles(prepared, draft)
        results = ScoredCohorts.of(prepared, ensembles)
        validation.run(draft, results.scored)  # the further fits of --folds and --repeats, if any
        return results.publish(draft, data, fitting, validation.count if settings.folds else 0)
