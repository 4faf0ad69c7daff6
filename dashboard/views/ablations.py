"""Ablations: what the text vectors and each part of the graph add."""

import streamlit as st

from dashboard.components.blocks import show_blocks
from dashboard.components.experiments import show_experiment
from dashboard.components.text import plain
from dashboard.place import kept
from engine.experiments.ablation.results import Ablation
from engine.experiments.ablation.sections import METRICS, comparison
from engine.experiments.logbook import Untrained
from engine.experiments.sections import conditions
from engine.research.blocks import Subject
from engine.study.reader import Study


def _draw(ablation: Ablation, subject: Subject) -> None:
    st.caption(plain(conditions(ablation.setup)))
    choice = kept("ablation metric", "score", METRICS)
    metric = st.selectbox("Compare by", list(METRICS), format_func=METRICS.__getitem__, width=320, **choice)
    show_blocks(comparison(ablation, metric), {**subject, "compared_by": METRICS[metric]})


def show(study: Study | Untrained) -> None:
    st.title("Ablations", anchor=False)
    show_experiment(study, Ablation, "ablate", _draw)
