"""Home: what this study is, how well it predicts, and where to go next."""

import pandas as pd
import streamlit as st

from dashboard import navigation
from dashboard.components.text import plain
from engine.research.verdict import PAIRS, as_tested, told
from engine.study.reader import Study
from engine.wording import counted, day

ACROSS = 3
OWN_DATA = """\
heartgraph inspect DATA
heartgraph train DATA --out artifacts/mine
heartgraph predict artifacts/mine NEW_DATA --out risks.csv --browse artifacts/new"""


def show(study: Study) -> None:
    manifest, stays = study.manifest, study.stays
    st.title("Who needs attention, why, and how sure is it?")
    source = "simulated" if manifest.provenance.synthetic else manifest.provenance.source
    made = "Models trained on other records scored them" if study.external else "Its models were trained"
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
    tasks = list(study.tasks)
    for start in range(0, len(tasks), ACROSS):
        for column, task in zip(st.columns(ACROSS), tasks[start : start + ACROSS], strict=False):
            with column.container(border=True, height="stretch", gap="xsmall"):
                _show_task(study, task)
    st.caption(f"On patients whom the models never saw. {PAIRS} Brackets hold 95% intervals.")

    with st.expander("Bring your own data"):
        st.markdown("`DATA` is a folder of MIMIC, MEDS, OMOP or plain CSV files. Nothing in it leaves this machine.")
        st.code(OWN_DATA, "bash", wrap_lines=True)


def _show_task(study: Study, task: str) -> None:
    found, where = told(study, task), "On the patients scored here." * study.external
    if study.external and not found.headline:
        found, where = as_tested(study, task), "In the study that trained it. Too few outcomes are known here."
    st.markdown(f"**{plain(found.entry.task.title)}**")
    if found.headline:
        figure, _, interval = found.headline.partition(" ")
        st.metric(found.ranking, f"{figure} :small[{interval}]")
        st.markdown(f":small[{plain(found.rival)}]")
    else:
        st.markdown(f":small[{plain(found.sentence)}]")
    st.caption(plain(f"By {study.model(task).about.phrase}. {where}"))
