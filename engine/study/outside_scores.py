"""Scores from other tools. They lie outside the manifest, so adding them changes nothing else in a study of any
format, and nothing that copies or runs its models meets them. Each is one file, with a checksum of its own."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.numpy import load, save

from engine.cohort.rows import usable
from engine.errors import StudyError
from engine.hashing import digest
from engine.study import files
from engine.study.migrations import FORMAT
from engine.study.reader import Study, cached

FOLDER = "scores"


class ScoresHeading(BaseModel):
    format: int = FORMAT
    task: str
    name: str
    kind: Literal["risk", "points"]
    rows: str
    """The `rows_id` that the scores were matched to."""


@dataclass(frozen=True)
class OutsideScores:
    heading: ScoresHeading
    values: np.ndarray
    """[tested rows, outputs, repeats]. For `next-diagnoses`, each row's `RECALLS` stand in place of the outputs."""

    @property
    def title(self) -> str:
        return f"{self.heading.name} (outside)"


def _checksum(*arrays: np.ndarray) -> str:
    return digest([[array.shape, hashlib.sha256(array.tobytes()).hexdigest()] for array in arrays])


@cached
def rows_id(study: Study, task: str) -> str:
    """Return a digest of a task's rows, outcomes and splits, which training other models on them does not change."""
    rows, entry = study.rows(task), study.task(task)
    times, split = rows["prediction_time"].to_numpy("datetime64[us]"), rows["split"].to_numpy(str)
    arrays = [rows["stay"].to_numpy(), times, rows["label"].fillna(-1).to_numpy(), usable(rows), split]
    arrays += [study.test_folds] if study.cross_validated else []
    return digest([study.manifest.provenance.fingerprints, entry.outputs, _checksum(*arrays)])


def file_of(study: Study, task: str, name: str) -> Path:
    """Return the file of some scores. Their name never becomes part of a path, and its letter case does not count."""
    return files.inside(study.folder, f"{FOLDER}/{digest(task)}-{digest(name.casefold())}.safetensors")


def stamps(study: Study) -> frozenset[tuple[str, int, int]]:
    """Return a value that changes whenever scores are added, replaced or removed."""
    statuses = {file.name: file.lstat() for file in (study.folder / FOLDER).glob("*.safetensors")}
    return frozenset((name, status.st_ino, status.st_mtime_ns) for name, status in statuses.items())


def _text(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)


def write_scores(study: Study, scores: OutsideScores) -> None:
    arrays = {"heading": _text(scores.heading.model_dump_json()), "values": np.ascontiguousarray(scores.values)}
    content = save(arrays | {"checksum": _text(_checksum(*arrays.values()))})
    files.write_bytes(file_of(study, scores.heading.task, scores.heading.name), content)


def _read(study: Study, task: str, name: str) -> OutsideScores:
    try:
        arrays = load(files.inside(study.folder, name).read_bytes())
        if arrays["checksum"].tobytes().decode() != _checksum(arrays["heading"], arrays["values"]):
            raise ValueError(name)
        heading = ScoresHeading.model_validate_json(arrays["heading"].tobytes())
    except (OSError, SafetensorError, ValueError, KeyError):
        raise StudyError(f"The outside scores in {name} are damaged. Delete that file, and add them again.") from None
    if heading.format > FORMAT:
        raise StudyError(f"The outside scores {heading.name} were added by a newer HeartGraph. Upgrade to see them.")
    if heading.rows != rows_id(study, task):
        raise StudyError(
            f"The outside scores {heading.name} were for the rows or splits that this study had before it was made "
            "again, so they are left out. Replace them with add-scores --overwrite, or use remove-scores."
        )
    return OutsideScores(heading, arrays["values"])


def read_all(study: Study, task: str) -> tuple[list[OutsideScores], list[str]]:
    """Return a task's scores in order of name, and a sentence on each file that cannot be used."""
    usable_scores, faults = [], []
    for file in sorted((study.folder / FOLDER).glob(f"{digest(task)}-*.safetensors")) if study.has_patients else []:
        try:
            usable_scores.append(_read(study, task, f"{FOLDER}/{file.name}"))
        except StudyError as error:
            faults.append(str(error))
    return sorted(usable_scores, key=lambda scores: scores.title.casefold()), faults
