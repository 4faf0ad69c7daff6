"""The one owner of what a reader is looking at: the study, the patient, the time, and every choice made on a page.

Each entry in the browser's history is a page and a random token, under which the server keeps its place in memory. So
a reload, Back and Forward find the place again, and the history names nobody.

Streamlit adds one entry when the query changes and another when the page does. To add only one, a move within a page
changes the token, a move to another page keeps it, and a link, which changes both at once, carries an unused token.
"""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any

import pandas as pd
import streamlit as st

from engine.clinic.patient import IdentifyingStay
from engine.study.reader import Study

MOST_PLACES = 40_000
LOST = "Your place could not be kept, as happens when the server restarts. No patient is open, and outcomes are hidden."
REPLACED = "This study has been replaced by a newer one."
SAME_PATIENT = "This is the same patient, {}. Any What-if changes were dropped."
OTHER_PATIENT = "The patient who was open is not in it, or their id now has other stays, so no patient is open."
HINDSIGHT = "hindsight"
_ANY_PAGE, _DRAWN = "", "unseen token"


def _new_token() -> str:
    return secrets.token_urlsafe(9)


@dataclass
class Place:
    page: str
    study: str
    token: str = field(default_factory=_new_token)
    link_token: str = field(default_factory=_new_token)
    """The token in the page's links, which leads to this place on any page."""
    borrowed: bool = False
    """Whether another browser tab may have the same token, as when a tab is duplicated."""
    edition: int | None = None
    """The study's edition when it was last shown."""
    patient: str | None = None
    """None until a page opens the first on the worklist. Empty when nobody is to be shown."""
    identifying_stay: IdentifyingStay | None = None
    """How to tell whether the id still means this patient in a later edition."""
    time: pd.Timestamp | None = None
    """The earlier time that the reader chose. None means the latest, whenever that is."""
    reached: pd.Timestamp | None = None
    """While outcomes are hidden, the furthest time shown, which a change of task must not pass."""
    came_from: "Place | None" = None
    """The place whose similar patients led here."""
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

    @property
    def address(self) -> dict[str, str]:
        """The query in the address bar."""
        return {"study": self.study, "place": self.token}

    @property
    def link(self) -> dict[str, str]:
        """The query for a link to this place on another page."""
        return {"study": self.study, "place": self.link_token}

    def scoped(self, *names: object) -> str:
        """Return a name for a choice that must not outlive this edition of the study, as anything about a patient."""
        return " ".join(map(str, [*names, self.study, self.edition]))

    def leave_for(self, page: str) -> "Place":
        """Begin a new history entry on a page, and return the place that is left behind for Back."""
        left = _save(replace(self, notice=""))
        if page == self.page or self.borrowed:
            self.token = _new_token()
        self.page, self.link_token, self.borrowed, self.notice = page, _new_token(), False, ""
        return left

    def open(self, patient: str | None, page: str | None = None, offer_way_back: bool = False) -> None:
        """Move to a patient's latest prediction, on this page or another."""
        left = self.leave_for(page or self.page)
        self.patient, self.identifying_stay = patient and patient.strip(), None
        self.came_from = left if offer_way_back else None
        self.set_time(None)

    def set_time(self, time: pd.Timestamp | None) -> None:
        self.time, self.reached = time, None

    def open_study(self, study: str) -> None:
        self.open(None)
        self.study, self.edition = study, None

    def follow_edition(self, study: Study, edition: int) -> None:
        """Keep the patient through a new export only if the id plainly means the same person."""
        if self.edition not in (None, edition):
            self.notice, self.reached = REPLACED, None
            if self.patient and self.identifying_stay and self.identifying_stay.is_of(study, self.patient):
                when = "still at the time that you chose" if self.time else "with the new risks"
                self.notice = f"{REPLACED} {SAME_PATIENT.format(when)}"
            elif self.patient:
                self.patient, self.identifying_stay, self.notice = "", None, f"{REPLACED} {OTHER_PATIENT}"
        self.edition = edition


_places: dict[tuple[str, str], Place] = {}
_lock = Lock()


def _save(saved: Place) -> Place:
    keys = [(_ANY_PAGE, saved.link_token)]
    if not saved.borrowed:
        keys.append((saved.page, saved.token))
    with _lock:
        for key in keys:
            _places.pop(key, None)
            _places[key] = saved
        while len(_places) > MOST_PLACES:
            del _places[next(iter(_places))]
    return saved


def _restore(page: str, study: str, token: str, choices: dict[str, Any] | None) -> Place:
    """Return the place that an address names, with this tab's `choices`. A new tab has none, and copies the place's."""
    saved = _places.get((page, token)) or _places.get((_ANY_PAGE, token))
    if saved is None:
        return Place(page, study, patient="", notice=LOST, choices=(choices or {}) | {HINDSIGHT: False})
    restored = replace(saved, page=page, token=token, link_token=_new_token(), borrowed=choices is None)
    restored.choices = dict(saved.choices) if choices is None else choices
    return restored


def place() -> Place:
    here: Place = st.session_state["place"]
    return here


def arrive(page: str) -> Place:
    """Return the reader's place, having followed any link, or Back or Forward."""
    state, query = st.session_state, st.query_params.to_dict()
    token, study = query.get("place"), query.get("study", "")
    if "place" not in state:
        state["place"] = _restore(page, study, token, None) if token else Place(page, study)
    elif token and (page != place().page or token not in (place().token, state.get(_DRAWN))):
        place().leave_for(page)
        vars(place()).update(vars(_restore(page, study, token, place().choices)))
    elif page != place().page or place().borrowed:
        place().leave_for(page)
    if "patient" in query:
        place().open(query["patient"])
    if "task" in query:
        place().task = query["task"]
    return place()


def publish() -> None:
    """Save the place, and put it in the address.

    A click that follows a move at once still carries the old address, just as Back does. A hidden widget tells them
    apart: it sends back the token that the browser last drew, which after Back is not the one in the address."""
    here = _save(place())
    if st.query_params.to_dict() != here.address:
        st.query_params.from_dict(here.address)
    st.session_state[_DRAWN] = here.token
    st.text_area("Place", key=_DRAWN)


def kept(name: str, default: Any, among: Collection[Any] | None = None) -> dict[str, Any]:
    """Return the arguments that make a widget's value part of the place: `st.toggle("Label", **kept("name", False))`.

    A value that is not `among` today's options gives way to the default, and a list loses those that are not.
    """
    state, choices, options = st.session_state, place().choices, None if among is None else list(among)
    value = choices.get(name, default)
    if among is not None and isinstance(value, list):
        value = [item for item in value if item in among] or (default if value else [])
    elif among is not None and value not in among:
        value = default
    # Setting a value that the widget has already would undo whatever is being typed into it. But with other options
    # it may be a new widget to Streamlit, which would start from its default.
    if name not in state or state[name] != value or state.get(f"{name} options") != options:
        state[name], state[f"{name} options"] = value, options
    return {"key": name, "on_change": lambda: choices.update({name: state[name]})}
