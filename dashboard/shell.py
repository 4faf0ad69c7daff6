"""What surrounds every page: the choice of study, the access check, the data's standing, and errors as sentences."""

import os
from pathlib import Path

import streamlit as st

from dashboard import access, navigation
from dashboard.access.round_trip import come_back
from dashboard.components.browser import steady_tab
from dashboard.components.models import load_in_background
from dashboard.components.text import plain
from dashboard.logs import log_failure
from dashboard.place import Place, arrive, publish
from engine.clinic.facts import study_warnings
from engine.errors import HeartGraphError, StudyError
from engine.experiments.logbook import Untrained, find_with_untrained
from engine.open_study import OpenStudy
from engine.study.reader import Study, edition

HERE = Path(__file__).resolve().parent
UNEXPECTED = "This page could not be drawn. Reload it; if that fails, report the lines in the server's log."


def run() -> None:
    st.set_page_config(page_title="HeartGraph", page_icon="🫀", layout="wide", initial_sidebar_state=240)
    view = navigation.current_view()
    st.set_page_config(page_title=f"{view.title} · HeartGraph")
    st.html(HERE / "style.css")
    come_back(view)
    here = arrive(view.module)
    steady_tab(f"{view.module} {here.patient or ''}", here.token)
    try:
        with st.sidebar:
            st.html('<p class="brand">HeartGraph</p>')
            folder = _pick_study(here)
            publish()
            navigation.show_menu()
        if folder is None:
            raise StudyError(f"The study {here.study} is not here any more. Choose another in the sidebar.")
        if bare := Untrained.at(folder):
            from dashboard import untrained

            untrained.show(bare, view)
            return
        study = _open(folder, current := edition(folder))
        if access.admit(study):
            here.follow(study, current)
            _show_standing(study, here.notice)
            if study.external:
                with st.sidebar:
                    _follow_reruns(folder, current)
            view.show(study)
            load_in_background(study)
    except HeartGraphError as error:
        st.warning(plain(str(error)))
    except Exception as error:
        log_failure(error, f"on the page {view.title}")
        st.error(UNEXPECTED)


def _pick_study(here: Place) -> Path | None:
    """A new reader starts in the newest study. Nobody is ever moved to another unasked."""
    root = Path(os.environ.get("HEARTGRAPH_STUDIES") or HERE.parent / "artifacts").resolve()
    folders = {folder.name: folder for folder in sorted(find_with_untrained(root), key=edition, reverse=True)}
    if not folders:
        raise StudyError(f"There is no study in {root}. Make one with `heartgraph train DATA --out {root / 'NAME'}`.")
    here.study = here.study or next(iter(folders))
    st.session_state["study"] = here.study if here.study in folders else None
    st.selectbox("Study", list(folders), key="study", on_change=lambda: here.enter(st.session_state["study"] or ""))
    return folders.get(here.study)


@st.cache_resource(max_entries=4, show_spinner=False)
def _open(folder: Path, edition: int) -> Study:
    return OpenStudy(folder)


@st.fragment(run_every=access.WATCH_SECONDS)
def _follow_reruns(folder: Path, shown: int) -> None:
    """A page that is left open on a ward takes up each new list. While one is swapped in, there is no edition."""
    if edition(folder) not in (0, shown):
        st.rerun()


def _show_standing(study: Study, notice: str) -> None:
    with st.container(key="standing", gap=None):
        for warning, meaning in study_warnings(study).items():
            st.markdown(f"**{warning}** {meaning}")
        if notice:
            st.markdown(f"**{notice}**")
