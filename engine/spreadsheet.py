"""CSV that is safe to open in a spreadsheet."""

import re

import pandas as pd

_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)([\t\r]|\s*[=+\-@])")


def digits_as_text(cells: pd.Series) -> pd.Series:
    """Put an apostrophe before digits that a spreadsheet would change: with a leading zero, or too many to show."""
    return cells.mask(cells.str.fullmatch(r"0\d[\d.]*|\d{12,}"), "'" + cells)


def _inert(cell: object) -> object:
    return f"'{cell}" if _FORMULA.match(str(cell)) else cell


def spreadsheet_csv(table: pd.DataFrame) -> bytes:
    """The table as CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = table.copy()
    for column in table.select_dtypes(["object", "str", "category"]):
        cells = table[column].tolist()
        if (inert := list(map(_inert, cells))) != cells:
            safe[column] = pd.Series(inert, table.index, object)
    return safe.to_csv(index=False, header=[str(_inert(name)) for name in table.columns]).encode()
