"""Settings: everything a user can choose, whether by option, by TOML file or in Python."""

import re
import tomllib
from datetime import date, datetime, time
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator
from pydantic import model_validator as validator

from engine.errors import SettingsError

ModelName = Literal["seqgnn", "drr", "chet", "retain", "lightgbm", "logistic", "lace", "prevalence", "repeat"]
Encoder = Literal["gcn", "gat", "gin", "rgcn"]
Decoder = Literal["gru", "lstm", "transformer"]
Preset = Literal["diagnosis", "readmission", "mortality"]

HEADS = 4
"""Attention heads, in GAT and in the Transformer."""

Width = Annotated[int, Field(ge=1, le=4096)]
Depth = Annotated[int, Field(ge=1, le=32)]
Share = Annotated[float, Field(ge=0, lt=1)]
OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class Section(BaseModel):
    """A group of settings that refuses names it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @validator(mode="before")
    @classmethod
    def _spelt_as_options(cls, values: Any) -> Any:
        return (
            {str(key).replace("-", "_"): value for key, value in values.items()} if isinstance(values, dict) else values
        )

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        """Build the section, or raise a `SettingsError` that names each wrong setting."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = [
                f"{'.'.join(str(part) for part in problem['loc'] if isinstance(part, str)) or 'settings'}: "
                + ("no such setting" if problem["type"] == "extra_forbidden" else problem["msg"])
                for problem in error.errors()
            ]
            message = "; ".join(problems).replace("Value error, ", "")
            raise SettingsError(f"Bad setting. {message}. See docs/configuration.md for the choices.") from None


class FitSettings(Section):
    """How a network is fitted."""

    learning_rate: float = Field(0.003, gt=0, le=1)
    weight_decay: float = Field(0.0, ge=0, le=100)
    shrinkage: float = Field(100.0, ge=0)
    """The precision of a normal prior on concept vectors. Its pull fades as the training rows grow in number."""
    batch_size: int | None = Field(None, ge=1)
    """Patients a step. By default it grows with the cohort."""
    patience: int = Field(5, ge=1)
    """Epochs without a better tuning log loss before training stops."""
    averaging: Share = 0.98
    """Decay of the running average of the weights that is kept as the member. 0 keeps the weights themselves."""


class SeqGNNSettings(FitSettings):
    learning_rate: float = Field(0.005, gt=0, le=1)
    patience: int = Field(4, ge=1)
    dim: Width = 32
    text_dim: Width = 32
    value_dim: Width = 32
    encoder: Encoder = "gin"
    encoder_layers: Depth = 1
    hidden: Width = 128
    output: Width = 64
    decoder: Decoder = "gru"
    decoder_layers: Depth = 1
    decoder_width: Width = 64
    dropout: Share = 0.2
    concept_dropout: Share = 0.3
    initial_scale: float = Field(0.02, gt=0)
    code_groups: bool = True
    value_slopes: bool = True
    interactions: bool = True
    changes: bool = True
    return_loss: float = Field(0.5, ge=0)
    direct_path: bool = True
    time_gap: bool = True
    lab_values: bool = True

    @validator(mode="after")
    def _widths_divide_among_heads(self) -> Self:
        if self.encoder == "gat" and (self.hidden % HEADS or self.output % HEADS):
            raise ValueError(f"with gat, hidden and output must be multiples of {HEADS}")
        if self.decoder == "transformer" and self.decoder_width % HEADS:
            raise ValueError(f"with transformer, decoder_width must be a multiple of {HEADS}")
        return self


_PAPER: dict[str, Any] = {
    "encoder": "gin", "hidden": 512, "output": 256, "decoder_width": 128, "text_dim": 32, "value_dim": 32,
    "dropout": 0.2, "learning_rate": 0.001, "weight_decay": 0.0, "batch_size": 256, "averaging": 0.0,
    "concept_dropout": 0.0, "initial_scale": 1.0, "code_groups": False, "direct_path": False,
    "value_slopes": False, "interactions": False, "changes": False, "return_loss": 0.0, "shrinkage": 0.0,
}  # fmt: skip
PRESETS: dict[Preset, dict[str, Any]] = {
    "diagnosis": _PAPER | {"dim": 300, "encoder_layers": 5, "decoder": "transformer", "decoder_layers": 5},
    "readmission": _PAPER | {"dim": 30, "encoder_layers": 3, "decoder": "transformer", "decoder_layers": 3},
    "mortality": _PAPER | {"dim": 30, "encoder_layers": 1, "decoder": "gru", "decoder_layers": 5},
}
"""The SeqGNN paper's best configuration for each of its tasks."""


class DRRSettings(FitSettings):
    """DRR and its backbone, Chet."""

    learning_rate: float = Field(0.01, gt=0, le=1)
    weight_decay: float = Field(0.1, ge=0, le=100)
    patience: int = Field(3, ge=1)
    code_dim: Width = 32
    graph_dim: Width = 16
    attention_dim: Width = 16
    hidden: Width = 64
    dropout: Share = 0.3
    threshold: Share = 0.01
    """The least share of a code's co-occurrences that makes another code its neighbour."""
    direct_path: bool = True
    """Whether a patient's diagnoses lift their own outputs directly."""
    code_sums: bool = True
    """Whether each stay's vector also gets the sum of a learned vector for each of its codes."""
    mask_rate: Share = 0.1
    """The chance that training hides a diagnosis. This and the settings below are DRR's alone."""
    fusion: bool = True
    channels: Width = 8
    exact_summaries: bool = False
    """Whether fusion recomputes every absent code's features at every stay, as the paper does."""


class Settings(Section):
    tasks: Annotated[list[str], OneOrMany] = Field([], validation_alias=AliasChoices("task", "tasks"))
    models: Annotated[list[ModelName], OneOrMany] = Field([], validation_alias=AliasChoices("model", "models"))
    labels: Path | None = None
    population: Literal["heart-failure", "all"] = "heart-failure"
    protocol: Literal["prospective", "paper"] = "prospective"
    heart_failure_icd9: list[str] = ["428"]
    heart_failure_icd10: list[str] = ["I50"]
    data_end: datetime | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    source_splits: bool = False

    text_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    min_patients: int = Field(3, ge=1)
    """Training patients a concept needs to get an identity of its own."""
    max_visits: int = Field(16, ge=1, le=64)

    members: int = Field(10, ge=1, le=1000)
    epochs: int = Field(100, ge=1, le=10_000)
    bootstrap: bool = False
    calibration: Literal["none", "temperature", "platt", "isotonic"] = "platt"
    seed: int = Field(0, ge=0, lt=2**32)
    preset: Preset | None = None
    seqgnn: SeqGNNSettings = SeqGNNSettings.model_validate({})
    drr: DRRSettings = DRRSettings.model_validate({})

    device: str = "auto"
    precision: Literal["auto", "full", "mixed"] = "auto"
    jobs: int | None = Field(None, ge=1, le=1024)
    threads: int = Field(1, ge=1, le=1024)
    scheduler: str | None = None

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
            raise ValueError("should be auto, cpu, cuda, or one card such as cuda:0")
        return device

    @field_validator("heart_failure_icd9", "heart_failure_icd10")
    @classmethod
    def _bare_prefixes(cls, prefixes: list[str]) -> list[str]:
        bare = [prefix.replace(".", "").strip().upper() for prefix in prefixes]
        if not all(prefix.isalnum() for prefix in bare):
            raise ValueError("each should be the start of an ICD code, such as 428 or I50")
        return bare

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

    def with_preset(self, preset: Preset | None) -> Self:
        """These settings with a preset underneath: whatever the user set in `seqgnn` still wins."""
        if preset is None:
            return self
        chosen = PRESETS[preset] | self.seqgnn.model_dump(exclude_unset=True)
        return self.model_copy(update={"seqgnn": SeqGNNSettings.checked(chosen)})

    def identity(self) -> dict[str, Any]:
        """The settings that decide what a study is, as opposed to where it is computed."""
        # Which ones the user chose matters too, since those override a paper's.
        chosen = {"chosen": sorted(self.seqgnn.model_fields_set), "drr_chosen": sorted(self.drr.model_fields_set)}
        return self.model_dump(mode="json", exclude={"device", "jobs", "scheduler", "labels"}) | chosen


def read_config(file: Path) -> dict[str, Any]:
    """A TOML file's settings. Keys may be spelt as the options are, and its paths are relative to the file."""
    try:
        values = {key.replace("-", "_"): value for key, value in tomllib.loads(file.read_text("utf-8-sig")).items()}
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read the configuration {file}: {error}. Give a UTF-8 TOML file.") from None
    paths = {key: values[key] for key in ("labels", "out", "browse") if isinstance(values.get(key), str)}
    return values | {key: file.parent / Path(path).expanduser() for key, path in paths.items()}


def load_settings(config: str | Path | None = None, **options: Any) -> Settings:
    """Settings from a file, overridden by the options that are not None."""
    plural = {"task": "tasks", "model": "models"}
    layers = [read_config(Path(config)) if config else {}, options]
    values: dict[str, Any] = {}
    for key, value in (item for layer in layers for item in layer.items() if item[1] is not None):
        below = values.get(key)
        values[plural.get(key, key)] = below | value if isinstance(below, dict) and isinstance(value, dict) else value
    return Settings.checked({key: value for key, value in values.items() if key not in COMMAND_KEYS})


COMMAND_KEYS = {
    "out",
    "overwrite",
    "meds",
    "browse",
    "json",
    "port",
    "address",
    "patients",
    "shape",
    "search",
    "ablation",
}
"""Keys that belong to one command. They may share a file with the settings."""


Value = bool | int | float | str
PAPER_GRID: dict[str, list[Value]] = {
    "dim": [30, 100, 300],
    "encoder": ["gcn", "gat", "rgcn", "gin"],
    "decoder": ["gru", "lstm", "transformer"],
    "encoder_layers": [1, 3, 5, 10],
    "decoder_layers": [1, 3, 5, 10],
}
TextVariant = Literal["word2vec", "one-hot", "none"]
Part = Literal["time-gap", "lab-values", "history", "medication", "lab", "procedure", "diagnosis", "context"]


class ExperimentSettings(Section):
    """What `[search]` and `[ablation]` share. With these, one file can serve `train`, `search` and `ablate`."""

    tasks: Annotated[list[str], OneOrMany] = Field([], validation_alias=AliasChoices("task", "tasks"))
    """In place of the study's tasks."""
    epochs: int | None = Field(None, ge=1, le=10_000)
    """In place of the study's epochs."""
    fixed: dict[str, Value] = {}
    """SeqGNN settings that hold for the whole experiment, over those in `[seqgnn]`."""

    @classmethod
    def load(cls, table: str, config: str | Path | None, options: dict[str, Any]) -> Self:
        """The file's `table`, overridden by the options that belong in it. Those are taken out of `options`."""
        own = {name: options.pop(name, None) for name in ["task", *cls.model_fields]}
        layers = [read_config(Path(config)).get(table, {}) if config else {}, options.pop(table, {}), own]
        if not all(isinstance(layer, dict) for layer in layers):
            raise SettingsError(f"Bad setting. {table} should be a table: put its settings under a line [{table}].")
        given = [(key.replace("-", "_"), value) for layer in layers for key, value in layer.items()]
        return cls.checked({"tasks" if key == "task" else key: value for key, value in given if value is not None})


class SearchSettings(ExperimentSettings):
    grid: dict[str, Annotated[list[Value], Field(min_length=1)]] | None = Field(None, min_length=1)
    """The values to try of each SeqGNN setting. By default the paper's, for the settings that are not `fixed`."""
    exhaustive: bool = False
    reduction: int = Field(6, ge=2, le=100)
    """One trial in this many goes on to the next round."""
    first_epochs: int = Field(1, ge=1, le=10_000)
    """Epochs in the first round. They double each round."""
    first_share: float = Field(0.5, gt=0, le=1)
    """The share of the training patients in the first round. It doubles each round."""


class AblationSettings(ExperimentSettings):
    seeds: int = Field(5, ge=1, le=1000)
    text: Annotated[list[TextVariant], OneOrMany] = list(get_args(TextVariant))
    encoders: Annotated[list[str], OneOrMany] = []
    """Hugging Face encoders to compare with the study's text model, by hub name or folder."""
    without: Annotated[list[Part], OneOrMany] = list(get_args(Part))
