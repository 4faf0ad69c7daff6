"""A table of patients, in which a click on a row opens one and a click on a heading sorts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import streamlit as st

from dashboard.components.browser import script
from dashboard.components.text import piece
from dashboard.place import place
from engine.clinic.query import Sort


@dataclass(frozen=True)
class ListColumn:
    heading: str
    cells: Sequence[str]
    """Each is text, or a `piece`."""
    sort: str = ""
    """What a click on the heading sorts by."""
    hint: str = ""
    look: str = ""
    """On a phone a row is a card, where a cell can be "long" (on a line of its own) or "named" (after its heading)."""


def pick_patient(
    name: str,
    patients: Sequence[str],
    columns: Sequence[ListColumn],
    sort: Sort | None = None,
    on_sort: Callable[[str], None] = lambda _: None,
    names: ListColumn | None = None,
) -> int | None:
    """Draw the table, and return the position of the patient who was just clicked. The browser names them, so a list
    that has changed meanwhile cannot open their neighbour. Without `names` they go by their ids."""
    key = f"listing {hash(place().scoped(name))}"

    def sorted_by() -> None:
        if column := st.session_state[key].get("sort"):
            on_sort(column)

    names = names or ListColumn("Patient", [piece("called", patient, "") for patient in patients])
    html = piece("listing", patients, names, columns, sort)
    clicked = script("listing")(
        key=key, data={"html": str(html)}, on_sort_change=sorted_by, on_patient_change=lambda: None
    )
    return patients.index(clicked["patient"]) if clicked["patient"] in patients else None
