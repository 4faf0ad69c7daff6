"""Ablations: what each part of a model and of the record adds."""

import streamlit as st

from dashboard.components.blocks import show_blocks
from dashboard.components.experiments import show_experiment
from dashboard.components.text import plain
from dashboard.place import kept
from engine.experiments.ablation.effects import Ablation
from engine.experiments.logbook import Untrained
from engine.research.ablation_page import comparison
from engine.research.blocks import Subject
from engine.research.experiment_notes import conditions
from engine.study.reader import Study


def _draw(ablation: Ablation, subject: Subject) -> None:
    st.caption(plain(conditions(ablation.setup)))
    metrics = ablation.metrics
    choice = kept("ablation metric", next(iter(metrics)), metrics)
    metric = st.selectbox("Compare by", list(metrics), format_func=metrics.__getitem__, width=320, **choice)
    show_blocks(comparison(ablation, metric), {**subject, "compared_by": metrics[metric]})


def show(study: Study | Untrained) -> None:
    st.title("Ablations", anchor=False)
    show_experiment(study, Ablation, "ablate", _draw)
