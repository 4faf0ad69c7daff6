"""A study's tables and figures by name, each with a caption that can stand alone. They are the pages' sections as
they open, the report's own tables, and the experiments."""

import re
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from engine.analysis.held_out import commonest_output
from engine.analysis.publication import for_publication
from engine.analysis.view import View
from engine.clinic.facts import study_warnings
from engine.display import Displayed
from engine.errors import SettingsError, StudyError
from engine.evaluation.estimate import estimate_table
from engine.experiments.ablation.effects import Ablation
from engine.experiments.logbook import Untrained, logbooks, mismatch
from engine.experiments.runs import Experiment
from engine.experiments.search.trials import Search
from engine.reporting import manuscript
from engine.reporting.checklist import study_tables
from engine.research import ablation_page, search_page
from engine.research.blocks import Blank, Block, Card, Cards, Chart, Subject, Table, Text, cautions, slug
from engine.research.design import judged_on
from engine.research.experiment_notes import conditions, failures
from engine.research.outline import PUBLISHED, Page
from engine.research.section import Section
from engine.study.reader import Study
from engine.wording import sentences, written

_LONGEST_NAME = 60
_KINDS = {Table: "table", Chart: "figure", Blank: "not available"}


class UnknownNameError(SettingsError, KeyError):
    __str__ = SettingsError.__str__  # a KeyError quotes its message


class NamedBlock(NamedTuple):
    name: str
    """The block's path in an export, without a suffix."""
    block: Table | Chart | Blank
    subject: Subject


def listing(blocks: list[NamedBlock]) -> pd.DataFrame:
    lines = [
        (name, _KINDS[type(block)], block.title, block.reason if isinstance(block, Blank) else block.caption)
        for name, block, _ in blocks
    ]
    return pd.DataFrame(lines, columns=["name", "kind", "title", "caption"])


@dataclass(frozen=True)
class SectionBlocks:
    """A section's blocks, with what their captions need in order to stand alone."""

    title: str
    """The title names the table of the cards, and tells apart two sections' blocks of one title."""
    blocks: list[Block]
    subject: Subject = field(default_factory=dict)
    about: str = ""
    """Sentences that every caption ends with."""

    def caption(self, block: Table | Chart, with_prose: bool) -> str:
        tones = ("finding", "plain", "note", "caution") if with_prose else ("caution",)
        prose = [text.text for text in self.blocks if isinstance(text, Text) and text.tone in tones]
        subject = "; ".join(f"{key.replace('_', ' ')}: {value}" for key, value in self.subject.items())
        texts = [subject and f"{subject[0].upper()}{subject[1:]}.", block.caption.strip(), *prose, self.about]
        return " ".join(dict.fromkeys(sentence for text in texts if text for sentence in re.split(r"(?<=\.) ", text)))


def _unique(name: str, taken: set[str]) -> str:
    """Take the name, or the first free one of name-2, name-3 and so on."""
    candidates = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 2)))
    taken.add(free := next(candidate for candidate in candidates if candidate not in taken))
    return free


def _cards_table(title: str, cards: list[Card]) -> Table:
    """The cards' numbers are rounded as they are shown: an exact mean of rates could give away one that is masked."""
    table = estimate_table([({"measure": card.label}, card.estimate) for card in cards], ["measure"])
    scale = np.array([10.0**card.decimals for card in cards])[:, None]
    table[["value", "low", "high"]] = (table[["value", "low", "high"]] * scale).round() / scale
    table = table.drop(columns=["reason", "caution"]).assign(
        shown=[card.value if card.estimate.low is None else written(card.estimate, card.form) for card in cards],
        note=[card.detail if card.estimate.low is None else card.note for card in cards],
    )
    headings = {"measure": "Measure", "shown": "Value"} | ({"note": "Note"} if table["note"].any() else {})
    caption = "Brackets hold 95% intervals." if table["low"].count() else ""
    return Table(f"{title} in brief", table, caption, lambda frame: frame[list(headings)].rename(columns=headings))


@dataclass(frozen=True)
class Folder:
    """A folder of the export. It is computed when its `contents` are first asked for."""

    name: str
    title: str
    sections: Callable[[], list[SectionBlocks]]

    @cached_property
    def contents(self) -> list[NamedBlock]:
        """The folder's tables, figures and blanks. A section's cautions join every caption, and its other prose
        joins the caption of its first table."""
        contents, taken = [], set[str]()
        for section in self.sections():
            blocks = [block for block in section.blocks if isinstance(block, Table | Chart | Blank)]
            if cards := [card for block in section.blocks if isinstance(block, Cards) for card in block.cards]:
                blocks.insert(0, _cards_table(section.title, cards))
            first_table = next((block for block in blocks if isinstance(block, Table)), None)
            for block in blocks:
                stem = slug(block.title.replace("'", ""), _LONGEST_NAME) or "untitled"
                if stem in taken:  # by an earlier section's, or by the chart that this table goes with
                    twin = isinstance(block, Table) and [other.title for other in blocks].count(block.title) > 1
                    stem = f"{stem}-{'table' if twin else slug(section.title)}".strip("-")
                if not isinstance(block, Blank):
                    block = replace(block, caption=section.caption(block, with_prose=block is first_table))
                contents.append(NamedBlock(f"{self.name}/{_unique(stem, taken)}", block, section.subject))
        return contents


class ManuscriptFolder(Folder):
    """The chosen blocks of a task's sections, under a manuscript's names for them."""

    @cached_property
    def contents(self) -> list[NamedBlock]:
        contents = []
        for section in self.sections():
            stems, named = manuscript.CHOSEN[section.title], Folder("", "", partial(list, [section])).contents
            chosen = [(stems[block.title], block) for _, block, _ in named if block.title in stems]
            blanks = [(next(iter(stems.values())), block) for _, block, _ in named if isinstance(block, Blank)]
            contents += [
                NamedBlock(f"{self.name}/{stem}", block, section.subject) for stem, block in chosen or blanks[:1]
            ]
        return sorted(contents, key=lambda named: named.name)


def _if_possible(study: Study, title: str, blocks: Callable[[], list[Block]]) -> list[Block]:
    try:
        return blocks()
    except StudyError:
        if study.has_patients:
            raise
        study.verify()
        return [Blank(title, "This folder holds models and no patients. Export the study that it was made from.")]


def _computed(study: Study, page: Page, section: Section, view: View) -> SectionBlocks:
    blocks = _if_possible(study, section.title, partial(section.in_full, study, view))
    about = sentences("" if page.about else judged_on(study), *study_warnings(study))
    return SectionBlocks(section.title, blocks, section.subject(study, view), about)


def _task_sections(
    study: Study, pages: list[Page], task: str, model: str | None, titles: Container[str] | None = None
) -> list[SectionBlocks]:
    entry = study.task(task)
    output = commonest_output(study, task) if entry.task.has_subtypes else 0
    view = View(task, model if model in entry.models else None, output)
    return [
        _computed(study, page, section, view)
        for page in pages
        for section in page.sections_on(study, task)
        if titles is None or section.title in titles
    ]


def _study_sections(study: Study) -> list[SectionBlocks]:
    sections = [(page, section) for page in PUBLISHED for section in page.sections if not section.controls]
    tables = [block for title, make in study_tables(study).items() for block in _if_possible(study, title, make)]
    of_report = SectionBlocks("", tables, about=sentences(*study_warnings(study)))
    return [*(_computed(study, page, section, View()) for page, section in sections), of_report]


def experiment_sections(experiment: Experiment, masked: bool, warning: str | None = None) -> list[SectionBlocks]:
    """A search or an ablation, as one section."""
    blocks: list[Block] = failures(experiment)
    if isinstance(experiment, Ablation):
        blocks = ablation_page.comparison(experiment)
    elif isinstance(experiment, Search) and experiment.best:
        tabs = search_page.every_trial, search_page.settings, search_page.training
        trials = search_page.trials_table(experiment, search_page.BEST_FIRST)
        blocks = [*(block for tab in tabs for block in tab(experiment)), trials, *blocks]
    progress = f"Not finished: {len(experiment.runs):,} of {experiment.planned:,} runs."
    setup, synthetic = experiment.setup, "Synthetic data." if experiment.setup.synthetic else None
    warnings = cautions([None if experiment.finished else progress, warning, synthetic])
    about = conditions(setup, getattr(experiment, "grid", ()), masked)
    return [SectionBlocks(experiment.kind.capitalize(), [*warnings, *blocks], {"task": setup.task.title}, about)]


def _folders(place: Path, study: Study | None, model: str | None, masked: bool) -> Iterator[Folder]:
    """The export's folders. `study` is None if `place` has only experiments. A task without `model` shows its lead."""
    taken = {"study", manuscript.FOLDER}
    if study:
        for task, entry in study.tasks.items():
            name = _unique(f"{manuscript.FOLDER}/{slug(task) or 'task'}", taken)
            sections = partial(_task_sections, study, PUBLISHED, task, model, manuscript.CHOSEN)
            yield ManuscriptFolder(name, f"For a manuscript: {entry.task.title}", sections)
        yield Folder("study", "The whole study", partial(_study_sections, study))
        for task, entry in study.tasks_and_horizons.items():
            name = _unique(slug(task) or "task", taken)
            for page in (page for page in PUBLISHED if page.each_horizon or task in study.tasks):
                sections = partial(_task_sections, study, [page], task, model)
                yield Folder(f"{name}/{page.name}", f"{entry.task.title}: {page.name}", sections)
    kinds: list[type[Any]] = [Search, Ablation]
    for kind in kinds:
        experiments = (logbook.read() for logbook in logbooks(place, kind))
        for experiment in sorted(experiments, key=lambda done: done.setup.started):  # so that a later one renames none
            setup, warning = experiment.setup, mismatch(experiment.setup, study.manifest) if study else None
            name = _unique(f"{slug(setup.task.name) or 'task'}/{kind.kind}", taken)
            sections = partial(experiment_sections, experiment, masked, warning)
            yield Folder(name, f"{setup.task.title}: {kind.kind}", sections)


class TablesAndFigures(Displayed, Mapping[str, Table | Chart]):
    """Tables and figures by name, such as "readmission/performance/roc-curve". Each page is computed on first use."""

    def __init__(self, study: Study | Path, model: str | None = None, masked: bool = True) -> None:
        self.study_folder, self.masked = study.folder if isinstance(study, Study) else study, masked
        self.name = self.study_folder.resolve().name
        opened = study if isinstance(study, Study) else None if Untrained.at(study) else Study(study)
        if opened and model:
            opened.about(model)  # refuses a model that no task has
        if opened and masked:
            opened = for_publication(opened)
        self.folders = list(_folders(self.study_folder, opened, model, masked))

    def folders_of(self, name: str) -> list[Folder]:
        """The folder that holds the name, or those that lie under it."""
        path = _as_folder(name)
        return [
            folder
            for folder in self.folders
            if f"{folder.name}/".startswith(path) or path.startswith(f"{folder.name}/")
        ]

    def _near(self, name: str) -> list[NamedBlock]:
        return [named for folder in self.folders_of(name) for named in folder.contents]

    def under(self, name: str) -> list[NamedBlock]:
        """The block so named, or all in the folder so named, with the blanks of what cannot be computed."""
        if within := [named for named in self._near(name) if f"{named.name}/".startswith(_as_folder(name))]:
            return within
        raise self._unknown(name)

    def _unknown(self, name: str) -> UnknownNameError:
        near = self._near(name)
        names = [named.name for named in near if not isinstance(named.block, Blank)]
        closest = ", ".join(get_close_matches(name, names or [folder.name for folder in self.folders], 3, 0))
        reasons = dict.fromkeys(f"{block.title}: {block.reason}" for _, block, _ in near if isinstance(block, Blank))
        message = f"{self.name} has no table or figure {name}. The nearest: {closest}."
        return UnknownNameError(sentences(message, *reasons))

    def __getitem__(self, name: str) -> Table | Chart:
        for named in self.under(name):
            if named.name == name and not isinstance(named.block, Blank):
                return named.block
        raise self._unknown(name)

    def __iter__(self) -> Iterator[str]:
        return (
            named.name for folder in self.folders for named in folder.contents if not isinstance(named.block, Blank)
        )

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _as_folder(name: str) -> str:
    return f"{name.strip('/')}/".lstrip("/")
