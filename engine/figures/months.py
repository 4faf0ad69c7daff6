"""Figures along the calendar. Each takes a table with a line a period: its `start`, and its name in `period`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from engine.figures.lines import Line, axis, line_chart
from engine.figures.theme import BLUE, GREY, VERMILION, named_hover, styled, tint

_MOST_TICKS = 4


def _month(start: pd.Timestamp) -> int:
    return 12 * start.year + start.month


def _calendar(table: pd.DataFrame) -> dict[str, object]:
    ticks = table.iloc[:: -(-len(table) // _MOST_TICKS)]
    return {"tickvals": ticks["start"].map(_month).tolist(), "ticktext": ticks["period"].tolist(), "tickangle": 0}


def month_line(table: pd.DataFrame, name: str, column: str, **look: Any) -> Line:
    """A column along the calendar: as points with whiskers if the table has its `_low` and `_high`, or else a line."""
    if f"{column}_low" in table:
        look |= {"band": (table[f"{column}_low"], table[f"{column}_high"]), "marks": "markers"}
    return Line(name, table["start"].map(_month), table[column], **look)


def month_chart(
    table: pd.DataFrame, lines: Sequence[Line], y: dict[str, Any], marked: Sequence[tuple[pd.Timestamp, pd.Timestamp]]
) -> go.Figure:
    """A chart of some `month_line`s, in which the `marked` spans of starts are shaded."""
    figure = line_chart(lines, _calendar(table), y, 320)
    figure.update_traces(text=table["period"].tolist(), connectgaps=True)
    figure.update_traces(hovertemplate=named_hover("%{y} in %{text}"), selector=lambda trace: trace.hovertemplate)
    for first, last in marked:
        figure.add_vrect(_month(first) - 0.5, _month(last) + 0.5, fillcolor=tint(VERMILION, 0.12), line_width=0)
    return figure


def count_chart(table: pd.DataFrame) -> go.Figure:
    """The `predictions` of each period, with those whose `status` is open set apart."""
    counted, still_open = table["predictions"].notna(), table["status"] == "open"
    bars = [
        go.Bar(
            x=table["start"][rows].map(_month).tolist(),
            y=table["predictions"][rows].tolist(),
            customdata=table["period"][rows].tolist(),
            name=name,
            marker_color=tint(colour, 0.7),
            hovertemplate=named_hover("%{y:,} in %{customdata}"),
            showlegend=True,
        )
        for name, colour, rows in [("Closed", BLUE, counted & ~still_open), ("Still open", GREY, counted & still_open)]
        if rows.any()
    ]
    return styled(go.Figure(bars), 220, barmode="overlay", xaxis=_calendar(table), yaxis=axis("Predictions", ",d"))
