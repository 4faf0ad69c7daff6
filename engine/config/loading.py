"""Settings from a TOML file and from options."""

import re
import tomllib
from pathlib import Path
from typing import Any

from engine.config.registry import checked_tables
from engine.config.settings import COMMAND_KEYS, Settings
from engine.config.split_choices import SplitChoice
from engine.errors import SettingsError

Config = str | Path | dict[str, Any] | None
"""A TOML file, or what `read_config` gave for one: a pipe can be read only once."""


def read_config(config: Config) -> dict[str, Any]:
    """A TOML file's settings. Keys may be spelt as the options are. Its paths are relative to the file, or for a pipe
    to the working directory."""
    if not isinstance(config, str | Path):
        return config or {}
    file = Path(config)
    folder = file.parent if file.is_file() and not re.match(r"/dev/(stdin|fd/)|/proc/", file.as_posix()) else Path()
    try:
        values = {key.replace("-", "_"): value for key, value in tomllib.loads(file.read_text("utf-8-sig")).items()}
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read the configuration {file}: {error}. Give a UTF-8 TOML file.") from None
    paths = ["labels", "mapping", "out", "browse"]
    if SplitChoice.of(str(values.get("split"))).kind == "file":
        paths.append("split")
    return values | {key: _beside(folder, values[key]) for key in paths if key in values}


def _beside(folder: Path, paths: object) -> object:
    if isinstance(paths, list):
        return [_beside(folder, path) for path in paths]
    return folder / Path(paths).expanduser() if isinstance(paths, str) else paths


def load_settings(config: Config = None, **options: Any) -> Settings:
    """Settings from a file, overridden by the options that are not None."""
    plural = {"task": "tasks", "model": "models"}
    layers = [read_config(config), options]
    values: dict[str, Any] = {}
    for key, value in (item for layer in layers for item in layer.items() if item[1] is not None):
        below = values.get(key)
        values[plural.get(key, key)] = below | value if isinstance(below, dict) and isinstance(value, dict) else value
    return checked_tables(Settings.checked({key: value for key, value in values.items() if key not in COMMAND_KEYS}))
