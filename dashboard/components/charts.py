"""Plotly figures, in the viewer's theme."""

import plotly.graph_objects as go
import streamlit as st


def show_chart(figure: go.Figure, alt: str, key: str | None = None) -> None:
    """`alt` says what the chart shows, for screen readers. Two identical charts on a page each need a `key`."""
    st.plotly_chart(figure, config={"displayModeBar": False}, alt=alt, key=key)
