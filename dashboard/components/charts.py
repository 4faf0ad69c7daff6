"""Plotly figures, in the viewer's theme, and their export."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import plotly.graph_objects as go
import streamlit as st

from dashboard import access
from dashboard.components.downloads import DETAILS, Gate, offer_file
from engine.clinic.facts import study_warnings
from engine.research.blocks import Chart
from engine.study.reader import Study

if TYPE_CHECKING:
    from engine.figures.printing import Form

_TYPES: dict["Form", str] = {"svg": "image/svg+xml", "pdf": "application/pdf"}


def show_chart(figure: go.Figure, alt: str, key: str | None = None) -> None:
    """Draw a figure without Plotly's own buttons, which would save past the sign-in, the log and the masking.

    `alt` says what the chart shows, for screen readers. Two identical charts on a page each need a `key`.
    """
    st.plotly_chart(figure, config={"displayModeBar": False}, alt=alt, key=key)


def offer_chart(draw: Callable[["Form"], bytes | None], name: str, gate: Gate | None = None) -> None:
    """Draw a button for each file format. `draw` runs only when one is pressed."""
    with st.container(horizontal=True, width="content"):
        for form, mime in _TYPES.items():
            offer_file(
                form.upper(), f"{name}.{form}", mime, partial(draw, form), ":material/download:", gate, f" {form}"
            )


def show_patient_chart(study: Study, patient: str, figure: go.Figure, alt: str, key: str) -> None:
    """Draw one patient's chart, with downloads that are logged under that patient."""
    show_chart(figure, alt, key)
    note = " ".join([f"Patient {patient}. Research software, not a medical device.", *study_warnings(study)])
    draw = partial(Chart(alt, figure).drawn, note=note)
    offer_chart(draw, f"{key}{DETAILS}{patient}", access.export_gate(study, patient, f"{key} export"))
