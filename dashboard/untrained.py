"""A folder that has experiments and no trained study. Only their two pages have anything to show."""

import streamlit as st

from dashboard import access, navigation
from dashboard.views import ablations, grid_search
from engine.experiments.logbook import Untrained

_PAGES = {"grid_search": grid_search.show, "ablations": ablations.show}


def show(study: Untrained, view: navigation.View) -> None:
    if not access.admit(study):
        return
    if study.synthetic:
        with st.container(key="standing", gap=None):
            st.markdown("**Synthetic data.** These experiments ran on simulated patients.")
    if view.module in _PAGES:
        _PAGES[view.module](study)
        return
    st.info("This folder has experiments, and no trained study yet. Add one with `heartgraph train DATA --out STUDY`.")
    for module in _PAGES:
        navigation.link(module, navigation.VIEWS[module].title)
