"""A patient on one printed page."""

from pathlib import Path

from dashboard.components.markup import templates
from engine.clinic.drivers import drivers_of
from engine.clinic.facts import standing
from engine.clinic.focus import Focus
from engine.clinic.record import Changes
from engine.clinic.risks import Risk


def summary_html(focus: Focus, risks: list[Risk], changes: Changes | None) -> str:
    study, risk = focus.study, next((risk for risk in risks if risk.task.name == focus.task), None)
    return (
        templates()
        .get_template("summary.html")
        .render(
            style=(Path(__file__).parents[1] / "style.css").read_text(encoding="utf-8"),
            study=study.name,
            standing=standing(study),
            patient=focus.patient,
            title=study.task(focus.task).task.title,
            model=study.model(focus.task).about.phrase,
            time=focus.time,
            introduction=focus.introduction,
            hindsight=focus.hindsight,
            cautions={mark: meaning for each in risks for mark, meaning in each.cautions.items()},
            risks=risks,
            risk=risk,
            drivers=risk and study.explained(focus.task) and drivers_of(study, focus.task, risk.row, focus.stays),
            changes=changes,
        )
    )
