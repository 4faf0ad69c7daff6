"""What there is to publish: the pages' sections as they open, the report's own tables, and the experiments."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from engine.clinic.facts import study_warnings
from engine.errors import StudyError
from engine.experiments.ablation import sections as ablation_sections
from engine.experiments.ablation.effects import Ablation
from engine.experiments.logbook import logbooks, mismatch
from engine.experiments.runs import Experiment
from engine.experiments.search import sections as search_sections
from engine.experiments.search.trials import Search
from engine.experiments.sections import conditions, failures
from engine.report.checklist import study_tables
from engine.research import calibration, cohort, comparison, monitoring, performance, uncertainty
from engine.research.blocks import Blank, Block, Subject, Text, slug
from engine.research.estimates import judged_on
from engine.research.groupings import GROUPINGS
from engine.research.judged import commonest_output
from engine.research.section import Section, View
from engine.study.reader import Study

PAGES = {
    "cohort": cohort.SECTIONS,
    "performance": performance.SECTIONS,
    "calibration": calibration.SECTIONS,
    "comparison": comparison.SECTIONS,
    "uncertainty": uncertainty.SECTIONS,
    "monitoring": monitoring.SECTIONS,
}
"""The embedding map is not among them: it has a point for each patient."""


@dataclass(frozen=True)
class Part:
    title: str
    """It names its cards, and tells its blocks from others of the same title."""
    blocks: list[Block]
    subject: Subject = field(default_factory=dict)
    about: str = ""
    """What each of its captions must say."""


@dataclass(frozen=True)
class Group:
    """A folder of the export."""

    name: str
    title: str
    parts: Callable[[], list[Part]]


def unique(name: str, taken: set[str]) -> str:
    """The name, numbered if it is taken. It then is."""
    free = next(one for one in (name, *(f"{name}-{number}" for number in range(2, len(taken) + 2))) if one not in taken)
    taken.add(free)
    return free


def _possible(study: Study, title: str, blocks: Callable[[], list[Block]]) -> list[Block]:
    try:
        return blocks()
    except StudyError:
        if study.has_patients:
            raise
        study.verify()
        return [Blank(title, "This folder holds models and no patients. Export the study that it was made from.")]


def _part(study: Study, page: str, section: Section, view: View) -> Part:
    groupings = GROUPINGS if "grouping" in section.controls else [view.grouping]
    views = [replace(view, grouping=name) for name in groupings]
    blocks = _possible(study, section.title, lambda: [block for one in views for block in section.blocks(study, one)])
    about = [*([] if page == "cohort" else [judged_on(study)]), *study_warnings(study)]
    return Part(section.title, blocks, section.subject(study, view), " ".join(about))


def _page(study: Study, page: str, task: str, model: str | None) -> list[Part]:
    entry, parts = study.task(task), []
    for section in (one for one in PAGES[page] if "task" in one.controls and one.suits(study, task)):
        output = commonest_output(study, task) if section.offers("output", entry.task) else 0
        parts.append(_part(study, page, section, View(task, model if model in entry.models else None, output)))
    return parts


def _whole_study(study: Study) -> list[Part]:
    own = [_part(study, page, one, View()) for page in PAGES for one in PAGES[page] if "task" not in one.controls]
    tables = [block for title, make in study_tables(study).items() for block in _possible(study, title, make)]
    return [*own, Part("", tables, about=" ".join(study_warnings(study)))]


def experiment_parts(experiment: Experiment, masked: bool, warning: str | None = None) -> list[Part]:
    blocks: list[Block] = failures(experiment)
    if isinstance(experiment, Ablation):
        blocks = ablation_sections.comparison(experiment)
    elif isinstance(experiment, Search) and experiment.best:
        trials = search_sections.trials_table(experiment, search_sections.BEST_FIRST)
        sections = search_sections.every_trial, search_sections.settings, search_sections.training
        blocks = [*(block for section in sections for block in section(experiment)), trials, *blocks]
    unfinished = f"Not finished: {len(experiment.runs):,} of {experiment.planned:,} runs." * (not experiment.finished)
    cautions = [
        Text(one, "caution") for one in (unfinished, warning, "Synthetic data." * experiment.setup.synthetic) if one
    ]
    about = conditions(experiment.setup, getattr(experiment, "grid", ()), masked)
    return [Part(experiment.kind.capitalize(), [*cautions, *blocks], {"task": experiment.setup.task.title}, about)]


def _experiments(folder: Path, study: Study | None, masked: bool, taken: set[str]) -> Iterator[Group]:
    """The oldest first, so that a later one renames none."""
    kinds: list[type[Any]] = [Search, Ablation]
    for kind in kinds:
        for one in sorted((book.read() for book in logbooks(folder, kind)), key=lambda one: one.setup.started):
            task, warning = one.setup.task, mismatch(one.setup, study.manifest) if study else None
            name = unique(f"{slug(task.name) or 'task'}/{one.kind}", taken)
            yield Group(name, f"{task.title}: {one.kind}", partial(experiment_parts, one, masked, warning))


def outline(folder: Path, study: Study | None, model: str | None, masked: bool) -> list[Group]:
    """`study` is None where the folder has only experiments. A task without the `model` shows its lead."""
    groups, taken = [], {"study"}
    if study:
        groups.append(Group("study", "The whole study", partial(_whole_study, study)))
        for task, entry in study.tasks.items():
            name = unique(slug(task) or "task", taken)
            groups += [
                Group(f"{name}/{page}", f"{entry.task.title}: {page}", partial(_page, study, page, task, model))
                for page in PAGES
            ]
    return [*groups, *_experiments(folder, study, masked, taken)]
