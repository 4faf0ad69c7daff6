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


def pick_row(table: pd.DataFrame, key: str, most: int, **options: Any) -> int | None:
    """The table, `most` rows high, and the position of the row that was just clicked."""
    height = 35 * (min(len(table), most) + 1) + 3
    state = st.dataframe(
        table, height=height, hide_index=True, key=key, on_select="rerun", selection_mode="single-cell", **options
    )
    return next((row for row, _ in state["selection"]["cells"]), None)
