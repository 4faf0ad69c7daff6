"""The task picker. The choice follows the user from page to page."""

from collections.abc import Sequence

import streamlit as st

from dashboard.components.text import plain
from engine.errors import StudyError
from engine.study.reader import Study

MOST_BUTTONS = 4


def binary_tasks(study: Study) -> list[str]:
    return [name for name, entry in study.tasks.items() if entry.task.outputs == "binary"]


def pick_task(study: Study, among: Sequence[str] | None = None) -> str:
    """One of `among`, or of the study's yes-or-no tasks. With none to offer, the page ends in a sentence."""
    titles = {name: study.task(name).task.title for name in (binary_tasks(study) if among is None else among)}
    if not titles:
        raise StudyError("This study has no task that this page can show. Train one with `--task readmission`.")
    names, key = list(titles), "task picker"
    wanted = st.session_state.setdefault("task", st.query_params.get("task"))
    st.session_state[key] = wanted if wanted in titles else names[0]

    def remember() -> None:
        st.session_state["task"] = st.session_state[key]

    if len(names) > MOST_BUTTONS:
        st.selectbox("Prediction", names, format_func=titles.__getitem__, key=key, on_change=remember, width=400)
    else:
        st.segmented_control(
            "Prediction",
            names,
            format_func=lambda name: plain(titles[name]),
            required=True,
            key=key,
            on_change=remember,
            label_visibility="collapsed",
        )
    return str(st.session_state[key])
