"""Text files as programs save them: their encoding, their header, and the lines that are not rows. Also guards against
the few ways in which DuckDB loses rows without an error."""

import csv
import gzip
import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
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
_ENCODING_SEARCH_BLOCKS = {False: 256, True: 8}
"""By whether the file is gzipped: as far as can be looked through in a moment."""
_RULE = re.compile(r"(?=.*(--|==|```))[-=+|,;`\s]*(csv|tsv)?\s*")
"""A line of dashes, which database tools draw under the header."""
_FOOTER = re.compile(r'(?=.*[^\W\d]{3})(?=.*\S \S)[^"]*')
"""Words, as in "(115 rows affected)". A row that was cut within its first field has none."""


class NoHeaderError(DataError):
    pass


@dataclass(frozen=True)
class TextFile:
    """A delimited file, made ready for DuckDB."""

    path: Path
    """In UTF-8, with the lines numbered as in the user's file."""
    headers: list[str]
    delimiter: str
    title_lines: int
    quoted_header: bool

    def scan(self, names: list[str], quoted: bool) -> str:
        """Return a query for this file alone: given several, DuckDB can lose rows after an unclosed quotation mark."""
        quote = '"' if quoted else ""
        return f"""
            SELECT * FROM read_csv(
                {file_list([self.path])}, auto_detect = false, columns = {dict.fromkeys(names, "VARCHAR")},
                header = true, skip = {self.title_lines}, delim = {literal(self.delimiter)},
                quote = '{quote}', escape = '{quote}', max_line_size = {MAX_LINE_BYTES},
                compression = '{"gzip" if is_zipped(self.path) else "none"}')"""

    def cells(self, position: int) -> Iterator[tuple[int, str]]:
        """Yield a column's cells, each with the line on which its row ends. This is slow, and is only for refusals."""
        with _open(self.path, "utf-8", newline="") as file, suppress(csv.Error, UnicodeDecodeError):
            rows = csv.reader(file, delimiter=self.delimiter, skipinitialspace=True)
            for row in islice(rows, self.title_lines + 1, None):
                if position < len(row) and any(row):
                    yield rows.line_num, row[position]


def column_name(header: str) -> str:
    return re.sub(r"\W+", "_", header.lower()).strip("_")


def open_text(path: Path, name: str, key: str | None, scratch: Path) -> TextFile:
    """Find a file's encoding and header, and copy it to `scratch` if DuckDB could not read it as it is. The header is
    the first line that names the column `key`, or without one the first with most cells filled."""
    with open_bytes(path) as content:
        last_lines, encoding = _last_lines(path, name), encoding_of(content)
    with _open(path, encoding, newline="") as file:
        start = file.read(MAX_LINE_BYTES).removeprefix("\ufeff").removesuffix("\r")
    lines = re.split(r"\r\n|\r|\n", start)
    cells, delimiter, number = _header(lines, name, key)
    last = next((line for line in reversed(last_lines or lines) if line), "")
    irregular = (
        encoding != "utf-8"
        or number
        or len(set(re.findall(r"\r\n|\r|\n", start))) > 1
        or any(map(str.isspace, lines))
        or lines.count(lines[number]) > 1
        or any(_RULE.fullmatch(line) for line in (*lines[1:3], last))
        or last.isspace()
        or (_is_footer(last, delimiter) and (last_lines or len(start) < MAX_LINE_BYTES - 2))
    )
    if irregular:
        with (
            _open(path, encoding) as file,
            tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="", dir=scratch, delete=False) as copy,
        ):
            copy.writelines(_regular_lines(file, name, number, delimiter))
        path = Path(copy.name)
    return TextFile(path, cells, delimiter, number, '"' in lines[number])


def encoding_of(content: IO[bytes] | gzip.GzipFile) -> str:
    """Return the encoding of a table or a FHIR file, as its first block that is not plain ASCII shows it."""
    blocks = iter(lambda: content.read(MAX_LINE_BYTES) + content.readline(MAX_LINE_BYTES), b"")
    searched = islice(blocks, _ENCODING_SEARCH_BLOCKS[isinstance(content, gzip.GzipFile)])
    if (block := next((block for block in searched if not block.isascii()), None)) is None:
        return "utf-8"
    from bs4 import UnicodeDammit  # slow to import, and seldom needed

    whole = block + b"\n" * (len(block) % 2)  # a character of UTF-16 has two bytes
    return UnicodeDammit(whole, user_encodings=["utf-8", "windows-1252"]).original_encoding or "utf-8"


def _filled_cells(cells: list[str]) -> int:
    """Count a line's filled cells. pandas and R leave the header of their column of row names empty."""
    return len(cells) if len(cells) > 2 and all(cells[1:]) else sum(map(bool, cells))


def _header(lines: list[str], name: str, key: str | None) -> tuple[list[str], str, int]:
    """Return the header's cells, its delimiter and its line."""
    splits: Iterable[tuple[list[str], str, int]] = (
        (next(csv.reader([line[: csv.field_size_limit()]], delimiter=mark, skipinitialspace=True), []), mark, number)
        for number, line in enumerate(lines[:_HEADER_SEARCH_LINES])
        for mark in ",;\t|"
    )
    if key is None:
        splits = sorted(splits, key=lambda split: -_filled_cells(split[0]))
    for split in splits:
        if len(split[0]) > 1 and (key is None or key in map(column_name, split[0])):
            return split
    if not any(map(str.strip, lines)):
        raise NoHeaderError(f"{name} is empty. Export it again.")
    if "\0" in lines[0]:
        raise NoHeaderError(f"{name} is not text, or is UTF-16 without a byte-order mark. Save it again as CSV UTF-8.")
    if key is None:
        raise NoHeaderError(f"{name} has no header row of two or more columns.")
    raise NoHeaderError(
        f"{name} has no header row with a column named {key}. Export it with that column, "
        "and with commas, semicolons, tabs or bars between columns."
    )


def _is_footer(line: str, delimiter: str) -> bool:
    return delimiter not in line and bool(_FOOTER.fullmatch(line))


def _regular_lines(file: IO[str], name: str, title_lines: int, delimiter: str) -> Iterator[str]:
    """Yield the lines with one kind of end. All but rows and the header are emptied, so that line numbers hold.

    DuckDB skips too many rows if a title has a quotation mark or a line end of its own."""
    header, padded = "", False
    padding = re.compile(rf" *{re.escape(delimiter)} *")
    held: list[str] = []  # lines that are a footer unless a row follows
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), "")):
        if len(line) > MAX_LINE_BYTES:
            raise DataError(f"{name} {LONG_LINE}")
        if number == title_lines:
            header = line = line.removeprefix("\ufeff")
        elif number < title_lines or line.isspace() or line == header:
            line = "\n"
        elif line[0] in "-=+|` " and _RULE.fullmatch(line):
            line, padded = "\n", True
        elif _is_footer(line, delimiter):
            held.append(line)
            continue
        elif padded and '"' not in line:
            line = padding.sub(delimiter, line).strip(" \n") + "\n"
        if held and line == "\n":
            held.append(line)
            continue
        yield from held
        held.clear()
        yield line


def check_gzip(path: Path, name: str, long_lines: bool = False) -> None:
    """Unpack a gzip file to its end. DuckDB does not check its checksum, so a changed bit could change a result."""
    if not is_zipped(path):
        return
    try:
        with igzip.open(path) as file:
            while block := file.read(MAX_LINE_BYTES):
                if not long_lines:
                    _refuse_unbroken(name, block)
    except (EOFError, gzip.BadGzipFile, isal_zlib.error):  # type: ignore[misc]  # its stub does not call it an exception
        raise DataError(f"{name} {CUT_SHORT}") from None


def _refuse_unbroken(name: str, block: bytes) -> None:
    if len(block) == MAX_LINE_BYTES and b"\n" not in block and b"\r" not in block:
        raise DataError(f"{name} {LONG_LINE}")


def is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    return gzip.open(path) if is_zipped(path) else path.open("rb")


def _open(path: Path, encoding: str, newline: str | None = None) -> IO[str]:
    return io.TextIOWrapper(open_bytes(path), encoding, newline=newline)


def _last_lines(path: Path, name: str) -> list[str]:
    """Return an unzipped file's last line, if any. DuckDB drops a very long one, as an unfinished copy can have."""
    if is_zipped(path):
        return []
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - MAX_LINE_BYTES))
        end = file.read()
    _refuse_unbroken(name, end)
    return [line.decode(errors="replace") for line in end.rstrip(b"\r\n").splitlines()[-1:]]
