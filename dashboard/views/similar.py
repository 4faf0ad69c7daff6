"""The held-out patients whom the model finds most like this one, and what happened to them."""

import streamlit as st

from dashboard import access
from dashboard.components.focus import open_patient, pick_focus, show_risk
from dashboard.components.listing import ListColumn, pick_patient
from dashboard.components.text import piece
from engine.clinic.similar import similar_patients
from engine.study.reader import Study
from engine.wording import count, counted, in_100, rounded
from engine.wording.plain import person

MOST = 10


def show(study: Study) -> None:
    focus = pick_focus(study, "Similar patients")
    table = similar_patients(study, focus.task, show_risk(focus).row, MOST)
    if table.empty:
        st.info("This study has no other patient, unseen by the model and with a known outcome, to compare with.")
        return
    access.record(study, None, "similar patients")
    alike = counted(len(table), "patient")
    likeness = [rounded(value, ".2f") for value in table["similarity"]]
    columns = [
        ListColumn("Risk", list(map(in_100, table["risk"]))),
        ListColumn("Likeness", likeness, hint="From −1 (opposite) to 1 (alike, to the model).", look="named"),
        ListColumn("Who", list(map(person, table["age"], table["sex"]))),
        ListColumn("Diagnoses in common", table["shared"].tolist(), look="long"),
    ]
    if focus.hindsight:
        st.markdown(f"It happened to **{count(table['label'].sum())} of the {alike}** most alike.")
        columns.insert(0, ListColumn("Outcome", [piece("outcome", bool(label)) for label in table["label"]]))
    else:
        st.markdown(f"These are the **{alike}** most alike. What happened to them is hidden.")
    columns = [column for column in columns if any(column.cells)]
    if (clicked := pick_patient("similar", table["subject_id"].tolist(), columns)) is not None:
        open_patient(table["subject_id"].iloc[clicked], table["prediction_time"].iloc[clicked], offer_way_back=True)
    trained = "The model never trained on these patients."
    if study.cross_validated:
        trained = "The model learnt from these patients' outcomes, which may make them look more alike than they are."
    st.caption(
        "Likeness is how close two records are inside the network, so it reflects what matters to this prediction. "
        f"{trained} So few outcomes illustrate a risk; they do not estimate it. "
        "Click a patient to open them."
    )
