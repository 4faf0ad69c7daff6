"""Pages to print: one patient, or a ward list. A browser names a PDF after its title, so no title holds a name."""

from pathlib import Path

from dashboard.components.listing import ListColumn
from dashboard.components.text import templates
from dashboard.components.worklist_table import columns, list_notes, name_column
from engine.clinic.drivers import drivers_of
from engine.clinic.facts import study_warnings
from engine.clinic.focus import Focus
from engine.clinic.heart_failure import Panel
from engine.clinic.present import export_age, hospital_time, present_of, suits
from engine.clinic.record import StayChanges
from engine.clinic.risks import Risk, curve_of
from engine.clinic.worklist import Worklist
from engine.study.reader import Study


def _printout(template: str, study: Study, task: str, **values: object) -> str:
    shared = {
        "style": (Path(__file__).parents[1] / "style.css").read_text(encoding="utf-8"),
        "study": study.name,
        "warnings": study_warnings(study),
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
        focus=focus,
        not_today=focus.is_past and present_of(study) is not None,
        cautions={mark: meaning for shown in risks for mark, meaning in shown.cautions.items()},
        risks=risks,
        risk=risk,
        curve=risk and curve_of(study, risk),
        drivers=risk and drivers_of(study, focus.task, risk.row, focus.stays),
        changes=changes,
        panel=panel,
    )


def list_html(worklist: Worklist, study: Study, task: str, meaning: str) -> str:
    """Return a page of every patient who passes, in the screen's order, with room to write."""
    table, query, band, clock = worklist.table, worklist.query, study.model(task).band, hospital_time(study)
    return _printout(
        "ward_list.html",
        study,
        task,
        worklist=worklist,
        present=present_of(study),
        meaning=meaning,
        notes=list_notes(worklist, study, task),
        scored=suits(study.task(task).task, query.where),
        calibrated=study.scores(task).calibrated,
        age=export_age(study, clock),
        clock=clock,
        band=band,
        names=name_column(table),
        columns=[*columns(study, task, table, query.where), ListColumn("Notes", [""] * len(table), look="notes")],
    )
