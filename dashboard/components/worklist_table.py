"""What Home, the Worklist and the printed list all draw: a list's meaning, its age, its columns and its patients."""

import pandas as pd
import streamlit as st

from dashboard.components.focus import open_patient
from dashboard.components.listing import ListColumn, pick_patient
from dashboard.components.text import piece, plain
from dashboard.components.worklist_controls import ACTIONS, Controls
from dashboard.place import place
from engine.analysis.reference_risks import typical_risk
from engine.clinic.calendar import has_dates
from engine.clinic.people import ward_and_bed
from engine.clinic.present import EVERYONE, HOME, IN_HOSPITAL, export_age, hospital_time, suits
from engine.clinic.worklist import Worklist
from engine.study.reader import Study
from engine.wording import day, moment, per_100, span, trend
from engine.wording.plain import person

_UNSUITED = {
    IN_HOSPITAL: "This study has no risks for patients in hospital. The task ward-round gives them one each morning.",
    HOME: "This study has no risks for patients at home. A task at discharge, such as readmission, gives them one.",
}


def meaning_of(study: Study, task: str, where: str) -> str:
    """Return a sentence or two on what a list's risks mean."""
    definition, typical = study.task(task).task, typical_risk(study, task)
    if not suits(definition, where):
        return _UNSUITED[where]
    when = "at each patient's latest prediction" if where == EVERYONE else f"as predicted at {definition.predicted_at}"
    if where == IN_HOSPITAL and definition.at == "daily" and study.manifest.as_of:
        when = f"as of {moment(pd.Timestamp(study.manifest.as_of.time))}"
    usual = "" if typical is None else f" Typical is {per_100(typical)}."
    return f"How many in 100 {definition.event}, {when}.{usual}"


@st.fragment(run_every=60)
def show_age(study: Study) -> None:
    sentence, stale = export_age(study, hospital_time(study))
    with st.container(key="stale" if stale else "fresh"):
        (st.markdown if stale else st.caption)(plain(sentence))


def name_column(table: pd.DataFrame) -> ListColumn:
    """Return the first column. A patient whom the roster does not name goes by their id."""
    named = table["name"] != ""
    names = table["name"].where(named, table["subject_id"])
    numbers = table["record_number"].mask(named & (table["record_number"] == ""), "Id " + table["subject_id"])
    cells = [piece("called", name, number) for name, number in zip(names, numbers, strict=True)]
    return ListColumn("Patient", cells, "name" if named.any() else "subject_id")


def columns(study: Study, task: str, table: pd.DataFrame, where: str) -> list[ListColumn]:
    """Return the other columns of a `Worklist.table`, less any that is empty."""
    band, times = study.model(task).band, table["prediction_time"]
    risks = list(zip(table["risk"].tolist(), table["low"].tolist(), table["high"].tolist(), strict=True))
    gauges = ["No risk yet" if pd.isna(risk) else piece("listed_risk", risk, low, high) for risk, low, high in risks]
    ranges = [span(low, high) if band.name and pd.notna(risk) else "" for risk, low, high in risks]
    trends = list(map(trend, table["previous"], table["risk"]))
    people = list(map(person, table["age"], table["sex"]))
    risk_columns = [
        ListColumn("Risk in 100", gauges, "risk", look="risk"),
        ListColumn(band.name, ranges, hint=band.meaning, look="named"),
        ListColumn("Threshold", [ACTIONS[action] for action in table["action"]], "action"),
    ]
    text_columns = [
        ListColumn("Main reason", table["reason"].tolist(), "reason", "The entry that raises this risk most.", "long"),
        ListColumn("Caution", table["cautions"].tolist(), "cautions", look="long caution"),
    ]
    if where == EVERYONE:
        hint = "The change, in 100, since the patient's previous prediction."
        as_of = ListColumn("As of", list(map(day, times)), "prediction_time")
        if not has_dates(study):
            as_of = ListColumn("As of", [f"Day {days // 1 + 1:.0f}" for days in table["days_in"]], "days_in")
        chosen = [
            *risk_columns,
            ListColumn("Trend", [change or "first" for change in trends], "change", hint, "named"),
            *text_columns,
            ListColumn("Who", people, "age"),
            as_of,
            ListColumn("Status", table["status"].tolist(), "status"),
        ]
    else:
        conditions = ["Heart failure" if known else "" for known in table["heart_failure"]]
        beds = [ward_and_bed("", bed) for bed in table["bed"]]
        times_differ = where == IN_HOSPITAL and times.nunique() > 1
        moments = [moment(time) if times_differ and pd.notna(time) else "" for time in times]
        ward_heading, day_heading = ("Last ward", "Days home") if where == HOME else ("Ward and bed", "Day of stay")
        chosen = [
            ListColumn("Who", [piece("stacked", *lines) for lines in zip(people, conditions, strict=True)], "age"),
            ListColumn(
                ward_heading,
                [piece("stacked", *lines) for lines in zip(table["ward"], beds, strict=True)],
                "bed",
                look="place",
            ),
            ListColumn(day_heading, list(map(str, table["day"])), "day", look="named"),
            *risk_columns,
            ListColumn("Since yesterday", trends, "change", "The change, in 100, since yesterday morning.", "named"),
            *text_columns,
            ListColumn("As of", moments, "prediction_time", look="named"),
        ]
    return [column for column in chosen if any(column.cells)]


def show_patients(controls: Controls, shown: Worklist, rows: int, sortable: bool) -> None:
    """Draw a list's first `rows`. A click on one opens the patient, and Previous and Next then follow this list."""
    table, sort = shown.table.head(rows), shown.query.sort if sortable else None
    patients, cells = table["subject_id"].tolist(), columns(controls.study, controls.task, table, controls.where)
    if (clicked := pick_patient("worklist", patients, cells, sort, controls.sort_by, name_column(table))) is not None:
        place().task = controls.task
        controls.follow(shown.query)
        open_patient(patients[clicked])
