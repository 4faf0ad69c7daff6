"""Rewording the errors of reading a file. DuckDB's own quote the row, which is a patient's."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from engine.errors import DataError
from engine.sources.database import Database
from engine.sources.text_files import CUT_SHORT, LONG_LINE
from engine.sources.values import REFUSAL

VALUE_LENGTH = 100
"""How much of a refused value is carried back, to find its line by. It is never shown."""
_OTHER_ENCODING = "is not in the encoding that it begins in. Save it again as CSV UTF-8."


def place_mark(number: int, value: str) -> str:
    """Return SQL that stands for one of the database's `places` in a refusal, until `explained` puts it into words."""
    return f"concat('<<{number}:', hex(left({value}, {VALUE_LENGTH})), '>>')"


@contextmanager
def explained(database: Database, file: str) -> Iterator[None]:
    """Turn the errors of reading `file` into a `DataError` that holds none of its values."""
    try:
        yield
    except UnicodeError:
        raise DataError(f"Part of {file} {_OTHER_ENCODING}") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise DataError(f"{file} {CUT_SHORT}") from None
    except (duckdb.OutOfMemoryException, duckdb.InterruptException, duckdb.BinderException, duckdb.ParserException):
        raise
    except duckdb.Error as error:
        if re.search("Could not write|Permission denied", str(error).partition("\n")[0]):
            raise
        raise DataError(_explain(database, file, str(error))) from None


def _explain(database: Database, file: str, message: str) -> str:
    if refusal := re.match(f"[A-Za-z ]+: {REFUSAL}(.*)", message):
        return re.sub(
            r"^<<(\d+):([0-9A-F]*)>>",
            lambda mark: database.places[int(mark[1])](bytes.fromhex(mark[2]).decode()),
            refusal[1],
        )
    line = re.search(r"CSV Error on Line: (\d+)", message)
    if "Invalid unicode" in message:
        return f"{f'Line {line[1]}' if line else 'Part'} of {file} {_OTHER_ENCODING}"
    if re.search("Maximum line size|Parallel CSV Reader", message):
        return f"{file} {LONG_LINE}"
    if "state machine" in message:
        return f"{file} mixes Windows and Unix line ends. Save it again with one kind."
    if line:
        return (
            f"Line {line[1]} of {file} does not have the header's columns. Look there for a stray "
            "separator, space or quotation mark; if it is the last line, the file may have been cut short."
        )
    return f"{file} {CUT_SHORT}"
