"""The top of a page about one patient, which shows and changes the reader's place."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from dashboard import access, navigation
from dashboard.components.markup import show_piece
from dashboard.components.tasks import binary_tasks, current_task, pick_task
from dashboard.components.text import plain
from dashboard.components.worklist_controls import current_order
from dashboard.place import HINDSIGHT, Place, kept, place
from engine.clinic.focus import Focus
from engine.clinic.patient import Landmark, rows_of, stays_of
from engine.clinic.people import patients_called, person_of
from engine.clinic.risks import Risk
from engine.clinic.worklist import first_with_risk
from engine.errors import StudyError
from engine.study.reader import Study
from engine.wording import counted, moment

MOVE_ON = "Next prediction, if any"


def open_patient(patient: str, time: pd.Timestamp | None = None, aside: bool = False) -> None:
    place().move_to(patient, time, aside)
    navigation.go_to("patient")


def hindsight_toggle() -> None:
    st.toggle("Show what happened", **kept(HINDSIGHT, True))


def show_risk(focus: Focus) -> Risk:
    show_piece("strip", risk := focus.risk)
    return risk


def _look_up(study: Study, here: Place) -> None:
    """Text that fits several patients opens none of them. Text that fits nobody may be a name, and is not kept."""
    found = patients_called(study, text := st.session_state["patient id"])
    here.move_to(found[0] if len(found) == 1 else "" if len(study.roster) else text)
    if len(study.roster) and len(found) != 1 and text.strip():
        several = f"That fits {counted(len(found), 'patient')}. Search the worklist for the one you mean."
        here.notice = several if found else "No patient in this study has that id, record number or name."


def _switcher(study: Study, here: Place, order: pd.Index) -> None:
    at = order.get_indexer(pd.Index([here.patient]))[0]
    st.session_state["patient id"] = here.patient
    st.text_input(
        "Patient id",
        key="patient id",
        on_change=lambda: _look_up(study, here),
        icon=":material/person_search:",
        placeholder="Name or number" if len(study.roster) else "Patient id",
        label_visibility="collapsed",
        autocomplete="off",
        width=170,
    )
    for label, to in ("Previous", at - 1), ("Next", at + 1):
        listed = 0 <= to < len(order)
        whom = (order[to],) if listed else ()
        st.button(label, on_click=here.move_to, args=whom, disabled=not listed, key=f"{label} patient")


def _pick_time(focus: Focus, here: Place) -> None:
    """With outcomes hidden, the list cannot tell whether or when there is a later prediction."""
    moments, daily = focus.moments, focus.study.task(focus.task).task.at == "daily"
    times = {
        f"Stay {stay - focus.stays.start + 1}{f', day {day}' * daily} · {moment(time)}": time
        for (stay, time), day in zip(moments.itertuples(index=False), focus.days(moments), strict=True)
    }
    key, patient = here.scoped("as of", focus.patient), focus.patient
    st.session_state[key] = next((name for name in times if times[name] == focus.time), None)
    if not focus.hindsight:
        times[MOVE_ON] = focus.following

    def remember() -> None:
        if here.patient == patient and st.session_state[key]:
            here.time, here.pinned = times[st.session_state[key]], True

    if times:
        st.selectbox(
            "As of",
            list(times)[::-1],
            key=key,
            on_change=remember,
            placeholder=moment(focus.time),
            label_visibility="collapsed",
            icon=":material/schedule:",
            width=320 if daily else 270,
        )


def _way_back(here: Place, earlier: Place) -> None:
    label = plain(f"Back to the patients similar to {earlier.patient}")
    if st.button(label, key="way back", type="tertiary", icon=":material/arrow_back:"):
        here.return_to(earlier)
        navigation.go_to("similar")


def pick_focus(study: Study, title: str, among: Sequence[str] | None = None) -> Focus:
    """Draw the patient's heading and the bar that changes them, and log that they were opened."""
    among, here = binary_tasks(study) if among is None else among, place()
    top = st.container(horizontal=True, vertical_alignment="center")
    heading = top.empty()
    heading.title(title)
    order = current_order(study, current_task(study, among))
    if here.patient is None:
        here.patient = first_with_risk(study, current_task(study, among), order)
    with top.container(horizontal=True, width="content", gap="xsmall"):
        _switcher(study, here, order)
    if not here.patient:
        raise StudyError("No patient is open. Type an id, or choose one from the worklist.")
    here.landmark = Landmark.at(study, (stays := stays_of(study, here.patient))[-1])
    access.record(study, here.patient)
    heading.title(plain(f"{title} · {person_of(study, here.patient).called}"), anchor="patient")  # no name in a link
    if study.manifest.as_of:  # it holds ward risks for those in hospital, and others for those at home
        among = [task for task in among if rows_of(study, task, stays)] or among

    about, bar = (st.container(horizontal=True, vertical_alignment="center", key=key) for key in ("about", "bar"))
    with bar:
        focus = Focus.on(study, here.patient, pick_task(study, among), here.time, here.hindsight)
        here.time = max(here.time or focus.time, focus.time)
        _pick_time(focus, here)
        if here.came_from:
            _way_back(here, here.came_from)
    with about:
        st.markdown(plain(focus.introduction), width="stretch")
        hindsight_toggle()
    return focus
