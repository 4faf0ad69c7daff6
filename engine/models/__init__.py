"""The models, all under the contract in `contract.py`."""

import inspect
import secrets
from pathlib import Path
from pkgutil import resolve_name

from engine.config import Settings
from engine.config.registry import declared, registered, table_of
from engine.errors import SettingsError
from engine.hashing import sha256
from engine.models.contract import Baseline, Model, Shape


def model_class(name: str) -> type[Model]:
    """A model's class, imported on demand, so that a baseline does not wait for torch."""
    place = declared(name).model
    try:
        loaded = resolve_name(place) if isinstance(place, str) else place
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingsError(f"The model {name} cannot be loaded from {place}: {error}.") from error
    if not (isinstance(loaded, type) and issubclass(loaded, Model)):
        raise SettingsError(f"The model {name} is declared as {place}, which is no subclass of Model.")
    return loaded


def code_version(name: str) -> str:
    """A digest that changes when a plug-in is edited in place. Any cell may have changed a notebook's model, so
    that one's is never the same twice."""
    return secrets.token_hex() if name in registered else sha256(Path(inspect.getfile(model_class(name))))


def uses_gpu(name: str) -> bool:
    return not issubclass(model_class(name), Baseline)


def new_model(name: str, settings: Settings, shape: Shape, device: str = "cpu") -> Model:
    table = declared(name).settings.model_validate(getattr(settings, table_of(name), {}))
    return model_class(name)(settings, shape, device, table)
