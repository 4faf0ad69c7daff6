"""Finding each table's files in `DATA`, whatever their letter case, nesting or format, and inside what holds them."""

import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile
from typing import IO

from engine.errors import DataError
from engine.limits import MAX_ARCHIVE_BYTES
from engine.sources import archives
from engine.sources.text_files import column_name
from engine.sources.workbooks import sheet_names

_WORKBOOK = re.compile(r"\.xls[xm]$", re.IGNORECASE)
_UNREAD = re.compile(r"\.(xlsb?|ods|sas7bdat|dta|sav|feather|7z|rar|tar|tgz|zip)$", re.IGNORECASE)
TABLES = re.compile(rf"\.(parquet|(csv|tsv|txt)(\.gz)?)$|{_WORKBOOK.pattern}", re.IGNORECASE)
ANY_DATA = re.compile(rf"{TABLES.pattern}|{_UNREAD.pattern}|\.ndjson(\.gz)?$", re.IGNORECASE)
"""With the forms that are not read as tables, but that someone may expect to be."""
_NOT_DATA = re.compile(r"\.(?!\.?$)|__MACOSX|~\$|(?i:(.*[-_ ])?(readme|licen[cs]e|changelog|sha256sums).*\.txt$)")
_SHARD_NUMBER = re.compile(r"[-_.]?\d+$| ?\(\d+\)$")
_MEDS_METADATA = ("dataset.json", "codes.parquet", "subject_splits.parquet")


@dataclass(frozen=True, order=True)
class DataFile:
    """A file, a member of an archive, or a sheet of a workbook that is either."""

    within: PurePosixPath
    """Where it is in `DATA`: `hosp/labs.csv`, `export.zip/labs.csv` or `export.xlsx/Labs`."""
    path: Path
    """The file on disk that is it or holds it."""
    member: str = ""
    sheet: str = ""
    size: int = field(default=0, compare=False)
    fault: str = field(default="", compare=False)
    """Why it cannot be read. That is an error only if it is needed."""

    @property
    def file_name(self) -> str:
        return (self.within.parent if self.sheet else self.within).name

    @property
    def stem(self) -> str:
        return self.sheet or ANY_DATA.sub("", self.file_name)

    @property
    def form(self) -> str:
        """The file's format, as its suffixes give it: `.csv.gz`."""
        suffixes = PurePosixPath(self.file_name.lower()).suffixes
        return "".join(suffixes[-2:] if suffixes[-1:] == [".gz"] else suffixes[-1:])

    @property
    def name(self) -> str:
        """What messages call the file."""
        name = f"{self.file_name} (sheet {self.sheet})" if self.sheet else self.file_name
        return f"{name} in {self.path.name}" if self.member else name

    @property
    def exact_names(self) -> tuple[str, ...]:
        """The only table names that it answers to. A file has none, as it may also be one part of a table."""
        return ()

    @property
    def saved_as(self) -> str:
        """Where the file on disk is in `DATA`."""
        inner = len(_parts(self.member)) + (1 if self.sheet else 0)
        return "/".join(self.within.parts[: len(self.within.parts) - inner])


def contents(files: list[DataFile]) -> Iterator[tuple[DataFile, IO[bytes]]]:
    """Yield each file with its bytes; for a sheet, its workbook's. An archive is opened once for all its members."""
    for path, together in groupby(files, lambda file: file.path):
        with ExitStack() as stack:
            archive = None
            for file in together:
                if file.fault:
                    raise DataError(file.fault)
                try:
                    if file.member:
                        archive = archive or stack.enter_context(archives.opened(path, file.name))
                    with archives.unpacking(file.name):
                        content = archive.open(file.member) if archive else path.open("rb")
                except OSError as error:
                    raise DataError(unreadable(path, error)) from None
                with content:
                    yield file, content


def on_disk(file: DataFile, content: IO[bytes], scratch: Path) -> Path:
    """Return the file's path. An archive's member is copied, under our own name so that it cannot leave `scratch`."""
    if not file.member:
        return file.path
    with archives.unpacking(file.name), NamedTemporaryFile(suffix=file.form, dir=scratch, delete=False) as copy:
        shutil.copyfileobj(content, copy, 1 << 20)
    return Path(copy.name)


def data_files(data: Path, suffix: re.Pattern[str] = TABLES) -> list[DataFile]:
    """List the data files of a folder or of one file, less hidden ones. Nothing is unpacked."""
    try:
        root, paths = (data.parent, [data]) if data.is_file() else (data, list(_walk(data)))
        files = [
            file for path in paths for file in _files_in(path, PurePosixPath(*path.relative_to(root).parts), suffix)
        ]
    except OSError as error:
        raise DataError(
            f"{error.filename} cannot be opened ({error.strerror}). Give the file or folder that holds the records."
        ) from None
    unpacked = {(file.file_name, file.size) for file in files if not file.member}
    return [file for file in files if not file.member or (file.file_name, file.size) not in unpacked]


def _walk(folder: Path) -> Iterator[Path]:
    is_meds = (folder / "data").is_dir() and any((folder / "metadata" / name).exists() for name in _MEDS_METADATA)
    for path in sorted(folder.iterdir()):
        if _NOT_DATA.match(path.name):
            continue
        if not path.is_dir():
            yield path
        elif is_meds and path.name not in ("data", "metadata"):
            continue  # a stage of the conversion, with its own copies of the tables
        elif (path / "manifest.json").exists() and (path / "tasks").is_dir():
            continue  # a study kept beside its records
        elif not folder.resolve().is_relative_to(path.resolve()):  # a link may lead back up the tree
            yield from _walk(path)


def _files_in(path: Path, within: PurePosixPath, suffix: re.Pattern[str]) -> list[DataFile]:
    whole = DataFile(within, path)
    if path.suffix.lower() != ".zip":
        if not suffix.search(path.name):
            return []
        whole = replace(whole, size=path.stat().st_size if path.exists() else 0)
        if not _WORKBOOK.search(path.name):
            return [_with_format_fault(whole)]
    try:
        with path.open("rb") as content:
            return _sheets(whole, content) if _WORKBOOK.search(path.name) else _members(whole, content, suffix)
    except DataError as error:
        return [replace(whole, fault=str(error))]
    except OSError as error:
        return [replace(whole, fault=unreadable(path, error))]


def unreadable(path: Path, error: OSError) -> str:
    return f"{path} cannot be read ({error.strerror}). Check its permissions."


def _members(whole: DataFile, content: IO[bytes], suffix: re.Pattern[str]) -> list[DataFile]:
    files = []
    with archives.opened(content, whole.name) as archive:
        for member in archives.members(archive, whole.name, MAX_ARCHIVE_BYTES, "Unpack it, and give the folder."):
            parts = _parts(member.filename)
            if suffix.search(member.filename) and not any(map(_NOT_DATA.match, parts)):
                file = DataFile(whole.within.joinpath(*parts), whole.path, member.filename, size=member.file_size)
                if _WORKBOOK.search(member.filename):
                    with archive.open(member) as workbook:
                        files += _sheets(file, workbook)
                else:
                    files.append(_with_format_fault(file))
    return sorted(files)


def _parts(member: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", member) if part not in ("", ".")]


def _sheets(book: DataFile, content: IO[bytes]) -> list[DataFile]:
    try:
        names = sheet_names(content, book.name)
    except DataError as error:
        return [replace(book, fault=str(error))]
    return [replace(book, within=book.within / name.replace("/", " "), sheet=name) for name in names]


def _with_format_fault(file: DataFile) -> DataFile:
    if TABLES.search(file.file_name) or not _UNREAD.search(file.file_name):
        return file
    return replace(file, fault=f"{file.name} is in a format that is not read. Unpack it, or save it as .csv or .xlsx.")


def find_tables(files: list[DataFile], names: Collection[str]) -> dict[str, list[list[DataFile]]]:
    """Return each copy of each named table: one file or sheet, `labs.csv`; shards such as `labs-01.csv`; or all that is
    in a folder, archive or workbook of that name. A file that cannot be read counts only if there is no other. A
    database's table always counts, lest one from another schema stand in for it."""
    wanted = {_key(name): name for name in names}
    named = {
        file: next(((wanted[key], place) for key, place in _file_names(file) if key in wanted), None) for file in files
    }
    # Once a sheet is named as a table, its workbook's name no longer makes a table of the other sheets.
    workbooks_of_tables = {file.within.parent for file in files if named[file] and file.sheet}
    copies: dict[str, dict[tuple[PurePosixPath, str], list[DataFile]]] = {}
    for file in files:
        containers = [] if file.exact_names or file.within.parent in workbooks_of_tables else _container_names(file)
        by_container = ((wanted[key], place) for key, place in containers if key in wanted)
        if match := named[file] or next(by_container, None):
            copies.setdefault(match[0], {}).setdefault((match[1], file.form), []).append(file)
    return {
        name: [shards for shards in places.values() if shards[0].exact_names or not shards[0].fault]
        or list(places.values())[:1]
        for name, places in copies.items()
    }


def _key(name: str) -> str:
    return column_name(ANY_DATA.sub("", name))


def _file_names(file: DataFile) -> list[tuple[str, PurePosixPath]]:
    """List the table names that a file answers to, each with the place that its fellow shards share."""
    if file.exact_names:
        return [(_key(name), file.within) for name in file.exact_names]
    folder = file.within.parent
    whole = folder if _key(folder.name) == _key(file.stem) else file.within
    return [(_key(file.stem), whole), (_key(_SHARD_NUMBER.sub("", file.stem)), folder)]


def _container_names(file: DataFile) -> list[tuple[str, PurePosixPath]]:
    """List the table names that a file takes from the folders, archive or workbook that hold it."""
    names = [(_key(folder.name), folder) for folder in file.within.parents]
    if file.sheet:
        book = file.within.parent
        names.insert(1, (_key(_SHARD_NUMBER.sub("", _WORKBOOK.sub("", book.name))), book.parent))
    return names
