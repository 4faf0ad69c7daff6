"""Cohort: who is in the study, and who was left out."""

from dashboard.components.sections import show_sections
from engine.research.cohort import SECTIONS
from engine.study.reader import Study


def show(study: Study) -> None:
    show_sections(study, "Cohort", SECTIONS, "Who is in the study, and who was left out.")
