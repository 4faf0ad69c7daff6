"""The checklist's results, made of the sections that the pages show."""

from typing import Any

import pandas as pd

from engine.analysis.cohort_tables import counts_by_split
from engine.analysis.view import View
from engine.reporting.html import Chapter
from engine.research.blocks import Block, Table, Text
from engine.research.cohort_page import CRUDE_RATE, SPLIT_LAYOUT, data_set
from engine.research.comparison_page import every_model
from engine.research.design import judged_on
from engine.research.outline import COHORT, PREDICTORS, PUBLISHED, Page
from engine.research.section import Section
from engine.study.reader import Study

_GENERAL_SETTINGS = {"protocol", "population", "members", "epochs", "bootstrap", "calibration", "seed", "split"}
_GENERAL_SETTINGS |= {"learn_from", "repeats", "terminology", "measurements", "min_patients", "max_visits"}


def _sections(study: Study, task: str, page: Page) -> list[Section]:
    """The page's sections about a task. Those about one subtype at a time are left to the dashboard."""
    return [section for section in page.sections_on(study, task) if not section.offers("output", study.task(task).task)]


def _participants(study: Study, task: str) -> Chapter:
    title = study.task(task).task.title
    blocks = [block for section in _sections(study, task, COHORT) for block in section.in_full(study, View(task))]
    return Chapter(title, blocks, folded=True, subject={"task": title})


def _performance(study: Study, task: str) -> Chapter:
    parts = [
        Chapter(
            page.title if len(page.sections) == 1 else f"{page.title}: {section.title[0].lower()}{section.title[1:]}",
            section.in_full(study, View(task)),
            folded=not section.essential,
            subject=section.subject(study, View(task)),
        )
        for page in PUBLISHED
        if page not in (COHORT, PREDICTORS)
        for section in _sections(study, task, page)
    ]
    about = Text(f"Figures are {study.model(task).about.title}'s unless they name another model.", "note")
    parts.sort(key=lambda part: part.folded)
    return Chapter(study.task(task).task.title, [about], parts, folded=task not in study.tasks)


def _setting_cells(columns: dict[str, dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(columns, dtype=object).fillna("automatic").astype(str).reset_index(names="Setting")


def specification(study: Study) -> list[Block]:
    """A table of settings for each model, with a column for each task where they differ, and one for the study."""
    settings = study.settings
    tables: dict[str, dict[str, dict[str, Any]]] = {}
    for entry in study.tasks.values():
        for model in (model for model in entry.models.values() if model.settings):
            tables.setdefault(f"{model.about.title} settings", {})[entry.task.title] = model.settings
    for title, columns in tables.items():
        if len({str(column) for column in columns.values()}) == 1:
            tables[title] = {"Value": next(iter(columns.values()))}
    given = {name for name in ("split_seed", "label_days", "folds") if getattr(settings, name) is not None}
    tables["Study settings"] = {"Value": settings.model_dump(include=_GENERAL_SETTINGS | given)}
    return [Table(title, _setting_cells(columns)) for title, columns in tables.items()]


def results(study: Study) -> Chapter:
    participants = [_participants(study, task) for task in study.tasks]
    usable = Text(
        "The study folder holds every member's weights, the vocabulary and the calibrators, which heartgraph predict "
        "applies to new records. The folder also holds patient data, so it cannot be shared as this report can."
    )
    updating = "None. The models and their calibration were applied unchanged to the held-out patients."
    if study.cross_validated:
        updating += " Once they were judged, the models to keep were fitted on all patients."
    return Chapter(
        "Results",
        parts=[
            Chapter("Participants", data_set(study, View()), participants, item=20),
            Chapter("Model development", [events(study)], item=21),
            Chapter("Model specification", [usable], [Chapter("Settings", specification(study), folded=True)], item=22),
            Chapter(
                "Model performance",
                [Text(judged_on(study)), every_model(study)],
                [_performance(study, task) for task in study.tasks_and_horizons],
                item=23,
            ),
            Chapter("Model updating", [Text(updating)], item=24),
        ],
    )


def _event_cells(counts: pd.DataFrame) -> pd.DataFrame:
    return SPLIT_LAYOUT(counts).assign(Task=counts["Task"].mask(counts["Task"].duplicated(), ""))


def events(study: Study) -> Table:
    by_task = {entry.task.title: counts_by_split(study, task) for task, entry in study.tasks_and_horizons.items()}
    counts = pd.concat(by_task, names=["Task"]).reset_index(0)
    caption = "Where a task has many codes, the outcome here is having any of them."
    if any(entry.task.horizons for entry in study.tasks.values()):
        caption += f" {CRUDE_RATE}"
    return Table("Patients and events in each analysis", counts, caption, _event_cells)
