"""The pickers of a task and its horizon. The choice follows the user from page to page."""

from collections.abc import Sequence
from contextlib import nullcontext

import streamlit as st

from dashboard.components.text import plain
from dashboard.place import place
from engine.clinic.present import binary_tasks, present_of
from engine.errors import StudyError
from engine.study.reader import Study
from engine.wording import counted

MOST_BUTTONS = 4


def chosen_stem(study: Study) -> str | None:
    """Return the task last chosen, at whichever horizon, if the study has it."""
    entry = study.manifest.tasks.get(str(place().task))
    return entry.task.stem if entry else None


def current_task(study: Study, among: Sequence[str]) -> str:
    """Return the task or horizon last chosen if it is `among` these tasks, or else the most useful. With none, the
    page ends."""
    if not among:
        raise StudyError(f"The study {study.name} has no task for this page. Train one with `--task readmission`.")
    usual = [name for name in among if study.task(name).task.counts_return]  # what a programme is judged on
    if present_of(study) is not None:  # the one that is fresh each morning
        usual = [name for name in among if study.task(name).task.daily] + usual
    return str(place().task) if chosen_stem(study) in among else [*usual, *among][0]


def _pick_horizon(study: Study, task: str) -> None:
    names, key = {name: days for days, name in study.horizons(task).items()}, "horizon picker"
    if len(names) > 1:
        st.session_state[key] = task
        st.segmented_control(
            "Horizon",
            list(names),
            format_func=lambda name: counted(names[name], "day"),
            required=True,
            wrap=True,
            key=key,
            on_change=lambda: setattr(place(), "task", st.session_state[key]),
            label_visibility="collapsed",
        )


def pick_task(study: Study, among: Sequence[str] | None = None) -> str:
    """Draw the pickers and return their task: one of `among`, or of the study's binary tasks, or one's horizon."""
    names = binary_tasks(study) if among is None else list(among)
    task = current_task(study, names)
    with st.container(horizontal=True, width="content") if study.horizons(task) else nullcontext():
        _pick_stem({name: study.task(name).task.stem_title for name in names}, study.task(task).task.stem)
        _pick_horizon(study, task)
    return task


def _pick_stem(titles: dict[str, str], chosen: str) -> None:
    names, key = list(titles), "task picker"
    st.session_state[key] = chosen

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
