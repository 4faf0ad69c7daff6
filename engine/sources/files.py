"""Finding each table's files in a data folder, whatever their letter case, nesting or format."""

import re
from collections.abc import Collection
from pathlib import Path

_SUFFIX = re.compile(r"\.(parquet|(csv|tsv)(\.gz)?)$", re.IGNORECASE)
ANY_DATA = re.compile(rf"{_SUFFIX.pattern}|\.(xls[xmb]?|ods|zip|ndjson|sas7bdat|dta|sav|feather)$", re.IGNORECASE)
"""With the forms that are not read, but that someone may expect to be."""
_SHARD_NUMBER = re.compile(r"[-_.]?\d+$| ?\(\d+\)$")
_MEDS_METADATA = ("dataset.json", "codes.parquet", "subject_splits.parquet")


def data_files(folder: Path, suffix: re.Pattern[str] = _SUFFIX) -> list[Path]:
    """Every CSV and Parquet file under a folder, less the hidden ones that editors and archivers leave."""
    found: list[Path] = []
    is_meds = (folder / "data").is_dir() and any((folder / "metadata" / name).exists() for name in _MEDS_METADATA)
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX", "~$")):
            continue
        if not path.is_dir():
            found += [path] if suffix.search(path.name) else []
        elif is_meds and path.name not in ("data", "metadata"):
            continue  # a stage of the conversion, with its own copies of the tables
        elif (path / "manifest.json").exists() and (path / "tasks").is_dir():
            continue  # a study kept beside its records
        elif not folder.resolve().is_relative_to(path.resolve()):  # a link may lead back up the tree
            found += data_files(path, suffix)
    return found


def find_tables(folder: Path, files: list[Path], names: Collection[str]) -> dict[str, list[list[Path]]]:
    """Each copy of each named table: one file, `labs.csv`, or shards such as `labs-01.csv` or `labs/a.csv`."""
    copies: dict[str, dict[tuple[Path, str], list[Path]]] = {}
    for path in files:
        stem = _SUFFIX.sub("", path.name)
        form = path.name.removeprefix(stem).lower()
        parents = [(_SUFFIX.sub("", up.name), folder / up) for up in path.relative_to(folder).parents]
        whole = path.parent if path.parent.name.lower() == stem.lower() else path
        for name, place in [(stem, whole), (_SHARD_NUMBER.sub("", stem), path.parent), *parents]:
            if name.lower() in names:
                copies.setdefault(name.lower(), {}).setdefault((place, form), []).append(path)
                break
    return {name: list(places.values()) for name, places in copies.items()}
