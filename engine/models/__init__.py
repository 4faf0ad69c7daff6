"""The models, all under the contract in `contract.py`."""

from pkgutil import resolve_name

from engine.config import Settings
from engine.config.registry import declared, table_of
from engine.errors import SettingsError
from engine.models.contract import Model, Shape


def model_class(name: str) -> type[Model]:
    """Imported on demand, so that a baseline does not wait for torch."""
    place = declared(name).model
    try:
        found = resolve_name(place)
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingsError(f"The model {name} cannot be loaded from {place}: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise SettingsError(f"The model {name} is declared as {place}, which is no subclass of Model.")
    return found


def new_model(name: str, settings: Settings, shape: Shape, device: str = "cpu") -> Model:
    own = declared(name).settings.model_validate(getattr(settings, table_of(name), {}))
    return model_class(name)(settings, shape, device, own)
