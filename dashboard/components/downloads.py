"""Files that are made when their button is clicked."""

import re
from collections.abc import Callable

import streamlit as st

from dashboard import access
from dashboard.components.browser import save_file

Gate = Callable[[], None]
DETAILS = ": "
"""In a name, it comes before the parts that typed text can change, as in "summary: 10001135.html"."""


def offer_file(
    label: str,
    name: str,
    mime: str,
    make: Callable[[], str | bytes | None],
    icon: str,
    gate: Gate | None = None,
    key: str = "",
) -> None:
    """Draw a button that saves a file. The click reruns the page, with whatever was typed but not entered, and the file
    is made in that same run, so it always matches the screen. Every file passes sign-in and is logged; a `gate` can
    name its patient there. `make` gives None once it has said why there is no file."""
    # A button whose key changed in that run would lose the click, so the key ends where the name's details begin.
    if st.button(label, key=f"download {name.partition(DETAILS)[0]}{key}", type="tertiary", icon=icon):
        if gate:
            gate()
        else:
            access.record_download(name)
        if (content := make()) is not None:
            save_file(re.sub(r"[^\w.]+", "-", name), mime, content.encode() if isinstance(content, str) else content)
