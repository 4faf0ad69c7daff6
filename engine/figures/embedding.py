"""Held-out predictions as points on a plane."""

import numpy as np
import plotly.graph_objects as go

from engine.figures.curves import compact
from engine.figures.theme import EVENT, NO_EVENT, styled


def embedding_figure(places: np.ndarray, events: np.ndarray) -> go.Figure:
    """`places` is [rows, 2]. Its axes mean nothing, so they are hidden."""
    outcomes = [("Without the outcome", ~events, NO_EVENT, "circle"), ("With the outcome", events, EVENT, "diamond")]
    traces = [
        go.Scatter(
            x=compact(places[rows, 0]),
            y=compact(places[rows, 1]),
            name=name,
            mode="markers",
            marker={"color": colour, "symbol": symbol, "size": 7, "opacity": 0.7},
            hoverinfo="skip",
        )
        for name, rows, colour, symbol in outcomes
    ]
    return styled(go.Figure(traces), 440, xaxis_visible=False, yaxis_visible=False, showlegend=True)
