"""A study's settings."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AliasChoices, ConfigDict, Field, field_validator, model_validator

from engine.clock import named_zone
from engine.config.definitions import Codes, CodeStarts, Definition, WholeCodes
from engine.config.networks import DRRSettings, Preset, SeqGNNSettings
from engine.config.section import OneOrMany, Section
from engine.config.split_choices import FoldChoice, SplitChoice
from engine.limits import MIN_GROUP_PATIENTS
from engine.terminology import EDITION, Terminology
from engine.terminology.conditions import heart_failure_concepts

_HEART_FAILURE_ICD9 = ("428", "39891", "40201", "40211", "40291", "40401", "40403", "40411", "40413", "40491", "40493")
_HEART_FAILURE_NAMES = ("heart failure", "congestive heart failure", "cardiac failure", "hf", "chf", "hfref", "hfpef")
_PAPER_DEFAULTS = {
    "heart_failure_icd9": ["428"],
    "heart_failure_icd10": ["I50"],
    "min_patients": 3,
    "learn_from": "population",
}


COMMAND_KEYS = {
    "out",
    "overwrite",
    "meds",
    "allow_mismatch",
    "browse",
    "json",
    "port",
    "address",
    "patients",
    "shape",
    "today",
    "as_of",
    "years",
    "drift",
    "drift_from",
    "since",
    "other_site",
    "search",
    "ablation",
}
"""Keys that belong to one command. They may share a file with the settings."""


def names_history(names: Sequence[object]) -> bool:
    """Whether some names of `without` include the earlier stays, which are the one input that has no code."""
    return any(re.fullmatch(r"(?i)\s*(history|(earlier|previous)[ _-]stays?)\s*", str(name)) for name in names)


class Settings(Section):
    """A study's settings. Any other table is a plug-in's, which `load_settings` holds to its declaration."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, dict[str, Any]] = Field(init=False)

    tasks: Annotated[list[str], OneOrMany] = Field([], validation_alias=AliasChoices("task", "tasks"))
    """The [tasks](tasks.md) to run. By default your own, or else `mortality`, `readmission` and
    `heart-failure`."""
    models: Annotated[list[str], OneOrMany] = Field([], validation_alias=AliasChoices("model", "models"))
    """The [models](models.md) to train, of which the first leads. By default each task has its own list."""
    labels: list[Path] = []
    """[Label files](tasks.md#your-own-labels), each of which becomes a task."""
    define: dict[str, Definition] = {}
    """[Tasks of your own](tasks.md#define-your-own), each in a table `[define.NAME]`."""
    population: Literal["heart-failure", "all"] = "heart-failure"
    """[Who is judged, and listed first](tasks.md#population)."""
    learn_from: Literal["all", "population"] = "all"
    """Whether models learn from every adult, or only from the population, as under the paper protocol."""
    protocol: Literal["prospective", "paper"] = "prospective"
    """`paper` applies [the SeqGNN and DRR papers' rules](tasks.md#the-papers-protocol), which use hindsight."""
    sample: int | None = Field(None, ge=0)
    """The most patients in a task's population, or 0 for all. By default all, but 10,000 for `next-*` under the paper
    protocol. They are drawn by a hash of the id, whatever the seed. `predict` scores everyone."""
    heart_failure_icd9: CodeStarts = _HEART_FAILURE_ICD9
    """The starts of the ICD-9 codes that count as heart failure. Under the paper protocol, 428 alone."""
    heart_failure_icd10: CodeStarts = ("I50", "I0981", "I110", "I130", "I132")
    """The same for ICD-10. Under the paper protocol, I50 alone."""
    heart_failure_snomed: WholeCodes = Field(default_factory=lambda: tuple(heart_failure_concepts()))
    """Whole SNOMED CT ids that count as heart failure. By default [the usual list](tasks.md#built-in-tasks)."""
    heart_failure_other: WholeCodes = _HEART_FAILURE_NAMES
    """Whole codes or names that count as heart failure in any other system, such as a mapped flag's."""
    data_end: datetime | None = None
    """When follow-up ends. By default, at the latest event. A date without a time includes that day."""
    date_order: Literal["dmy", "mdy"] | None = None
    """The order of day and month, where dates could be read either way."""
    time_zone: Annotated[str, AfterValidator(named_zone)] | None = None
    """[The hospital's zone](time-rule.md#the-hospitals-clock), such as `Europe/Berlin`. Without it, times with
    offsets keep their clock, and those in UTC take this computer's zone."""
    mapping: Path | None = Field(None, exclude=True)
    """A [mapping](mappings.md) of the records. By default `DATA/mapping.toml`, if it is there. A study keeps its
    fingerprint, and not its path."""
    terminology: Terminology = "standard"
    """`source` keeps the records' own names and units, in place of [the standard ones](terminology.md)."""
    terminology_edition: int = Field(EDITION, ge=1, le=EDITION)
    """An earlier [edition](terminology.md#editions) reads records as older studies do."""

    source_splits: bool = False
    """Use a MEDS data set's own splits."""
    split: str = "random"
    """[Who is tested](validation.md): `random`, `time:DATE`, `site:NAME` or a file. A study keeps a file's name
    and digest in place of its path."""
    split_seed: int | None = Field(None, ge=0, lt=2**32)
    """Seeds a random split, and the test folds. By default, `seed`."""
    label_days: int | None = Field(None, ge=0, le=36_500)
    """The most days from a prediction in a label file until its outcome is known. Only a time split needs it."""
    folds: int | str | None = None
    """[Test folds](validation.md#test-folds): 2 to 1,000 folds of patients, `sites` or `sites:K`."""
    repeats: int = Field(1, ge=1, le=100)
    """[Runs to average](validation.md#repeats), each with other seeds and other folds."""

    text_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The sentence transformer that embeds concepts' names: a hub name, a folder, or `none`."""
    min_patients: int = Field(MIN_GROUP_PATIENTS, ge=1)
    """Training patients that a concept needs for an identity of its own; 3 under the paper protocol. With fewer than
    11, DRR keeps every pair of diagnoses, and [`share`](sharing.md#older-studies) has to drop some entries."""
    max_visits: int = Field(16, ge=1, le=64)
    """The most stays that a prediction reads."""
    measurements: Literal["courses", "latest-labs"] = "courses"
    """`latest-labs` reads only each lab's latest result, and no vital signs, as the paper protocol always does."""
    look_back_days: int = Field(365, ge=0, le=36_500)
    """How old a visit, result or drug from [between stays](data.md#between-stays) may be for a model to read it. A
    diagnosis never expires. With 0, nothing from there is read, diagnoses included."""
    without: Annotated[list[Annotated[str, Field(pattern=r"\w")]], OneOrMany] = []
    """[Tests, drugs, diagnoses and kinds of record](predictors.md#leave-something-out) that no model reads. Labels
    and populations still do."""

    members: int = Field(10, ge=1, le=1000)
    """The [members](models.md#ensembles-and-calibration) of each model's ensemble."""
    epochs: int = Field(100, ge=1, le=10_000)
    """The most epochs that a member trains for."""
    bootstrap: bool = False
    """Train each network on a bootstrap sample of patients."""
    calibration: Literal["none", "temperature", "platt", "isotonic"] = "platt"
    """How an ensemble's mean logit becomes a risk."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the members, and which training patients each leaves out."""
    preset: Preset | None = None
    """One of [the SeqGNN paper's networks](models.md#presets). What `[seqgnn]` sets still wins."""
    seqgnn: SeqGNNSettings = SeqGNNSettings.model_validate({})
    drr: DRRSettings = DRRSettings.model_validate({})

    device: str = "auto"
    """`auto` takes the GPUs for [large work](search.md#several-cores-or-gpus), and otherwise the CPU. Also `cpu`,
    `cuda` or `cuda:N`."""
    precision: Literal["auto", "full", "mixed"] = "auto"
    """`mixed` trains in bfloat16, except in the decoder. `auto` is mixed on GPUs that support it, and otherwise full.
    Scoring is always full."""
    jobs: int | None = Field(None, ge=1, le=1024)
    """Jobs at once. By default one a core, at most one for each 5 GB of a GPU, and one for small work. A job is a
    network, up to that many members of an ensemble on a GPU, or all the members of another model."""
    threads: int = Field(1, ge=1, le=1024)
    """Threads for each job. Raise it to train one large member on many cores."""
    scheduler: str | None = None
    """The address of a [Dask scheduler](search.md#a-dask-cluster) to run the jobs on."""

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
            raise ValueError("should be auto, cpu, cuda, or one GPU such as cuda:0")
        return device

    @model_validator(mode="before")
    @classmethod
    def _papers_defaults(cls, values: Any) -> Any:
        return _PAPER_DEFAULTS | values if isinstance(values, dict) and values.get("protocol") == "paper" else values

    @model_validator(mode="before")
    @classmethod
    def _one_stay_without_history(cls, values: Any) -> Any:
        names = values.get("without", []) if isinstance(values, dict) else []
        return (
            values | {"max_visits": 1}
            if names_history(names if isinstance(names, list | tuple) else [names])
            else values
        )

    @field_validator("split", mode="before")
    @classmethod
    def _known_split(cls, split: object) -> str:
        if not isinstance(split, str | Path):
            raise ValueError("should be text: random, time:DATE, site:NAME or a file")
        return str(split.absolute()) if isinstance(split, Path) else SplitChoice.of(split).checked()

    @field_validator("folds", mode="before")
    @classmethod
    def _known_folds(cls, folds: object) -> int | str | None:
        return None if folds is None else FoldChoice.of(folds).checked()

    @model_validator(mode="after")
    def _one_design(self) -> Self:
        choosing = {
            "--split": self.split != "random",
            "--folds": self.folds,
            "--source-splits": self.source_splits,
            "--protocol paper": self.protocol == "paper" and not self.source_splits,
        }
        if len(given := [option for option, chosen in choosing.items() if chosen]) > 1:
            raise ValueError(f"{given[0]} and {given[1]} would each choose the test patients, so give only one")
        if self.protocol == "paper" and self.learn_from == "all":
            raise ValueError("the papers learn only from their own cohorts, so drop --learn-from or --protocol paper")
        if self.sample and self.split_choice.kind == "time":
            raise ValueError("with --sample, later patients would change who trains, so a time split cannot have it")
        return self

    @field_validator("labels", mode="before")
    @classmethod
    def _any_number_of_files(cls, files: object) -> object:
        return list(dict.fromkeys(files)) if isinstance(files, list | tuple) else [] if files is None else [files]

    @field_validator("define", mode="before")
    @classmethod
    def _named_tasks(cls, tasks: object) -> object:
        if not isinstance(tasks, dict):
            raise ValueError("put each task under a line such as [define.ninety]")
        if odd := [name for name in tasks if not re.fullmatch(r"\w[\w-]{0,59}", str(name))]:
            raise ValueError(f"a task's name is up to 60 letters, digits and hyphens, which “{odd[0]}” is not")
        return tasks

    @field_validator("text_model")
    @classmethod
    def _findable_later(cls, model: str) -> str:
        return str(Path(model).resolve()) if model != "none" and Path(model).is_dir() else model

    @field_validator("data_end", mode="before")
    @classmethod
    def _whole_day(cls, end: object) -> object:
        """A date without a time includes that day, as it does in the records."""
        return (
            end if end is None or ":" in str(end) else datetime.combine(date.fromisoformat(str(end)), time(23, 59, 59))
        )

    @field_validator("data_end")
    @classmethod
    def _local_time(cls, end: datetime | None) -> datetime | None:
        if end and end.tzinfo:
            raise ValueError("give it without a time zone, like the times in the records")
        return end

    @property
    def heart_failure(self) -> Codes:
        return Codes(**{system: getattr(self, f"heart_failure_{system}") for system in Codes.model_fields})

    @property
    def split_choice(self) -> SplitChoice:
        return SplitChoice.of(self.split)

    @property
    def fold_choice(self) -> FoldChoice | None:
        return FoldChoice.of(self.folds) if self.folds else None

    @property
    def splitting_seed(self) -> int:
        return self.seed if self.split_seed is None else self.split_seed

    @property
    def pooled(self) -> bool:
        """Whether the figures come from several fits."""
        return bool(self.folds) or self.repeats > 1

    @property
    def reads_courses(self) -> bool:
        return self.measurements == "courses" and self.protocol != "paper"

    @property
    def reads_outside(self) -> bool:
        return self.look_back_days > 0 and self.protocol != "paper"

    def identity(self) -> dict[str, Any]:
        """The settings that decide what a study is, as opposed to where it is computed."""
        return self.model_dump(mode="json", exclude={"device", "jobs", "scheduler", "labels"})
