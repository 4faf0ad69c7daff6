"""A study's searches and ablations on disk. They lie outside the manifest, so they can come before or after training.

Each is one JSON file, named after its plan. Until it is finished, its runs are single files in a folder beside it.
"""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Self, TypeVar
from urllib.parse import quote

from engine.errors import StudyError
from engine.experiments.ablation.effects import Ablation
from engine.experiments.runs import Experiment, Run, Setup
from engine.experiments.search.trials import Search
from engine.hashing import code_fingerprint, digest
from engine.study import files
from engine.study.manifest import Manifest
from engine.study.migrations import FORMAT, Upgrade
from engine.study.reader import find_studies

FOLDER = "experiments"
SPLIT_SETTINGS = ("split", "source_splits", "protocol")
COHORT_SETTINGS = (
    *("population", "learn_from", "sample", "data_end", "date_order", "time_zone"),
    *("heart_failure_icd9", "heart_failure_icd10", "heart_failure_snomed", "heart_failure_other"),
)

Kind = TypeVar("Kind", bound=Experiment)


@dataclass(frozen=True)
class Logbook(Generic[Kind]):
    """One experiment's place in a study."""

    study: Path
    kind: type[Kind]
    name: str

    @classmethod
    def of(cls, study: Path, kind: type[Kind], task: str, plan: Mapping[str, Any]) -> Self:
        return cls(study, kind, f"{kind.kind}-{quote(task, safe='')[:80]}-{digest([plan, code_fingerprint()])}")

    @property
    def _file(self) -> Path:
        return files.inside(self.study, f"{FOLDER}/{self.name}.json")

    @property
    def _runs(self) -> Path:
        return files.inside(self.study, f"{FOLDER}/{self.name}")

    def exists(self) -> bool:
        return self._file.exists()

    def changed(self) -> float:
        """When a run last ended, as a timestamp."""
        try:
            return self._runs.stat().st_mtime
        except FileNotFoundError:
            return self._file.stat().st_mtime

    def read(self) -> Kind:
        try:
            # The runs come first: if they are being gathered into the file just now, the file will be finished.
            loose = [json.loads(content) for content in self._loose_runs()]
            content = json.loads(self._file.read_bytes())
            if content["format"] > FORMAT:
                raise StudyError(f"{FOLDER}/{self.name}.json was made by a newer HeartGraph. Upgrade to open it.")
            content = Upgrade.since(content["format"]).experiment(content)
            return self.kind.model_validate(content if content["finished"] else content | {"runs": loose})
        except (OSError, ValueError, KeyError, TypeError):
            raise StudyError(
                f"The {self.kind.kind} {FOLDER}/{self.name}.json is damaged or unreadable. "
                "Restore it from a copy, or run its command again with --overwrite."
            ) from None

    def _loose_runs(self) -> list[bytes]:
        try:
            return [file.read_bytes() for file in self._runs.glob("[!.]*.json")]
        except FileNotFoundError:
            return []

    def begin(self, experiment: Kind) -> None:
        """Start afresh."""
        self.study.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.rmtree(self._runs, ignore_errors=True)
        files.write_bytes(self._file, experiment.model_dump_json().encode())

    def add(self, run: Run) -> None:
        files.write_bytes(self._runs / f"{run.step}-{run.candidate}.json", run.model_dump_json().encode())

    def finish(self) -> Kind:
        """Gather the runs into the one file."""
        experiment = self.read()
        runs = sorted(experiment.runs, key=lambda run: (run.step, run.candidate))
        experiment = experiment.model_copy(update={"runs": runs, "finished": True})
        files.write_bytes(self._file, experiment.model_dump_json(exclude_none=True).encode())
        shutil.rmtree(self._runs, ignore_errors=True)
        return experiment


def logbooks(study: Path, kind: type[Kind]) -> list[Logbook[Kind]]:
    return [Logbook(study, kind, file.stem) for file in sorted((study / FOLDER).glob(f"{kind.kind}-*.json"))]


def mismatch(setup: Setup, manifest: Manifest) -> str | None:
    """A warning, if an experiment was not run on the study's own patients."""
    settings = manifest.settings
    used = {"time_zone": settings["time_zone"]} | setup.settings  # formats 1 and 2 recorded no time zone
    split, cohort = (
        [key for key in keys if used.get(key) != settings[key]] for keys in (SPLIT_SETTINGS, COHORT_SETTINGS)
    )
    seeds = {
        chosen["seed"] if chosen.get("split_seed") is None else chosen["split_seed"] for chosen in (used, settings)
    }
    if len(seeds) > 1 and settings["split"] == "random":
        split.append("seed")
    if settings["folds"]:
        split.append("folds")
    if setup.data != digest(manifest.provenance.fingerprints):
        return "This was run on other data than the study's, so its findings may not hold for the study."
    if split:
        return (
            f"This was run on another split than the study's ({', '.join(split)} differs), so it may have seen "
            "the study's test patients. Choosing settings by it would flatter the study's test scores."
        )
    return f"This was run on another cohort than the study's ({', '.join(cohort)} differs)." if cohort else None


def _holds_only_experiments(folder: Path) -> bool:
    return (folder / FOLDER).is_dir() and not (folder / files.MANIFEST).exists()


@dataclass(frozen=True)
class Untrained:
    """A folder that has experiments, and no trained study yet."""

    folder: Path

    @classmethod
    def at(cls, folder: Path) -> Self | None:
        return cls(folder) if _holds_only_experiments(folder) else None

    @property
    def synthetic(self) -> bool:
        """Whether every experiment is known to have run on simulated patients."""
        books: list[Logbook[Any]] = [*logbooks(self.folder, Search), *logbooks(self.folder, Ablation)]
        try:
            return bool(books) and all(book.read().setup.synthetic for book in books)
        except StudyError:
            return False


def find_with_untrained(folder: Path) -> list[Path]:
    """Like `find_studies`, with the folders that have only experiments so far."""
    if (folder / files.MANIFEST).exists() or (_holds_only_experiments(folder) and not find_studies(folder)):
        return [folder]
    return [*find_studies(folder), *filter(_holds_only_experiments, sorted(folder.glob("[!.]*")))]
