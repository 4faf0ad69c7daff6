"""The kinds of trace. Each function draws one, and gives what stands for it in the legend."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap

from engine.figures.printing.axes import Scale
from engine.figures.printing.properties import POINTS, Properties, UndrawableError, colour, stroke, text

_SYMBOLS = {
    **{"circle": "o", "square": "s", "diamond": "D", "triangle-up": "^", "triangle-down": "v"},
    **{"cross": "P", "x": "X", "pentagon": "p", "line-ns": "|"},
}
_MODES = {"lines": (True, False), "markers": (False, True), "lines+markers": (True, True), "none": (False, False)}
_STEPS = {"linear": "default", "vh": "steps-pre", "hv": "steps-post"}


@dataclass
class Panel:
    axes: Axes
    x: Scale
    y: Scale
    bars: list[np.ndarray] = field(default_factory=list)
    """The lengths of the bars drawn so far, which further bars stack on."""


def _markers(trace: Properties, axes: Axes, x: np.ndarray, y: np.ndarray, hue: str) -> list[Artist]:
    defaults = {"symbol": "circle", "color": hue, "size": 6, "line.width": 1}
    looks = {name: np.broadcast_to(trace.get(f"marker.{name}", default), len(x)) for name, default in defaults.items()}
    opacity, drawn = trace.get("marker.opacity", 1) * trace.get("opacity", 1), list[Artist]()
    edge, clipped = trace.get("marker.line.color"), trace.get("cliponaxis", True)
    for _, points in pd.DataFrame({**looks, "x": x, "y": y}).groupby(list(looks), sort=False):
        symbol, shade, size, width = points.iloc[0, :4]
        if (shape := _SYMBOLS.get(symbol.removesuffix("-open"))) is None:
            raise UndrawableError(f"the symbol {symbol}")
        hollow = symbol.endswith("-open") or shape == "|"
        drawn += axes.plot(
            points["x"],
            points["y"],
            linestyle="",
            marker=shape,
            markersize=POINTS * size * (0.85 if shape == "D" else 1),
            markerfacecolor="none" if hollow else colour(shade, opacity),
            markeredgecolor=colour(edge or shade, opacity),
            markeredgewidth=POINTS * (width or 1) if hollow else 0,
            clip_on=clipped,
            in_layout=False,
            zorder=3,
        )
    return drawn[:1]


def _whiskers(trace: Properties, axes: Axes, x: np.ndarray, y: np.ndarray, hue: str) -> None:
    for name, draw, along, at in ("error_x", axes.hlines, x, y), ("error_y", axes.vlines, y, x):
        above, width = trace.get(f"{name}.array"), POINTS * trace.get(f"{name}.thickness", 2)
        below, shade = trace.get(f"{name}.arrayminus", above), colour(trace.get(f"{name}.color", hue))
        trace.skip(f"{name}.width")
        if trace.get(f"{name}.visible", above is not None):
            draw(at, along - np.asarray(below, float), along + np.asarray(above, float), [shade], linewidth=width)


def scatter(trace: Properties, panel: Panel, hue: str) -> list[Artist]:
    x, y = panel.x.positions(trace.get("x", [])), panel.y.positions(trace.get("y", []))
    lines, markers = trace.choose("mode", _MODES, "lines+markers" if len(x) < 20 else "lines")
    marker_colour = trace.values.get("marker.color")
    hue = trace.get("line.color", marker_colour if isinstance(marker_colour, str) else hue)
    line, steps = stroke(trace, hue, trace.get("opacity", 1)), trace.choose("line.shape", _STEPS, "linear")
    joined = ~np.isnan(x + y) if trace.get("connectgaps") else np.ones(len(x), bool)
    drawn: list[Artist] = []
    if trace.choose("fill", {None: False, "toself": True}):
        known, fill = ~np.isnan(x + y), colour(trace.get("fillcolor", hue))
        drawn += panel.axes.fill(x[known], y[known], facecolor=fill, linewidth=0)
    if lines and line["linewidth"]:
        drawn += panel.axes.plot(x[joined], y[joined], drawstyle=steps, solid_capstyle="butt", **line)
    _whiskers(trace, panel.axes, x, y, hue)
    trace.skip("text")  # in these modes it is only for hovering
    return [*drawn, *(_markers(trace, panel.axes, x, y, hue) if markers else [])]


def bar(trace: Properties, panel: Panel, hue: str) -> list[Artist]:
    x, y, layout = panel.x.positions(trace.get("x")), panel.y.positions(trace.get("y")), panel.x.layout
    ways: dict[str, tuple[Any, ...]] = {"v": (panel.axes.bar, x, y), "h": (panel.axes.barh, y, x)}
    draw, at, lengths = trace.choose("orientation", ways, "v")
    modes = {"stack": sum(panel.bars), "overlay": 0} | ({} if panel.bars else {"group": 0})
    start = layout.choose("barmode", modes, "group")
    width = min(np.diff(np.unique(at)), default=1) * (1 - layout.get("bargap", 0.2))
    panel.bars.append(np.nan_to_num(lengths))
    trace.choose("marker.line.width", {0: None}, 0)
    return list(draw(at, panel.bars[-1], width, start, color=colour(trace.get("marker.color", hue)), linewidth=0))[:1]


def heatmap(trace: Properties, panel: Panel, hue: str) -> list[Artist]:
    values = np.asarray(trace.get("z"), dtype=float)
    x = panel.x.positions(trace.get("x", range(values.shape[1])))
    y = panel.y.positions(trace.get("y", range(values.shape[0])))
    stops = [(at, colour(shade)) for at, shade in trace.get("colorscale")]
    on_white = [(at, tuple(1 - alpha * (1 - part) for part in rgb)) for at, (*rgb, alpha) in stops]
    middle = trace.get("zmid")
    cells = panel.axes.pcolormesh(
        *(np.r_[places - 0.5, places[-1] + 0.5] for places in (x, y)),
        values,
        cmap=LinearSegmentedColormap.from_list("", on_white),
        norm=None if middle is None else CenteredNorm(middle, np.abs(np.nan_to_num(values - middle)).max() or 1),
        edgecolors="white",
        linewidth=POINTS * max(trace.get("xgap", 0), trace.get("ygap", 0)),
    )
    if trace.get("showscale", True):
        key = panel.axes.figure.colorbar(cells, aspect=30)
        key.outline.set_visible(False)
        key.solids.set(rasterized=False, edgecolor="face")  # type: ignore[union-attr]
    words, size = trace.get("text"), POINTS * trace.get("textfont.size", 13)
    shade = colour(trace.get("textfont.color", "black"))
    if trace.choose("texttemplate", {None: False, "%{text}": True}):
        for (row, column), word in np.ndenumerate(words):
            panel.axes.text(x[column], y[row], text(word), ha="center", va="center", color=shade, fontsize=size)
    return []


KINDS: dict[str, Callable[[Properties, Panel, str], list[Artist]]] = {
    "scatter": scatter,
    "bar": bar,
    "heatmap": heatmap,
}
