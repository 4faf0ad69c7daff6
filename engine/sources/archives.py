"""Zip archives, of which a workbook is one kind. Their limits are checked on the directory, before any unpacking."""

import gzip
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from engine.errors import DataError
from engine.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_FILES, MAX_PACKING_RATIO
from engine.sources.text_files import CUT_SHORT

_SMALL_BYTES = 100_000_000


@contextmanager
def opened(file: Path | IO[bytes], name: str) -> Iterator[zipfile.ZipFile]:
    with unpacking(name), zipfile.ZipFile(file) as archive:
        yield archive


@contextmanager
def unpacking(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError):
        raise DataError(f"{name} {CUT_SHORT}") from None
    except RuntimeError:  # which is also how zipfile says that it lacks a method of packing
        raise DataError(f"{name} needs a password, or is packed in an unusual way. Unpack it first.") from None


def members(archive: zipfile.ZipFile, name: str, most_bytes: int, advice: str) -> list[zipfile.ZipInfo]:
    """The files in it. zipfile never unpacks one past the size that the directory gives."""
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


def archived(archive: zipfile.ZipFile, name: str) -> list[zipfile.ZipInfo]:
    return members(archive, name, MAX_ARCHIVE_BYTES, "Unpack it, and give the folder.")


def copied(member: IO[bytes], suffix: str, scratch: Path) -> Path:
    """Under a name of our own, so that a member's path cannot lead out of the scratch folder."""
    with tempfile.NamedTemporaryFile(suffix=suffix, dir=scratch, delete=False) as copy:
        shutil.copyfileobj(member, copy, 1 << 20)
    return Path(copy.name)
