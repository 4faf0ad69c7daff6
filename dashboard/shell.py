"""What surrounds every page: the choice of study, the access check, the study's warnings, and errors as sentences."""

import os
from collections.abc import Callable
from pathlib import Path

import streamlit as st

from dashboard import access, navigation
from dashboard.access.round_trip import resume_after_sign_in
from dashboard.components.browser import scroll_to_top_for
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
_EXPERIMENT_PAGES = ("grid_search", "ablations")


def run() -> None:
    st.set_page_config(page_title="HeartGraph", page_icon="🫀", layout="wide", initial_sidebar_state=240)
    view = navigation.current_view()
    st.set_page_config(page_title=f"{view.title} · HeartGraph")
    st.html(HERE / "style.css")
    resume_after_sign_in(view)
    here = arrive(view.module)
    scroll_to_top_for(f"{view.module} {here.patient or ''}")
    try:
        with st.sidebar:
            st.html('<p class="brand">HeartGraph</p>')
            folder = _pick_study(here)
            navigation.show_menu()
        publish()
        if folder is None:
            raise StudyError(f"The study {here.study} is not here any more. Choose another in the sidebar.")
        if untrained := Untrained.at(folder):
            if access.admit(untrained):
                _show_experiments_only(untrained, view)
            return
        study = _open(folder, current := edition(folder))
        if access.admit(study):
            here.follow_edition(study, current)
            _show_warnings(study_warnings(study), here.notice)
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
    """Draw the study picker and return its folder. A new reader starts in the newest, and is never moved unasked."""
    root = Path(os.environ.get("HEARTGRAPH_STUDIES") or HERE.parent / "artifacts").resolve()
    folders = {folder.name: folder for folder in sorted(find_with_untrained(root), key=edition, reverse=True)}
    if not folders:
        raise StudyError(f"There is no study in {root}. Make one with `heartgraph train DATA --out {root / 'NAME'}`.")
    here.study = here.study or next(iter(folders))
    st.session_state["study"] = here.study if here.study in folders else None
    st.selectbox(
        "Study", list(folders), key="study", on_change=lambda: here.open_study(st.session_state["study"] or "")
    )
    return folders.get(here.study)


@st.cache_resource(max_entries=4, show_spinner=False)
def _open(folder: Path, edition: int) -> Study:
    return OpenStudy(folder)


@st.fragment(run_every=access.WATCH_SECONDS)
def _follow_reruns(folder: Path, shown: int) -> None:
    """Redraw a page that is left open on a ward for each new list. While one is swapped in, there is no edition."""
    if edition(folder) not in (0, shown):
        st.rerun()


def _show_experiments_only(untrained: Untrained, view: navigation.MenuItem) -> None:
    """Draw a page of a folder that has experiments and no trained study. Only two pages have anything to show."""
    if untrained.synthetic:
        _show_warnings({"Synthetic data.": "These experiments ran on simulated patients."})
    if view.module in _EXPERIMENT_PAGES:
        show: Callable[..., None] = view.show
        show(untrained)
        return
    st.info("This folder has experiments, and no trained study yet. Add one with `heartgraph train DATA --out STUDY`.")
    for module in _EXPERIMENT_PAGES:
        navigation.link(module, navigation.VIEWS[module].title)


def _show_warnings(warnings: dict[str, str], notice: str = "") -> None:
    with st.container(key="warnings", gap=None):
        for warning, meaning in warnings.items():
            st.markdown(f"**{warning}** {meaning}")
        if notice:
            st.markdown(f"**{notice}**")
