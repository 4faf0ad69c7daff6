"""Monitoring: whether the risks stay right over time."""

from dashboard.components.sections import show_sections
from engine.research.monitoring import SECTIONS
from engine.study.reader import Study


def show(study: Study) -> None:
    show_sections(study, "Monitoring", SECTIONS)
