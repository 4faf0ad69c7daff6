"""The same models, with their calibration fitted to another site or period."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from engine.analysis import reference_risks
from engine.cohort.rows import Cohort
from engine.cohort.splits import recalibrating
from engine.config import Settings
from engine.errors import DataError, SettingsError, StudyError
from engine.evaluation.calibration import Calibrator, fit_calibrator, shifted
from engine.evaluation.sample import Sample
from engine.evaluation.summary import summarise
from engine.hashing import digest
from engine.pipeline.prediction import score_records
from engine.pipeline.prepare import scratch_events
from engine.pipeline.results import ScoredCohorts
from engine.pipeline.sharing import add_models, require_own_folder, same_files
from engine.progress import console
from engine.study import files
from engine.study.draft import drafting
from engine.study.manifest import Recalibration, TaskEntry
from engine.study.reader import Study, held_out_rows
from engine.wording import day, listed

FEWEST_TO_FIT, FEWEST_TO_CHECK = 50, 20
"""Patients with the outcome, and without it."""


@dataclass(frozen=True)
class _Part:
    """Some of a task's rows."""

    rows: np.ndarray
    labels: np.ndarray
    patients: np.ndarray

    @property
    def rarer(self) -> int:
        """The patients with the outcome or without it, whichever are fewer."""
        return min(len(np.unique(self.patients[self.labels == outcome])) for outcome in (True, False))


@dataclass(frozen=True)
class _Site:
    study: Study
    results: ScoredCohorts
    since: date | None
    other_site: bool

    @property
    def unsure_until(self) -> pd.Timestamp | None:
        """Models without their patients cannot recognise them, but did not learn from anything after this."""
        own, given = self.study.manifest.provenance, self.results.prepared.timeline.records.provenance
        known = self.study.has_patients or self.other_site or not own.dates == given.dates == "real"
        return None if known else pd.Timestamp(own.follow_up_end)

    def parts(self, cohort: Cohort) -> tuple[_Part, _Part]:
        """The rows to fit on, and other patients' rows to check on."""
        timeline, rows = self.results.prepared.timeline, held_out_rows(cohort.rows, scored=True)
        if self.since:
            rows = rows[cohort.rows["prediction_time"].to_numpy()[rows] >= np.datetime64(self.since)]
        if until := self.unsure_until:
            rows = rows[timeline.admitted[cohort.rows["stay"].to_numpy()[rows]] > until.to_datetime64()]
        stay, labels = cohort.rows["stay"].to_numpy()[rows], cohort.rows["label"].to_numpy()[rows] > 0
        fits = recalibrating(timeline.records.stays["subject_id"])[stay]
        fit, check = (_Part(rows[some], labels[some], timeline.patient[stay[some]]) for some in (fits, ~fits))
        return fit, check

    def require_usable(self, tasks: list[str]) -> None:
        prepared = self.results.prepared
        given = prepared.timeline.records.provenance
        if prepared.mismatches:
            raise DataError(
                "These records are not like those that the study learnt from, and no calibration can mend that.\n"
                + "".join(f"- {mismatch}\n" for mismatch in prepared.mismatches)
                + "Mend the export, or train on these records."
            )
        if same_files(self.study.manifest.provenance.fingerprints, given):
            raise DataError("The models were trained on these very files. Give another site's or period's records.")
        if given.synthetic and not self.study.synthetic:
            raise DataError("These records are simulated, and would give real patients wrong risks. Give real ones.")
        if self.since and given.dates != "real":
            raise SettingsError(f"--since needs real dates, and these are {given.dates}. Drop it.")
        counts = dict.fromkeys(tasks, (0, 0))
        for cohort in prepared.cohorts:
            fit, check = self.parts(cohort)
            counts[cohort.task.name] = fit.rarer, check.rarer
        if short := {task: n for task, n in counts.items() if n[0] < FEWEST_TO_FIT or n[1] < FEWEST_TO_CHECK}:
            enough, until = [f"--task {task}" for task in tasks if task not in short], self.unsure_until
            raise DataError(
                f"Too few events. Recalibration needs {FEWEST_TO_FIT} patients with the outcome to fit on and "
                f"{FEWEST_TO_CHECK} others to check on, and as many without it. Of those who were not in the study and "
                "whose outcome is known, the records have:\n"
                + "".join(f"- {task}: {fit} to fit on, {check} to check on\n" for task, (fit, check) in short.items())
                + f"Export more patients{', or give only ' + ' '.join(enough) if enough else ''}."
                + (
                    f" Stays begun by {day(until)} were left out, because these models may have learnt from them. If "
                    "the records are another hospital's, add --other-site."
                    if until
                    else ""
                )
            )

    def recalibrated(self, cohort: Cohort, entry: TaskEntry) -> tuple[TaskEntry, list[tuple[str, pd.DataFrame]]]:
        """The task's entry, and the aggregates that depend on its calibration."""
        name, (fit, check) = cohort.task.name, self.parts(cohort)
        records = self.results.prepared.timeline.records
        models, before, after, risks = {}, {}, {}, {}
        for model, own in entry.models.items():
            scores = self.results.scored[name, model].scores()
            calibrator = _fit(scores.mean_logit[fit.rows], fit.labels, name if model == entry.lead else None)
            models[model] = own.model_copy(update={"calibrators": [calibrator]})
            risks[model] = calibrator.risks(scores.mean_logit[check.rows])
            before[model] = summarise(check.labels, scores.risk[check.rows], check.patients)
            after[model] = summarise(check.labels, risks[model], check.patients)
        times, sample = cohort.rows["prediction_time"].iloc[fit.rows], Sample(fit.labels, fit.patients)
        record = Recalibration(
            created=datetime.now(UTC).replace(microsecond=0),
            months=(f"{times.min():%b %Y}", f"{times.max():%b %Y}") if records.provenance.dates == "real" else None,
            fingerprints=records.provenance.fingerprints,
            patients=sample.patients.count,
            with_outcome=sample.patients.among(sample.labels),
            checked_on=len(np.unique(check.patients)),
            before=before,
            after=after,
        )
        tables = {
            reference_risks.typical: reference_risks.typical_of(check.labels, check.patients),
            reference_risks.outcomes_by_risk: reference_risks.by_risk(check.labels, risks[entry.lead], check.patients),
        }
        stored = [(files.of_aggregate(about.name, name), table) for about, table in tables.items()]
        return entry.model_copy(update={"models": models, "recalibration": record}), stored


def _fit(logits: np.ndarray, labels: np.ndarray, leads: str | None) -> Calibrator:
    """A model whose scores say nothing here, as prevalence's never do, gets the right average. It may not lead."""
    found = fit_calibrator(logits, labels)
    if found.reason and leads and np.ptp(logits):
        raise DataError(
            f"The risks for {leads} do not rise with the outcome in these records, and no calibration can mend that. "
            "Check the export, or train on these records."
        )
    return shifted(logits, labels) if found.reason else found


def _tasks(study: Study, options: Settings) -> list[str]:
    possible = [name for name, entry in study.tasks.items() if entry.task.binary]
    for name in options.tasks:
        if not study.task(name).task.binary:
            raise SettingsError(f"Only yes-or-no tasks can be recalibrated, and {name} is not one. Drop it.")
    if not possible:
        raise StudyError(f"Only yes-or-no tasks can be recalibrated, and the study {study.name} has none.")
    timed = [name for name in possible if options.labels or not study.task(name).task.from_file]
    return list(options.tasks) or timed or possible


def recalibrate(
    study: Study, data: Path, out: Path, options: Settings, since: date | None, other_site: bool, overwrite: bool
) -> Study:
    require_own_folder(study, out)
    study = study.origin
    tasks = _tasks(study, options)
    with drafting(out, {}, overwrite) as draft, scratch_events() as events_file:
        every_model = options.model_copy(update={"tasks": tasks, "models": []})
        site = _Site(study, score_records(study, data, every_model, events_file, True)[0], since, other_site)
        site.require_usable(tasks)
        if until := site.unsure_until:
            console.print(f"Using only stays begun after {day(until)}. For another hospital's, add --other-site.")
        elif not study.has_patients and not other_site:
            console.print("Shared models cannot recognise their patients by shifted dates. Every one counts as new.")
        manifest = add_models(draft, study)
        entries = dict(manifest.tasks)
        for cohort in site.results.prepared.cohorts:
            entries[cohort.task.name], tables = site.recalibrated(cohort, entries[cohort.task.name])
            draft.add_aggregates(tables)
        if kept := [name for name in entries if name not in tasks]:
            console.print(f"Left as they were: {listed(kept)}.")
        fitted = [[c.model_dump() for c in own.calibrators] for e in entries.values() for own in e.models.values()]
        changes = {"tasks": entries, "shared_from": digest([study.models_id, fitted])}
        return draft.publish(manifest.model_copy(update=changes))
