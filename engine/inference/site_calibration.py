"""Fit a study's calibration again on another site's or period's patients, and check it on others of them."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Self

import numpy as np
import pandas as pd

from engine.analysis import reference_risks
from engine.cohort.hazards import censoring_weights, row_weights, with_censored
from engine.cohort.rows import Cohort
from engine.cohort.splits import recalibrating
from engine.errors import DataError
from engine.evaluation.calibration import Calibrator, fit_calibrator, shifted
from engine.evaluation.sample import Patients, Sample
from engine.evaluation.scores import Logits
from engine.evaluation.summary import summarise
from engine.inference.scoring import Assessment
from engine.study import files
from engine.study.manifest import Recalibration, TaskEntry
from engine.study.prepared import Prepared
from engine.study.reader import Study, held_out_rows
from engine.wording import day

FEWEST_TO_FIT, FEWEST_TO_CHECK = 50, 20
"""Patients with the outcome, and without it."""


@dataclass(frozen=True)
class LabelledRows:
    """Some of a task's rows, with each one's label and patient."""

    rows: np.ndarray
    labels: np.ndarray
    patients: Patients

    @classmethod
    def of(cls, cohort: Cohort, rows: np.ndarray, patient_of_stay: np.ndarray) -> Self:
        """At a horizon, the censored among `rows` are left out, and the weights of the rest make up for them."""
        chosen, weights = cohort.rows.iloc[rows], row_weights(cohort.rows)[rows]
        if cohort.task.horizons:
            days, event = chosen["days_observed"].to_numpy(), chosen["event"].to_numpy()
            weights = censoring_weights(days, event, cohort.task.days or 0)
        known = weights > 0
        patients = Patients(patient_of_stay[chosen["stay"]], weights)
        return cls(rows[known], chosen["label"].to_numpy()[known] > 0, patients[known])

    @property
    def rarer(self) -> int:
        """The number of patients with the outcome or without it, whichever are fewer."""
        return min(self.patients.among(self.labels == outcome) for outcome in (True, False))


@dataclass(frozen=True)
class Site:
    """Another site's or period's records, scored by the study's models."""

    study: Study
    prepared: Prepared
    scored: dict[tuple[str, str], Assessment]
    """By task and model."""
    since: date | None
    other_site: bool

    @property
    def unsure_until(self) -> pd.Timestamp | None:
        """The end of the study's records, if its models cannot recognise the patients whom they learnt from."""
        trained, given = self.study.manifest.provenance, self.prepared.timeline.records.provenance
        known = self.study.has_patients or self.other_site or not trained.dates == given.dates == "real"
        return None if known else pd.Timestamp(trained.follow_up_end)

    def parts(self, cohort: Cohort) -> tuple[LabelledRows, LabelledRows]:
        """Return the rows to fit on, and other patients' rows to check on."""
        timeline, rows = self.prepared.timeline, held_out_rows(with_censored(cohort.rows), scored=True)
        if self.since:
            rows = rows[cohort.rows["prediction_time"].to_numpy()[rows] >= np.datetime64(self.since)]
        if until := self.unsure_until:
            rows = rows[timeline.admitted[cohort.rows["stay"].to_numpy()[rows]] > until.to_datetime64()]
        fits = recalibrating(timeline.records.stays["subject_id"])[cohort.rows["stay"].to_numpy()[rows]]
        fit, check = (LabelledRows.of(cohort, rows[some], timeline.patient) for some in (fits, ~fits))
        return fit, check

    def require_enough_events(self, tasks: list[str]) -> None:
        counts = dict.fromkeys(tasks, (0, 0))
        for cohort in self.prepared.judged.values():
            fit, check = self.parts(cohort)
            counts[cohort.task.name] = fit.rarer, check.rarer
        short = {
            task: (fit, check)
            for task, (fit, check) in counts.items()
            if fit < FEWEST_TO_FIT or check < FEWEST_TO_CHECK
        }
        if short:
            enough = [f"--task {task}" for task in tasks if short.keys().isdisjoint(self.study.up_to(task))]
            until = self.unsure_until
            raise DataError(
                f"Too few events. Recalibration needs {FEWEST_TO_FIT} patients with the outcome to fit on and "
                f"{FEWEST_TO_CHECK} others to check on, and as many without it. Of the population's patients who "
                "were not in the study and whose outcome is known, the records have:\n"
                + "".join(f"- {task}: {fit} to fit on, {check} to check on\n" for task, (fit, check) in short.items())
                + f"Export more patients{', or give only ' + ' '.join(enough) if enough else ''}."
                + (
                    f" Stays begun by {day(until)} were left out, because these models may have learnt from them. If "
                    "the records are another hospital's, add --other-site."
                    if until
                    else ""
                )
            )

    def recalibrated(self, cohort: Cohort, entries: dict[str, TaskEntry]) -> tuple[TaskEntry, dict[str, pd.DataFrame]]:
        """Return the task's recalibrated entry, and by file the aggregates that depend on its calibration. Among the
        `entries`, those of any earlier horizons are recalibrated already."""
        name, (fit, check) = cohort.task.name, self.parts(cohort)
        records, entry = self.prepared.timeline.records, entries[name]
        models, before, after, risks = {}, {}, {}, {}
        for model, stored in entry.models.items():
            scores = self.scored[name, model].scores()
            calibrator = _fit(scores.mean_logit[fit.rows], fit, name if model == entry.lead else None)
            models[model] = stored.model_copy(update={"calibrators": [calibrator]})
            earlier = [entries[horizon].models[model].calibrators[0] for horizon in self.study.up_to(name)[:-1]]
            logits = Logits(self.scored[name, model].member_logits[check.rows])
            risks[model] = logits.curve([*earlier, calibrator])[-1].risk
            before[model] = summarise(check.labels, scores.risk[check.rows], check.patients)
            after[model] = summarise(check.labels, risks[model], check.patients)
        times, sample = cohort.rows["prediction_time"].iloc[fit.rows], Sample(fit.labels, fit.patients)
        record = Recalibration(
            created=datetime.now(UTC).replace(microsecond=0),
            months=(f"{times.min():%b %Y}", f"{times.max():%b %Y}") if records.provenance.dates == "real" else None,
            fingerprints=records.provenance.fingerprints,
            patients=sample.patients.count,
            with_outcome=sample.patients.among(sample.labels),
            checked_on=check.patients.count,
            before=before,
            after=after,
        )
        tables = {
            reference_risks.typical: reference_risks.typical_of(check.labels, check.patients),
            reference_risks.outcomes_by_risk: reference_risks.by_risk(check.labels, risks[entry.lead], check.patients),
        }
        aggregates = {files.of_aggregate(aggregate.name, name): table for aggregate, table in tables.items()}
        return entry.model_copy(update={"models": models, "recalibration": record}), aggregates


def _fit(logits: np.ndarray, fit: LabelledRows, leads: str | None) -> Calibrator:
    """Fit a calibrator. A model whose scores say nothing here, as prevalence's never do, only gets the right average,
    and is refused if it `leads` a task."""
    calibrator = fit_calibrator(logits, fit.labels, weights=fit.patients.weights)
    if calibrator.reason and leads and np.ptp(logits):
        raise DataError(
            f"The risks for {leads} do not rise with the outcome in these records, and no calibration can mend that. "
            "Check the export, or train on these records."
        )
    return shifted(logits, fit.labels, fit.patients.weights) if calibrator.reason else calibrator
