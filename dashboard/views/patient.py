"""One patient: the risks at a stay, their course over time, what changed, and the labs."""

import numpy as np
import streamlit as st

from dashboard import access, navigation
from dashboard.components.charts import show_chart
from dashboard.components.downloads import offer_file
from dashboard.components.focus import Focus, pick_focus
from dashboard.components.markup import show_piece
from dashboard.components.summary import summary_html
from dashboard.components.tasks import binary_tasks
from dashboard.components.text import plain
from engine.clinic.record import Record, changes, lab_names, lab_results
from engine.clinic.risks import risk_history, risk_of, typical_risk
from engine.figures.patient import Trend, lab_trends, timeline
from engine.study.reader import Study

FIRST_LABS, MOST_LABS = 3, 8


def show(study: Study) -> None:
    focus = pick_focus(study, "Patient", binary_tasks(study) or list(study.tasks), outcomes=True)
    if focus.chosen is None:
        st.info(plain(focus.absence))
    whole = Record.of(study, focus.stays)
    known = whole.known_at(focus.time)
    record = whole if focus.hindsight else known

    trends, risks, absent = [], [], []
    for task in binary_tasks(study):
        about, history = study.task(task).task, risk_history(study, task, focus.stays)
        if not focus.hindsight:
            history = history[history["prediction_time"] <= focus.time].assign(label=np.nan)
        if len(history):
            trends.append(Trend(about.title, history, typical_risk(study, task)))
        if len(rows := history.index[history["stay"] == focus.stay]):
            risks.append(risk_of(study, task, focus.row if task == focus.task else int(rows[-1])))
        elif focus.chosen is not None:
            absent.append(f"“{about.title}”, which is predicted at {about.predicted_at}")
    changed = changes(record if focus.chosen is None else known, focus.stay)

    show_piece("cards", risks, focus.hindsight, focus.task)
    if absent:
        st.caption(plain(f"No risk at this point for {'; '.join(absent)}."))
    with st.container(horizontal=True, vertical_alignment="center"):
        navigation.link("why", "Why this risk?")
        navigation.link("model_facts", "How far to trust it")
        offer_file(
            "Printable summary",
            "patient-summary.html",
            "text/html",
            lambda: summary_html(focus, risks, changed),
            ":material/print:",
            access.export_gate(study, focus.patient, "summary export"),
        )
    if found := {mark: meaning for risk in risks for mark, meaning in risk.cautions.items()}:
        show_piece("cautions", found)

    st.header("Over time")
    show_chart(timeline(record.stays, trends, focus.time), "The patient's stays and risks over time", "timeline")
    left, right = st.columns(2, gap="large")
    with left:
        st.header("Since the last stay")
        if changed:
            show_piece("changes", changed)
        else:
            st.caption("This is the patient's first recorded stay, so there is nothing to compare it with.")
    with right:
        st.header("Labs")
        _show_labs(focus, record)


def _show_labs(focus: Focus, record: Record) -> None:
    names = lab_names(record, focus.stay)
    if not names:
        st.caption("No numeric lab result is recorded.")
        return
    keys = st.multiselect(
        "Labs to draw",
        names,
        list(names)[:FIRST_LABS],
        format_func=names.__getitem__,
        max_selections=MOST_LABS,
        wrap=True,
        label_visibility="collapsed",
    )
    labs = {names[key]: lab_results(record, key) for key in keys}
    if len(record.stays) > 1 and not st.toggle("All stays", True, key="all labs", persist_state="session"):
        labs = {name: own for name, table in labs.items() if len(own := table[table["stay"] == focus.stay])}
    if labs:
        show_chart(lab_trends(labs), "Lab results over their reference ranges", "labs")
    else:
        st.caption("Choose a lab that has results here.")
