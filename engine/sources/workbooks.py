"""Excel workbooks, whose sheets are written out as CSV and then read as any other.

openpyxl is slower than calamine, but it streams, and it tells an error cell from an empty one and 35% from 0.35.
"""

import csv
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from pathlib import Path
from typing import IO, Any

from engine.errors import DataError
from engine.limits import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS, MAX_WORKBOOK_BYTES
from engine.sources import archives

_AS_CSV = "Save its sheets as CSV files."
_EXACT_BELOW = 1e15
"""Excel keeps 15 digits of a number."""


@contextmanager
def _reader(file: IO[bytes], name: str) -> Iterator[Any]:
    from openpyxl.reader.excel import ExcelReader  # slow to import, and seldom needed

    unreadable = DataError(f"{name} is damaged, has a password or is no workbook. Save it again from Excel, or as CSV.")
    if not zipfile.is_zipfile(file):
        raise unreadable
    with archives.opened(file, name) as archive:
        archives.members(archive, name, MAX_WORKBOOK_BYTES, _AS_CSV)
    try:
        with warnings.catch_warnings(action="ignore"):  # they are about styles, or quote a cell
            yield ExcelReader(file, read_only=True, data_only=True, keep_links=False)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no error of its own for a malformed part
        if isinstance(error, OSError) and error.errno:
            raise
        raise unreadable from None


def sheet_names(file: IO[bytes], name: str) -> list[str]:
    with _reader(file, name) as reader:
        reader.read_manifest()
        reader.read_workbook()
        return [sheet.name for sheet, link in reader.parser.find_sheets() if "chartsheet" not in link.Type]


def write_sheet(workbook: Path, sheet: str, name: str, scratch: Path) -> tuple[Path, dict[int, int]]:
    """Write a sheet as CSV. Return the file and, by column, the first row with a number that may have lost zeros."""
    short_numbers: dict[int, int] = {}
    width = 0
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=scratch) as ragged:
        with workbook.open("rb") as file, _reader(file, name) as reader:
            reader.read()
            rows, writer = reader.wb[sheet], csv.writer(ragged)
            rows.reset_dimensions()  # some programs state too few rows
            for number, row in enumerate(rows, 1):
                if number > MAX_SHEET_ROWS or len(row) > MAX_SHEET_COLUMNS:
                    raise DataError(
                        f"{name} is past the limit of {MAX_SHEET_ROWS:,} rows or {MAX_SHEET_COLUMNS:,} columns, "
                        f"in row {number}. {_AS_CSV}"
                    )
                cells = [_text(cell) for cell in row]
                for column, cell in enumerate(row):
                    if type(cell.value) in (int, float) and not re.fullmatch(r"\d{5,}|0\d+", cells[column]):
                        short_numbers.setdefault(column, number)
                while cells and not cells[-1]:
                    cells.pop()
                width = max(width, len(cells))
                writer.writerow(cells)
        ragged.seek(0)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="", dir=scratch, delete=False) as copy:
            padded = (cells and cells + [""] * (width - len(cells)) for cells in csv.reader(ragged))
            csv.writer(copy, lineterminator="\n").writerows(padded)
    return Path(copy.name), short_numbers


def _text(cell: Any) -> str:
    """Return a cell as text. Its format counts only where it gives the meaning: a date, a percentage, leading zeros."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime):
        dated = value.time() == time() and "h" not in cell.number_format.lower()
        return value.date().isoformat() if dated else value.isoformat(" ")
    if type(value) not in (int, float):
        return re.sub(r"[\r\n]|_x000D_", " ", str(value))
    if abs(value) >= _EXACT_BELOW:
        return f"{value:E}"
    form = cell.number_format
    if re.search(r"[0#] ?%", form):
        return f"{value * 100:.15g}%"
    return f"{value:0{len(form)}.15g}" if re.fullmatch("00+", form) else f"{value:.15g}"
