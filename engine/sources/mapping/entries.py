"""Taking values out of a TOML table that a person typed, with a sentence for each mistake."""

import difflib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from engine.errors import SettingsError
from engine.limits import MAX_FIELD_BYTES

Word = TypeVar("Word", bound=str)

SHIPPED = {"the clinic layout": "clinic.toml", "the eICU layout": "eicu.toml"}
"""The mappings that need no file, by what messages call them."""
UNDECIDED = "?"
"""What a draft leaves for its reader to fill in."""


def nearest(given: str, choices: Collection[str]) -> str:
    """A question that offers the closest choice, if any is close."""
    lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(given.lower(), lower, 1, 0.7)
    return f" Did you mean {lower[close[0]]}?" if close else ""


def spelled(key: str) -> str:
    return re.sub(r"[- ]+", "_", key.strip().lower())


@dataclass(frozen=True)
class Entry:
    """One value of a mapping, with the way to it."""

    value: Any
    file: str
    path: tuple[str, ...] = ()

    @property
    def place(self) -> str:
        if not self.path:
            return self.file
        section, *keys = self.path
        return f"{'.'.join(keys)} under [{section}] in {self.file}" if keys else f"{section} in {self.file}"

    @property
    def fix(self) -> str:
        """What to do about a column that the table lacks, besides exporting it."""
        return "map it: `heartgraph map DATA` drafts a mapping" if self.file in SHIPPED else f"correct {self.place}"

    def refuse(self, cause: str) -> NoReturn:
        raise SettingsError(f"Bad mapping, at {self.place}: {cause}")

    def at(self, key: str, value: Any) -> "Entry":
        return Entry(value, self.file, (*self.path, key))

    def items(self) -> Iterator[tuple[str, "Entry"]]:
        """Of a table whose keys are the user's own, such as column names."""
        if not isinstance(self.value, dict):
            self.refuse('this should be a table, written under a [heading] or as { key = "value" }.')
        for key, value in self.value.items():
            yield self.at(key, key).text(empty=True), self.at(key, value)

    def keys(self, allowed: Collection[str], short: str | None = None) -> dict[str, "Entry"]:
        """Of a table whose keys are ours. A plain value in its place stands for the key `short`."""
        if short and not isinstance(self.value, dict):
            return {short: self}
        found = {}
        for key, entry in self.items():
            if spelled(key) not in allowed:
                hint = nearest(spelled(key), allowed) or f" The choices are {', '.join(allowed)}."
                self.refuse(f"there is no key “{key}” here.{hint}")
            if spelled(key) in found:
                self.refuse(f"{spelled(key)} is given twice.")
            found[spelled(key)] = entry
        return found

    def each(self) -> list["Entry"]:
        """A list's items, or a lone value."""
        values = self.value if isinstance(self.value, list) else [self.value]
        return [Entry(value, self.file, self.path) for value in values]

    def text(self, empty: bool = False) -> str:
        if isinstance(self.value, dict):
            self.refuse('this should be text. If a name has a dot in it, put it in quotes, as in "S.No" or "1.5".')
        if isinstance(self.value, list):
            self.refuse("this should be one piece of text, not a list.")
        text = " ".join(str(self.value).split())
        if text == UNDECIDED and self.path[-1] != UNDECIDED and "missing" not in self.path:
            self.refuse(f'this is still undecided. Replace the "{UNDECIDED}", or remove it.')
        if not (text or empty) or "\0" in text or len(text) > MAX_FIELD_BYTES:
            self.refuse(f"this should be text of 1 to {MAX_FIELD_BYTES:,} characters.")
        return text.lower() if isinstance(self.value, bool) else text

    def texts(self) -> tuple[str, ...]:
        return tuple(each.text(empty=True) for each in self.each())

    def choice(self, choices: Collection[Word]) -> Word:
        found = next((choice for choice in choices if choice == self.text().lower()), None)
        return found or self.refuse(f"“{self.text()}” should be one of {', '.join(choices)}.")

    def yes(self) -> bool:
        return self.choice(("true", "false")) == "true"

    def positive(self) -> float:
        if type(self.value) not in (int, float) or not 1e-12 < self.value < 1e12:
            self.refuse("this should be a number above zero, without quotes.")
        return float(self.value)
