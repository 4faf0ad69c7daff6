"""Uncertainty: how much the members disagree, and what that is worth."""

from dashboard.components.sections import show_sections
from engine.research.uncertainty import SECTIONS
from engine.study.reader import Study


def show(study: Study) -> None:
    show_sections(study, "Uncertainty", SECTIONS)
