"""Calibration: whether risks come true as often as they say."""

from dashboard.components.sections import show_sections
from engine.research.calibration import SECTIONS
from engine.study.reader import Study


def show(study: Study) -> None:
    show_sections(study, "Calibration", SECTIONS)
