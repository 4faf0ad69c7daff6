"""Read what a study holds. Nothing here needs a model."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from pydantic import TypeAdapter

from engine.cohort.folds import calibration_rows
from engine.cohort.hazards import with_censored
from engine.cohort.rows import rows_in
from engine.cohort.splits import NEW
from engine.cohort.timeline import Timeline
from engine.config import Settings
from engine.config.registry import About
from engine.display import Displayed
from engine.errors import StudyError
from engine.evaluation.calibration import ByFold, Calibrator
from engine.evaluation.scores import Logits, Scores, left_out_logits
from engine.graph.build import event_scope
from engine.graph.edges import Scope
from engine.graph.text import TextVectors
from engine.graph.vocabulary import Vocabulary
from engine.hashing import digest
from engine.schema import ROSTER, Records
from engine.study import files
from engine.study.manifest import ModelEntry, TaskEntry
from engine.study.members import Member, read_member
from engine.study.sealed import SealedFolder
from engine.study.settings import restored

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_DRIVER_TYPES = {"row": "i4", "effect": "f4", "agreeing": "i2", "stay": "i4", "code_id": "i4", "value": "f4"}
_NO_DRIVERS = pd.DataFrame(columns=list(_DRIVER_TYPES)).astype(_DRIVER_TYPES)
FOLD_CALIBRATORS = TypeAdapter(list[list[Calibrator]])
"""The calibrators of one repeat, by test fold and output."""


@dataclass(frozen=True)
class Rankings:
    """Next-visit diagnoses, which are too many to keep whole."""

    ranked: pd.DataFrame
    """The likeliest codes of each row: `row`, `output`, `risk`, `low`, `high`, `recurring`, `happened`. Models other
    than the lead may list only the held-out rows, and in format 1 listed none."""
    recalls: pd.DataFrame
    """`row` and the recall columns, for held-out rows."""


def cached(
    method: Callable[Concatenate["Study", Arguments], Result],
) -> Callable[Concatenate["Study", Arguments], Result]:
    """Keep a function's results for as long as the study, its first argument, lives. Callers must not change them."""

    @wraps(method)
    def recall(study: "Study", /, *args: Arguments.args, **options: Arguments.kwargs) -> Result:
        key = (method, args, frozenset(options.items()))
        if key not in study.memory:
            study.memory[key] = method(study, *args, **options)
        result: Result = study.memory[key]  # type: ignore[assignment]
        return result

    return recall


def find_studies(folder: Path) -> list[Path]:
    """Return the folder itself if it is a study, or else the studies directly inside it."""
    if (folder / files.MANIFEST).exists():
        return [folder]
    return sorted(file.parent for file in folder.glob(f"[!.]*/{files.MANIFEST}"))


def edition(folder: Path) -> int:
    """Return a number that changes when the study is replaced, for keying caches."""
    manifest = folder / files.MANIFEST
    return manifest.stat().st_mtime_ns if manifest.exists() else 0


def held_out_rows(rows: pd.DataFrame, scored: bool) -> np.ndarray:
    """Return the rows that performance is judged on: the test patients', or in a scored study the new patients'."""
    return rows_in(rows, NEW if scored else "test")


def _opened(file: Path) -> ds.Fragment:
    return ds.ParquetFileFormat().make_fragment(pa.OSFile(str(file)))


@dataclass(frozen=True, kw_only=True)
class _StoredRecords(Records):
    """A study's records. Events are checked at every read: in a replacement, the same numbers are others' stays."""

    opening: Callable[[], ds.Fragment]

    def opened(self) -> ds.Fragment:
        return self.opening()


class Study(SealedFolder, Displayed):
    masked = False
    """Whether its tables and figures hide small counts: see `engine.analysis.publication`."""

    def __init__(self, folder: str | Path) -> None:
        super().__init__(folder)
        self.memory: dict[tuple[Hashable, ...], object] = {}
        self.settings = restored(Settings, self.manifest.settings)
        self.origin: Study = Study(files.inside(self.folder, files.ORIGIN)) if self.external else self
        """The study that trained the models: this one, unless it holds patients scored later."""
        if files.ORIGIN_MANIFEST in self.manifest.files:
            self.path(files.ORIGIN_MANIFEST)

    @property
    def external(self) -> bool:
        """Whether the patients are new ones, scored by models that were trained on other records."""
        return self.manifest.holds == "new patients"

    @property
    def models_id(self) -> str:
        """An id of the models, which is the same wherever they go."""
        checksums = {name: checksum for name, checksum in self.origin.manifest.files.items() if name != files.ROSTER}
        return self.origin.manifest.shared_from or digest(checksums)

    @property
    def is_registry(self) -> bool:
        return self.manifest.provenance.is_registry

    @property
    def synthetic(self) -> bool:
        """Whether no real patient is anywhere in the study."""
        simulated = self.manifest.provenance.synthetic and self.origin.manifest.provenance.synthetic
        return simulated and bool(self.roster["fictional"].all())

    @property
    def retrospective(self) -> bool:
        return self.settings.protocol == "paper"

    @property
    def tasks(self) -> dict[str, TaskEntry]:
        """Each task once. One with several horizons stands for its longest; `manifest.tasks` has the others too."""
        return {name: entry for name, entry in self.manifest.tasks.items() if name == entry.task.stem}

    def task(self, name: str) -> TaskEntry:
        """Return a task's entry: its definition as `task`, its `lead` model, its `models` and its cohort's `flow`."""
        if name not in self.manifest.tasks:
            raise StudyError(f"The study {self.name} has no task {name}. It has {', '.join(self.manifest.tasks)}.")
        return self.manifest.tasks[name]

    def horizons(self, task: str) -> dict[int, str]:
        """Return, by its days, the name under which each of a task's horizons can be given as a `task`."""
        return self.task(task).task.horizon_names

    @property
    def tasks_and_horizons(self) -> dict[str, TaskEntry]:
        """The `tasks`, each after its shorter horizons."""
        return {name: self.task(name) for task in self.tasks for name in self.up_to(task)}

    def up_to(self, task: str) -> list[str]:
        """Return the names of the task's horizons as far as this one, or else only its own."""
        longest = self.task(task).task.days or 0
        return [name for days, name in self.horizons(task).items() if days <= longest] or [task]

    def model(self, task: str, model: str | None = None) -> ModelEntry:
        """Return a model's entry, with its figures in `summary`. `model` always defaults to the task's lead."""
        entry = self.task(task)
        if model and model not in entry.models:
            raise StudyError(f"The study has no {model} for {task}. It has {', '.join(entry.models)}.")
        return entry.models[model or entry.lead]

    def about(self, model: str) -> About:
        """Return the description of a model of any of the tasks."""
        task = next((name for name, entry in self.tasks.items() if model in entry.models), next(iter(self.tasks)))
        return self.model(task, model).about

    def _of_model(self, task: str, model: str | None, name: str) -> str:
        self.model(task, model)
        return files.of_task(task, model or self.task(task).lead, name)

    def _of_repeat(self, task: str, model: str | None, name: str, repeat: int) -> str:
        return self._of_model(task, model, files.of_repeat(repeat, name) if self.pooled else name)

    def _read(self, name: str, row: int | None = None) -> pd.DataFrame:
        only = None if row is None else [("row", "==", row)]
        return self._upgrade.table(name, self._load(name, partial(pd.read_parquet, filters=only)))

    @cached
    def _table(self, name: str) -> pd.DataFrame:
        return self._read(name)

    @cached
    def _arrays(self, name: str) -> dict[str, np.ndarray]:
        return self._load(name, files.read_arrays)

    @property
    def records(self) -> Records:
        stays, codes = self._table(files.STAYS), self._table(files.CODES)
        events, opening = self.path(files.EVENTS), partial(self._load, files.EVENTS, _opened)
        absences = self._table(files.ABSENCES) if files.ABSENCES in self.manifest.files else None
        provenance, derived = self.manifest.provenance, self._upgrade.events
        return _StoredRecords(stays, codes, events, provenance, derived, absences=absences, opening=opening)

    @property
    def stays(self) -> pd.DataFrame:
        """One row a stay, with `subject_id`, `hadm_id` and its times. Other tables' `stay` is a row number here."""
        return self._table(files.STAYS)

    visits = stays
    """The name that the papers and PyG's export have for stays."""

    @property
    def codes(self) -> pd.DataFrame:
        """One row a code, with its `kind`, `system`, `code` and `name`. A `code_id` is a row number here."""
        return self._table(files.CODES)

    @cached_property
    def roster(self) -> pd.DataFrame:
        """`ROSTER`, by `subject_id`, and empty if there was none. It is for display alone."""
        listed = self._read(files.ROSTER) if files.ROSTER in self.manifest.files else ROSTER.empty_table().to_pandas()
        return listed.set_index("subject_id")

    @property
    def listed_yesterday(self) -> pd.DataFrame | None:
        """In a morning's list, the `risk` that yesterday's gave each daily `task`, `subject_id` and `hadm_id`. The rows
        have yesterday too, but as today's export tells it, with whatever has since arrived without a time."""
        return self._table(files.YESTERDAY) if files.YESTERDAY in self.manifest.files else None

    def scope(self, task: str, codes: pd.DataFrame | None = None) -> Scope:
        """Return what a task's models read of the events of some codes, by default the study's own."""
        codes, definition = self.codes if codes is None else codes, self.task(task).task
        scope = event_scope(codes, definition, self.settings, self.vocabulary)
        return scope.at_home(codes, self.timeline.discharged) if definition.at_home and self.has_patients else scope

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline.of(self.records, self.settings)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        tokens = pd.Index(self._table(files.TOKENS)["token"])
        terminology = self.settings.terminology, self.settings.terminology_edition
        without = self.settings.without, self._table(files.LEFT_OUT)["key"].tolist() if self.settings.without else []
        return Vocabulary(self._table(files.KNOWN_CODES), self._table(files.LEVELS), tokens, *terminology, *without)

    @cached_property
    def text(self) -> TextVectors:
        descriptions = pd.Index(self._table(files.DESCRIPTIONS)["description"])
        return TextVectors(self.settings.text_model, descriptions, self._arrays(files.TEXT)["vectors"])

    def aggregate(self, name: str, task: str) -> pd.DataFrame:
        return self._table(files.of_aggregate(name, task))

    def rows(self, task: str) -> pd.DataFrame:
        """Return one row a prediction, with its `stay`, `prediction_time`, `label`, `split` and `warning`, and for
        simulated patients its `true_risk`. A row's number identifies it in every other method."""
        self.task(task)
        return self._table(files.of_task(task, files.ROWS))

    @cached
    def held_out(self, task: str) -> np.ndarray:
        """Return the rows whose `scores` can be judged. A cross-validated study's own models have seen everyone, so
        it has none: use `tested_rows` and `tested_scores`, which serve every study."""
        return held_out_rows(self.rows(task), self.external)

    @property
    def cross_validated(self) -> bool:
        return self.manifest.test_folds > 0

    @property
    def repeats(self) -> int:
        return 1 if self.external else self.settings.repeats

    @property
    def pooled(self) -> bool:
        """Whether its figures come from several fits."""
        return self.cross_validated or self.repeats > 1

    @property
    def test_folds(self) -> np.ndarray:
        """[stays, repeats], if `cross_validated`: each stay's test fold from 0, or -1 if it was never tested."""
        return self._arrays(files.TEST_FOLDS)["folds"]

    def tested_among(self, rows: pd.DataFrame) -> np.ndarray:
        if not self.cross_validated:
            return held_out_rows(rows, self.external)
        return rows_in(rows.assign(split=np.where(self.test_folds[rows["stay"], 0] < 0, "train", "test")), "test")

    @cached
    def tested_rows(self, task: str) -> np.ndarray:
        """Return the rows that performance is judged on."""
        return self.tested_among(self.rows(task))

    @cached
    def followed_rows(self, task: str) -> np.ndarray:
        """Return the `tested_rows` together with the tested patients' rows that were censored before the horizon."""
        return self.tested_among(with_censored(self.rows(task)))

    @cached
    def tested_scores(self, task: str, model: str | None = None, output: int = 0, repeat: int = 0) -> Scores:
        """Return scores for every row. Those of `tested_rows` come from models that never saw the patient."""
        if not self.pooled:
            return self.scores(task, model or self.task(task).lead, output)
        arrays = self._arrays(self._of_repeat(task, model, files.LOGITS, repeat))
        stored = self._load(self._of_repeat(task, model, files.CALIBRATORS, repeat), Path.read_bytes)
        by_fold = [fold[output] for fold in FOLD_CALIBRATORS.validate_json(stored)]
        calibrator: Calibrator | ByFold = by_fold[0]
        if len(by_fold) > 1:
            calibrator = ByFold(by_fold, self.test_folds[self.rows(task)["stay"], repeat])
        logits = Logits(arrays["logits"], arrays.get("between"), arrays.get("inflation"))
        earlier = [self.tested_scores(name, model, output, repeat) for name in self.up_to(task)[-2:-1]]
        return logits.scores(output, calibrator, self.model(task, model).band, *earlier)

    def fits(self, task: str, model: str | None = None) -> pd.DataFrame:
        """Return each fit's figures, if `pooled`: an estimate table by `repeat`, test `fold` and `metric`."""
        return self._table(self._of_model(task, model, files.FITS))

    def subtype_labels(self, task: str) -> np.ndarray:
        """Return the labels [rows, outputs] of a task that has subtypes."""
        return self._arrays(files.of_task(task, files.LABELS))["labels"]

    @cached
    def scores(self, task: str, model: str | None = None, output: int = 0) -> Scores:
        """Return a model's scores for every row. `next-diagnoses` has `ranked` and `recalls` instead."""
        arrays, entry = self._arrays(self._of_model(task, model, files.LOGITS)), self.model(task, model)
        logits = Logits(arrays["logits"], arrays.get("between"))
        earlier = [self.scores(name, model) for name in self.up_to(task)[-2:-1]]
        return logits.scores(output, entry.calibrators[output], entry.band, *earlier)

    def calibration(self, task: str, model: str | None = None, output: int = 0) -> tuple[np.ndarray, Scores]:
        """Return the rows that the calibration was fitted on, and the scores that it saw: those of members that left
        them out. Only a study of the models' own patients has them."""
        scores = self.scores(task, model, output)
        rows, folds = calibration_rows(self.rows(task), scores.logits.shape[1])
        return rows, Scores(left_out_logits(scores.logits[rows], folds)[:, None], scores.calibrator)

    def ranked(self, task: str, row: int | None = None, model: str | None = None) -> pd.DataFrame:
        """Return the likeliest next diagnoses of one row or all, in the columns of `Rankings.ranked`."""
        return self._read(self._of_model(task, model, files.RANKED), row)

    def tested_ranked(self, task: str, model: str | None = None) -> pd.DataFrame:
        """Return the first repeat's `Rankings.ranked` for `tested_rows`, from models that never saw them."""
        ranked = self._read(self._of_repeat(task, model, files.RANKED, 0))
        return ranked[ranked["row"].isin(self.tested_rows(task))]

    def recalls(self, task: str, model: str | None = None, repeat: int | None = None) -> pd.DataFrame:
        """Return `Rankings.recalls` for `tested_rows`: one repeat's, or else the mean over the repeats."""
        if repeat is not None or self.repeats == 1:
            return self._table(self._of_repeat(task, model, files.RECALLS, repeat or 0))
        repeats = pd.concat([self.recalls(task, model, number) for number in range(self.repeats)])
        return repeats.groupby("row").mean().reset_index()

    def _drivers_table(self, task: str, file: str, row: int | None = None) -> pd.DataFrame:
        name = files.of_task(task, file)
        return self._read(name, row) if name in self.manifest.files else _NO_DRIVERS

    @cached
    def explained_rows(self, task: str) -> pd.Index:
        """Return the rows that have `stored_drivers`: those that the lists open on, or in formats 1 and 2 most rows."""
        rows: pd.Index = pd.Index(self._drivers_table(task, files.DRIVERS)["row"].unique())
        return rows

    def stored_drivers(self, task: str, row: int) -> pd.DataFrame:
        """Return what is stored of `OpenStudy.drivers`. It is empty unless the row is among `explained_rows`."""
        return self._drivers_table(task, files.DRIVERS, row)

    @cached
    def reasons(self, task: str) -> pd.DataFrame:
        """Return, for each of `explained_rows` that has one, the entry that raises its risk most."""
        return self._drivers_table(task, files.REASONS)

    def embeddings(self, task: str) -> dict[str, np.ndarray]:
        """Return the lead network's first member's embeddings: `trained` [rows, width], and for the held-out rows
        `sample`, `untrained` [sample, width]. Empty unless a network leads a binary task, alone or in a blend."""
        name = files.of_task(self.task(task).task.stem, files.EMBEDDINGS)
        return self._arrays(name) if self._upgrade.stored_as(name) in self.manifest.files else {}

    def members(self, task: str, model: str | None = None) -> list[Member]:
        """Return a model's members. A blend has none of its own: see `about.parts`."""
        entry, model = self.model(task, model), model or self.task(task).lead
        count = 0 if entry.about.parts else len(entry.seeds)
        return [self.origin.member(files.of_member(self.task(task).task.stem, model, n)) for n in range(count)]

    def member(self, name: str) -> Member:
        stored = self._load(name, read_member)
        return replace(stored, state=self._upgrade.state(Path(name).parent.name, stored.state))
