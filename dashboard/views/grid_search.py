"""Grid search: every trial, which settings matter, and the chosen trial as a configuration."""

import streamlit as st

from dashboard.components.blocks import show_blocks
from dashboard.components.experiments import show_experiment
from dashboard.components.text import plain
from engine.experiments.logbook import Untrained
from engine.experiments.runs import Search
from engine.experiments.search import sections
from engine.experiments.sections import conditions, failures
from engine.study.reader import Study

_SECTIONS = {"Trials": sections.every_trial, "Settings": sections.settings, "Training": sections.training}


def _show_config(search: Search, trial: int) -> None:
    config = search.config(trial)
    standing = "is the choice" if search.finished else "leads so far"
    st.markdown(f"Trial {trial} {standing}. To train it, save this file and run:")
    st.code("heartgraph train DATA --out STUDY --config chosen-trial.toml", "bash", wrap_lines=True)
    st.download_button(
        "Download chosen-trial.toml", config, "chosen-trial.toml", on_click="ignore", icon=":material/download:"
    )
    st.code(config, "toml")


def _draw(search: Search) -> None:
    st.caption(plain(conditions(search.setup, search.grid)))
    if not (best := search.best):
        st.info("Every trial failed." if search.finished else "No trial has a score yet.")
        show_blocks(failures(search))
        return
    *tabs, chosen = st.tabs([*_SECTIONS, "Chosen trial"], key="search section", on_change="rerun")
    for tab, section in zip(tabs, _SECTIONS.values(), strict=True):
        if tab.open:
            with tab:
                show_blocks(section(search))
    with chosen:
        _show_config(search, best.candidate)


def show(study: Study | Untrained) -> None:
    st.title("Grid search", anchor=False)
    show_experiment(study, Search, "search", _draw)
