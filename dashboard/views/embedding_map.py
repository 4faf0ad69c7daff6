"""Embedding map: the network's view of patients, before and after training."""

from dashboard.components.sections import show_sections
from engine.research.embedding import SECTIONS
from engine.study.reader import Study


def show(study: Study) -> None:
    show_sections(
        study, "Embedding map", SECTIONS, "How the network arranges held-out patients, before and after training."
    )
