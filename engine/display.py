"""The methods by which an object shows itself in a notebook."""

from collections.abc import Callable
from typing import Any, ClassVar


class Displayed:
    """The base of studies, predictions, experiments, tables and figures, none of which knows how it is drawn."""

    renderer: ClassVar[Callable[[object], str]]
    """The function that gives an object's HTML. The package's `__init__` sets it."""

    def _repr_html_(self) -> str:
        return Displayed.renderer(self)

    def _label(self) -> str:
        name = getattr(self, "title", None) or getattr(self, "name", None)
        return f"<{type(self).__name__}{f': {name}' if name else ''}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """The HTML, and a bare label as plain text: a notebook stores that too, and a `repr` could list patients."""
        return {"text/html": self._repr_html_(), "text/plain": self._label()}

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Print the object's label, which is what a notebook shows of it within a list."""
        printer.text(self._label())
