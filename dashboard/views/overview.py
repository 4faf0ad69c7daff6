"""Home: what this study is, how well it predicts, and where to go next."""

import pandas as pd
import streamlit as st

from dashboard import navigation
from dashboard.components.text import plain
from engine.clinic.facts import PAIRS, verdict
from engine.study.manifest import TaskEntry
from engine.study.reader import Study
from engine.wording import counted, day
from engine.wording.plain import described

ACROSS = 3
OWN_DATA = """\
heartgraph inspect DATA                          # what is there, and what would be set aside
heartgraph train DATA --out artifacts/mine       # it then appears in the study picker
heartgraph predict artifacts/mine NEW_DATA --out risks.csv --browse artifacts/new"""


def show(study: Study) -> None:
    manifest, stays = study.manifest, study.stays
    st.title("Who needs attention, why, and how sure is it?")
    source = "simulated" if manifest.provenance.synthetic else manifest.provenance.source
    made = "Models trained on other records scored them" if manifest.scored else "Its models were trained"
    st.markdown(
        f"The study **{plain(study.name)}** holds **{counted(stays['subject_id'].nunique(), 'patient')}** with "
        f"**{counted(len(stays), 'hospital stay')}**, from {plain(source)} records. "
        f"{made} on {day(pd.Timestamp(manifest.created))}."
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Open the worklist", type="primary", icon=":material/arrow_forward:", icon_position="right"):
            navigation.go_to("worklist")
        navigation.link("model_facts", "Read the model facts")

    st.header("How well it predicts")
    where = "The trained study's test patients" if manifest.scored else "Test patients"
    st.caption(f"{where}, whom the models never saw. {PAIRS} Brackets hold 95% intervals.")
    entries = list(study.origin.tasks.values())
    for start in range(0, len(entries), ACROSS):
        for column, entry in zip(st.columns(ACROSS), entries[start : start + ACROSS], strict=False):
            with column.container(border=True, height="stretch", gap="xsmall"):
                _show_task(entry, study.tasks[entry.task.name] if manifest.scored else None)

    st.header("Bring your own data")
    st.markdown("`DATA` is a folder of MIMIC, MEDS, OMOP or plain CSV files. Nothing in it leaves this machine.")
    st.code(OWN_DATA, "bash")


def _show_task(entry: TaskEntry, new: TaskEntry | None) -> None:
    found, cohort = verdict(entry), entry.flow[-1]
    st.subheader(plain(entry.task.title))
    if found.headline:
        st.metric(found.ranking, f"{found.headline} :small[({found.interval})]")
    else:
        st.markdown(plain(found.ranking))
    if new and (local := verdict(new)).headline:
        st.markdown(f"On the patients scored here: **{plain(local.headline)}**. {plain(local.rival)}")
    if found.rival:
        st.markdown(f":small[:material/balance: {plain(found.rival)}]")
    st.caption(plain(f"{found.calibration} {found.caution}"))
    st.caption(
        f"Predicted at {entry.task.predicted_at} by {described(entry.lead)}. "
        f"Cohort: {counted(cohort.rows, 'prediction')} for {counted(cohort.patients, 'patient')}."
    )
