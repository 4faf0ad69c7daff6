"""A Plotly figure's properties, in matplotlib's terms."""

import html
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from matplotlib.colors import to_rgba

from engine.errors import HeartGraphError

Choice = TypeVar("Choice")
Colour = tuple[float, float, float, float]

POINTS = 0.62
"""Points on paper for each pixel on the screen, so that 13-pixel text is 8 points."""

# These are about hovering, dragging, or the look of a page, for which paper has a style of its own.
_ONLY_ON_SCREEN = re.compile(
    r"(.*\.)?(hover.*|customdata|fixedrange|automargin|standoff|ticklabelstandoff|gridcolor|zerolinecolor|tickcolor)"
    r"|(template|margin|legend|colorbar|dragmode|uirevision|legendgroup|paper_bgcolor|plot_bgcolor|colorway)(\..*)?"
)


class UndrawableError(HeartGraphError):
    def __init__(self, what: str) -> None:
        super().__init__(f"A figure cannot be saved, because engine.figures.printing does not draw {what}.")


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value


class Properties:
    """A trace's or a layout's properties by dotted name. `finish` refuses any that the drawing has not read."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = dict(_flat(values))
        self._unread = {name for name in self.values if not _ONLY_ON_SCREEN.fullmatch(name)}

    def get(self, name: str, default: Any = None) -> Any:
        self._unread.discard(name)
        return self.values.get(name, default)

    def choose(self, name: str, choices: Mapping[Any, Choice], default: Any = None) -> Choice:
        if (value := self.get(name, default)) not in choices:
            raise UndrawableError(f"{name} = {value}")
        return choices[value]

    def skip(self, *names: str) -> None:
        self._unread.difference_update(names)

    def finish(self) -> None:
        if self._unread:
            raise UndrawableError(", ".join(sorted(self._unread)))


def colour(css: str, opacity: float = 1) -> Colour:
    if css.startswith("rgb"):
        red, green, blue, alpha, *_ = [*map(float, re.findall(r"[\d.]+", css)), 1]
        return red / 255, green / 255, blue / 255, alpha * opacity
    return to_rgba(css, opacity)


def text(markup: object) -> str:
    """The plain text of some Plotly markup, which undoes `theme.label`."""
    lines = str(markup).replace("<br>", "\n")
    return re.sub(r"[\x00-\x09\x0b-\x1f]", " ", html.unescape(re.sub("<[^>]*>", "", lines)))


def stroke(properties: Properties, default: str, opacity: float = 1) -> dict[str, Any]:
    dashes = {"solid": "-", "dash": (0, (4, 2.5)), "dot": (0, (1, 2))}
    return {
        "color": colour(properties.get("line.color", default), opacity),
        "linewidth": POINTS * properties.get("line.width", 2),
        "linestyle": properties.choose("line.dash", dashes, "solid"),
    }
