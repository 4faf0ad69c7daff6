"""The top of a page about one patient, which shows and changes the reader's place."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from dashboard import access, navigation
from dashboard.components.tasks import current_task, pick_task
from dashboard.components.text import plain, show_piece
from dashboard.components.worklist_controls import FollowedList, followed_list
from dashboard.place import HINDSIGHT, Place, kept, place
from engine.clinic.calendar import calendar_of
from engine.clinic.focus import Focus
from engine.clinic.patient import IdentifyingStay, rows_of, stays_of
from engine.clinic.people import patients_called, person_of
from engine.clinic.present import binary_tasks, present_of, standing_tasks
from engine.clinic.risks import Risk
from engine.clinic.worklist import first_with_risk
from engine.errors import StudyError
from engine.study.reader import Study
from engine.wording import count, counted

MOVE_ON = "Next prediction, if any"


def open_patient(patient: str, time: pd.Timestamp | None = None, offer_way_back: bool = False) -> None:
    """Turn to a patient's page, at their latest prediction unless a `time` is given."""
    place().open(patient, "patient", offer_way_back)
    place().set_time(time)
    navigation.go_to("patient")


def hindsight_toggle() -> None:
    st.toggle("Show what happened", **kept(HINDSIGHT, True))


def show_risk(focus: Focus) -> Risk:
    show_piece("strip", risk := focus.risk)
    return risk


def _look_up(study: Study, here: Place) -> None:
    """Open the patient whom the typed text names. Text that fits several opens none, and a name is never kept."""
    matches = patients_called(study, text := st.session_state["patient id"].strip())
    if len(matches) == 1 or not len(study.roster):
        here.open(matches[0] if matches else text)
        return
    here.open("")
    if matches:
        here.notice = f"That fits {counted(len(matches), 'patient')}. Search the worklist for the one you mean."
    elif text:
        here.notice = "No patient in this study has that id, record number or name."


def _show_switcher(study: Study, here: Place, followed: FollowedList) -> None:
    """Draw the box that opens a patient, Previous and Next, and a line on the list that those follow."""
    patients = followed.patients
    position = int(patients.get_indexer(pd.Index([here.patient]))[0])  # −1 if they are not on it
    if followed.is_todays and here.time and not here.hindsight:  # who is on it now is an outcome
        position, note = -1, "Previous and Next follow today's list, so they wait until you go back to today."
    elif position < 0:
        note = f"Not on the list that Previous and Next follow: {followed.description}"
    else:
        note = f"{count(position + 1)} of {count(len(patients))} on the list: {followed.description}"
    with st.container(horizontal=True, gap="xsmall"):
        st.session_state["patient id"] = here.patient
        st.text_input(
            "Patient id",
            key="patient id",
            on_change=lambda: _look_up(study, here),
            icon=":material/person_search:",
            placeholder="Name or number" if len(study.roster) else "Patient id",
            label_visibility="collapsed",
            autocomplete="off",
        )
        for label, step in ("Previous", -1), ("Next", 1):
            listed = position >= 0 and 0 <= position + step < len(patients)
            neighbour = patients[position + step] if listed else None
            st.button(label, on_click=here.open, args=[neighbour], disabled=not listed, key=f"{label} patient")
    show_piece("note", note)


def _pick_time(focus: Focus, here: Place) -> None:
    """Draw the list of the task's predictions. With outcomes hidden, it cannot tell whether there is a later one."""
    study, moments = focus.study, focus.moments
    task = study.task(focus.task).task
    by_day, day_name = task.daily and focus.calendar.dated, "home day" if task.at_home else "day"
    times = {}
    for (stay, time), day in zip(moments.itertuples(index=False), focus.days(moments), strict=True):
        number = stay - focus.stays.start + 1
        stay_name = f"Stay {number}, {day_name} {day}" if by_day else f"Stay {number}"
        times[f"{stay_name} · {calendar_of(study, stay).moment(time)}"] = time
    key = here.scoped("as of", focus.patient)
    st.session_state[key] = next((name for name in times if times[name] == focus.time), None)
    if not focus.hindsight:
        times[MOVE_ON] = focus.next_time

    def remember() -> None:
        if here.patient == focus.patient and st.session_state[key]:
            chosen = Focus.on(study, focus.patient, focus.task, times[st.session_state[key]], focus.hindsight)
            means_latest = chosen.is_latest and (chosen.hindsight or chosen.is_today)
            here.set_time(None if means_latest else chosen.time)

    if times:
        st.selectbox(
            "As of",
            list(times)[::-1],
            key=key,
            on_change=remember,
            placeholder=focus.as_of,
            label_visibility="collapsed",
            icon=":material/schedule:",
            width=370 if task.at_home else 330 if by_day or not focus.calendar.dated else 270,
        )


def _show_earlier_time(focus: Focus, here: Place, tasks: Sequence[str]) -> None:
    """Say that the page is not about now, and offer the way there, which may be another task's prediction."""
    has_today, todays_task = present_of(focus.study) is not None, focus.todays_task()
    with st.container(horizontal=True, vertical_alignment="center", key="earlier"):
        st.markdown(f"**An earlier time.** This page is as of {focus.as_of}{', not today' if has_today else ''}.")
        if focus.hindsight and focus.is_latest and not todays_task:
            return
        to_today = has_today and (todays_task or not focus.hindsight)
        if st.button("Back to today" if to_today else "Back to the latest", key="to latest", icon=":material/update:"):
            here.set_time(None)
            if todays_task and todays_task != focus.task:
                here.task = todays_task
                if focus.study.task(todays_task).task.stem not in tasks:
                    navigation.go_to("patient")
            st.rerun()


def pick_focus(study: Study, title: str, tasks: Sequence[str] | None = None) -> Focus:
    """Draw the patient's heading and the controls that change the patient, the task and the time. Log that the patient
    was opened, and return what the page may show. `tasks` are the study's binary ones unless given."""
    tasks, here = binary_tasks(study) if tasks is None else tasks, place()
    top = st.container(horizontal=True, key="top")
    heading = top.empty()
    heading.title(title)
    followed = followed_list(study, current_task(study, tasks))
    if here.patient is None:
        here.patient = first_with_risk(study, current_task(study, tasks), followed.patients)
    with top.container(width=360, gap=None):
        _show_switcher(study, here, followed)
    if not here.patient:
        raise StudyError("No patient is open. Type an id, or choose one from the worklist.")
    here.identifying_stay = IdentifyingStay.at(study, (stays := stays_of(study, here.patient))[-1])
    access.record(study, here.patient)
    name = person_of(study, here.patient).display_name
    heading.title(plain(f"{title} · {name}"), anchor="patient")  # an anchor of its own would put the name in a link
    if study.manifest.as_of:  # it holds ward risks for those in hospital, and others for those at home
        tasks = [task for task in tasks if rows_of(study, task, stays)] or tasks
        tasks = standing_tasks(study, stays[-1], tasks) or tasks

    introduction, bar = (
        st.container(horizontal=True, vertical_alignment="center", key=key) for key in ("introduction", "bar")
    )
    with bar:
        if here.hindsight:
            here.reached = None
        focus = Focus.on(study, here.patient, pick_task(study, tasks), here.time or here.reached, here.hindsight)
        if not here.hindsight and study.task(focus.task).task.binary:  # the others' last prediction can be long ago
            here.reached = max(here.reached or focus.time, focus.time)
        if not study.is_registry:
            _pick_time(focus, here)
        if here.came_from:
            label = plain(f"Back to the patients similar to {here.came_from.patient}")
            navigation.link("similar", label, here.came_from)
    with introduction:
        show_piece("introduction", focus.introduction, focus.further)
        hindsight_toggle()
    if focus.is_past or (here.time and not here.hindsight):
        _show_earlier_time(focus, here, tasks)
    return focus
