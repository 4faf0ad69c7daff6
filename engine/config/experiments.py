"""The settings of searches and ablations."""

from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, Field

from engine.config.loading import Config, read_config
from engine.config.section import OneOrMany, Section
from engine.errors import SettingsError

Value = bool | int | float | str
PAPER_GRID: dict[str, list[Value]] = {
    "dim": [30, 100, 300],
    "encoder": ["gcn", "gat", "rgcn", "gin"],
    "decoder": ["gru", "lstm", "transformer"],
    "encoder_layers": [1, 3, 5, 10],
    "decoder_layers": [1, 3, 5, 10],
}
TextVariant = Literal["word2vec", "one-hot", "none"]
Part = Literal[
    "time-gap", "lab-values", "course", "history", "outside",
    "medication", "lab", "vital", "procedure", "diagnosis", "context",
    "masking", "fusion", "masking-and-fusion", "direct-path", "code-sums",
]  # fmt: skip


class ExperimentSettings(Section):
    """What `[search]` and `[ablation]` share. With these, one file can serve `train`, `search` and `ablate`."""

    tasks: Annotated[list[str], OneOrMany] = Field([], validation_alias=AliasChoices("task", "tasks"))
    """The tasks to run, in place of the study's."""
    model: str = "seqgnn"
    """The model that is varied. The study's models play no part."""
    epochs: int | None = Field(None, ge=1, le=10_000)
    """The most epochs, in place of the study's."""
    fixed: dict[str, Value] = {}
    """The model's settings that hold for the whole experiment, over those in its own table."""

    @classmethod
    def load(cls, table: str, config: Config, options: dict[str, Any]) -> Self:
        """The file's `table`, overridden by the options that belong in it. Those are taken out of `options`."""
        table_options = {name: options.pop(name, None) for name in ["task", *cls.model_fields]}
        layers = [read_config(config).get(table, {}), options.pop(table, {}), table_options]
        if not all(isinstance(layer, dict) for layer in layers):
            raise SettingsError(f"Bad setting. {table} should be a table: put its settings under a line [{table}].")
        given = [(key.replace("-", "_"), value) for layer in layers for key, value in layer.items()]
        return cls.checked({"tasks" if key == "task" else key: value for key, value in given if value is not None})


class SearchSettings(ExperimentSettings):
    grid: dict[str, Annotated[list[Value], Field(min_length=1)]] | None = Field(None, min_length=1)
    """The values to try of each setting. By default the model's own grid, for the settings that are not `fixed`."""
    exhaustive: bool = False
    """Train every trial in full, in place of [successive halving](search.md#successive-halving)."""
    reduction: int = Field(6, ge=2, le=100)
    """One trial in this many goes on to the next round."""
    first_epochs: int = Field(1, ge=1, le=10_000)
    """Epochs in the first round. They double each round."""
    first_share: float = Field(0.5, gt=0, le=1)
    """The share of the training patients in the first round. It doubles each round."""


class AblationSettings(ExperimentSettings):
    seeds: int = Field(5, ge=1, le=1000)
    """Runs of each variant."""
    text: Annotated[list[TextVariant], OneOrMany] | None = None
    """The text variants to try. By default SeqGNN tries all."""
    encoders: Annotated[list[str], OneOrMany] = []
    """Hugging Face encoders to compare with the study's text model, by hub name or folder."""
    without: Annotated[list[Part], OneOrMany] | None = None
    """The parts to remove, one at a time. Each model has a default list."""
