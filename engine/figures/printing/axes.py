"""Axes, and the shapes and notes that lie on them."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from engine.figures.printing.properties import POINTS, Properties, UndrawableError, colour, stroke, text
from engine.figures.theme import GREY


class Scale:
    """One axis of the layout, such as `yaxis2`."""

    def __init__(self, layout: Properties, name: str) -> None:
        self.layout, self.name, self.categories = layout, name, dict[str, int]()
        kinds = {kind: kind for kind in ("linear", "log", "date", "category")}
        self.kind = layout.choose(f"{name}.type", kinds, "linear")

    def _get(self, name: str, default: Any = None) -> Any:
        return self.layout.get(f"{self.name}.{name}", default)

    @property
    def domain(self) -> Sequence[float]:
        domain: Sequence[float] = self._get("domain", (0, 1))
        return domain

    def positions(self, values: Any) -> np.ndarray:
        """The values' positions on the axis. A missing value's is NaN."""
        if self.kind == "date":
            return np.asarray(dates.date2num(pd.to_datetime(list(values)).to_numpy()))  # type: ignore[no-untyped-call]
        if self.kind == "category" or (len(values) and isinstance(values[0], str)):
            return np.array([self.categories.setdefault(value, len(self.categories)) for value in values], float)
        return np.asarray(values, dtype=float)

    def _ticks(self, panel: Axes, side: Literal["x", "y"]) -> None:
        axis = panel.xaxis if side == "x" else panel.yaxis
        form, step, most = self._get("tickformat", ""), self._get("dtick"), self._get("nticks", 6)
        places, names = self._get("tickvals"), self._get("ticktext")
        if places is not None:
            axis.set_ticks(self.positions(places), names and [text(name) for name in names])
        elif self.categories:
            axis.set_ticks(range(len(self.categories)), [text(name) for name in self.categories])
        elif self.kind == "date":
            axis.set_major_locator(days := dates.AutoDateLocator(minticks=3, maxticks=8))  # type: ignore[no-untyped-call]
            axis.set_major_formatter(dates.ConciseDateFormatter(days))  # type: ignore[no-untyped-call]
        elif self.kind == "log":
            panel.set(**{f"{side}scale": "log"})
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(ticker.NullFormatter())
        else:
            whole = "," in form
            spaced = ticker.MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole)
            axis.set_major_locator(ticker.MultipleLocator(step) if step else spaced)
            if "%" in form:
                axis.set_major_formatter(lambda value, _: f"{round(100 * value, 6) + 0:g}%".replace("-", "−"))
            elif whole:
                axis.set_major_formatter("{x:,.0f}")

    def apply(self, panel: Axes, side: Literal["x", "y"], lowest: bool = True) -> None:
        """Set the ticks, limits and title of a panel whose traces are drawn. Only the `lowest` labels its x axis."""
        self._ticks(panel, side)
        visible, limits = self._get("visible", True), self._get("range")
        low, high = self.positions(limits) if limits else panel.get_xlim() if side == "x" else panel.get_ylim()
        low = self.layout.choose(f"{self.name}.rangemode", {None: low, "tozero": min(low, 0)})
        order = self.layout.choose(f"{self.name}.autorange", {None: 1, "reversed": -1})
        title = text(self._get("title.text", ""))
        panel.set(**{f"{side}lim": (low, high)[::order], f"{side}label": title if lowest else ""})
        panel.grid(visible and self._get("showgrid", side == "y"), axis=side)
        panel.spines["bottom" if side == "x" else "left"].set_visible(visible and lowest)
        if not (visible and lowest):
            panel.tick_params(side, length=0, **{"labelbottom" if side == "x" else "labelleft": False})
        elif side == "x":
            panel.tick_params(side, labelrotation=-self._get("tickangle", 0))
        self.layout.skip(*(f"{self.name}.{name}" for name in ("zeroline", "ticks", "anchor", "position", "showgrid")))


def draw_shape(shape: Properties, panels: list[Axes], x: Scale, y: Scale) -> None:
    """Draw a line or a band right across the chart."""
    upright = shape.choose("yref", {"y": False, "y domain": True, "paper": True}, "y")
    if upright == shape.choose("xref", {"x": False, "x domain": True}, "x"):
        raise UndrawableError("a shape that does not span the chart")
    side, scale = ("x", x) if upright else ("y", y)
    start, end = scale.positions([shape.get(f"{side}0"), shape.get(f"{side}1")])
    line, fill = stroke(shape, GREY), colour(shape.get("fillcolor", GREY))
    band = shape.choose("type", {"line": False, "rect": True})
    for panel in panels:
        if band:
            (panel.axvspan if upright else panel.axhspan)(start, end, facecolor=fill, linewidth=0, zorder=0)
        else:
            (panel.axvline if upright else panel.axhline)(start, zorder=1, **line)
    shape.skip("x0", "x1", "y0", "y1", "layer")
    shape.finish()


def draw_note(note: Properties, panels: dict[Scale, Axes]) -> None:
    """Draw an annotation: a tag at a point, or the title above a panel."""
    words, size = text(note.get("text")), POINTS * note.get("font.size", 13)
    note.choose("showarrow", {False: None}, True)
    if note.choose("yref", {"y": False, "paper": True}, "y"):
        below = min(panels, key=lambda scale: abs(scale.domain[1] - note.get("y")))
        panels[below].set_title(words, loc="left", fontsize=size, fontweight="bold", pad=3)
        note.skip("x", "xref", "xanchor", "yanchor")
    else:
        border, pad = note.get("bordercolor"), POINTS * note.get("borderpad", 2.4)
        box = {"facecolor": colour(note.get("bgcolor", "white")), "linewidth": 0, "pad": pad}
        box |= {"edgecolor": colour(border), "linewidth": POINTS} if border else {}
        look = {"color": colour(note.get("font.color", "black")), "fontsize": size, "bbox": box}
        next(iter(panels.values())).text(note.get("x"), note.get("y"), words, ha="center", va="center", **look)
    note.finish()
