"""Blocks on the terminal. Charts and cards are left to the pages."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from engine.research.blocks import Blank, Block, Table, Text

console = Console(markup=False, highlight=False, emoji=False)


def _cell(value: Any) -> str:
    return f"{value:,}" if isinstance(value, int) else "" if pd.isna(value) else str(value)


def print_blocks(*blocks: Block, without: Sequence[str] = ()) -> None:
    """Print text, and each table that has any rows, with its caption. `without` names columns to leave out."""
    for block in blocks:
        if isinstance(block, Text):
            console.print(block.text)
        elif isinstance(block, Blank):
            console.print(f"{block.title}: {block.reason}")
        elif isinstance(block, Table) and len(shown := block.shown.drop(columns=list(without), errors="ignore")):
            table = RichTable(
                *shown.columns, title=block.title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD
            )
            for row in shown.itertuples(index=False):
                table.add_row(*map(_cell, row))
            console.print(table)
            if block.caption:
                console.print(f"{block.caption}\n")
