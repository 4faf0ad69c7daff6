"""The task picker. The choice follows the user from page to page."""

from collections.abc import Sequence

import streamlit as st

from dashboard.components.text import plain
from dashboard.place import place
from engine.clinic.present import binary_tasks, present_of
from engine.errors import StudyError
from engine.study.reader import Study

MOST_BUTTONS = 4


def current_task(study: Study, among: Sequence[str]) -> str:
    """Return the task last chosen if it is `among` these, or else the most useful. With none, the page ends."""
    if not among:
        raise StudyError(f"The study {study.name} has no task for this page. Train one with `--task readmission`.")
    usual = [name for name in among if study.task(name).task.counts_return]  # what a programme is judged on
    if present_of(study) is not None:  # the one that is fresh each morning
        usual = [name for name in among if study.task(name).task.at == "daily"] + usual
    return next(task for task in (str(place().task), *usual, among[0]) if task in among)


def pick_task(study: Study, among: Sequence[str] | None = None) -> str:
    """Draw the picker and return its task: one of `among`, or of the study's binary tasks."""
    titles = {name: study.task(name).task.title for name in (binary_tasks(study) if among is None else among)}
    names, key = list(titles), "task picker"
    st.session_state[key] = current_task(study, names)

    def remember() -> None:
        place().task = st.session_state[key]

    if len(names) > MOST_BUTTONS:
        st.selectbox(
            "Prediction",
            names,
            format_func=titles.__getitem__,
            key=key,
            on_change=remember,
            width=400,
            label_visibility="collapsed",
        )
    else:
        st.segmented_control(
            "Prediction",
            names,
            format_func=lambda name: plain(titles[name]),
            required=True,
            wrap=True,
            key=key,
            on_change=remember,
            label_visibility="collapsed",
        )
    return str(st.session_state[key])
