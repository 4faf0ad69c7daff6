"""Finding each table's files in a data folder, whatever their letter case, nesting or format."""

import re
from collections.abc import Collection
from pathlib import Path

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
        elif (path / "manifest.json").exists() and (path / "tasks").is_dir():
            continue  # a study kept beside its records
        elif not folder.resolve().is_relative_to(path.resolve()):  # a link may lead back up the tree
            found += data_files(path)
    return found


def find_tables(folder: Path, files: list[Path], names: Collection[str]) -> dict[str, list[list[Path]]]:
    """Each copy of each named table: one file, `labs.csv`, or shards such as `labs-01.csv` or `labs/a.csv`."""
    copies: dict[str, dict[tuple[Path, str], list[Path]]] = {}
    for path in files:
        stem = _SUFFIX.sub("", path.name)
        form = path.name.removeprefix(stem).lower()
        parents = [(_SUFFIX.sub("", up.name), folder / up) for up in path.relative_to(folder).parents]
        for name, place in [(stem, path), (_SHARD_NUMBER.sub("", stem), path.parent), *parents]:
            if name.lower() in names:
                copies.setdefault(name.lower(), {}).setdefault((place, form), []).append(path)
                break
    return {name: list(places.values()) for name, places in copies.items()}
