"""Finding each table's files in a data folder, whatever their letter case, nesting or format."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from engine.errors import DataError

_SUFFIX = re.compile(r"\.(parquet|(csv|tsv)(\.gz)?)$", re.IGNORECASE)
_SHARD_NUMBER = re.compile(r"[-_.]?\d+$")


def data_files(folder: Path) -> list[Path]:
    """Every CSV and Parquet file under a folder, less the hidden ones that editors and archivers leave."""
    found: list[Path] = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX", "~$")):
            continue
        if not path.is_dir():
            found += [path] if _SUFFIX.search(path.name) else []
        elif not folder.resolve().is_relative_to(path.resolve()):  # a link may lead back up the tree
            found += data_files(path)
    return found


def find_tables(folder: Path, files: list[Path], names: Iterable[str]) -> dict[str, list[Path]]:
    """The files of each named table that is present: `labs.csv`, or shards such as `labs-01.csv` or `labs/a.csv`."""
    names = set(names)
    copies: dict[str, dict[tuple[Path, str], list[Path]]] = {}
    for path in files:
        stem = _SUFFIX.sub("", path.name).lower()
        numbered = _SHARD_NUMBER.sub("", stem)
        parents = [(_SUFFIX.sub("", up.name).lower(), folder / up) for up in path.relative_to(folder).parents]
        for name, place in [(stem, path), (numbered, path.parent), *parents]:
            if name in names:
                form = path.name[len(stem) :].lower()
                copies.setdefault(name, {}).setdefault((place, form), []).append(path)
                break
    for name, places in copies.items():
        if len(places) > 1:
            first, second, *_ = (paths[0].relative_to(folder).as_posix() for paths in places.values())
            raise DataError(
                f"The {name} table is in {folder} twice, as {first} and {second}. "
                "Move one away, or give the folder of a single data set."
            )
    return {name: paths for name, places in copies.items() for paths in places.values()}


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
