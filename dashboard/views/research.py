"""A researcher's page: a tab for each section, of which only the open one is computed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from typing import TypeVar

import streamlit as st

from dashboard.components.blocks import show_blocks
from dashboard.components.tasks import pick_task
from dashboard.components.text import plain
from dashboard.place import kept
from engine.analysis.groupings import groupings_of, subtype_name
from engine.analysis.held_out import commonest_output, training_rate
from engine.analysis.programme import can_place_a_programme
from engine.analysis.publication import for_publication
from engine.analysis.view import parts_of
from engine.research.design import judged_on
from engine.research.outline import Page
from engine.research.section import Section, View
from engine.study.reader import Study
from engine.wording import whole

Choice = TypeVar("Choice")
_ANY_DATE = date(1980, 1, 1), date(2099, 12, 31)


def _choose(label: str, choices: Sequence[Choice], first: Choice, name: Callable[[Choice], str], scope: str) -> Choice:
    choice = kept(f"{label} {scope}", first, choices)
    chosen: Choice = st.selectbox(label, choices, format_func=name, width=290, **choice)
    return chosen


def _view(study: Study, task: str, section: Section) -> View:
    if "task" not in section.controls:
        return View()
    entry, view, scope = study.task(task), View(task), f"{study.name} {task}"
    with st.container(horizontal=True, gap="medium"):
        if "model" in section.controls or "reference" in section.controls:
            label = "Model" if "model" in section.controls else "Compare with"
            model = _choose(label, list(entry.models), entry.lead, lambda name: entry.models[name].about.title, scope)
            view = replace(view, model=model)
        if section.offers("output", entry.task):
            names, first = [subtype_name(code) for code in entry.outputs], commonest_output(study, task)
            view = replace(view, output=_choose("Subtype", range(len(names)), first, names.__getitem__, scope))
        if section.offers("part", entry.task):
            view = replace(view, part=_choose("Patients", parts_of(entry.task), view.part, str, scope))
        if "grouping" in section.controls:
            view = replace(view, grouping=_choose("Group by", groupings_of(study), view.grouping, str, ""))
        if "confidence" in section.controls:
            view = replace(view, confidence=_choose("Target", [0.8, 0.9, 0.95], view.confidence, "{:.0%}".format, ""))
        if "programme" in section.controls and can_place_a_programme(study, task):
            hint = "To compare observed with expected outcomes before and after it."
            keeping = kept(f"programme start {study.name}", None)
            start = st.date_input("A programme began on", None, *_ANY_DATE, help=hint, width=200, **keeping)
            view = replace(view, programme_start=start)
        if "threshold" in section.controls:
            choice = kept(f"research threshold {scope} {view.output}", whole(training_rate(study, view)))
            percent = st.slider("Risk threshold", 1, 99, format="%d%%", width=320, **choice)
            view = replace(view, threshold=percent / 100)
    if "threshold" in section.controls:
        st.caption("The threshold starts at the outcome's rate among training patients. That is no recommendation.")
    return view


def show(study: Study, page: Page) -> None:
    title, sections = page.title, page.sections
    st.title(title, anchor=False)
    st.caption(plain(page.about or judged_on(study)))
    tasks = [name for name in study.tasks if any(section.suits(study, name) for section in sections)]
    task = pick_task(study, tasks)
    fitting = [section for section in sections if section.suits(study, task)]
    section, place = fitting[0], st.container()
    if len(fitting) > 1:
        titles = [candidate.title for candidate in fitting]
        tabs = st.tabs(titles, **kept(f"{title} section", titles[0], titles))
        section, place = next((candidate, tab) for candidate, tab in zip(fitting, tabs, strict=True) if tab.open)
    with place:
        view = _view(study, task, section)
        with st.spinner("Computing…"):
            blocks = section.blocks(study, view)
        subject = {"study": study.name, **section.subject(study, view)}
        show_blocks(blocks, subject, lambda: section.blocks(for_publication(study), view))
