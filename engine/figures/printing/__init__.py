"""Plotly figures as SVG and PDF, drawn by matplotlib: Plotly's own export needs Chrome, and may fetch it.

Only what the project's figures use is drawn. Any other property is refused, and never left out.
"""

import io
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import plotly.graph_objects as go
from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from engine.figures.printing.axes import Scale, draw_note, draw_shape
from engine.figures.printing.fonts import use_short_fonts
from engine.figures.printing.properties import POINTS, Properties, text
from engine.figures.printing.traces import KINDS, Panel
from engine.figures.theme import PALETTE

Form = Literal["svg", "pdf"]

_COLUMN, _PAGE = 3.5, 7.0
"""A journal's widths, in inches."""
_STYLE = {
    "font.size": 8,
    "text.parse_math": False,
    "text.hinting": "none",  # text is then measured as a vector file sets it
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "svg.fonttype": "none",  # text stays text, for an editor
    "svg.hashsalt": "heartgraph",
    **{f"{side}tick.major.{name}": size for side in "xy" for name, size in (("width", 0.6), ("size", 2.5))},
}
_UNDATED: dict[Form, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_ONE_AT_A_TIME = threading.Lock()  # matplotlib's style is global


@dataclass(frozen=True)
class PrintableFigure:
    """A figure as plain values, which are quick to send to another process."""

    traces: list[dict[str, Any]]
    layout: dict[str, Any]
    inches: float

    @classmethod
    def of(cls, figure: go.Figure, half: bool = False) -> Self:
        layout = figure.layout.to_plotly_json() | {"template": None}
        return cls([trace.to_plotly_json() for trace in figure.data], layout, _COLUMN if half else _PAGE)

    def files(self, forms: Sequence[Form] = ("svg", "pdf"), title: str = "", note: str = "") -> dict[Form, bytes]:
        """A file's content in each form, the same at every call. `title` is metadata, and `note` is drawn below."""
        with _ONE_AT_A_TIME, style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # an SVG's viewer may well have it
            figure, contents = self._drawn(), {}
            if note:
                figure.supxlabel(note, fontsize=7, wrap=True)
            ConstrainedLayoutEngine().execute(figure)  # once, where saving would draw everything twice
            figure.set_layout_engine(None)
            for form in sorted(forms, reverse=True):  # an SVG names the whole font, so it goes first
                if form == "pdf":
                    use_short_fonts(figure)
                figure.savefig(
                    file := io.BytesIO(),
                    format=form,
                    metadata={"Title": " ".join(filter(str.isprintable, title.split())), **_UNDATED[form]},
                )
                contents[form] = file.getvalue()
            return contents

    def _drawn(self) -> Figure:
        layout, traces = Properties(self.layout), [Properties(trace) for trace in self.traces]
        figure = Figure((self.inches, POINTS * layout.get("height", 340) / 72), layout="constrained")
        names = dict.fromkeys(trace.get("yaxis", "y") for trace in traces) or ["y"]
        x, scales = Scale(layout, "xaxis"), {name: Scale(layout, f"yaxis{name[1:]}") for name in names}
        order = sorted(scales, key=lambda name: -scales[name].domain[1])
        heights = [scales[name].domain[1] - scales[name].domain[0] for name in order]
        grid = figure.subplots(len(order), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
        panels = {name: Panel(axes, x, scales[name]) for name, axes in zip(order, grid, strict=True)}

        entries: dict[str, tuple[Artist, ...]] = {}
        asked = any(trace.values.get("showlegend") for trace in traces)
        for number, trace in enumerate(traces):
            marks = trace.choose("type", KINDS)(trace, panels[trace.get("yaxis", "y")], PALETTE[number % len(PALETTE)])
            name = trace.get("name")
            if trace.get("showlegend", True) and name and marks:
                entries[text(name)] = tuple(marks)
            trace.finish()
        for shape in layout.get("shapes", []):
            draw_shape(Properties(shape), list(grid), x, scales[order[0]])
        for note in layout.get("annotations", []):
            draw_note(Properties(note), {panel.y: panel.axes for panel in panels.values()})
        for panel in panels.values():
            x.apply(panel.axes, "x", lowest=panel.axes is grid[-1])
            panel.y.apply(panel.axes, "y")
        if layout.get("showlegend", asked or len(entries) > 1) and entries:
            self._add_legend(figure, entries)
        layout.skip("barmode", "bargap")
        layout.finish()
        return figure

    def _add_legend(self, figure: Figure, entries: dict[str, tuple[Artist, ...]]) -> None:
        """Put the legend above the chart, in as many columns as fit."""
        widths = [0.45 + 0.065 * len(name) for name in entries]
        columns = len(widths) if sum(widths) < self.inches else max(1, int(self.inches / max(widths)))
        marks: list[Any] = list(entries.values())  # those of a tuple are drawn over each other
        figure.legend(marks, list(entries), loc="outside upper center", ncols=columns, columnspacing=1)
