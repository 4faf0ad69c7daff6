"""What Home and the Worklist both draw: a list's meaning, its age, and its patients."""

import pandas as pd
import streamlit as st

from dashboard.components.columns import columns, name_column
from dashboard.components.listing import pick_patient
from dashboard.components.patient_header import open_patient
from dashboard.components.text import plain
from dashboard.components.worklist_controls import Controls
from engine.analysis.reference_risks import typical_risk
from engine.clinic.present import EVERYONE, HOME, IN_HOSPITAL, export_age, suits
from engine.clinic.query import Sort
from engine.study.reader import Study
from engine.wording import moment, per_100

_UNSUITED = {
    IN_HOSPITAL: "This study has no risks for patients in hospital. The task ward-round gives them one each morning.",
    HOME: "This study has no risks for patients at home. A task at discharge, such as readmission, gives them one.",
}


def meaning_of(study: Study, task: str, where: str) -> str:
    about, typical = study.task(task).task, typical_risk(study, task)
    if not suits(about, where):
        return _UNSUITED[where]
    when = "at each patient's latest prediction" if where == EVERYONE else f"as predicted at {about.predicted_at}"
    if where == IN_HOSPITAL and about.at == "daily" and study.manifest.as_of:
        when = f"as of {moment(pd.Timestamp(study.manifest.as_of.time))}"
    usual = "" if typical is None else f" Typical is {per_100(typical)}."
    return f"How many in 100 {about.event}, {when}.{usual}"


@st.fragment(run_every=60)
def show_age(study: Study) -> None:
    sentence, stale = export_age(study, pd.Timestamp.now())
    with st.container(key="stale" if stale else "fresh"):
        (st.markdown if stale else st.caption)(plain(sentence))


def show_patients(controls: Controls, shown: pd.DataFrame, sort: Sort | None = None) -> None:
    """Rows of a `Worklist.table`. A click opens the patient, or with a `sort`, on a heading, changes that."""
    band = controls.study.model(controls.task).band
    patients, cells = shown["subject_id"].tolist(), columns(shown, controls.where, band)
    if (clicked := pick_patient("worklist", patients, cells, sort, controls.sort_by, name_column(shown))) is not None:
        controls.enter()
        open_patient(patients[clicked])
