"""Patients ranked by risk. A click opens one."""

import pandas as pd
import streamlit as st

from dashboard import access, navigation
from dashboard.components.downloads import DETAILS
from dashboard.components.focus import hindsight_toggle, open_patient
from dashboard.components.listing import Column, pick_patient
from dashboard.components.markup import piece
from dashboard.components.tables import offer_csv
from dashboard.components.tasks import pick_task
from dashboard.components.text import plain
from dashboard.components.worklist import ACTIONS, Controls
from dashboard.place import place
from engine.clinic.reference import typical_risk
from engine.clinic.risks import workload_at
from engine.clinic.worklist import ABOVE, REVIEW, Query, exported, worklist
from engine.evaluation.band import Band
from engine.study.reader import Study
from engine.wording import count, counted, day, per_100, span, trend
from engine.wording.plain import person

FIRST_ROWS, MORE_ROWS = 20, 100


def show(study: Study) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title("Worklist")
        hindsight_toggle()
    task = place().choices["worklist task"] = pick_task(study)
    access.record(study, None, "worklist")
    about, typical = study.task(task).task, typical_risk(study, task)
    usual = "" if typical is None else f" Typical is {per_100(typical)}."
    st.markdown(plain(f"How many in 100 {about.event}, at each patient's latest prediction.{usual}"))
    controls = Controls(study, task)
    query = controls.query
    table = worklist(study, task, query)
    with st.container(horizontal=True, vertical_alignment="bottom", key="controls"):
        controls.show()
        if len(table):  # above the table, where a search that shortens it cannot move the button from under a click
            name = f"worklist{DETAILS}{study.name} {task} {study.task(task).lead} {query.name}"
            gate = access.export_gate(study, None, "worklist export")
            offer_csv(lambda: exported(table, study, task, query), name, gate)
    if table.empty:
        st.info("No patient matches. Clear the search, or let more patients in under Filters.")
        return

    st.caption(plain(_contents(table, query)))
    _show_table(table, controls)
    st.markdown(_workload(study, task, query))
    if about.counts_death and query.hindsight and query.closed and not query.died:
        st.caption("Patients who died are left out, so these past predictions are the survivors' alone.")
    if not study.scores(task).calibrated:
        st.caption("These risks are uncalibrated: their order means more than their size.")
    navigation.link("model_facts", "How far to trust these risks")


def _show_table(table: pd.DataFrame, controls: Controls) -> None:
    choices, band = place().choices, controls.study.model(controls.task).band
    shown = table.head(choices.get("worklist rows", FIRST_ROWS))
    patients = shown["subject_id"].tolist()
    clicked = pick_patient("worklist", patients, _columns(shown, band), controls.query.sort, controls.sort_by)
    if clicked is not None:
        open_patient(patients[clicked])
    if left := len(table) - len(shown):
        label = f"Show {count(min(left, MORE_ROWS))} more" + f" of {count(left)}" * (left > MORE_ROWS)
        st.button(label, key="more rows", on_click=choices.update, args=[{"worklist rows": len(shown) + MORE_ROWS}])


def _columns(table: pd.DataFrame, band: Band) -> list[Column]:
    risk, low, high = (table[name].tolist() for name in ("risk", "low", "high"))
    trends = [change or "first" for change in map(trend, table["previous"], risk)]
    return [
        Column("Risk in 100", [piece("listed_risk", *each) for each in zip(risk, low, high, strict=True)], "risk"),
        Column(band.name, list(map(span, low, high)) if band.name else [], hint=band.meaning, look="named"),
        Column("Threshold", [ACTIONS[action] for action in table["action"]], "action"),
        Column("Trend", trends, "change", "The change, in 100, since the patient's previous prediction.", "named"),
        Column("Main reason", table["reason"].tolist(), "reason", "The entry that raises this risk most.", "long"),
        Column("Caution", table["cautions"].tolist(), "cautions", look="long"),
        Column("Who", list(map(person, table["age"], table["sex"])), "age"),
        Column("As of", list(map(day, table["prediction_time"])), "prediction_time"),
        Column("Status", table["status"].tolist(), "status"),
    ]


def _contents(table: pd.DataFrame, query: Query) -> str:
    actions = table["action"].value_counts()
    sentences = [
        f"{counted(len(table), 'patient')}: {count(actions.get(ABOVE, 0))} above the threshold,",
        f"{count(actions.get(REVIEW, 0))} to review. Click one to open it.",
        "All these predictions are in the past." * bool(table["closed"].all()),
        query.left_out,
    ]
    return " ".join(filter(None, sentences))


def _workload(study: Study, task: str, query: Query) -> str:
    work = workload_at(study, task, query.cut)
    whom = "the new patients whose outcome is known" if study.external else "held-out patients"
    if work.flagged.reason:
        return f"What this threshold would catch and miss is unknown. {work.flagged.reason}"
    caught, alarms, missed = (round(part.value or 0) for part in (work.caught, work.false_alarms, work.missed))
    return (
        f"Among {whom}, acting from {query.threshold} flags **{caught + alarms} of every 100** predictions: "
        f"{caught} rightly and {alarms} as false alarms. It misses another {missed} with the outcome."
    )
