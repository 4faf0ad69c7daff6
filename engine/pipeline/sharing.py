"""A study's models without its patients: what `share` writes, and what `predict --browse` keeps as `origin`.

Nothing written here rests on fewer than 11 patients. The vocabulary and the models are trained that way, and
`engine.pipeline.redaction` mends those that were not. This module masks the manifest and the aggregates.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from engine.analysis import development, predictors, reference_risks
from engine.analysis.companions import companions
from engine.analysis.development import has_few_events, labels_and_patients, split_counts
from engine.analysis.headlines import with_headlines
from engine.analysis.home_rivals import day_adjustment
from engine.analysis.table_one import characteristics
from engine.analysis.training_profile import training_inputs, training_profile
from engine.clinic.facts import recalibration_note
from engine.cohort.folds import member_rows
from engine.cohort.rows import FlowStep
from engine.errors import StudyError
from engine.evaluation.estimate import Estimate
from engine.evaluation.masking import holds_few
from engine.hashing import digest
from engine.limits import MIN_GROUP_PATIENTS
from engine.pipeline.redaction import has_rare_entries, redacted
from engine.progress import console
from engine.schema import Provenance
from engine.study import files
from engine.study.aggregates import WHOLE_STUDY
from engine.study.draft import Draft, drafting
from engine.study.manifest import Manifest, TaskEntry
from engine.study.members import Member
from engine.study.reader import Study, find_studies

_AGGREGATES = [
    companions,
    reference_risks.typical,
    reference_risks.outcomes_by_risk,
    reference_risks.events_caught,
    reference_risks.output_names,
    split_counts,
    development.training_rates,
    characteristics,
    training_inputs,
    training_profile,
    day_adjustment,
]
_PROVENANCE_THAT_LEAVES = ("source", "synthetic", "dates", "lacks", "time_zone")
"""Any other field may quote a value, a column or a file's name, or count a few rows."""
_UNNAMED_SPLITS = {"file": "a split file", "site": "site:name withheld"}
_FOLLOW_THE_RATE = ("prevalence", "auprc", "brier", "log_loss", "ece", "intercept", "observed_expected")
_ALL_FILES = "all files"
_WITHHELD = Estimate(reason=f"Not shared: it could give away a count of under {MIN_GROUP_PATIENTS} patients.")


def _joint_fingerprint(fingerprints: dict[str, str]) -> dict[str, str]:
    """Return one checksum for all the files. A file may be one patient's, and be named after them."""
    return fingerprints if _ALL_FILES in fingerprints else {_ALL_FILES: digest(sorted(set(fingerprints.values())))}


def same_files(fingerprints: dict[str, str], given: Provenance) -> bool:
    return _joint_fingerprint(fingerprints) == _joint_fingerprint(given.fingerprints)


def _shared_figures(summary: dict[str, Estimate]) -> dict[str, Estimate]:
    """Return headline figures without F1, whose digits give the few patients that a risk of 0.5 flags."""
    return summary | {"f1": _WITHHELD} if "f1" in summary else summary


def _without_count(name: str, figure: Estimate) -> Estimate:
    vague = figure.model_copy(update={"caution": figure.caution and "Imprecise: few events or non-events."})
    return _WITHHELD if name in _FOLLOW_THE_RATE else vague


def with_shared_recalibration(entry: TaskEntry) -> TaskEntry:
    """Return a task's entry with the record of its recalibration fit to leave, as the rest of it already is."""
    record = entry.recalibration
    assert record
    figures = {
        when: {model: _shared_figures(summary) for model, summary in getattr(record, when).items()}
        for when in ("before", "after")
    }
    record = record.model_copy(update={"fingerprints": _joint_fingerprint(record.fingerprints), **figures})
    return entry.model_copy(update={"recalibration": record})


def _shared_provenance(provenance: Provenance) -> Provenance:
    """The end of follow-up is the time of somebody's record, so only its day leaves, and only if that is real."""
    day = provenance.follow_up_end[:10] if provenance.dates == "real" else "1970-01-01"
    return Provenance(
        fingerprints=_joint_fingerprint(provenance.fingerprints),
        findings=[],
        absent_tables=[],
        follow_up_end=f"{day}T23:59:59",
        **{name: value for name, value in vars(provenance).items() if name in _PROVENANCE_THAT_LEAVES},
    )


def _shared_entry(origin: Study, task: str, entry: TaskEntry) -> TaskEntry:
    """Return a task's entry without the counts of its cohort's steps, whose differences are often small, and without
    figures that rest on a few events. Its flow is one step, which counts the splits that are shown."""
    patients, rows = split_counts.shared(origin, task)[["Patients", "Predictions"]].sum()
    rules = "; ".join(step.rule[0].lower() + step.rule[1:] for step in entry.flow[1:])
    flow = [FlowStep(f"Used to train or test the models ({rules})", int(rows), int(patients), events_removed=None)]
    labels, tested = labels_and_patients(origin, task, origin.tested_rows(task))
    few_events = entry.task.binary and holds_few(tested, labels)
    few_since = not few_events and entry.task.horizons and has_few_events(origin, task, origin.tested_rows(task))

    def masked(figures: dict[str, Estimate]) -> dict[str, Estimate]:
        if few_since:  # the horizon before has nearly the same events, so their count stays behind
            return {name: _without_count(name, figure) for name, figure in figures.items()}
        return {
            name: _WITHHELD if few_events and figure.value is not None else figure for name, figure in figures.items()
        }

    models = {}
    for name, model in entry.models.items():
        verdict = model.verdict and model.verdict.model_copy(
            update=masked({"score": model.verdict.score}) | {"gaps": masked(model.verdict.gaps)}
        )
        models[name] = model.model_copy(update={"summary": masked(_shared_figures(model.summary)), "verdict": verdict})
    auxiliary = entry.auxiliary and replace(entry.auxiliary, rows=None, patients=None)
    return entry.model_copy(update={"flow": flow, "auxiliary": auxiliary, "models": models})


def _shared_manifest(origin: Study) -> Manifest:
    manifest = with_headlines(origin)
    split = _UNNAMED_SPLITS.get(origin.settings.split_choice.kind, origin.settings.split)
    changes = {
        "holds": "no patients",
        "shared_from": origin.models_id,
        "rare_entries": has_rare_entries(origin),
        "settings": manifest.settings | {"labels": [], "scheduler": None, "split": split},
        "provenance": _shared_provenance(manifest.provenance),
        "coverage": [
            kind.model_copy(update={name: round(getattr(kind, name), 2) for name in ("known_share", "group_share")})
            for kind in manifest.coverage
            if kind.known_share or kind.group_share
        ],
    }
    if origin.has_patients:
        changes["tasks"] = {task: _shared_entry(origin, task, entry) for task, entry in manifest.tasks.items()}
    return manifest.model_copy(update=changes)


def _shared_member(origin: Study, task: str, number: int, member: Member) -> Member:
    """Return a member without its learning curve's AUROC and AUPRC, if those rank only a few events."""
    if origin.has_patients and len(member.curve):
        labels, patients = labels_and_patients(origin, task, member_rows(origin.rows(task), number)[1])
        if holds_few(patients, labels):
            return replace(member, curve=member.curve.assign(tuning_auroc=np.nan, tuning_auprc=np.nan))
    return member


def add_models(draft: Draft, origin: Study) -> Manifest:
    """Write a trained study's vocabulary, members and aggregates, and return the manifest to seal them with."""
    draft.refuse_real_in_git(origin.manifest.provenance.synthetic)
    draft.add_vocabulary(origin.vocabulary, origin.text.only(origin.vocabulary.descriptions))
    for task, entry in origin.tasks.items():
        for model in entry.models:
            for number, member in enumerate(origin.members(task, model)):
                draft.add_member(task, model, number, _shared_member(origin, task, number, member))
    for table in _AGGREGATES:
        tasks = origin.manifest.tasks if table.per_task else [WHOLE_STUDY]
        draft.add_aggregates({files.of_aggregate(table.name, task): table.shared(origin, task) for task in tasks})
    for task in (task for task in origin.manifest.tasks if predictors.is_stored(origin, task)):
        masked = predictors.predictors(origin, task, to_share=True)
        assert masked is not None
        draft.add_aggregates({files.of_aggregate(predictors.NAME, task): masked})
    if has_rare_entries(origin):
        console.print(
            f"The copy of the models keeps their entries on fewer than {MIN_GROUP_PATIENTS} training patients, so do "
            "not pass it on. For another site, use `heartgraph share` on the trained study."
        )
    return _shared_manifest(origin)


def may_validate(shared: Study, given: Provenance) -> bool:
    """Return whether some records can judge shared models, which know their own only by the files' checksum. Say so."""
    used = [("trained", shared.manifest.provenance.fingerprints)]
    if note := recalibration_note(shared):
        console.print(f"These models were recalibrated. {note}")
        used += [("recalibrated", e.recalibration.fingerprints) for e in shared.tasks.values() if e.recalibration]
    for how, fingerprints in used:
        if same_files(fingerprints, given):
            console.print(f"These models were {how} on these very files, so they are not validated on them.")
            return False
    console.print("Shared models cannot recognise patients they were trained on. Every patient here counts as new.")
    return True


def require_own_folder(study: Study, out: Path) -> None:
    if study.folder.resolve().is_relative_to(out.resolve()):
        raise StudyError("--out would replace the study itself. Give the models a folder of their own.")
    if find_studies(out) == [out] and any(out.glob("records/*")):
        raise StudyError(f"{out} holds a study with its patients, which models never replace. Choose another --out.")


def share(study: Study, out: Path, overwrite: bool = False, text_model: str | None = None) -> Study:
    """Write a study's models to `out`, less whatever in them rests on fewer than 11 patients."""
    require_own_folder(study, out)
    if not study.origin.has_patients and has_rare_entries(study.origin):
        raise StudyError(
            f"The models in {study.name} hold entries on fewer than {MIN_GROUP_PATIENTS} patients, and only their "
            "training patients can tell which. Share the study that trained them."
        )
    with drafting(out, {}, overwrite) as draft:
        return draft.publish(add_models(draft, redacted(study.origin, text_model)))
