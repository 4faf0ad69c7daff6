"""Common blood tests and vital signs: which one a source's code or name means, and how to reach its unit."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from engine.terminology.units import Conversion, conversion, spelled
from engine.terminology.words import read_table, words

SYSTEM = "measure"
"""The `system` of every code that has an identity here. Its `code` is the table's key, such as "nt-probnp"."""

_CONTEXT = {"age": (0.0, 120.0), "stay_days": (0.0, 36_500.0)}
_FILLERS = {"in", "of", "or", "level", "levels", "lvl", "result", "lab", "poc", "poct", "whole"}
_SERUM = {"serum", "plasma", "ser", "plas", "serpl"}
_BLOOD = {"blood", "bld"}
_GASES = {"oxygen-saturation", "po2", "pco2", "ph"}
"""These are other tests in venous blood."""


@dataclass(frozen=True)
class Measurement:
    """An entry of `tables/measurements.toml`, which explains the fields."""

    kind: str
    code: str
    name: str
    unit: str
    decimals: int
    possible: tuple[float, float]
    always: bool = False
    molar_mass: float | None = None
    valence: int | None = None
    bare: list[str] = field(default_factory=list)
    units: dict[str, float | list[float]] = field(default_factory=dict)
    only_units: bool = False

    def conversions(self, unit: str) -> list[Conversion]:
        """The ways that lead from a unit to this measurement's. Only a missing unit can have two."""
        found = (self._conversion(each) for each in ([unit] if unit else self.bare))
        return [each for each in found if each]

    def _conversion(self, unit: str) -> Conversion | None:
        for own, factors in self.units.items():
            if spelled(own) == spelled(unit):
                return Conversion(*factors) if isinstance(factors, list) else Conversion(factors)
        return None if self.only_units else conversion(unit, self.unit, self.molar_mass, self.valence)


@dataclass(frozen=True)
class Identified:
    measurement: Measurement
    conversions: list[Conversion]
    """Empty if the unit is missing or is not one of this measurement's."""


def _key(name: list[str]) -> str:
    return " ".join(sorted(word.replace("haem", "hem") for word in name if word not in _FILLERS))


@cache
def _index() -> dict[tuple[str, str], list[Measurement]]:
    """By system and code; and under the system "name", by a name's sorted words."""
    index: dict[tuple[str, str], list[Measurement]] = {}
    for kind, entries in read_table("measurements").items():
        for code, entry in entries.items():
            lists: dict[str, list[Any]] = {key: entry.pop(key, []) for key in ("loinc", "items", "omop", "names")}
            if of := entry.pop("of", None):
                code, entry = of, entries[of] | entry | {"only_units": True}
            else:
                lists["names"].append(entry["name"])
            one = Measurement(kind, code, **entry | {"possible": tuple(entry["possible"])})
            keys = [(system, str(each)) for system in ("loinc", "items", "omop") for each in lists[system]]
            keys += [("name", _key(words(name))) for name in lists["names"]]
            for key in dict.fromkeys(keys if of else [*keys, (SYSTEM, code)]):
                index.setdefault(key, []).append(one)
    return index


def measurement(code: str) -> Measurement:
    return _index()[SYSTEM, code][0]


def _named(name: str) -> list[Measurement]:
    """Every word counts but those that say "blood", so that "urine sodium" and "U-sodium" are not sodium."""
    given = words(name)
    marks = {"s", "p", "b"} if re.match(r"(?i)[spb]\s*-|.*[-(,]\s*[spb]\)?$", name) else set()
    serum = _SERUM | marks
    for left_out in set(), serum, serum | _BLOOD:
        if found := _index().get(("name", _key([word for word in given if word not in {*left_out, "venous"}]))):
            return [each for each in found if each.code not in _GASES or "venous" not in given]
    return []


def _readings(name: str, unit: str) -> Iterator[tuple[Measurement, str]]:
    """What a name may mean, and in which unit. Brackets may hold the unit, or the same test's other name."""
    if found := re.fullmatch(r"(?i)(?:loinc\W*)?(\d+-\d)", name):
        yield from ((each, unit) for each in _index().get(("loinc", found[1]), []))
    if not re.search(r"(?i)urin|fluid|stool|dialys", name):  # LOINC's long names give a property and a method
        name = re.sub(r"(?i)\[[^\]]*(/volume|fraction|ratio|entitic)[^\]]*\]| by .*", " ", name)
    yield from ((each, unit) for each in _named(name))
    if parts := re.fullmatch(r"(.+?)[(\[](.+)[)\]](.*)", name) or re.fullmatch(r"(.+?)[ _,]+([^ _]+)()", name):
        for each in _named(parts[1] + parts[3]):
            if each in _named(parts[2]):
                yield each, unit
            elif each.conversions(parts[2]):
                yield each, unit or parts[2]


@cache
def identify(system: str, code: str, unit: str, title: str = "") -> Identified | None:
    """`title` is the code's name in the source's dictionary. MIMIC's items are known by number alone, because
    their labels do not say which fluid was tested."""
    numbered = {"item": "items", "omop": "omop", "loinc": "loinc", SYSTEM: SYSTEM}.get(system.lower())
    options = [(each, unit) for each in _index().get((numbered or "", code), [])]
    if not options and system != "item":
        options = [*_readings(title, unit), *_readings(code, unit)]
    found = [Identified(each, each.conversions(given)) for each, given in options]
    return next((each for each in found if each.conversions), found[0] if found else None)


def possible_range(system: str, code: str, unit: str, name: str = "") -> tuple[float, float]:
    """The least and the greatest value that a row of `CODES` can have, in its own unit. Infinite where unknown."""
    if system == "context":
        return _CONTEXT.get(code, (-math.inf, math.inf))
    found = identify(system, code, unit, name)
    if not found or not found.conversions:
        return -math.inf, math.inf
    limits = [(limit - offset) / scale for scale, offset in found.conversions for limit in found.measurement.possible]
    return min(limits), max(limits)
