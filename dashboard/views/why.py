"""What raises and lowers one risk."""

import streamlit as st

from dashboard import navigation
from dashboard.components.focus import pick_focus, show_risk
from dashboard.components.text import plain, show_piece
from dashboard.place import kept, place
from engine.clinic.drivers import drivers_of
from engine.study.reader import Study

FIRST = 5
"""How many of each kind are listed until the reader asks for all."""


def show(study: Study) -> None:
    focus = pick_focus(study, "Why")
    risk = show_risk(focus)
    with st.spinner("Measuring what moves this risk…"):
        drivers = drivers_of(study, focus.task, risk.row, focus.stays)
    if drivers.caveat:
        st.info(plain(drivers.caveat))
    if not drivers.available:
        return
    everything = place().choices.get("all drivers")
    most = len(drivers.concepts) + len(drivers.stays) if everything else FIRST
    left, right = st.columns(2, gap="large")
    with left:
        st.header("Raises the risk")
        show_piece("drivers", drivers.raising(most), risk.members, drivers.largest)
    with right:
        st.header("Lowers the risk")
        show_piece("drivers", drivers.lowering(most), risk.members, drivers.largest)

    left, right = st.columns(2, gap="large")
    if not study.is_registry:
        with left:
            st.header("Earlier stays, each as a whole")
            if drivers.stays.empty:
                st.caption("This risk rests on the present stay alone: no earlier stay moves it.")
            else:
                show_piece("drivers", drivers.stays.head(most), risk.members, drivers.largest)
    with left if study.is_registry else right:
        st.header("How to read this")
        st.caption(
            "Each number is how far the risk, in 100, is from what the models give without that one entry. "
            "The numbers do not add up to the risk. They describe the model, not what caused anything: "
            "a drug can raise a risk because sicker patients get it."
        )
        st.toggle(f"List all that move the risk, not just {FIRST} of each", **kept("all drivers", False))
        navigation.link("what_if", "Try the record without one")
