"""Where a study is written: a hidden, locked folder beside its place. Between runs only fitted members stay there."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from engine.errors import StudyError
from engine.scratch import is_ours, sweep
from engine.study import files

_LOCK, _REPLACED = "lock", "replaced"
_ENTRIES = re.compile(f"{_LOCK}|{_REPLACED}|[0-9a-f]{{16}}")
_SIGNS = (files.TOKENS, files.LEVELS, files.TEXT, files.MEMBERS, f"tasks/*/{files.ROWS}")


def _tidy(folder: Path, out: Path) -> None:
    """Empty a workspace of all but the fitted members. The rest is patient data, and quick to make again."""
    if (folder / _REPLACED).exists() and not out.exists():  # a run died between its two renames
        (folder / _REPLACED).rename(out)
    shutil.rmtree(folder / _REPLACED, ignore_errors=True)
    for path in sorted(folder.rglob("*"), reverse=True):
        if path.is_dir() and not path.is_symlink():
            with suppress(OSError):
                path.rmdir()
        elif path != folder / _LOCK and not Path("/", path.relative_to(folder)).match(f"/*/{files.MEMBERS}"):
            path.unlink(missing_ok=True)


@contextmanager
def _locked(out: Path, patience: float) -> Iterator[Path]:
    folder = out.with_name(f".{out.name}.partial")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, timeout=patience)
    try:
        lock.acquire()
    except Timeout:
        raise StudyError(f"Another run is writing {out.name}. Wait for it to end, or choose another --out.") from None
    try:
        _tidy(folder, out)
        yield folder
    finally:
        _tidy(folder, out)
        empty = {entry.name for entry in folder.iterdir()} <= {_LOCK}
        lock.release()
        if empty:
            with suppress(OSError):
                (folder / _LOCK).unlink(missing_ok=True)
                folder.rmdir()


@contextmanager
def workspace(out: Path) -> Iterator[Path]:
    """Lock and yield the private folder for work on the study at `out`. What killed runs left, there or beside it, is
    removed first."""
    out = out.resolve()
    sweep()
    for lock in out.parent.glob(f".?*.partial/{_LOCK}"):
        with suppress(StudyError, OSError):
            if is_ours(lock.parent) and all(_ENTRIES.fullmatch(entry.name) for entry in lock.parent.iterdir()):
                with _locked(out.with_name(lock.parent.stem[1:]), patience=0):
                    pass
    with _locked(out, patience=0.5) as folder:  # long enough for another run's sweep
        yield folder


def move_into_place(draft: Path, out: Path) -> None:
    """Move a draft from its workspace to `out`, and remove the members of other attempts."""
    if out.exists():
        out.rename(draft.parent / _REPLACED)
    draft.rename(out)
    for leftover in filter(Path.is_dir, draft.parent.iterdir()):
        shutil.rmtree(leftover)


def _holds_study(folder: Path) -> bool:
    """Return whether a folder holds a study, even a damaged one. Other programs also write a manifest.json."""
    with suppress(OSError, ValueError, AttributeError):
        if json.loads((folder / files.MANIFEST).read_bytes()).keys() >= {"format", "provenance", "coverage", "tasks"}:
            return True
    return any(any(folder.glob(sign)) for sign in _SIGNS)


def require_room(out: Path, overwrite: bool) -> None:
    """Raise unless a study can be put at `out` without losing anything that the user has not given up."""
    if out.is_file():
        raise StudyError(f"{out} is a file, and a study is a folder. Choose another place.")
    if os.path.ismount(out) or Path.cwd().is_relative_to(out.resolve()):  # Path.is_mount fails on Windows before 3.12
        raise StudyError(f"A study is moved into place whole, and {out} cannot be moved. Give a folder inside it.")
    if _holds_study(out):
        if not overwrite:
            raise StudyError(f"{out} already holds a study. Choose another place, or replace it with --overwrite.")
    elif out.exists() and {entry.name for entry in out.iterdir()} - {"experiments"}:
        raise StudyError(f"{out} holds files that are not a study. Choose a new or empty folder.")
