"""The patient's knowledge graph, as one prediction saw it."""

import pandas as pd
import streamlit as st

from dashboard.components.focus import pick_focus
from dashboard.components.network import Key, show_network
from dashboard.components.tables import show_table
from engine.clinic.stay_graph import draw, seen_graph
from engine.study.reader import Study
from engine.wording.plain import KIND_NAMES

SCOPES = ["This stay", "All stays so far"]
COLUMNS = {"number": "Stay", "kind": "Kind", "name": "Concept", "result": "Result", "known_time": "Known from"}


def show(study: Study) -> None:
    focus = pick_focus(study, "Stay graph", outcomes=True)
    risk = focus.show_risk()
    with st.container(horizontal=True, vertical_alignment="center"):
        scope = st.segmented_control(
            "Stays",
            SCOPES,
            default=SCOPES[0],
            required=True,
            key="graph scope",
            persist_state="session",
            label_visibility="collapsed",
        )
        kinds = st.pills(
            "Only these kinds",
            list(KIND_NAMES),
            selection_mode="multi",
            format_func=KIND_NAMES.__getitem__,
            label_visibility="collapsed",
            wrap=True,
            key="graph kinds",
            persist_state="session",
        ) or list(KIND_NAMES)
        most = st.selectbox(
            "Concepts",
            [16, 30, 50, 80],
            1,
            "Up to {} concepts".format,
            key="graph size",
            persist_state="session",
            label_visibility="collapsed",
            width=190,
        )

    seen = seen_graph(study, focus.task, risk.row, focus.stays, whole=scope != SCOPES[0])
    drawing = draw(seen, kinds, most, focus.hindsight)
    drawn = {node.kind for node in drawing.nodes}
    legend: list[Key] = [(KIND_NAMES[kind], kind, False) for kind in KIND_NAMES if kind in drawn]
    show_network(drawing, legend, "Stays in time order, linked to their diagnoses, labs, drugs and procedures")
    sizes = (
        "Size and number show how far a concept moves this risk, in 100; only the strongest were measured. "
        if study.explained(focus.task)
        else "This model has no measured drivers, so all nodes are one size. "
    )
    shared = "×3 means recorded in three stays. " * (len(seen.stays) > 1)
    st.caption(f"{sizes}{shared}Point at a node for its results, times and links.")
    with st.expander("Every concept, as a table"):
        table = pd.concat([seen.links.assign(Seen=True), seen.late.assign(Seen=False)][: 1 + focus.hindsight])
        show_table(
            table[[*COLUMNS, "Seen"]].rename(columns=COLUMNS),
            column_config={"Seen": "Known in time", "Known from": st.column_config.DatetimeColumn(format="lll")},
        )
