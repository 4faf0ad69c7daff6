"""The command `recalibrate`: write the same models, with their calibration fitted to another site or period."""

from datetime import date
from pathlib import Path

from engine.config import Settings
from engine.database_url import Data
from engine.errors import DataError, SettingsError, StudyError
from engine.hashing import digest
from engine.inference.site_calibration import Site
from engine.pipeline.prediction import score_records, tasks_to_score
from engine.pipeline.prepare import scratch_events
from engine.pipeline.redaction import redacted
from engine.pipeline.sharing import add_models, require_own_folder, same_files, with_shared_recalibration
from engine.progress import console
from engine.study.draft import drafting
from engine.study.prepared import Prepared
from engine.study.reader import Study
from engine.wording import day, listed


def _require_suitable(study: Study, prepared: Prepared, since: date | None) -> None:
    given = prepared.timeline.records.provenance
    if prepared.mismatches:
        raise DataError(
            "These records are not like those that the study learnt from, and no calibration can mend that.\n"
            + "".join(f"- {mismatch}\n" for mismatch in prepared.mismatches)
            + "Mend the export, or train on these records."
        )
    if same_files(study.manifest.provenance.fingerprints, given):
        raise DataError("The models were trained on these very files. Give another site's or period's records.")
    if given.synthetic and not study.synthetic:
        raise DataError("These records are simulated, and would give real patients wrong risks. Give real ones.")
    if since and given.dates != "real":
        raise SettingsError(f"--since needs real dates, and these are {given.dates}. Drop it.")


def _tasks(study: Study, options: Settings) -> list[str]:
    possible = [name for name, entry in study.tasks.items() if entry.task.binary]
    for name in options.tasks:
        if not study.task(name).task.binary:
            raise SettingsError(f"Only yes-or-no tasks can be recalibrated, and {name} is not one. Drop it.")
    if not possible:
        raise StudyError(f"Only yes-or-no tasks can be recalibrated, and the study {study.name} has none.")
    timed = [name for name in possible if options.labels or not study.task(name).task.from_file]
    return [study.task(name).task.stem for name in options.tasks] or timed or possible


def recalibrate(
    study: Study, data: Data, out: Path, options: Settings, since: date | None, other_site: bool, overwrite: bool
) -> Study:
    require_own_folder(study, out)
    study = redacted(study.origin, options.text_model if "text_model" in options.model_fields_set else None)
    tasks = _tasks(study, options)
    with drafting(out, {}, overwrite) as draft, scratch_events() as events_file:
        chosen = tasks_to_score(study, options.model_copy(update={"tasks": tasks, "models": []}))
        results, _ = score_records(study, chosen, data, options, allow_mismatch=True, events_file=events_file)
        _require_suitable(study, results.prepared, since)
        site = Site(study, results.prepared, results.scored, since, other_site)
        site.require_enough_events(tasks)
        if until := site.unsure_until:
            console.print(f"Using only stays begun after {day(until)}. For another hospital's, add --other-site.")
        elif not study.has_patients and not other_site:
            console.print("Shared models cannot recognise their patients by shifted dates. Every one counts as new.")
        manifest = add_models(draft, study)
        entries = dict(manifest.tasks)
        for cohort in site.prepared.judged.values():
            entry, tables = site.recalibrated(cohort, entries)
            entries[cohort.task.name] = with_shared_recalibration(entry)
            draft.add_aggregates(tables)
        if kept := [name for name in study.tasks if name not in tasks]:
            console.print(f"Left as they were: {listed(kept)}.")
        fitted = [
            [calibrator.model_dump() for calibrator in model.calibrators]
            for entry in entries.values()
            for model in entry.models.values()
        ]
        changes = {"tasks": entries, "shared_from": digest([study.models_id, fitted])}
        return draft.publish(manifest.model_copy(update=changes))
