"""Pages to print: one patient, or a ward list. A browser names a PDF after its title, so no title holds a name."""

from pathlib import Path

import pandas as pd

from dashboard.components.columns import columns, name_column
from dashboard.components.listing import ListColumn
from dashboard.components.markup import templates
from engine.clinic.drivers import drivers_of
from engine.clinic.facts import study_warnings
from engine.clinic.focus import Focus
from engine.clinic.heart_failure import Panel
from engine.clinic.present import export_age, present_of, suits
from engine.clinic.record import StayChanges
from engine.clinic.risks import Risk
from engine.clinic.worklist import Worklist
from engine.study.reader import Study


def _printout(template: str, study: Study, task: str, **values: object) -> str:
    shared = {
        "style": (Path(__file__).parents[1] / "style.css").read_text(encoding="utf-8"),
        "study": study.name,
        "standing": study_warnings(study),
        "title": study.task(task).task.title,
        "model": study.model(task).about.phrase,
    }
    return templates().get_template(template).render(shared | values)


def summary_html(focus: Focus, risks: list[Risk], changes: StayChanges | None, panel: Panel) -> str:
    study, risk = focus.study, next((risk for risk in risks if risk.task.name == focus.task), None)
    return _printout(
        "summary.html",
        study,
        focus.task,
        person=focus.person,
        time=focus.time,
        introduction=focus.introduction,
        hindsight=focus.hindsight,
        cautions={mark: meaning for each in risks for mark, meaning in each.cautions.items()},
        risks=risks,
        risk=risk,
        drivers=risk and drivers_of(study, focus.task, risk.row, focus.stays),
        changes=changes,
        panel=panel,
    )


def list_html(found: Worklist, study: Study, task: str, meaning: str) -> str:
    """Every patient who passes, in the screen's order, with room to write."""
    table, query, band, clock = found.table, found.query, study.model(task).band, pd.Timestamp.now()
    filled = [column for column in columns(table, query.where, band) if any(column.cells)]
    return _printout(
        "ward_list.html",
        study,
        task,
        found=found,
        present=present_of(study),
        meaning=meaning,
        scored=suits(study.task(task).task, query.where),
        calibrated=study.scores(task).calibrated,
        age=export_age(study, clock),
        clock=clock,
        band=band,
        names=name_column(table),
        columns=[*filled, ListColumn("Notes", [""] * len(table), look="notes")],
    )
