"""Model comparison: every model on the same patients."""

from dashboard.components.sections import show_sections
from engine.research.comparison import SECTIONS
from engine.study.reader import Study


def show(study: Study) -> None:
    show_sections(study, "Model comparison", SECTIONS)
