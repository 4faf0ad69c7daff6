"""CSV that is safe to open in a spreadsheet."""

import pandas as pd


def digits_as_text(cells: pd.Series) -> pd.Series:
    """Put an apostrophe before digits that a spreadsheet would change: with a leading zero, or too many to show."""
    return cells.mask(cells.str.fullmatch(r"0\d[\d.]*|\d{12,}"), "'" + cells)


def spreadsheet_csv(table: pd.DataFrame) -> bytes:
    """The table as CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(cells: pd.Series) -> pd.Series:
        text = cells.astype(str)
        formula = text.str.match(r"[\t\r]|\s*[=+\-@]") & ~text.str.fullmatch(r"-\d+(\.\d+)?")
        return text.mask(formula, "'" + text)

    safe = table.copy()
    for column in table.select_dtypes(["object", "str", "category"]):
        safe[column] = inert(table[column])
    return safe.to_csv(index=False, header=inert(table.columns.to_series()).tolist()).encode()
