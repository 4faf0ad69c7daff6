"""A study's validation design, in words. Home, the pages, the terminal and the report all say these."""

from dataclasses import dataclass, replace

import pandas as pd

from engine.analysis.held_out import auroc_among_adults
from engine.analysis.view import population_name
from engine.clinic.facts import fitted_to
from engine.config.tasks import Task
from engine.evaluation.calibration import ByFold, Calibrator
from engine.evaluation.estimate import AMPLE_EVENTS
from engine.evaluation.masking import is_small
from engine.study.reader import Study
from engine.wording import counted, day, listed, written

RETROSPECTIVE = "Retrospective: the papers' rules use hindsight, so these figures overstate use at the bedside."
_SAME_SOURCE = "Internal validation says nothing about another hospital or a later year."


@dataclass(frozen=True)
class Design:
    name: str
    """The design's name, such as "temporal validation"."""
    whom: str
    """Completes "tested on …"."""
    method: str
    """How the patients were divided, in sentences."""
    limit: str = _SAME_SOURCE
    """What it cannot show."""
    repeats: str = ""
    """What varied between repeats, if there were any."""

    @property
    def sentence(self) -> str:
        return f"{self.name[0].upper()}{self.name[1:]}, on {self.whom}."


def _cross_validation(study: Study, patients: str) -> Design:
    count, choice = study.manifest.test_folds, study.settings.fold_choice
    refitted = (
        "For each test fold the vocabulary, bins, models and calibration were fitted again without its patients, and "
        "the folds' predictions were pooled. The models that the study keeps were then fitted on all patients."
    )
    if not (choice and choice.of_sites):
        return Design(
            f"{count}-fold cross-validation",
            f"all {patients}, each scored by models that never saw them",
            f"Patients were assigned at random to {count} test folds, stratified by outcome. {refitted}",
        )
    folds = f"Each of {count} sites was a test fold"
    if choice.count:
        folds = f"Whole sites were assigned to {count} test folds"
    return Design(
        f"leave-sites-out cross-validation in {count} folds",
        f"all {patients}, each scored by models that saw neither them nor their site",
        f"{folds}. A patient with a stay in a fold was kept out of its training altogether, and a stay without a site "
        f"was never tested. {refitted}",
        "Leaving sites out says nothing about a later year, or about hospitals unlike these. Intervals allow for "
        "other patients at the same sites, and not for other sites: see the spread across folds.",
    )


def _one_split(study: Study, patients: str) -> Design:
    choice, whom = study.settings.split_choice, f"{patients} held out from the same source as the training patients"
    if choice.kind == "time":
        when = day(pd.Timestamp(choice.cut))
        return Design(
            "temporal validation",
            f"{patients} first admitted from {when} on, after all that the models learnt",
            f"Patients first admitted from {when} on were the test patients. The others trained, with only the records "
            "and outcomes that were settled before that date. Their later stays were neither learnt from nor judged.",
            "Temporal validation says nothing about another hospital. It tests only patients who were new after the "
            "cut, who have shorter histories than those who keep coming back.",
        )
    if choice.kind == "site":
        return Design(
            "validation at a held-out site",
            f"{patients} at the site “{choice.value}”, where no training patient had been",
            f"Patients with a stay at the site “{choice.value}” were the test patients, and were judged on their stays "
            "there. All others trained.",
            "One held-out site says little about any other, and nothing about a later year.",
        )
    if choice.kind == "file":
        return Design(
            "validation on a given split",
            f"the {patients} whom a split file names for testing",
            "Patients were split as a file gave it. Any whom it left out were neither learnt from nor judged.",
            "What a given split shows depends on how it was made. If at random, it says nothing about another hospital "
            "or a later year.",
        )
    how = (
        "by the source's own split" if study.settings.source_splits else "at random, by a seeded hash of the patient id"
    )
    return Design("internal validation", whom.replace("patients", "test patients", 1), f"Patients were split {how}.")


def design_of(study: Study) -> Design:
    """The design of the study that trained the models."""
    origin = study.origin
    patients = "synthetic patients" if origin.manifest.provenance.synthetic else "patients"
    design = (_cross_validation if origin.cross_validated else _one_split)(origin, patients)
    if origin.repeats == 1:
        return design
    choice = origin.settings.fold_choice
    varied = "other test folds" if choice and choice.count else "the same test patients"
    cross_fitted = all(entry.cross_fitted for entry in origin.tasks.values())
    inner = " and another division of the training patients among the members" if cross_fitted else ""
    repeats = f"Each of {origin.repeats} repeats had {varied}, other seeds{inner}. Scores are means over the repeats."
    times = "twice" if origin.repeats == 2 else f"{origin.repeats} times"
    return replace(design, name=f"{design.name}, repeated {times}", repeats=repeats)


def judged_on(study: Study) -> str:
    """Whom the figures are about, and so what they can claim."""
    if study.external:
        stays = (
            "patients" if study.is_registry else "synthetic stays" if study.manifest.provenance.synthetic else "stays"
        )
        return f"External validation, on {stays} that are new to the study that trained the models."
    repeats = "Headline scores are means over the repeats; curves and breakdowns are the first repeat's."
    return f"{design_of(study).sentence} {repeats}" if study.repeats > 1 else design_of(study).sentence


def why_apart(task: Task) -> str:
    """What the task's two parts of the patients are, and why they are reported apart."""
    if task.about_heart_failure:
        return (
            "Onset is heart failure in a patient who has never been coded with it; recurrence is the rest. Taken "
            "together they flatter a model, which scores well just by telling the two groups apart."
        )
    known = f"Known at admission means that an earlier stay was coded with {population_name(task)}."
    hindsight = (
        "The other patients join this cohort only by their discharge codes, which come after the prediction. "
        "A ward could have picked out only the first group."
    )
    return f"{known} {hindsight}" if task.population else known


def learnt_from(study: Study, task: str) -> str:
    """Sentences on whom the models learnt from besides the population, and on whom they were calibrated. Empty if
    they learnt from the population alone."""
    entry = study.origin.task(task)
    if not (used := entry.auxiliary):
        return ""
    others = f"{'a random sample of the ' if used.sampled else 'the '}other adults among the training patients"
    if used.rows and used.patients and not (study.masked and is_small(used.patients)):
        others += f" ({counted(used.rows, 'prediction')} for {counted(used.patients, 'patient')})"
    condition = population_name(entry.task)
    judged = f"Calibration and every figure are for patients with {condition}."
    if used.calibrated and not entry.recalibration and study.settings.calibration != "none":
        judged = (
            f"Those with {condition} had too few events to calibrate on, so the calibration used all of these adults, "
            f"and the risks may run high or low for {condition}."
        )
    return f"The models also learnt from {others}. {judged}"


def among_all_adults(study: Study, task: str) -> str:
    """Where the population's test patients are too few to judge the lead on, a sentence on all held-out adults."""
    entry = study.task(task)
    if not (entry.auxiliary and entry.task.binary and study.has_patients) or study.model(task).summary["auroc"].value:
        return ""
    auroc = auroc_among_adults(study, task)
    if auroc.value is None:
        return ""
    return (
        f"The test patients with {population_name(entry.task)} have too few events to judge on. Among all held-out "
        f"adults instead, AUROC is {written(auroc, '.3f')}, which may not hold for them."
    )


def calibrated_on(study: Study, task: str) -> str:
    """The words that complete "calibration was fitted on …"."""
    if record := study.origin.task(task).recalibration:
        return fitted_to(record)
    entry, whose = study.origin.task(task), ""
    if entry.auxiliary:
        whose = f" with {population_name(entry.task)}"
        whose = f" of any diagnosis, since those{whose} had too few events" if entry.auxiliary.calibrated else whose
    if entry.cross_fitted:
        return f"training patients{whose}, each scored by a member that never saw them"
    return f"the {'tuning' if study.retrospective else 'calibration'} patients{whose}"


def how_calibrated(study: Study, task: str, calibrator: Calibrator | ByFold, name: str) -> str:
    """A sentence on whom the calibration so named was fitted, or on why there is none."""
    if calibrator.method == "none":
        return calibrator.reason or "Uncalibrated, as the study's settings ask."
    fitted = "fitted anew for each test fold, on" if study.cross_validated else "fitted on"
    return f"{name} was {fitted} {calibrated_on(study, task)}."


def without_development(study: Study) -> str:
    """Why nothing can be fitted on the calibration's rows and then judged. Empty if something can."""
    if study.cross_validated:
        return "This needs calibration patients who are not also test patients. Train without --folds to see it."
    if study.external:
        return "This needs the patients of the study that trained the models. Open that study to see it."
    return ""


def more_folds(study: Study) -> str:
    """Advice, where cross-validation would judge the models on many more events than the test patients have."""
    if study.cross_validated or study.external or study.retrospective:
        return ""
    events = {}
    for task in (task for task, entry in study.tasks.items() if entry.task.binary):
        rows = study.rows(task)
        events[task] = rows.iloc[study.tested_rows(task)].query("label > 0")["stay"].nunique()
    if not (few := [f"{counted(n, 'event')} for {task}" for task, n in events.items() if n < AMPLE_EVENTS]):
        return ""
    settings = study.settings
    option = "--folds sites:5" if settings.split_choice.kind == "site" else "--folds 5"
    instead = " in place of this split" if settings.split != "random" or settings.source_splits else ""
    return (
        f"The test patients have only {listed(few)}, where at least {AMPLE_EVENTS} are advised. Train with {option}"
        f"{instead} to test on every patient; it fits each model six times."
    )
