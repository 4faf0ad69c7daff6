"""The checklist's methods, as far as a study records them."""

from collections.abc import Callable
from pathlib import PurePath
from typing import Literal

import pandas as pd

from engine.analysis.groupings import groupings_of
from engine.analysis.view import View
from engine.config.tasks import Task
from engine.evaluation.estimate import AMPLE_EVENTS, MIN_EVENTS, MIN_GROUP_PATIENTS
from engine.evaluation.masking import is_small
from engine.reporting.html import Chapter
from engine.research.blend import WEIGHING, weights_in_words
from engine.research.blocks import Blank, Block, Table, Text
from engine.research.design import among_all_adults, calibrated_on, design_of, judged_on, learnt_from
from engine.research.predictors_page import leak_warning, predictors_section
from engine.research.quality import findings, known_concepts
from engine.study.manifest import ModelEntry
from engine.study.reader import Study
from engine.wording import counted, listed, sentences


def for_authors(what: str) -> Blank:
    """The place of something that no study can supply."""
    return Blank("To be completed by the authors", what)


def source(study: Study) -> str:
    provenance = study.manifest.provenance
    records = f"{'Simulated' if provenance.synthetic else 'Hospital'} records in the layout {provenance.source}"
    if study.is_registry:
        records = f"The registry {provenance.source}, with one row a patient"
    if not study.has_patients or (study.masked and is_small(study.stays["subject_id"].nunique())):
        return f"{records}."
    patients = study.stays["subject_id"]
    stays = "" if study.is_registry else f"{counted(len(patients), 'stay')} of "
    return f"{records}: {stays}{counted(patients.nunique(), 'patient')}."


def _data(study: Study) -> list[Block]:
    years, kind = study.stays["admit_time"].dt.year, study.manifest.provenance.dates
    dates = f"Admissions run from {years.min()} to {years.max()}."
    if kind != "real":
        dates = f"The dates are {kind}, so the period of collection cannot be read from them."
    trained = [Text(f"The models were trained elsewhere. {source(study.origin)}")] if study.external else []
    return [Text(f"{source(study)} {dates}"), *trained, for_authors("Why this source, and how representative it is.")]


def _outcome(task: Task) -> tuple[str, str, str, str]:
    return task.title, ". ".join([task.event, *task.caveats]), task.predicted_at.capitalize(), str(task.codes or "")


def _predictors(study: Study) -> Text:
    settings = study.settings
    # A local folder's path says where the study was made, and nothing about the model.
    model = PurePath(settings.text_model).name
    text = "Descriptions were not used." if model == "none" else f"Descriptions were encoded by {model}."
    measured = "courses of labs and vital signs" if settings.measurements == "courses" else "latest lab results"
    text = sentences(f"Left out of every model: {listed(settings.without)}." if settings.without else "", text)
    if study.is_registry:
        return Text(f"Age, sex and the mapped columns, all taken as known at the baseline. {text}")
    return Text(
        f"The diagnoses, procedures, drugs and {measured} known by the prediction time, in this stay and earlier ones "
        f"(at most {settings.max_visits} in all), with age, sex and the type and source of admission. Billing codes, "
        "length of stay and destination count as known only at discharge. Race, insurance and language are not "
        f"inputs. {text} Not every model reads them all."
    )


def _predictors_of(study: Study, task: str) -> Chapter:
    title = study.task(task).task.title
    return Chapter(title, predictors_section(study, View(task)), folded=True, subject={"task": title})


def _with_members(model: ModelEntry) -> str:
    return f"{model.about.title} × {len(model.seeds)}" if len(model.seeds) > 1 else model.about.title


def _training(study: Study) -> str:
    tables = [model.settings for entry in study.tasks.values() for model in entry.models.values()]
    networks = [table for table in tables if "patience" in table]
    cycled = sum(table.get("cycle_epochs", 0) != 0 for table in networks)
    cycle = "SeqGNN trained on a one-cycle schedule whose length was set beforehand, and kept its last weights."
    stopped = (
        f"Each {'other ' if cycled else ''}network trained for at most {counted(study.settings.epochs, 'epoch')}, "
        "stopping early on its tuning patients' log loss."
    )
    if cycled and any(table.get("cycle_epochs") == 0 for table in networks):
        cycle = f"For yes-or-no outcomes, {cycle}"
    return sentences(cycle if cycled else "", stopped if cycled < len(networks) else "")


def _analysis(study: Study) -> list[Block]:
    settings = study.settings
    design = design_of(study)
    task, resampled = next(iter(study.tasks)), " and resampled patients" if settings.bootstrap else ""
    members = (
        "Training patients were split into ten folds. Each member of an ensemble left out one fold, was tuned on the "
        f"next and learnt from the other eight{resampled}."
        if study.task(task).cross_fitted
        else f"An ensemble's members differ in their seeds{resampled}."
    )
    whom = {entry.task.title: calibrated_on(study, name) for name, entry in study.tasks.items()}
    calibrated = "; ".join(f"for “{title}”, {words}" for title, words in whom.items())
    calibrated = calibrated if len(set(whom.values())) > 1 else calibrated_on(study, task)
    calibration = f"{settings.calibration.capitalize()} calibration, given enough events, uses {calibrated}."
    if settings.calibration == "none":
        calibration = "Risks were not calibrated."
    models = [
        (entry.task.title, ", ".join(map(_with_members, entry.models.values()))) for entry in study.tasks.values()
    ]
    weights = [
        f"{entry.task.title}: {said}" for name, entry in study.tasks.items() if (said := weights_in_words(study, name))
    ]
    intervals = (
        "Intervals are 95%. Those of scores come from resampling patients, and those of differences from scoring "
        "both models on each resample. Those of rates are Wilson's, at the effective number of independent rows."
    )
    if any(entry.task.horizons for entry in study.tasks.values()):
        intervals += (
            " At each horizon, patients with a known outcome were weighted by the inverse of their Kaplan-Meier chance "
            "of being uncensored. Observed rates are Kaplan-Meier or, where death competes, Aalen-Johansen estimates."
        )
    if study.repeats > 1:
        intervals += " Repeats are averaged within each resample, so they do not count as more patients."
    return [
        Text(sentences(design.method, design.repeats)),
        Text(
            f"The vocabulary, lab bands and models were fitted on training patients. {_training(study)} "
            f"{members} The members' logits are averaged, and so are those of a blend's parts. {calibration}"
        ),
        *([Text(sentences(WEIGHING, *weights))] if weights else []),
        Table("Models", pd.DataFrame(models, columns=["Task", "Models, of which the first leads"])),
        Text(intervals),
        for_authors("How the settings were chosen, and whether the test patients were looked at beforehand."),
    ]


def _by_task(
    study: Study, sentence: Callable[[Study, str], str], tone: Literal["plain", "caution"] = "plain"
) -> list[Block]:
    """A paragraph for each task that the sentence applies to."""
    said = {entry.task.title: sentence(study, task) for task, entry in study.tasks.items()}
    return [Text(f"{title}. {words}", tone) for title, words in said.items() if words]


def methods(study: Study) -> Chapter:
    tasks = study.tasks.values()
    rules = [(entry.task.title, "; ".join(step.rule for step in entry.flow[1:] or entry.flow) + ".") for entry in tasks]
    outcomes = pd.DataFrame(
        [_outcome(entry.task) for entry in tasks],
        columns=["Task", "Risk that patients…", "Predicted at", "Codes starting"],
    )
    scores = {entry.task.title: entry.bedside_scores.values() for entry in tasks}
    compared = "23 compares the test folds" if study.cross_validated else "20 compares the splits"
    items: dict[str, list[Block]] = {
        "Data": _data(study),
        "Participants": [
            Table("Eligibility", pd.DataFrame(rules, columns=["Task", "Rules, in order"])),
            *_by_task(study, learnt_from),
            for_authors("The setting, the centres and the treatments received."),
        ],
        "Data preparation": findings(study),
        "Outcome": [
            Table("Outcomes", outcomes),
            for_authors("Why these outcomes, and how reliably they are recorded."),
        ],
        "Predictors": [_predictors(study), *_by_task(study, leak_warning, "caution")],
        "Sample size": [
            Text(
                "Every eligible record was used; item 21 counts the events. No figure is given from fewer than "
                f"{MIN_EVENTS} patients with the outcome or without it, and one from fewer than {AMPLE_EVENTS} events "
                "is marked as imprecise."
            ),
            for_authors("Why this many patients are enough."),
        ],
        "Missing data": [
            Text(
                "A code, drug or test that was not recorded is absent from the patient's graph. A prediction whose "
                "outcome is unknown is left out of training and of every score. Item 20 counts those predictions, and "
                "unknown ages, sexes, races and insurers."
            ),
            *(Text(f"{title}. {sentences(*notes)}") for title, notes in scores.items() if any(notes)),
            *known_concepts(study),
        ],
        "Analytical methods": _analysis(study),
        "Class imbalance": [Text("Classes were neither reweighted nor rebalanced, since that distorts risks.")],
        "Fairness": [
            Text(
                f"For yes-or-no tasks, item 23 gives performance by {listed(groupings_of(study)).lower()}. Groups "
                f"under {MIN_GROUP_PATIENTS} patients are pooled or suppressed. No model was adjusted for fairness."
            )
        ],
        "Model output": [
            Text(
                "A risk, and for an ensemble a band round it. Workload is shown at a threshold equal to "
                "the outcome's rate among training patients, as an example."
            ),
            for_authors("The threshold at which anybody would act, and why."),
        ],
        "Training versus evaluation": [
            Text(f"{judged_on(study)} Item {compared}."),
            *_by_task(study, among_all_adults),
        ],
        "Ethical approval": [for_authors("The approving body, and consent or its waiver.")],
    }
    parts = {"Predictors": [_predictors_of(study, task) for task in study.tasks]}
    chapters = [
        Chapter(title, blocks, parts.get(title, []), item=item) for item, (title, blocks) in enumerate(items.items(), 5)
    ]
    return Chapter("Methods", parts=chapters)
