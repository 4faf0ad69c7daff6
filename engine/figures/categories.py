"""Figures with a line or a bar for each group, model, code or step."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from engine.figures.lines import compact
from engine.figures.theme import BLUE, GREY, ORANGE, PALETTE, VERMILION, label, named_hover, styled, tint

_NAME_WIDTH = 24
_MARGIN = {"t": 44, "b": 72}
"""Room for a legend and an axis title, so that two figures of the same names line up whichever has them."""


def _by_name(figure: go.Figure, names: Sequence[str], x: dict[str, Any], **layout: Any) -> go.Figure:
    """Names down the side, first at the top. Traces give their places, so two names that look alike stay apart."""
    ticks = [label(name, _NAME_WIDTH) for name in names]
    side = {"tickvals": list(range(len(names))), "ticktext": ticks, "range": [len(names) - 0.5, -0.5]}
    height = sum(_MARGIN.values()) + len(names) * (28 + 12 * max(tick.count("<br>") for tick in ticks))
    y = {**side, "zeroline": False, "showgrid": False, "fixedrange": True, "ticklabelstandoff": 6}
    return styled(figure, height, xaxis={**x, "showgrid": True}, yaxis=y, margin=_MARGIN, **layout)


def forest(
    names: Sequence[str],
    estimates: pd.DataFrame,
    x: dict[str, Any],
    reference: float | None = None,
    predicted: ArrayLike | None = None,
) -> go.Figure:
    """A `value` with its `low` and `high` for each name. With `predicted`, the values are what was observed.

    A name whose value is NaN keeps its row, so that a pair of plots can share their rows.
    """
    value, low, high = (compact(estimates[column]) for column in ("value", "low", "high"))
    points = {"y": np.arange(len(names)), "mode": "markers", "hoverinfo": "x", "cliponaxis": False}
    whiskers = {"array": high - value, "arrayminus": value - low, "width": 0, "thickness": 2}
    figure = go.Figure(
        go.Scatter(x=value, error_x=whiskers, name="Observed", marker={"color": BLUE, "size": 9}, **points)
    )
    if predicted is not None:
        diamond = {"color": ORANGE, "size": 11, "symbol": "diamond-open", "line": {"width": 2}}
        figure.add_scatter(x=compact(predicted), name="Predicted", marker=diamond, **points)
    if reference is not None:
        figure.add_vline(reference, line={"color": GREY, "dash": "dot", "width": 1.5})
    return _by_name(figure, names, x, showlegend=predicted is not None)


def stacked_bars(names: Sequence[str], parts: Mapping[str, ArrayLike], x: dict[str, Any]) -> go.Figure:
    bars = [
        go.Bar(x=compact(part), y=np.arange(len(names)), name=name, orientation="h", marker_color=colour)
        for (name, part), colour in zip(parts.items(), PALETTE, strict=False)
    ]
    figure = go.Figure(bars).update_traces(hovertemplate=named_hover("%{x}"), marker_line_width=0)
    return _by_name(figure, names, x, barmode="stack", legend_traceorder="normal", showlegend=len(parts) > 1)


def correlation_map(matrix: pd.DataFrame) -> go.Figure:
    places = list(range(len(matrix)))
    heat = go.Heatmap(
        z=compact(matrix.mask(np.eye(len(matrix), dtype=bool))),  # the diagonal's 1s would wash out the rest
        zmid=0,
        hoverongaps=False,
        colorscale=[[0, tint(BLUE, 1)], [0.5, tint(GREY, 0.08)], [1, tint(VERMILION, 1)]],
        colorbar={"thickness": 10, "outlinewidth": 0},
        xgap=2,
        ygap=2,
        hovertemplate="%{y} and %{x}<br>%{z:.2f}<extra></extra>",
    )
    across = {"tickvals": places, "ticktext": [label(name) for name in matrix.columns], "zeroline": False}
    return _by_name(go.Figure(heat), list(matrix.index), across).update_xaxes(showgrid=False)
