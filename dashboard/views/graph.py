"""The patient's knowledge graph, as one prediction saw it."""

import pandas as pd
import streamlit as st

from dashboard.components.focus import pick_focus, show_risk
from dashboard.components.models import redraw_when_loaded
from dashboard.components.network import LegendKey, show_network
from dashboard.components.text import plain
from dashboard.place import kept
from engine.clinic.stay_graph import draw, seen_graph
from engine.inference.explain import awaits_models, drivers_caveat
from engine.study.reader import Study
from engine.wording.plain import KIND_NAMES

SCOPES = ["This stay", "All stays so far"]
COLUMNS = {
    "number": "Stay",
    "kind": "Kind",
    "name": "Concept",
    "drug_class": "Drug class",
    "result": "Result",
    "known_time": "Known from",
}
_ABOUT_TIME = ("number", "known_time", "Seen")


def show(study: Study) -> None:
    focus = pick_focus(study, "Stay graph")
    show_risk(focus)
    with st.container(horizontal=True, vertical_alignment="center"):
        scope = SCOPES[0]
        if focus.calendar.dated:
            keeping = kept("graph scope", scope)
            scope = st.segmented_control("Stays", SCOPES, required=True, label_visibility="collapsed", **keeping)
        kinds = st.pills(
            "Only these kinds",
            [kind for kind in KIND_NAMES if kind != "outside" or not study.is_registry],
            selection_mode="multi",
            format_func=KIND_NAMES.__getitem__,
            label_visibility="collapsed",
            wrap=True,
            **kept("graph kinds", []),
        ) or list(KIND_NAMES)
        most = st.selectbox(
            "Concepts",
            [16, 30, 50, 80],
            format_func="Up to {} concepts".format,
            label_visibility="collapsed",
            width=190,
            **kept("graph size", 30),
        )

    provisional, caveat = awaits_models(study, focus.task, focus.row), drivers_caveat(study, focus.task, focus.row)
    seen = seen_graph(focus, all_stays=scope != SCOPES[0])
    layout = draw(seen, kinds, most)
    drawn = {node.kind for node in layout.nodes}
    legend: list[LegendKey] = [(KIND_NAMES[kind], kind, False) for kind in KIND_NAMES if kind in drawn]
    show_network(layout, legend, "The record in time order, linked to its diagnoses, labs, drugs and procedures")
    sizes = "Size and number show how far a concept moves this risk, in 100. "
    if seen.links["effect"].isna().all():
        sizes = "No effects on this risk are at hand, so all nodes are one size. "
    if caveat:
        sizes += f"{plain(caveat)} "
    shared = "×3 means recorded in three stays. " if len(seen.stays) > 1 else ""
    st.caption(f"{sizes}{shared}Point at or tap a node for its results, times and links.")
    with st.expander("Every concept, as a table", **kept("graph table", False)):
        table = pd.concat([seen.links.assign(Seen=True), seen.late.assign(Seen=False)])
        if not focus.calendar.dated:
            table["known_time"] = table["known_time"].map(focus.calendar.position).astype(float)
        time_column = (
            st.column_config.DatetimeColumn(format="lll")
            if focus.calendar.dated
            else st.column_config.NumberColumn("Known from, in days from admission", format="%.2f")
        )
        shown = [name for name in (*COLUMNS, "Seen") if not (study.is_registry and name in _ABOUT_TIME)]
        st.dataframe(
            table[shown].rename(columns=COLUMNS),
            column_config=None if study.is_registry else {"Seen": "Known in time", "Known from": time_column},
            hide_index=True,
            placeholder="",
        )
    if provisional and not caveat:
        redraw_when_loaded(focus)
