"""Performance: how well a model predicts, and what acting on it would do."""

from dashboard.components.sections import show_sections
from engine.research.performance import SECTIONS
from engine.study.reader import Study


def show(study: Study) -> None:
    show_sections(study, "Performance", SECTIONS)
