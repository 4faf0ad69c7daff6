"""The one owner of what a reader is looking at: the study, the patient, the time, and every choice made on a page.

Places are kept in the server's memory, each under a random token. The address holds the token and never an id, so a
reload and the Back button find the place again, and the browser's history names nobody.
"""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from engine.clinic.patient import Landmark
from engine.study.reader import Study

MOST_PLACES = 20_000
LOST = "Your place could not be kept, as happens when the server restarts. No patient is open, and outcomes are hidden."
REPLACED = "This study has been replaced by a newer one."
SAME_PATIENT = "This is the same patient, with the new risks. Any What-if changes were dropped."
OTHER_PATIENT = "The patient who was open is not in it, or their id now has other stays, so no patient is open."
HINDSIGHT = "hindsight"


def _token() -> str:
    return secrets.token_urlsafe(9)


@dataclass
class Place:
    token: str = field(default_factory=_token)
    study: str = ""
    edition: int | None = None
    """Of the study, as it was last shown."""
    patient: str | None = None
    """None until a page opens the first on the worklist. Empty when nobody is to be shown."""
    landmark: Landmark | None = None
    """How to tell whether the id still means this patient in a later edition."""
    time: pd.Timestamp | None = None
    """How far into the patient's record the reader has come."""
    pinned: bool = False
    """Whether the reader chose that time, rather than being shown the latest."""
    came_from: "Place | None" = None
    """The patient whose similar patients led here."""
    notice: str = ""
    choices: dict[str, Any] = field(default_factory=dict)
    """By name. They belong to the tab, so going back to a patient does not undo them. Values are never mutated."""

    @property
    def task(self) -> str | None:
        return self.choices.get("task")

    @task.setter
    def task(self, name: str) -> None:
        self.choices["task"] = name

    @property
    def hindsight(self) -> bool:
        """Whether to show what happened after a prediction."""
        return bool(self.choices.get(HINDSIGHT, True))

    def scoped(self, *names: object) -> str:
        """A name for a choice that must not outlive this edition of the study, as anything about a patient."""
        return " ".join(map(str, [*names, self.study, self.edition]))

    def move_to(self, patient: str | None, time: pd.Timestamp | None = None, aside: bool = False) -> None:
        """The place that is left keeps its token, for Back. After a step `aside`, the page offers the way back too."""
        left = _save(replace(self, notice=""))
        self.token, self.patient, self.landmark, self.notice = _token(), patient and patient.strip(), None, ""
        self.time, self.pinned, self.came_from = time, time is not None, left if aside else None

    def enter(self, study: str) -> None:
        self.move_to(None)
        self.study, self.edition = study, None

    def return_to(self, earlier: "Place") -> None:
        _save(replace(self, notice=""))
        vars(self).update(vars(earlier), token=_token(), choices=self.choices)

    def follow(self, study: Study, edition: int) -> None:
        """Keep the patient through a new export only if the id plainly means the same person."""
        if self.edition not in (None, edition):
            self.notice, self.time = REPLACED, self.time if self.pinned else None
            if self.patient and self.landmark and self.landmark.is_of(study, self.patient):
                self.notice += f" {SAME_PATIENT}"
            elif self.patient:
                self.patient, self.landmark, self.notice = "", None, f"{REPLACED} {OTHER_PATIENT}"
        self.edition = edition


_places: dict[str, Place] = {}
_lock = Lock()


def _save(saved: Place) -> Place:
    with _lock:
        _places.pop(saved.token, None)
        _places[saved.token] = saved
        if len(_places) > MOST_PLACES:
            del _places[next(iter(_places))]
    return saved


def place() -> Place:
    here: Place = st.session_state["place"]
    return here


def _found(token: str | None, study: str) -> Place:
    if saved := _places.get(token or ""):
        return replace(saved, choices=dict(saved.choices))
    return Place(study=study, patient="", notice=LOST, choices={HINDSIGHT: False}) if token else Place(study=study)


def arrive(page: str) -> Place:
    """Find the reader's place, from the session or else the address, and follow any link."""
    state, asked, run = st.session_state, st.query_params.to_dict(), get_script_run_ctx()
    token, study = asked.get("place"), asked.get("study", "")
    if page != state.get("page", page):
        place().notice = ""
    if "place" not in state:
        state["place"] = _found(token, study)
        state["borrowed"] = place().token == token
    elif run and run.is_history_navigation and token not in (None, place().token):  # Back, or Forward
        place().return_to(_found(token, study))
    elif state["borrowed"] and place().token == token:  # another tab may have the same address
        place().token, state["borrowed"] = _token(), False
    here, state["page"] = place(), page
    if "patient" in asked:
        here.move_to(asked["patient"])
    if "task" in asked:
        here.task = asked["task"]
    return here


def address() -> dict[str, str]:
    """The query that leads to this place."""
    return {"study": place().study, "place": place().token}


def publish() -> None:
    """Save the place, and put it in the address."""
    here, state = place(), st.session_state
    if not (state["borrowed"] and here.token in _places):
        _save(here)
    if st.query_params.to_dict() != address():
        st.query_params.from_dict(address())


def kept(name: str, default: Any, among: Collection[Any] | None = None) -> dict[str, Any]:
    """The arguments that make a widget's value part of the place: `st.toggle("Label", **kept("name", False))`.

    A value that is not `among` today's options gives way to the default, and a list loses those that are not.
    """
    choices = place().choices
    value = choices.get(name, default)
    if among is not None and isinstance(value, list):
        value = [each for each in value if each in among] or (default if value else [])
    elif among is not None and value not in among:
        value = default
    # Setting a value that the widget has already would undo whatever is being typed into it.
    if name not in st.session_state or st.session_state[name] != value:
        st.session_state[name] = value
    return {"key": name, "on_change": lambda: choices.update({name: st.session_state[name]})}
