"""Fingerprints of files, of settings and of the code."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path

_FITTING_LIBRARIES = ("torch", "lightgbm", "scikit-learn", "numpy", "scipy", "pandas", "duckdb")


def sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def digest(content: object) -> str:
    """A short name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def code_fingerprint() -> str:
    """Return a digest of the engine's source and data tables, and of the fitting libraries' versions. The engine's
    own version would miss every edit between releases."""
    sources = sorted(path for path in Path(__file__).parent.rglob("*.*") if "__pycache__" not in path.parts)
    return digest([[sha256(path) for path in sources if path.is_file()], [*map(version, _FITTING_LIBRARIES)]])
