"""Settings from a TOML file and from options."""

import tomllib
from pathlib import Path
from typing import Any

from engine.config.settings import Settings
from engine.errors import SettingsError


def read_config(file: Path) -> dict[str, Any]:
    """A TOML file's settings. Keys may be spelt as the options are, and its paths are relative to the file."""
    try:
        values = {key.replace("-", "_"): value for key, value in tomllib.loads(file.read_text("utf-8-sig")).items()}
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read the configuration {file}: {error}. Give a UTF-8 TOML file.") from None
    return values | {key: _beside(file, values[key]) for key in ("labels", "out", "browse") if key in values}


def _beside(file: Path, paths: object) -> object:
    if isinstance(paths, list):
        return [_beside(file, path) for path in paths]
    return file.parent / Path(paths).expanduser() if isinstance(paths, str) else paths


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
