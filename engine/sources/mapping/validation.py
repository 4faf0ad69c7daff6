"""A TOML table that a person typed: each value with its place, and a sentence for each mistake that pydantic finds."""

import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NoReturn, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from engine.errors import SettingsError
from engine.limits import MAX_FIELD_BYTES

SHIPPED = {"the clinic layout": "clinic.toml", "the eICU layout": "eicu.toml"}
"""The mappings that need no file, by what messages call them."""
UNDECIDED = "?"
"""What a draft leaves for its reader to fill in."""

_NO_TABLE = 'this should be a table, written under a [heading] or as { key = "value" }.'
_CAUSES = {
    "dict_type": _NO_TABLE,
    "model_type": _NO_TABLE,
    "string_type": 'this should be one piece of text. If a name has a dot in it, put it in quotes, as in "S.No".',
    "string_too_short": "this should not be empty.",
}


def nearest(given: str, choices: Collection[str]) -> str:
    """A question that offers the closest choice, if any is close."""
    lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(given.lower(), lower, 1, 0.7)
    return f" Did you mean {lower[close[0]]}?" if close else ""


@dataclass(frozen=True)
class KeyPath:
    """The way to one value of a mapping."""

    file: str
    path: tuple[str, ...] = ()

    def __str__(self) -> str:
        if not self.path:
            return self.file
        section, *keys = self.path
        return f"{'.'.join(keys)} under [{section}] in {self.file}" if keys else f"{section} in {self.file}"

    @property
    def fix(self) -> str:
        """What to do about a column that the table lacks, besides exporting it."""
        return "map it: `heartgraph map DATA` drafts a mapping" if self.file in SHIPPED else f"correct {self}"

    def refuse(self, cause: str) -> NoReturn:
        raise SettingsError(f"Bad mapping, at {self}: {cause}")


class _PlacedText(str):
    place: KeyPath


class _PlacedList(list[Any]):
    place: KeyPath


class _PlacedTable(dict[str, Any]):
    place: KeyPath


def placed(value: Any, place: KeyPath) -> Any:
    """TOML's value, with each scalar as tidy text, and with a `place` on every part."""
    if isinstance(value, dict):
        value = {
            " ".join(key.split()): placed(item, KeyPath(place.file, (*place.path, key))) for key, item in value.items()
        }
    elif isinstance(value, list):
        value = [placed(item, place) for item in value]
    else:
        value = str(value).lower() if isinstance(value, bool) else " ".join(str(value).split())
        if value == UNDECIDED and place.path[-1] != UNDECIDED and "missing" not in place.path:
            place.refuse(f'this is still undecided. Replace the "{UNDECIDED}", or remove it.')
        if "\0" in value + "".join(place.path) or len(value) > MAX_FIELD_BYTES:
            place.refuse(f"this should be text of up to {MAX_FIELD_BYTES:,} characters.")
    return _at(value, place)


def _at(value: Any, place: KeyPath) -> Any:
    kind = _PlacedTable if isinstance(value, dict) else _PlacedList if isinstance(value, list) else _PlacedText
    copy = kind(value)
    copy.place = place
    return copy


def our_keys(table: Any, allowed: Collection[str]) -> Any:
    """A table whose keys are ours, with each key spelled as we do. Any other key is refused."""
    spelled: dict[str, Any] = {}
    place: KeyPath = table.place
    if not isinstance(table, dict):
        place.refuse(_NO_TABLE)
    for written, value in table.items():
        key = re.sub(r"[- ]+", "_", written.lower())
        if key not in allowed:
            hint = nearest(key, allowed) or f" The choices are {', '.join(allowed)}."
            place.refuse(f"there is no key “{written}” here.{hint}")
        if key in spelled:
            place.refuse(f"{key} is given twice.")
        spelled[key] = value
    return _at(spelled, place)


Item = TypeVar("Item")
Text = Annotated[str, Field(min_length=1)]
OneOrMany = Annotated[list[Item], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
AnyCase = Annotated[
    Item, BeforeValidator(lambda word: _at(word.lower(), word.place) if isinstance(word, str) else word)
]


class Keys(BaseModel):
    """A table of a mapping whose keys are ours."""

    shorthand: ClassVar[str | None] = None
    """The key that a plain value in the table's place stands for."""
    place: KeyPath = KeyPath("the mapping")

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, table: Any) -> Any:
        if not hasattr(table, "place"):  # made by code
            return table
        if cls.shorthand and not isinstance(table, dict):
            return {cls.shorthand: table, "place": table.place}
        return our_keys(table, [field.alias or name for name, field in cls.model_fields.items()][1:]) | {
            "place": table.place
        }

    @classmethod
    def checked(cls, table: Any, place: KeyPath) -> Self:
        """Validate a table, and refuse its first mistake in a sentence."""
        try:
            return cls.model_validate(table)
        except ValidationError as failure:
            error = failure.errors()[0]
        given = error["input"]
        if error["type"] == "missing":
            given.get("place", place).refuse(f"give {error['loc'][-1]} too.")
        cause = _CAUSES.get(error["type"]) or f"“{given}” {re.sub('^(Input|Value error,) ', '', error['msg'])}."
        raise SettingsError(f"Bad mapping, at {getattr(given, 'place', place)}: {cause}")
