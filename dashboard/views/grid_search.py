"""Grid search: every trial, which settings matter, and the chosen trial as a configuration."""

import streamlit as st

from dashboard.components.blocks import show_blocks
from dashboard.components.downloads import offer_file
from dashboard.components.experiments import show_experiment
from dashboard.components.text import plain
from dashboard.place import kept
from engine.experiments.logbook import Untrained
from engine.experiments.search.trials import Search
from engine.research import search_page
from engine.research.blocks import Subject
from engine.research.experiment_notes import conditions, failures
from engine.study.reader import Study


def _show_config(search: Search, trial: int) -> None:
    config = search.config(trial)
    status = "is the choice" if search.finished else "leads so far"
    st.markdown(f"Trial {trial} {status}. To train it, save this file and run:")
    st.code("heartgraph train DATA --out NEW_STUDY --config chosen-trial.toml", "bash", wrap_lines=True)
    st.caption("It trains this task alone. A new folder keeps the study that you have, with its other tasks.")
    offer_file("Download chosen-trial.toml", "chosen-trial.toml", "text/plain", lambda: config, ":material/download:")
    st.code(config, "toml", wrap_lines=True)


def _draw(search: Search, subject: Subject) -> None:
    st.caption(plain(conditions(search.setup, search.grid)))
    if not (best := search.best):
        st.info("Every trial failed." if search.finished else "No trial has a score yet.")
        show_blocks(failures(search), subject)
        return
    titles = ["Trials", "Settings", "Training", "Chosen trial"]
    trials, settings, training, chosen = st.tabs(titles, **kept("search section", titles[0], titles))
    if trials.open:
        with trials:
            show_blocks(search_page.every_trial(search), subject)
            orders = search_page.orders(search)
            order = st.selectbox("Sort the trials by", orders, width=260, **kept("trial order", orders[0], orders))
            show_blocks([search_page.trials_table(search, order), *failures(search)], subject)
    for tab, section in (settings, search_page.settings), (training, search_page.training):
        if tab.open:
            with tab:
                show_blocks(section(search), subject)
    with chosen:
        _show_config(search, best.candidate)


def show(study: Study | Untrained) -> None:
    st.title("Grid search", anchor=False)
    show_experiment(study, Search, "search", _draw)
