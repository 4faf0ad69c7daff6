"""Reading the tables in this folder, and splitting a name into the words that they are searched by."""

import re
import tomllib
import unicodedata
from importlib.resources import files
from typing import Any

from engine.terminology import EDITION


def read_table(name: str, edition: int = EDITION) -> dict[str, Any]:
    """Read `NAME.toml` as it was in an edition. Each text under its `[words]` becomes a list of words."""
    table = tomllib.loads(files(__name__).joinpath(f"{name}.toml").read_text("utf-8"))
    if "words" in table:
        table["words"] = {key: text.split() for key, text in table["words"].items()}
    if edition == EDITION:
        return table
    differences = read_table(f"edition-{edition}")[name]
    return _as_before(table, set(differences.pop("absent")), differences)


def _as_before(table: dict[str, Any], absent: set[str], replaced: dict[str, Any]) -> dict[str, Any]:
    """Copy a table without the keys and list items that are `absent`, and with the values that are `replaced`."""
    earlier = {}
    for key, value in table.items():
        if isinstance(value, dict):
            earlier[key] = _as_before(value, absent, replaced.get(key, {}))
        elif isinstance(value, list):
            earlier[key] = replaced.get(key, [item for item in value if str(item) not in absent])
        else:
            earlier[key] = replaced.get(key, value)
    return {key: value for key, value in earlier.items() if key not in absent}


def words(name: str) -> list[str]:
    """Split a name into lower-case words, without accents or punctuation."""
    if not name.isascii():
        name = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    return re.findall(r"[^\W_]+", name.lower())
