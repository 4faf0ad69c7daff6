"""The one-page facts label."""

import streamlit as st

from dashboard.components.tasks import pick_task
from dashboard.components.text import show_piece
from engine.research.facts_label import facts_label
from engine.study.reader import Study


def show(study: Study) -> None:
    st.title("Model facts")
    show_piece("label", facts_label(study, pick_task(study, list(study.tasks))))
    st.caption("Brackets hold 95% intervals. The research pages have the full figures, by subgroup too.")
