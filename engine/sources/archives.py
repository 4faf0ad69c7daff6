"""Zip archives, of which a workbook is one kind. Their limits are checked on the directory, before any unpacking."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from engine.errors import DataError
from engine.limits import MAX_ARCHIVE_FILES, MAX_PACKING_RATIO
from engine.sources.text_files import CUT_SHORT

_SMALL_BYTES = 100_000_000


@contextmanager
def opened(file: Path | IO[bytes], name: str) -> Iterator[zipfile.ZipFile]:
    with unpacking(name), zipfile.ZipFile(file) as archive:
        yield archive


@contextmanager
def unpacking(name: str) -> Iterator[None]:
    """Reword the errors of unpacking the file `name`."""
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError):
        raise DataError(f"{name} {CUT_SHORT}") from None
    except RuntimeError:  # which is also how zipfile says that it lacks a method of packing
        raise DataError(f"{name} needs a password, or is packed in an unusual way. Unpack it first.") from None


def members(archive: zipfile.ZipFile, name: str, most_bytes: int, advice: str) -> list[zipfile.ZipInfo]:
    """List an archive's files, within the limits. zipfile never unpacks one past the size that is stated for it."""
    files = [member for member in archive.infolist() if not member.is_dir()]
    unpacked, packed = sum(file.file_size for file in files), sum(file.compress_size for file in files)
    if len(files) > MAX_ARCHIVE_FILES:
        raise DataError(f"{name} holds more than the limit of {MAX_ARCHIVE_FILES:,} files. {advice}")
    if unpacked > most_bytes:
        raise DataError(f"{name} unpacks to more than the limit of {most_bytes // 10**6:,} MB. {advice}")
    if unpacked > max(_SMALL_BYTES, MAX_PACKING_RATIO * packed):
        raise DataError(f"{name} unpacks to more than the limit of {MAX_PACKING_RATIO} times its size. {advice}")
    if len({file.filename for file in files}) < len(files):
        raise DataError(f"{name} holds two files of one name. Pack it again.")
    return files
