"""Find a text model on this machine. The hub is asked only for one that is not here."""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import SettingsError
from engine.hashing import digest, sha256

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

NO_TEXT = "none"
_HUB_SECONDS = 5
_WAYS_OUT = "give a downloaded copy with --text-model FOLDER, or train without text with --text-model none."


def _hub_names(model: str) -> list[str]:
    """Return the names to try on the hub. As in sentence-transformers, a bare name is first one of its own."""
    for switch in ("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_PROGRESS_BARS"):
        os.environ.setdefault(switch, "1")
    return [model] if "/" in model else [f"sentence-transformers/{model}", model]


def _on_disk(model: str) -> Path | None:
    if Path(model).is_dir():
        return Path(model)
    names = _hub_names(model)
    from huggingface_hub import try_to_load_from_cache

    for name in names:
        for marker in ("modules.json", "config.json"):
            try:
                cached = try_to_load_from_cache(name, marker, os.environ.get("SENTENCE_TRANSFORMERS_HOME"))
            except ValueError:
                raise SettingsError(f"There is no folder {model}. Correct the text model, {_WAYS_OUT}") from None
            if isinstance(cached, str):
                return Path(cached).parent
    return None


def _require_hub(model: str) -> None:
    """Raise after one short request if the hub is out of reach. The loader would retry each file for minutes."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError

    try:
        get_hf_file_metadata(hf_hub_url(_hub_names(model)[0], "config.json"), timeout=_HUB_SECONDS)
    except Exception as error:  # the hub and its HTTP client share no base class
        if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 404):
            return  # the hub is there, and the loader knows the other names and files to try
        raise SettingsError(
            f"The text model {model} is not on this machine, and the Hugging Face hub cannot be reached "
            f"({type(error).__name__}). Connect once to download it, {_WAYS_OUT}"
        ) from None


def _open(model: str, place: str, download: bool) -> "SentenceTransformer":
    if download:
        _require_hub(model)
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(place, device="cpu", trust_remote_code=False, local_files_only=not download)
    except Exception as error:  # nor do the loaders
        raise SettingsError(
            f"The text model {model} could not be loaded ({type(error).__name__}). Check its name, {_WAYS_OUT}"
        ) from None


def model_folder(model: str) -> Path:
    """Return the folder of the model's files, downloading them if need be."""
    if folder := _on_disk(model):
        return folder
    _open(model, model, download=True)
    if folder := _on_disk(model):
        return folder
    raise SettingsError(f"The text model {model} is not in the hub's cache after its download. Instead {_WAYS_OUT}")


def load_model(model: str) -> "SentenceTransformer":
    folder = model_folder(model)
    try:
        return _open(model, str(folder), download=False)
    except SettingsError:
        if Path(model).is_dir():
            raise
        return _open(model, model, download=True)  # finishes a download that was cut short


@cache
def _sum_of(file: Path, *_stamp: int) -> str:
    return sha256(file)


def model_identity(model: str) -> str:
    """Return a digest of the model's files, which can change under one name."""
    if model == NO_TEXT:
        return model
    stats = {path: path.stat() for path in sorted(model_folder(model).rglob("*")) if path.is_file()}
    return digest([_sum_of(path, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items()])
