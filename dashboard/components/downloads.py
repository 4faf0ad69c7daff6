"""Files that are made when their button is clicked."""

from collections.abc import Callable

import streamlit as st

from dashboard.failures import log_failure

Gate = Callable[[], None]


def offer_file(
    label: str, name: str, mime: str, make: Callable[[], str | bytes], icon: str, gate: Gate | None = None
) -> None:
    """A file of patients needs a `gate` from `access.export_gate`."""

    def made() -> str | bytes:
        try:
            if gate:
                gate()
            return make()
        except Exception as error:
            log_failure(error, f"in making {name}")
            raise RuntimeError("The file was not made.") from None  # Streamlit logs the message

    # The click must not rerun the page: a rerun discards `made`, perhaps before the browser has asked for its file.
    st.download_button(label, made, name, mime, f"download {name}", on_click="ignore", type="tertiary", icon=icon)
