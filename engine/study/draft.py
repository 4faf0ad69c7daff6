"""Write a study. It grows in a hidden folder beside its place and is moved there whole, so that a reader never
meets half a study and an interrupted run resumes."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from engine.errors import StudyError
from engine.evaluation.calibration import Calibrator
from engine.evaluation.scores import Logits
from engine.graph.text import TextVectors
from engine.graph.vocabulary import Vocabulary
from engine.hashing import code_fingerprint, digest, sha256
from engine.schema import Records
from engine.study import files
from engine.study.manifest import Manifest
from engine.study.members import Member, fitted_on, read_member, write_member
from engine.study.reader import FOLD_CALIBRATORS, Rankings, Study
from engine.study.workspace import move_into_place, require_room, workspace

_STUDY_ENTRIES = {files.MANIFEST, files.ORIGIN, "records", "vocabulary", "tasks", "aggregates"}
_COMMITTED = Path(__file__).resolve().parents[2] / "artifacts" / "demo"


@contextmanager
def drafting(out: Path, plan: dict[str, Any], overwrite: bool) -> Iterator["Draft"]:
    """Yield a draft of the study at `out`, with the members of any earlier attempt with the same `plan` and code."""
    with workspace(out) as folder:
        require_room(out, overwrite)
        draft = Draft(folder / digest([plan, code_fingerprint()]), out.resolve())
        draft.folder.mkdir(mode=0o700, exist_ok=True)
        draft.events_file.parent.mkdir(mode=0o700)
        yield draft


@dataclass(frozen=True)
class Draft:
    folder: Path
    out: Path

    @property
    def events_file(self) -> Path:
        return self.folder / files.EVENTS

    @property
    def origin(self) -> "Draft":
        return Draft(self.folder / files.ORIGIN, self.out / files.ORIGIN)

    def beside(self, repeat: int, fold: int) -> "Draft":
        """Return a draft for a cross-validation fit's members, which resume like the study's and go when it is done."""
        return Draft(self.folder.with_name(digest([self.folder.name, repeat, fold])), self.out)

    def has_member(self, task: str, model: str, number: int, inputs: str) -> bool:
        """Return whether a member was fitted on the records whose digest is `inputs`, which the plan cannot know."""
        file = self.folder / files.of_member(task, model, number)
        return file.exists() and fitted_on(file) == inputs

    def member(self, task: str, model: str, number: int) -> Member:
        return read_member(self.folder / files.of_member(task, model, number))

    def add_member(self, task: str, model: str, number: int, member: Member, inputs: str = "") -> None:
        write_member(self.folder / files.of_member(task, model, number), member, inputs)

    def add_aggregates(self, tables: Mapping[str, pd.DataFrame]) -> None:
        for name, table in tables.items():
            files.write_table(self.folder / name, table)

    def refuse_real_in_git(self, synthetic: bool) -> None:
        if self.out.is_relative_to(_COMMITTED) and not synthetic:
            raise StudyError("artifacts/demo is committed to git, so real patients may not go there. Change --out.")

    def add_records(self, records: Records) -> None:
        self.refuse_real_in_git(records.provenance.synthetic)
        files.write_table(self.folder / files.STAYS, records.stays)
        files.write_table(self.folder / files.CODES, records.codes)
        if records.absences is not None:
            files.write_table(self.folder / files.ABSENCES, records.absences)
        (self.folder / files.ROSTER).unlink(missing_ok=True)  # an earlier attempt's
        if records.roster is not None:
            self.refuse_real_in_git(bool(records.roster["fictional"].all()))
            files.write_table(self.folder / files.ROSTER, records.roster)

    def add_vocabulary(self, vocabulary: Vocabulary, text: TextVectors) -> None:
        files.write_table(self.folder / files.KNOWN_CODES, vocabulary.codes)
        files.write_table(self.folder / files.LEVELS, vocabulary.levels)
        files.write_table(self.folder / files.TOKENS, pd.DataFrame({"token": vocabulary.tokens}))
        files.write_table(self.folder / files.DESCRIPTIONS, pd.DataFrame({"description": text.descriptions}))
        if vocabulary.without:
            files.write_table(self.folder / files.LEFT_OUT, pd.DataFrame({"key": vocabulary.titled_keys}, dtype=str))
        files.write_arrays(self.folder / files.TEXT, {"vectors": text.vectors})

    def add_rows(self, task: str, rows: pd.DataFrame, labels: np.ndarray | None) -> None:
        files.write_table(self.folder / files.of_task(task, files.ROWS), rows)
        if labels is not None:
            files.write_arrays(self.folder / files.of_task(task, files.LABELS), {"labels": labels})

    def add_scores(self, task: str, model: str, scores: Logits | Rankings, within: str = "") -> None:
        folder = self.folder / files.of_task(task, model, within)
        if isinstance(scores, Rankings):
            files.write_table(folder / files.RANKED, scores.ranked)
            files.write_table(folder / files.RECALLS, scores.recalls)
        else:
            arrays = {"logits": scores.members, "between": scores.between, "inflation": scores.inflation}
            files.write_compressed_arrays(
                folder / files.LOGITS, {name: array for name, array in arrays.items() if array is not None}
            )

    def add_repeat(
        self, task: str, model: str, repeat: int, scores: Logits | Rankings, calibrators: list[list[Calibrator]]
    ) -> None:
        self.add_scores(task, model, scores, files.of_repeat(repeat, ""))
        file = self.folder / files.of_task(task, model, files.of_repeat(repeat, files.CALIBRATORS))
        files.write_bytes(file, FOLD_CALIBRATORS.dump_json(calibrators))

    def add_fits(self, task: str, model: str, figures: pd.DataFrame) -> None:
        files.write_table(self.folder / files.of_task(task, model, files.FITS), figures)

    def add_test_folds(self, folds: np.ndarray) -> None:
        files.write_arrays(self.folder / files.TEST_FOLDS, {"folds": folds})

    def add_drivers(self, task: str, drivers: pd.DataFrame) -> None:
        files.write_table(self.folder / files.of_task(task, files.DRIVERS), drivers)
        raising = drivers[(drivers["code_id"] >= 0) & (drivers["effect"] > 0)]
        reasons = raising.loc[raising.groupby("row")["effect"].idxmax()]
        files.write_table(self.folder / files.of_task(task, files.REASONS), reasons)

    def add_embeddings(self, task: str, embeddings: dict[str, np.ndarray]) -> None:
        files.write_compressed_arrays(self.folder / files.of_task(task, files.EMBEDDINGS), embeddings)

    def seal(self, manifest: Manifest) -> None:
        """Write the manifest with every file's checksum, after which the folder opens as a `Study`."""
        names = sorted(path.relative_to(self.folder).as_posix() for path in self.folder.rglob("*") if path.is_file())
        sealed = [name for name in names if name == files.ORIGIN_MANIFEST or not name.startswith(f"{files.ORIGIN}/")]
        sums = {name: sha256(self.folder / name) for name in sealed if name != files.MANIFEST}
        files.write_bytes(self.folder / files.MANIFEST, manifest.model_copy(update={"files": sums}).sealed())

    def publish(self, manifest: Manifest) -> Study:
        """Seal the draft and move it into place. Whatever else the user keeps in that folder stays."""
        self.seal(manifest)
        with suppress(OSError):
            self.events_file.parent.rmdir()  # if no records came
        for path in [self.folder, *self.folder.rglob("*")]:
            path.chmod(0o700 if path.is_dir() else 0o600)
        if self.out.exists():
            top = str(self.out)
            shutil.copytree(
                self.out, self.folder, True, lambda at, _: _STUDY_ENTRIES if at == top else (), dirs_exist_ok=True
            )
            self.folder.chmod(0o700)
        move_into_place(self.folder, self.out)
        return Study(self.out)
