"""The export of a table as a CSV file."""

from collections.abc import Callable

import pandas as pd

from dashboard.components.downloads import Gate, offer_file
from engine.spreadsheet import spreadsheet_csv


def offer_csv(table: pd.DataFrame | Callable[[], pd.DataFrame], name: str, gate: Gate | None = None) -> None:
    """Draw a button that saves a table, which a function can make when it is clicked."""

    def text() -> str | bytes:
        return spreadsheet_csv(table if isinstance(table, pd.DataFrame) else table())

    offer_file("Download CSV", f"{name}.csv", "text/csv", text, ":material/download:", gate)
