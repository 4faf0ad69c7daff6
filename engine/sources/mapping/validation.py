"""Validating the TOML that a person typed with pydantic, and saying where each mistake is in a sentence."""

import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NoReturn, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError, ValidationInfo, model_validator

from engine.errors import SettingsError
from engine.limits import MAX_FIELD_BYTES

SHIPPED = {"the clinic layout": "clinic.toml", "the eICU layout": "eicu.toml"}
"""The mappings that need no file, by what messages call them."""
UNDECIDED = "?"
"""What a draft leaves for its reader to fill in."""

_CAUSES = {
    "dict_type": 'this should be a table, written under a [heading] or as { key = "value" }.',
    "string_type": 'this should be one piece of text. If a name has a dot in it, put it in quotes, as in "S.No".',
    "string_too_short": "this should not be empty.",
    **dict.fromkeys(["bool_type", "bool_parsing"], "this should be true or false."),
    **dict.fromkeys(["float_type", "float_parsing", "greater_than"], "this should be a number above zero."),
}
"""Our words for pydantic's types of error, where its own would not help."""


def nearest(given: str, choices: Collection[str]) -> str:
    """Return a question that offers the closest choice, or nothing if none is close."""
    lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(given.lower(), lower, 1, 0.7)
    return f" Did you mean {lower[close[0]]}?" if close else ""


@dataclass(frozen=True)
class KeyPath:
    """Where a value stands in a mapping: its file, and the keys that lead to it."""

    file: str
    keys: tuple[str, ...] = ()

    def __str__(self) -> str:
        if not self.keys:
            return self.file
        heading, *keys = self.keys
        return f"{'.'.join(keys)} under [{heading}] in {self.file}" if keys else f"{heading} in {self.file}"

    def at(self, *keys: str) -> "KeyPath":
        return KeyPath(self.file, (*self.keys, *keys))

    def refuse(self, cause: str) -> NoReturn:
        raise SettingsError(f"Bad mapping, at {self}: {cause}") from None


def as_text(value: Any, place: KeyPath) -> Any:
    """Return a TOML value with every key and scalar in it as tidy text. Whatever a draft left undecided is refused."""
    if isinstance(value, dict):
        return {as_text(key, place.at(key)): as_text(item, place.at(key)) for key, item in value.items()}
    if isinstance(value, list):
        if place.keys[1:] and place.keys[-1] in ("assume", "lacks"):
            place.refuse("move this line to the top of the file, above every [heading].")
        return [as_text(item, place) for item in value]
    text = str(value).lower() if isinstance(value, bool) else " ".join(str(value).split())
    if text == UNDECIDED and place.keys[-1] != UNDECIDED and "missing" not in place.keys:
        place.refuse(f'this is still undecided. Replace the "{UNDECIDED}", or remove it.')
    if "\0" in text or len(text) > MAX_FIELD_BYTES:
        place.refuse(f"this should be text of up to {MAX_FIELD_BYTES:,} characters.")
    return text


def respelled(table: Any, allowed: Collection[str]) -> dict[str, Any]:
    """Return a table with each key spelled as in `allowed`. Raises ValueError for any other key."""
    if not isinstance(table, dict):
        raise ValueError(_CAUSES["dict_type"])
    spelled = {}
    for written, value in table.items():
        key = re.sub(r"[- ]+", "_", written.lower())
        if key not in allowed:
            hint = nearest(key, allowed) or f" The choices are {', '.join(allowed)}."
            raise ValueError(f"there is no key “{written}” here.{hint}")
        if key in spelled:
            raise ValueError(f"{key} is given twice.")
        spelled[key] = value
    return spelled


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


Item = TypeVar("Item")
Text = Annotated[str, Field(min_length=1)]
OneOrMany = Annotated[list[Item], BeforeValidator(as_list)]
AnyCase = Annotated[Item, BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)]
_TEXT: TypeAdapter[str] = TypeAdapter(Text)


class MappingPart(BaseModel):
    """A TOML table whose keys are this model's fields. Fields with `exclude` are filled in by us, and never typed."""

    shorthand: ClassVar[str | None] = None
    """The key that a plain value in the table's place stands for."""
    place: KeyPath = Field(default=KeyPath("the mapping"), exclude=True)

    @classmethod
    def allowed_keys(cls, place: KeyPath) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items() if not field.exclude]

    @model_validator(mode="before")
    @classmethod
    def _respelled(cls, table: Any, info: ValidationInfo) -> dict[str, Any]:
        if cls.shorthand and not isinstance(table, dict):
            return {cls.shorthand: _TEXT.validate_python(table)}
        return respelled(table, cls.allowed_keys(info.context or KeyPath("the mapping")))

    @classmethod
    def checked(cls, table: Any, place: KeyPath) -> Self:
        """Return the validated table, in which every part knows its `place`, or refuse its first mistake."""
        try:
            part = cls.model_validate(table, context=place)
        except ValidationError as failure:
            error = failure.errors()[0]
            cause = _CAUSES.get(error["type"]) or re.sub("^(Input|Value error,) ", "", error["msg"])
            sentence = f"“{error['input']}” {cause}." if cause.startswith("should") else cause
            place.at(*(key for key in error["loc"] if isinstance(key, str))).refuse(sentence)
        _set_places(part, place)
        return part

    def stated(self) -> dict[str, Any]:
        """Return the values that the file gives, without the defaults."""
        return {key: value for key, value in self if key in self.model_fields_set}


def _set_places(value: Any, place: KeyPath) -> None:
    if isinstance(value, MappingPart):
        value.place = place
    if isinstance(value, MappingPart | dict):
        for key, item in dict(value).items():
            _set_places(item, place.at(key))
    elif isinstance(value, list):
        for item in value:
            _set_places(item, place)
