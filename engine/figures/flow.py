"""A cohort's flow diagram: boxes down the middle, what was removed at the side, and the splits at the foot."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from engine.figures.theme import GREY, label, styled

_MIDDLE, _SIDE = 0.4, 0.86
_LINE, _PADDING, _GAP = 16, 6, 26
"""In pixels."""
_BOX = {"showarrow": False, "bordercolor": GREY, "borderpad": _PADDING, "font": {"size": 12, "color": "#1d2129"}}
_KEPT, _REMOVED = "#e6f0f8", "#f4f4f4"


class Stage(NamedTuple):
    kept: Sequence[str]
    """The lines of its box."""
    removed: Sequence[str] = ()
    """The lines about what was left out on the way to it."""


def _box(lines: Sequence[str], width: int, x: float, top: float, fill: str) -> tuple[dict[str, Any], float]:
    """Return a box of wrapped text that hangs from `top`, and how far down it ends."""
    text = "<br>".join(label(line, width) for line in lines)
    height = _LINE * (text.count("<br>") + 1) + 2 * _PADDING
    return {"text": text, "x": x, "y": top + height / 2, "bgcolor": fill, **_BOX}, top + height


def flow_diagram(stages: Sequence[Stage], splits: Sequence[Sequence[str]]) -> go.Figure:
    """The vertical axis counts pixels from the top, and the boxes hide the lines behind them."""
    boxes, paths, arrows, bottom = [], list[tuple[float, float]](), [], 0.0
    for stage in stages:
        if stage.removed:
            side, end = _box(stage.removed, 16, _SIDE, bottom + 4, _REMOVED)
            boxes.append(side)
            paths += [(_MIDDLE, side["y"]), (_SIDE, side["y"]), (np.nan, np.nan)]
            paths += [(_MIDDLE, bottom - _PADDING), (_MIDDLE, end + 4), (np.nan, np.nan)]
            arrows.append((_MIDDLE, bottom := end + 4))
        box, bottom = _box(stage.kept, 36, _MIDDLE, bottom + 4, _KEPT)
        boxes.append(box)
    fork, top = bottom + _GAP / 2, bottom + _GAP
    places = _MIDDLE + 2 * _MIDDLE * ((np.arange(len(splits)) + 0.5) / max(len(splits), 1) - 0.5)
    for x, lines in zip(places.tolist(), splits, strict=True):
        paths += [(_MIDDLE, fork - _GAP), (_MIDDLE, fork), (x, fork), (x, top), (np.nan, np.nan)]
        arrows.append((x, top))
        box, end = _box(lines, 20, x, top + 4, _KEPT)
        boxes, bottom = [*boxes, box], max(bottom, end)
    (line_x, line_y), (tip_x, tip_y) = (np.reshape(points, (-1, 2)).T for points in (paths, arrows))
    head = {"symbol": "triangle-down", "color": GREY, "size": 9}
    traces = [
        go.Scatter(x=line_x, y=line_y, mode="lines", line={"color": GREY, "width": 1.5}, hoverinfo="skip"),
        go.Scatter(x=tip_x, y=tip_y, mode="markers", marker=head, hoverinfo="skip"),
    ]
    x_axis, y_axis = ({"visible": False, "range": limits} for limits in ([0, 1], [bottom + 4, 0]))
    margin = dict.fromkeys("lrtb", 4)
    layout = {"xaxis": x_axis, "yaxis": y_axis, "annotations": boxes, "margin": margin, "showlegend": False}
    return styled(go.Figure(traces), int(bottom) + 12, **layout)
