"""One palette and one look for every figure.

The hues are Okabe and Ito's, adjusted to stand out on both white and near-black and yet stay apart for colour-blind
readers. Backgrounds are transparent and text takes the page's colour, so one figure serves both themes.
"""

import html
import textwrap
from typing import Any

import plotly.graph_objects as go

from engine.schema import Kind

BLUE = "#146fba"
ORANGE = "#d87f00"
GREEN = "#0daa63"
VERMILION = "#bd4106"
PURPLE = "#c87abb"
SKY = "#4d91ff"
GREY = "#847e82"
PALETTE = [BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, GREY]
"""In order of use. Past four series, vary the dash or the symbol too."""

RISK, RAISES, LOWERS = BLUE, VERMILION, BLUE
EVENT, NO_EVENT = VERMILION, BLUE
KIND_COLOURS: dict[Kind, str] = {
    "diagnosis": VERMILION,
    "lab": BLUE,
    "vital": ORANGE,
    "medication": GREEN,
    "procedure": PURPLE,
    "context": GREY,
    "outside": SKY,
}


def tint(colour: str, opacity: float = 0.18) -> str:
    """A see-through form of a palette colour, for bands."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def label(text: object, width: int | None = None) -> str:
    """Text from a study, made safe for a name, tick, title or hover text; Plotly reads tags in all of them.

    `width` wraps it. Never put it into a `hovertemplate`: pass it as `text` or `customdata`.
    """
    lines = textwrap.wrap(str(text), width) if width else [str(text)]
    return "<br>".join(html.escape(line, quote=False) for line in lines)


AXIS = {"gridcolor": tint(GREY), "zerolinecolor": tint(GREY, 0.4), "automargin": True}
LAYOUT: dict[str, Any] = {
    "colorway": PALETTE,
    "margin": {"l": 8, "r": 8, "t": 32, "b": 8},
    "paper_bgcolor": "rgba(0,0,0,0)",
    "plot_bgcolor": "rgba(0,0,0,0)",
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "title": None},
    "hoverlabel": {"align": "left", "namelength": -1},
    "dragmode": False,  # a chart that can be dragged swallows a phone's swipes
}


def named_hover(values: str) -> str:
    """A tooltip with the trace's name above its values. Plotly would put it beside them, past a phone's edge."""
    return f"%{{fullData.name}}<br>{values}<extra></extra>"


def styled(figure: go.Figure, height: int = 340, **layout: Any) -> go.Figure:
    """Give a figure the shared look, then any `layout` of its own."""
    shared: dict[str, Any] = LAYOUT | {"height": height, "xaxis": AXIS, "yaxis": AXIS}
    for name, value in (shared | layout).items():  # `update_layout` would take eight times as long
        figure.layout[name] = shared.get(name, {}) | value if isinstance(value, dict) else value
    return figure
