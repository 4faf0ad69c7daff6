"""What a reader must know about a study before trusting any of it."""

import pandas as pd

from engine.study.manifest import Recalibration
from engine.study.reader import Study
from engine.wording import day, listed


def fitted_to(record: Recalibration) -> str:
    """Return the words that complete "calibration was fitted on …"."""
    months = f", from {' to '.join(dict.fromkeys(record.months))}" if record.months else ""
    return f"{record.patients:,} patients of another site or period{months}"


def recalibration_note(study: Study) -> str:
    """Return a sentence on when the models were recalibrated, or nothing if none was."""
    records = {study.task(name).task.title: study.origin.task(name).recalibration for name in study.tasks}
    if not (dates := [record.created for record in records.values() if record]):
        return ""
    note = f"Their risks were fitted to another site or period on {day(pd.Timestamp(max(dates)))}"
    others = [f"“{title}”" for title, record in records.items() if not record]
    return f"{note}, except for {listed(others)}." if others else f"{note}."


def study_warnings(study: Study) -> dict[str, str]:
    """Return the warnings that belong on every page and printout, each with its explanation."""
    notes = {}
    if study.manifest.provenance.synthetic:
        notes["Synthetic data."] = "These patients are simulated, and the figures say nothing about real ones."
    elif study.origin.manifest.provenance.synthetic:
        notes["Real patients, scored by a model trained on synthetic data."] = "Do not act on these risks."
    if note := recalibration_note(study):
        notes["Recalibrated models."] = note
    if study.retrospective:
        notes["Retrospective study."] = "The papers' rules use hindsight, so these risks could not have guided care."
    return notes
