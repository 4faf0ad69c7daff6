"""Settings as a study keeps them: plain values, every one written out, and never judged again by today's rules."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from engine.config import Section

Kind = TypeVar("Kind", bound=Section)


def stored(settings: Section) -> dict[str, Any]:
    return settings.model_dump(mode="json", warnings=False)


def restored(kind: type[Kind], values: Mapping[str, Any] | Kind) -> Kind:
    """Return the settings that were `stored`. One that has gone is passed over, and a value that a user could not give
    today, such as the name of a plug-in that is not installed, is kept."""
    given = dict(values)
    typed = {name: _typed(field.annotation, given[name]) for name, field in kind.model_fields.items() if name in given}
    return kind.model_construct(**typed)


def _typed(annotation: Any, value: Any) -> Any:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return restored(annotation, value)
    try:
        return TypeAdapter(annotation).validate_python(value)
    except ValidationError:
        return value


def changed(settings: Section) -> list[str]:
    """Return the names of the settings that are not at their default."""
    defaults = {
        name: field.get_default(call_default_factory=True) for name, field in type(settings).model_fields.items()
    }
    return [name for name, default in defaults.items() if getattr(settings, name) != default]
