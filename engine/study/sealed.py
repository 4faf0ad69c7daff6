"""A study's folder: its manifest, migrated if it is old, and its files, each checked against it before use."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from engine.errors import StudyError
from engine.hashing import sha256
from engine.study import files
from engine.study.manifest import Manifest, was_edited
from engine.study.migrations import FORMAT, Upgrade

Result = TypeVar("Result")


class SealedFolder:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.name = self.folder.resolve().name
        self._checked: dict[str, tuple[int, int, int]] = {}
        file = files.inside(self.folder, files.MANIFEST)
        if not file.is_file():
            raise StudyError(f"There is no finished study in {folder}. Make one with `heartgraph train DATA --out …`.")
        try:
            content = json.loads(written := file.read_bytes())
            if content["format"] > FORMAT:
                raise StudyError(f"The study {self.name} was made by a newer HeartGraph. Upgrade to open it.")
            if was_edited(content):
                raise self._damaged(files.MANIFEST, "not as it was written")
            self._upgrade = Upgrade.since(content["format"])
            self.manifest = Manifest.model_validate(self._upgrade.manifest(content, self.folder))
        except PermissionError:
            raise StudyError(f"The study {self.name} belongs to another user, who alone can read it.") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise self._damaged(files.MANIFEST, "unreadable") from None
        self._written = written

    def _damaged(self, name: str, how: str) -> StudyError:
        return StudyError(
            f"The study {self.name} is damaged: {name} is {how}. Restore it from a copy, or make it again with "
            "--overwrite."
        )

    def _unlike_manifest(self, name: str, how: str) -> StudyError:
        manifest = self.folder / files.MANIFEST
        if manifest.is_file() and manifest.read_bytes() != self._written:
            return StudyError(f"The study {self.name} has been replaced since it was opened. Open it again.")
        return self._damaged(name, how)

    def path(self, name: str) -> Path:
        """Return the path of a file of this study, once it is known to be the file that the manifest describes."""
        name = self._upgrade.stored_as(name)
        path = files.inside(self.folder, name)
        if name not in self.manifest.files and not self.has_patients and "aggregates/" not in name:
            raise StudyError(
                f"{self.name} holds models and no patients. Score some with `heartgraph predict {self.name} DATA "
                "--out FILE --browse FOLDER`, and open that folder."
            )
        if name not in self.manifest.files or not path.is_file():
            raise self._unlike_manifest(name, "missing")
        status = path.stat()
        if self._checked.get(name) != (stamp := (status.st_ino, status.st_size, status.st_mtime_ns)):
            if sha256(path) != self.manifest.files[name]:
                raise self._unlike_manifest(name, "not as it was written")
            self._checked[name] = stamp
        return path

    def _load(self, name: str, load: Callable[[Path], Result]) -> Result:
        """Load a file, and check it again afterwards, because the study may have been replaced meanwhile."""
        path = self.path(name)
        try:
            return load(path)
        finally:
            self.path(name)

    def verify(self) -> None:
        for name in self.manifest.files:
            self.path(name)

    @property
    def has_patients(self) -> bool:
        """Whether it holds more than shared models do: a manifest, a vocabulary, members and aggregates."""
        return self.manifest.holds != "no patients"
