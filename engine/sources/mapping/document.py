"""A mapping as a whole: finding its file, reading it, and laying it over a shipped one."""

import hashlib
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self, get_args

from engine.errors import SettingsError
from engine.limits import MAX_MAPPING_BYTES
from engine.schema import Lack
from engine.sources.aliases import Alias, Aliases
from engine.sources.mapping.entries import SHIPPED, Entry
from engine.sources.mapping.sections import DATE_ORDERS, FIELDS, Section, section, section_keys
from engine.sources.values import DateOrder

NAME = "mapping.toml"
_ABOUT_TABLES = ("missing", "lacks", "death_follow_up_days", *FIELDS)
_KEYS = ("name", "date_order", "tests", "units", *_ABOUT_TABLES)

Parts = dict[str, list[tuple[Entry, dict[str, Entry]]]]
"""By name, each section with its keys."""


@dataclass(frozen=True)
class Mapping:
    keys: dict[str, Entry]
    parts: Parts
    sha256: str = ""

    @classmethod
    def read(cls, file: Path, called: str = "") -> Self:
        try:
            with file.open("rb") as opened:
                content = opened.read(MAX_MAPPING_BYTES + 1)
            if len(content) > MAX_MAPPING_BYTES:
                raise SettingsError(f"The mapping {file} is larger than the limit of {MAX_MAPPING_BYTES:,} bytes.")
            document = tomllib.loads(content.decode("utf-8-sig"))
        except OSError as error:
            raise SettingsError(f"Cannot read the mapping {file} ({error.strerror}). Check the path.") from None
        except UnicodeDecodeError:
            raise SettingsError(f"The mapping {file} is not UTF-8 text. Save it again as UTF-8.") from None
        except (ValueError, RecursionError) as error:
            raise SettingsError(
                f"The mapping {file} is not valid TOML: {error}. Put text, and any key with a space or a sign, in "
                'straight quotes ("), write / in paths, and give each key once.'
            ) from None
        keys = Entry(document, called or file.name).keys(_KEYS)
        parts = {
            name: [(each, section_keys(name, each)) for each in keys[name].each()] for name in FIELDS if name in keys
        }
        for name in (name for name in ("stays", "roster") if name in parts and len(parts[name]) != 1):
            keys[name].refuse(f"there can be only one [{name}]. Put its files in a folder, and name that as the file.")
        return cls(keys, parts, hashlib.sha256(content).hexdigest())

    @property
    def stands_alone(self) -> bool:
        """Otherwise it only adds to the layout that the folder has."""
        return any("file" in keys for _, keys in self.parts.get("stays", []))

    def require_no_tables(self, layout: str) -> None:
        for key in (key for key in _ABOUT_TABLES if key in self.keys):
            self.keys[key].refuse(
                f"these are {layout} records, to which a mapping can add only tests, units and date_order. "
                "To describe the tables yourself, name a file under [stays]."
            )

    def over(self, base: "Mapping") -> "Mapping":
        """A section that names a file replaces the base's. Any other changes only the keys that it has."""
        parts = dict(base.parts)
        for name, own in self.parts.items():
            below = base.parts.get(name, [(None, {})])[0][1]
            below = {key: entry for key, entry in below.items() if key != "optional"}
            parts[name] = [(entry, keys if "file" in keys else below | keys) for entry, keys in own]
        return Mapping(base.keys | self.keys, parts)

    def sections(self) -> list[Section]:
        return [section(name, *part) for name in FIELDS for part in self.parts.get(name, [])]

    @property
    def name(self) -> str:
        return self.keys["name"].text() if "name" in self.keys else "Mapped export"

    @property
    def date_order(self) -> DateOrder | None:
        return self.keys["date_order"].choice(DATE_ORDERS) if "date_order" in self.keys else None

    @property
    def missing(self) -> tuple[str, ...]:
        return self.keys["missing"].texts() if "missing" in self.keys else ()

    @property
    def lacks(self) -> list[Lack]:
        return [each.choice(get_args(Lack)) for each in self.keys["lacks"].each()] if "lacks" in self.keys else []

    @property
    def death_follow_up_days(self) -> int | None:
        entry = self.keys.get("death_follow_up_days")
        return min(round(entry.positive()), 36_500) if entry else None

    @property
    def aliases(self) -> Aliases:
        tests = {}
        for test, entry in self.keys["tests"].items() if "tests" in self.keys else ():
            keys = entry.keys(("name", "unit", "times"), short="name")
            if test.lower() in tests:
                entry.refuse("this test is listed twice. Letter case does not count.")
            name, unit = (keys[key].text() if key in keys else None for key in ("name", "unit"))
            tests[test.lower()] = Alias(entry.place, name, unit, keys["times"].positive() if "times" in keys else 1)
        units = self.keys["units"].items() if "units" in self.keys else ()
        return Aliases(tests, {unit.lower(): entry.text(empty=True) for unit, entry in units})


@cache
def shipped() -> list[Mapping]:
    return [Mapping.read(Path(__file__).with_name("shipped") / file, called) for called, file in SHIPPED.items()]


def mapping_of(data: Path, file: Path | None) -> Mapping | None:
    """The one given, or else the one in the data folder. Notepad adds .txt to the name, and Windows hides it."""
    if not file and data.is_dir():
        found = sorted(path for path in data.glob("*.*") if path.name.lower().removesuffix(".txt") == NAME)
        if len(found) > 1:
            raise SettingsError(f"{data} holds both {found[0].name} and {found[1].name}. Remove one.")
        file = found[0] if found else None
    return Mapping.read(file) if file else None
