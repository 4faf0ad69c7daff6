"""What Home, the Worklist and the printed list all draw: a list's meaning, its age, its columns and its patients."""

from collections.abc import Iterable

import pandas as pd
import streamlit as st

from dashboard.components.focus import open_patient
from dashboard.components.listing import ListColumn, pick_patient
from dashboard.components.text import piece, plain
from dashboard.components.worklist_controls import Controls, action_mark
from dashboard.place import place
from engine.analysis.reference_risks import typical_risk
from engine.clinic.calendar import has_dates
from engine.clinic.contacts import records_clinic_visits
from engine.clinic.people import FURTHER, further_columns, ward_and_bed
from engine.clinic.present import EVERYONE, HOME, IN_HOSPITAL, export_age, hospital_time, place_away, suits
from engine.clinic.worklist import Worklist, top_yield
from engine.study.reader import Study
from engine.wording import capitalised, day, moment, per_100, span, trend
from engine.wording.plain import person

_REASON = "The entry that raises this risk most."
_UNSUITED = {
    IN_HOSPITAL: "This study has no risks for patients in hospital. The task ward-round gives them one each morning.",
    HOME: "This study has no risks for patients at home. The task home-round gives them one each morning.",
}


def meaning_of(study: Study, task: str, where: str) -> str:
    """Return a sentence or two on what a list's risks mean."""
    definition, typical = study.task(task).task, typical_risk(study, task)
    if not suits(definition, where):
        return _UNSUITED[where]
    when = "at each patient's latest prediction" if where == EVERYONE else f"as predicted at {definition.predicted_at}"
    if where != EVERYONE and definition.daily and study.manifest.as_of:
        when = f"as of {moment(pd.Timestamp(study.manifest.as_of.time))}"
    usual = "" if typical is None else f" Typical is {per_100(typical)}."
    is_fixed = where == HOME and not definition.at_home
    fixed = " This is the risk at discharge: it does not change at home." if is_fixed else ""
    return f"How many in 100 {definition.event}, {when}.{usual}{fixed}"


def list_notes(shown: Worklist, study: Study, task: str) -> list[str]:
    """Return the sentences that go with a list, on the screen and on paper."""
    notes = [top_yield(shown, study, task)] if shown.query.top and len(shown.ranked) else []
    if shown.query.where == HOME and not records_clinic_visits(study):
        notes.append("These records hold no clinic visits, so who has been seen since discharge is not known.")
    return notes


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


def _stacked(first: Iterable[str], second: Iterable[str]) -> list[str]:
    return [piece("stacked", *lines) for lines in zip(first, second, strict=True)]


def _risk_columns(study: Study, task: str, table: pd.DataFrame, where: str) -> list[ListColumn]:
    band, at_discharge = study.model(task).band, where == HOME and study.task(task).task.at == "discharge"
    risks = list(zip(table["risk"].tolist(), table["low"].tolist(), table["high"].tolist(), strict=True))
    absent = ["No risk here" if away else "No risk yet" for away in table.get("away", [""] * len(table))]
    gauges = [why if pd.isna(risk[0]) else piece("listed_risk", *risk) for risk, why in zip(risks, absent, strict=True)]
    ranges = [span(low, high) if band.name and pd.notna(risk) else "" for risk, low, high in risks]
    heading, look = ("Risk at discharge, in 100", "risk then") if at_discharge else ("Risk in 100", "risk")
    return [
        ListColumn(heading, gauges, "risk", look=look),
        ListColumn(band.name, ranges, hint=band.meaning, look="named"),
        ListColumn("Threshold", list(map(action_mark, table["action"])), "action"),
    ]


def _home_columns(table: pd.DataFrame) -> list[ListColumn]:
    """Return the columns on the discharge and on the contacts since."""
    contact_days = [day(time) if pd.notna(time) else "" for time in table["last_contact"]]
    since = table["not_seen_within"], table["seen_since"], map(place_away, table["away"])
    contacts = zip(table["contact_kind"], contact_days, *since, strict=True)
    discharges = _stacked(map(day, table["discharged"]), map(capitalised, table["destination"]))
    return [
        ListColumn("Last ward", table["ward"].tolist(), "bed", look="place"),
        ListColumn("Discharged", discharges, "destination", "When, and where to. It sorts by where.", "named wraps"),
        ListColumn("Days home", list(map(str, table["day"])), "day", look="named"),
        ListColumn("Last contact", [piece("contact", *of) for of in contacts], "last_contact", look="named wraps"),
    ]


def columns(study: Study, task: str, table: pd.DataFrame, where: str) -> list[ListColumn]:
    """Return the other columns of a `Worklist.table`, less any that is empty."""
    times, risk_columns = table["prediction_time"], _risk_columns(study, task, table, where)
    trends = list(map(trend, table["previous"], table["risk"]))
    people = list(map(person, table["age"], table["sex"]))
    further = [
        ListColumn(capitalised(header), cells.tolist(), FURTHER + header, look="named further")
        for header, cells in further_columns(table).items()
    ]
    reason = ListColumn("Main reason", table["reason"].tolist(), "reason", _REASON, "long")
    caution = ListColumn("Caution", table["cautions"].tolist(), "cautions", look="long caution")
    if where == EVERYONE:
        hint = "The change, in 100, since the patient's previous prediction."
        as_of = ListColumn("As of", list(map(day, times)), "prediction_time")
        if not has_dates(study):
            days = [f"Day {days // 1 + 1:.0f}" for days in table["days_in"]]
            as_of = ListColumn("As of", [] if study.is_registry else days, "days_in")
        change = ListColumn("Trend", [change or "first" for change in trends], "change", hint, "named")
        status = ListColumn("Status", table["status"].tolist(), "status")
        chosen = [*risk_columns, change, reason, caution, ListColumn("Who", people, "age"), as_of, status, *further]
    else:
        conditions = ["Heart failure" if known else "" for known in table["heart_failure"]]
        who = ListColumn("Who", _stacked(people, conditions), "age")
        change = ListColumn(
            "Since yesterday", trends, "change", "The change, in 100, since yesterday morning.", "named"
        )
        times_differ = times.nunique() > 1 and (where == IN_HOSPITAL or study.task(task).task.at_home)
        moments = [moment(time) if times_differ and pd.notna(time) else "" for time in times]
        as_of = ListColumn("As of", moments, "prediction_time", look="named")
        if where == HOME:
            chosen = [who, *risk_columns, change, reason, caution, *_home_columns(table), *further, as_of]
        else:
            beds = _stacked(table["ward"], (ward_and_bed("", bed) for bed in table["bed"]))
            chosen = [
                who,
                ListColumn("Ward and bed", beds, "bed", look="place"),
                ListColumn("Day of stay", list(map(str, table["day"])), "day", look="named"),
                *(*risk_columns, change, reason, caution, as_of, *further),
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
