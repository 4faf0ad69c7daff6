"""Settings: everything a user can choose, whether by option, by TOML file or in Python."""

from engine.config.experiments import PAPER_GRID, AblationSettings, ExperimentSettings, SearchSettings, Value
from engine.config.loading import Config, load_settings, read_config
from engine.config.networks import HEADS, PRESETS, Decoder, DRRSettings, Encoder, FitSettings, SeqGNNSettings
from engine.config.section import Section
from engine.config.settings import COMMAND_KEYS, Settings

__all__ = [
    "COMMAND_KEYS",
    "HEADS",
    "PAPER_GRID",
    "PRESETS",
    "AblationSettings",
    "Config",
    "DRRSettings",
    "Decoder",
    "Encoder",
    "ExperimentSettings",
    "FitSettings",
    "SearchSettings",
    "Section",
    "SeqGNNSettings",
    "Settings",
    "Value",
    "load_settings",
    "read_config",
]
