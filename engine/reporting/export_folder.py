"""Put an export into a folder, which may also hold the user's own files."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from engine.errors import SettingsError
from engine.hashing import sha256
from engine.scratch import scratch
from engine.study.files import MANIFEST, write_bytes

RECORD = ".exported.json"
"""The checksum of each file that an export wrote."""


def _earlier(out: Path) -> dict[str, str]:
    """The checksums of an earlier export, but only of files that are really in the folder."""
    try:
        recorded = dict(json.loads((out / RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    inside = (name for name in recorded if (out / name).resolve().is_relative_to(out.resolve()))
    return {name: recorded[name] for name in inside if (out / name).is_file()}


def check_room(out: Path, study: Path, names: Iterable[str], overwrite: bool) -> None:
    if out.resolve().is_relative_to(study.resolve()) or ((out / MANIFEST).exists() and (out / "tasks").exists()):
        raise SettingsError(f"{out} is within a study, which holds patient data. Give --out a folder outside it.")
    earlier = _earlier(out)
    if earlier and not overwrite:
        raise SettingsError(f"{out} already holds an export. Change --out, or replace all of it with --overwrite.")
    for file in (out / name for name in names if name not in earlier):
        if taken := file if file.exists() else next(filter(Path.is_file, file.parents), None):
            raise SettingsError(f"{taken} is in the way, and no export wrote it. Move it, or change --out.")


def put(out: Path, study: Path, contents: Mapping[str, bytes], overwrite: bool) -> None:
    """Write the files, and move none until all are written. An earlier export's others go, unless they were edited."""
    check_room(out, study, contents, overwrite)
    out.parent.mkdir(parents=True, exist_ok=True)
    with scratch(out if out.exists() else out.parent) as folder:
        draft = folder / "export"
        for name, content in contents.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        record = {name: sha256(draft / name) for name in contents}
        (draft / RECORD).write_text(json.dumps(record, indent=1))
        if not out.exists():
            draft.rename(out)
            return
        earlier = _earlier(out)
        write_bytes(out / RECORD, json.dumps(earlier | record).encode())  # so that an interrupted run can be repeated
        for name in earlier.keys() - record.keys():
            if sha256(out / name) == earlier[name]:
                (out / name).unlink()
                with suppress(OSError):
                    for parent in Path(name).parents[:-1]:
                        (out / parent).rmdir()
        for name in [*contents, RECORD]:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(out / name)
