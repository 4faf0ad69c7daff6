"""Private folders for work in progress. Each is locked while in use, so a later run can tell what a killed one left."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = ".heartgraph-"


def is_ours(path: Path) -> bool:
    """Whether this is a real folder of this user's. Others can make names in a shared folder."""
    return path.is_dir() and not path.is_symlink() and (os.name == "nt" or path.stat().st_uid == os.getuid())


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock the folder, or raise an OSError; afterwards remove it. The lock lies beside it, so it can come first."""
    lock = folder.with_name(f"{folder.name}.lock")
    held = FileLock(lock, timeout=0)
    held.acquire()
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        held.release()
        lock.unlink(missing_ok=True)


def sweep(parent: Path | None = None) -> None:
    """Remove the scratch folders of runs that are dead."""
    for folder in (parent or Path(tempfile.gettempdir())).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if is_ours(folder):
                with _locked(folder):
                    pass


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """A folder in `parent`, or in the system's temporary folder, that lasts as long as the block."""
    sweep(parent)
    folder = (parent or Path(tempfile.gettempdir())) / f"{_PREFIX}{secrets.token_hex(6)}"
    with _locked(folder):
        folder.mkdir(mode=0o700)
        yield folder
