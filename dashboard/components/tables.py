"""Tables, whose cells are never read as markup, and their export."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import streamlit as st

from dashboard.components.downloads import Gate, offer_file
from engine.spreadsheet import spreadsheet_csv


def offer_csv(table: pd.DataFrame | Callable[[], pd.DataFrame], name: str, gate: Gate | None = None) -> None:
    def text() -> str | bytes:
        return spreadsheet_csv(table if isinstance(table, pd.DataFrame) else table())

    offer_file("Download CSV", f"{name}.csv", "text/csv", text, ":material/download:", gate)


def show_table(table: pd.DataFrame, name: str | None = None, **options: Any) -> None:
    """The table, and its CSV button if it has a `name`. `options` are those of `st.dataframe`."""
    st.dataframe(table, **{"hide_index": True, "placeholder": "", **options})
    if name:
        offer_csv(table, name)
