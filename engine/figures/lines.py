"""Figures on two numeric axes: curves with their bands, histograms, and the embedding map."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from engine.figures.theme import BLUE, EVENT, GREY, NO_EVENT, label, named_hover, styled, tint

_HOVER = named_hover("%{y} at %{x}")
# Each style's line, and its opacity.
_STYLES: dict[str, tuple[dict[str, Any], float]] = {
    "solid": ({"width": 2.5}, 1),
    "dashed": ({"width": 2, "dash": "dash"}, 1),
    "thin": ({"width": 1.5}, 0.7),
    "faint": ({"width": 1}, 0.5),
    "guide": ({"width": 1.5, "dash": "dot"}, 1),
}


@dataclass(frozen=True)
class Line:
    name: str
    """Lines that share a name share an entry in the legend."""
    x: ArrayLike
    y: ArrayLike
    colour: str = BLUE
    style: Literal["solid", "dashed", "thin", "faint", "guide"] = "solid"
    band: tuple[ArrayLike, ArrayLike] | None = None
    marks: Literal["lines", "lines+markers", "markers"] = "lines"
    """Markers alone show their band as whiskers."""
    shape: Literal["linear", "vh", "hv"] = "linear"


def guide(name: str, x: ArrayLike, y: ArrayLike) -> Line:
    return Line(name, x, y, GREY, "guide")


def banded(name: str, points: pd.DataFrame, x: str, y: str, **look: Any) -> Line:
    """A line through the columns `x` and `y`, whose band is the columns `low` and `high`."""
    return Line(name, points[x], points[y], band=(points["low"], points["high"]), **look)


def axis(title: str, form: str | None = None, limits: Sequence[float] | None = None) -> dict[str, Any]:
    """An axis whose ticks have the d3 format `form`. Hovering shows a percentage to one more place."""
    hover = ".1%" if form and "%" in form else ".4~g"
    return {"title": {"text": title, "standoff": 14}, "tickformat": form, "hoverformat": hover, "range": limits}


def compact(values: ArrayLike) -> np.ndarray:
    return np.asarray(values, dtype=np.float32)


def line_chart(lines: Sequence[Line], x: dict[str, Any], y: dict[str, Any], height: int = 360) -> go.Figure:
    traces, named = [], set()
    for line in lines:
        stroke, opacity = _STYLES[line.style]
        across, up, name = compact(line.x), compact(line.y), label(line.name)
        whiskers = None
        if line.band and line.marks == "markers":
            low, high = map(compact, line.band)
            whiskers = {"array": high - up, "arrayminus": up - low, "width": 0, "thickness": 1.5}
        elif line.band:
            low, high = map(compact, line.band)
            outline = {"x": np.r_[across, across[::-1]], "y": np.r_[low, high[::-1]]}
            shade = {"fill": "toself", "fillcolor": tint(line.colour), "mode": "none", "hoverinfo": "skip"}
            traces.append(go.Scatter(**outline, **shade, legendgroup=name, showlegend=False))
        traces.append(
            go.Scatter(
                x=across,
                y=up,
                name=name,
                mode=line.marks,
                line={"color": line.colour, "shape": line.shape, **stroke},
                opacity=opacity,
                error_y=whiskers,
                legendgroup=name,
                showlegend=name not in named,
                **{"hoverinfo": "skip"} if line.style in ("faint", "guide") else {"hovertemplate": _HOVER},
            )
        )
        named.add(name)
    return styled(go.Figure(traces), height, xaxis=x, yaxis=y, legend_tracegroupgap=0)


def reliability_diagram(lines: Sequence[Line], highest: float, height: int) -> go.Figure:
    """Observed rates against predicted risks, on equal axes that reach just past `highest`."""
    top = min(1.01, 1.05 * highest)
    x, y = (axis(name, ".0%", (-0.02 * top, top)) for name in ("Predicted risk", "Observed rate"))
    return line_chart([guide("Perfect", [0, 1], [0, 1]), *lines], x, y, height)


def with_histogram(figure: go.Figure, bins: pd.DataFrame) -> go.Figure:
    """Put a histogram from `distribution_by_outcome` under a chart, on the same horizontal axis."""
    counts = bins["events"] + bins["non_events"]
    figure.add_bar(
        x=compact(_middles(bins)),
        y=compact(counts / counts.sum()),
        yaxis="y2",
        marker={"color": tint(GREY, 0.6), "line": {"width": 0}},
        showlegend=False,
        hovertemplate="%{y:.1%} of predictions<extra></extra>",
    )
    return figure.update_layout(
        yaxis_domain=[0.2, 1], yaxis2={"domain": [0, 0.14], "visible": False}, xaxis_anchor="y2", bargap=0.1
    )


def outcome_histogram(bins: pd.DataFrame, x: dict[str, Any]) -> go.Figure:
    """The table of `distribution_by_outcome`, with each outcome's bins adding up to 1."""
    outcomes = [("Without the outcome", "non_events", NO_EVENT), ("With the outcome", "events", EVENT)]
    bars = [
        go.Bar(x=compact(_middles(bins)), y=compact(bins[f"{column}_share"]), name=name, marker_color=tint(colour, 0.6))
        for name, column, colour in outcomes
    ]
    figure = go.Figure(bars).update_traces(marker_line_width=0, hovertemplate=_HOVER)
    return styled(figure, 320, barmode="overlay", bargap=0.05, xaxis=x, yaxis=axis("Share of that outcome", ".0%"))


def _middles(bins: pd.DataFrame) -> pd.Series:
    return (bins["left"] + bins["right"]) / 2


def embedding_figure(places: np.ndarray, events: np.ndarray) -> go.Figure:
    """Held-out predictions as points at `places` [rows, 2]. The axes mean nothing, so they are hidden."""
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
