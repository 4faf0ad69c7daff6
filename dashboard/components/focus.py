"""The patient and the prediction being looked at, and the bar that changes them. Both follow from page to page."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd
import streamlit as st

from dashboard import access, navigation
from dashboard.components.markup import show_piece
from dashboard.components.tasks import binary_tasks, current_task, pick_task
from dashboard.components.text import plain
from engine.clinic.patient import rows_of, stays_of
from engine.clinic.record import introduction, numbered_stays, stays_at
from engine.clinic.risks import Risk, risk_of
from engine.clinic.worklist import opening_order
from engine.errors import StudyError
from engine.study.reader import Study
from engine.wording import moment


@dataclass
class Place:
    """Where one visitor is in one study."""

    patient: str = ""
    moment: tuple[int, pd.Timestamp] | None = None
    """The stay and the time of the chosen prediction; without one, the latest."""
    order: list[str] = field(default_factory=list)
    """The worklist, as last shown."""
    thresholds: dict[str, int] = field(default_factory=dict)

    def move_to(self, patient: str, moment: tuple[int, pd.Timestamp] | None = None) -> None:
        self.patient, self.moment = patient.strip(), moment


def place() -> Place:
    here: Place = st.session_state.setdefault("place", Place())
    if linked := st.query_params.pop("patient", None):  # read once, and never written, to keep ids out of the history
        here.move_to(linked)
    return here


def open_patient(patient: str, moment: tuple[int, pd.Timestamp] | None = None) -> None:
    place().move_to(patient, moment)
    navigation.go_to("patient")


@dataclass(frozen=True)
class Focus:
    study: Study
    patient: str
    stays: range
    task: str
    chosen: int | None
    """The row, unless the task has none for this patient."""
    hindsight: bool
    """Whether to show what happened afterwards."""

    @property
    def row(self) -> int:
        if self.chosen is None:
            raise StudyError(self.absence)
        return self.chosen

    @property
    def absence(self) -> str:
        task = self.study.task(self.task).task
        return f"“{task.title}” is predicted at {task.predicted_at}, and no stay of this patient's got that far."

    @property
    def stay(self) -> int:
        return self.stays[-1] if self.chosen is None else int(self.study.rows(self.task)["stay"].iloc[self.chosen])

    @property
    def time(self) -> pd.Timestamp:
        admitted, predicted = self.study.stays["admit_time"], self.study.rows(self.task)["prediction_time"]
        time: pd.Timestamp = admitted.iloc[self.stay] if self.chosen is None else predicted.iloc[self.chosen]
        return time

    @property
    def introduction(self) -> str:
        stays = numbered_stays(self.study, self.stays)
        return introduction(stays if self.hindsight else stays_at(stays, self.time), self.stay)

    def show_risk(self) -> Risk:
        risk = risk_of(self.study, self.task, self.row)
        show_piece("strip", risk)
        return risk


def _switcher(here: Place, order: list[str]) -> None:
    at = order.index(here.patient) if here.patient in order else -1
    st.session_state["patient id"] = here.patient
    st.text_input(
        "Patient id",
        key="patient id",
        on_change=lambda: here.move_to(st.session_state["patient id"]),
        icon=":material/person_search:",
        placeholder="Patient id",
        label_visibility="collapsed",
        autocomplete="off",
        width=170,
    )
    for label, to in ("Previous", at - 1), ("Next", at + 1):
        listed = 0 <= to < len(order)
        st.button(label, on_click=here.move_to, args=order[to : to + 1], disabled=not listed, key=f"{label} patient")


def _pick_row(study: Study, task: str, stays: range, here: Place) -> int | None:
    rows = rows_of(study, task, stays)
    table = study.rows(task).iloc[rows.start : rows.stop]
    moments = dict(zip(rows, zip(table["stay"], table["prediction_time"], strict=True), strict=True))
    if not moments:
        return None
    # After a change of task the same stay is kept, if the new task has a prediction in it.
    wanted = here.moment or moments[rows[-1]]
    exact = [row for row in rows if moments[row] == wanted]
    row = (exact or [row for row in rows if moments[row][0] <= wanted[0]] or [rows[0]])[-1]
    names = {f"Stay {stay - stays.start + 1} · {moment(time)}": row for row, (stay, time) in moments.items()}
    st.session_state["as of"] = next((name for name in names if names[name] == row), list(names)[-1])

    def remember() -> None:
        here.moment = moments[names[st.session_state["as of"]]]

    options = {"label_visibility": "collapsed", "icon": ":material/schedule:"}
    st.selectbox("As of", list(names)[::-1], key="as of", on_change=remember, width=270, **options)  # type: ignore[call-overload]
    return row


def pick_focus(study: Study, title: str, among: Sequence[str] | None = None, outcomes: bool = False) -> Focus:
    """Draw the top of a page about one patient, and log the stay. `outcomes` offers to show what happened next."""
    among, here = binary_tasks(study) if among is None else among, place()
    top = st.container(horizontal=True, vertical_alignment="center")
    heading = top.empty()
    heading.title(title)
    order = here.order or opening_order(study, current_task(study, among))
    here.patient = here.patient or order[0]
    with top.container(horizontal=True, width="content", gap="xsmall"):
        _switcher(here, order)
    stays = stays_of(study, here.patient)
    access.record(study, here.patient)
    heading.title(plain(f"{title} · {here.patient}"))

    about = st.container(horizontal=True, vertical_alignment="center")
    with st.container(horizontal=True, vertical_alignment="center"):
        task = pick_task(study, among)
        row = _pick_row(study, task, stays, here)
    line = about.empty()
    hindsight = outcomes and about.toggle("Show what happened", True, key="hindsight", persist_state="session")
    focus = Focus(study, here.patient, stays, task, row, hindsight)
    line.markdown(plain(focus.introduction), width="stretch")
    return focus
