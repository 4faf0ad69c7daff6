"""Finding the header of a CSV file, and guarding against the few ways in which DuckDB loses rows without an error."""

import csv
import gzip
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from isal import igzip, isal_zlib

from engine.errors import DataError
from engine.limits import MAX_LINE_BYTES
from engine.sources.database import file_list
from engine.sources.values import literal

LONG_LINE = (
    f"has a line longer than the limit of {MAX_LINE_BYTES:,} bytes. "
    "Look for an unclosed quotation mark, or a copy that did not finish."
)
CUT_SHORT = "is damaged or was cut short. Download or copy it again."
_HEADER_SEARCH_LINES = 30


@dataclass(frozen=True)
class TextFile:
    path: Path
    headers: list[str]
    delimiter: str
    title_lines: int
    quoted_header: bool

    def scan(self, names: list[str], quoted: bool) -> str:
        """One scan for each file: given a list, DuckDB can lose the rows after an unclosed quotation mark."""
        quote = '"' if quoted else ""
        return f"""
            SELECT * FROM read_csv(
                {file_list([self.path])}, auto_detect = false, columns = {dict.fromkeys(names, "VARCHAR")},
                header = true, skip = {self.title_lines}, delim = {literal(self.delimiter)},
                quote = '{quote}', escape = '{quote}', max_line_size = {MAX_LINE_BYTES},
                compression = '{"gzip" if _is_zipped(self.path) else "none"}')"""


def column_name(header: str) -> str:
    return re.sub(r"\W+", "_", header.lower()).strip("_")


def open_text(path: Path, key: str | None, scratch: Path) -> TextFile:
    """The header is the first line that names the column `key`, or without one the first with most cells filled."""
    _check_last_line(path)
    with _open(path, newline="") as file:
        start = file.read(MAX_LINE_BYTES).removesuffix("\r")
    lines = re.split(r"\r\n|\r|\n", start)
    irregular = len(set(re.findall(r"\r\n|\r|\n", start))) > 1 or any(map(str.isspace, lines))
    splits: Iterable[tuple[list[str], str, int]] = (
        (next(csv.reader([line[: csv.field_size_limit()]], delimiter=mark, skipinitialspace=True), []), mark, number)
        for number, line in enumerate(lines[:_HEADER_SEARCH_LINES])
        for mark in ",;\t|"
    )
    if key is None:
        splits = sorted(splits, key=lambda split: -sum(map(bool, split[0])))
    for cells, delimiter, number in splits:
        if len(cells) > 1 and (key is None or key in map(column_name, cells)):
            readable = _regular_copy(path, number, scratch) if number or irregular else path
            return TextFile(readable, cells, delimiter, number, '"' in lines[number])
    if key is None:
        raise DataError(f"{path.name} has no header row of two or more columns.")
    raise DataError(f"{path.name} has no header row with a column named {key}. Export it with that column.")


def check_gzip(path: Path) -> None:
    """Unpack a gzip file to its end. DuckDB does not check its checksum, so a changed bit could change a result."""
    if not _is_zipped(path):
        return
    try:
        with igzip.open(path) as file:
            while block := file.read(MAX_LINE_BYTES):
                _refuse_unbroken(path, block)
    except (EOFError, gzip.BadGzipFile, isal_zlib.error):  # type: ignore[misc]  # its stub does not call it an exception
        raise DataError(f"{path.name} {CUT_SHORT}") from None


def _refuse_unbroken(path: Path, block: bytes) -> None:
    if len(block) == MAX_LINE_BYTES and b"\n" not in block and b"\r" not in block:
        raise DataError(f"{path.name} {LONG_LINE}")


def _is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _open(path: Path, newline: str | None = None) -> IO[str]:
    if _is_zipped(path):
        return gzip.open(path, "rt", encoding="utf-8-sig", newline=newline)
    return path.open(encoding="utf-8-sig", newline=newline)


def _check_last_line(path: Path) -> None:
    """DuckDB drops a very long last line, and an unfinished copy can end in one, of zeros."""
    if not _is_zipped(path):
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - MAX_LINE_BYTES))
            _refuse_unbroken(path, file.read())


def _regular_copy(path: Path, title_lines: int, scratch: Path) -> Path:
    """With one kind of line end, and with title lines and lines of spaces emptied, so that line numbers still hold.

    DuckDB skips too many rows if a title has a quotation mark or a line end of its own.
    """
    with (
        _open(path) as file,
        tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="", dir=scratch, delete=False) as copy,
    ):
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), "")):
            if len(line) > MAX_LINE_BYTES:
                raise DataError(f"{path.name} {LONG_LINE}")
            copy.write("\n" if number < title_lines or line.isspace() else line)
    return Path(copy.name)
