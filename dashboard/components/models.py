"""Load a study's models. Their libraries take seconds to import, so that begins once a first page has been drawn."""

from contextlib import suppress
from threading import Thread

import streamlit as st

from engine.clinic.focus import Focus
from engine.clinic.present import binary_tasks
from engine.errors import HeartGraphError
from engine.inference.stored import restored_lead
from engine.study.reader import Study, cached


@cached
def load_in_background(study: Study) -> None:
    """Restore each binary task's lead ensemble, once for each study that is opened."""

    def load() -> None:
        for task in binary_tasks(study):
            with suppress(HeartGraphError), restored_lead(study, task):  # the page that needs it says what is wrong
                pass

    if study.has_patients:
        Thread(target=load, name="Loading models").start()


def redraw_when_loaded(focus: Focus) -> None:
    """End a page that was drawn from incomplete `effects_at_hand`: wait for the models, and draw it again."""
    with st.spinner("Measuring what moves this risk…"), restored_lead(focus.study, focus.task):
        pass
    st.rerun()
