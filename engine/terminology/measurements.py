"""Common blood tests and vital signs: which one a source's code or name means, and how to reach its unit."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from engine.terminology import EDITION
from engine.terminology.tables import read_table, words
from engine.terminology.units import Conversion, conversion, spelled

SYSTEM = "measure"
"""The `system` of every code that has an identity here. Its `code` is the table's key, such as "nt-probnp"."""

_CONTEXT = {"age": (0.0, 120.0), "stay_days": (0.0, 36_500.0)}
_FILLERS = {"in", "of", "or", "level", "levels", "lvl", "result", "lab", "poc", "poct", "whole"}
_SERUM = {"serum", "plasma", "ser", "plas", "serpl"}
_BLOOD = {"blood", "bld"}
_GASES = {"oxygen-saturation", "po2", "pco2", "ph"}
"""These are other tests in venous blood."""
_VESSELS = {"arterial", "art", "abg", "vbg", "capillary"}
"""Nor do these change a lab test, unless it is one of the gases."""
_CIRCUMSTANCES = re.compile(
    r"(?i)\(\d+ mins?\)|\b(lying|sitting|standing|supine|orthostatic|calculated|calc|measured|manual|automated|direct"
    r"|fasting|fingerstick|finger stick|i-?stat|bedside|venous|arterial|capillary|mixed|central|corrected|gas"
    r"|abg|vbg|ise|bmp|cmp|panel|repeat|stat|simpson'?s?|biplane|estimated)\b"
)
"""These may make another test of a measurement, but leave its limits as they are."""
_SPECIMENS = {"urine", "stool", "ascites", "pleural", "joint", "csf", "fluid", "bone", "peritoneal", "dialysate"}
_USUAL_UNITS = ("mg/dL", "g/dL", "g/L", "mg/L", "mmol/L", "umol/L", "ng/L", "pmol/L", "/uL", "kPa", "lb", "in", "m")
_BLOOD_PH = (7.1, 7.7)
"""Where the typical result of a pH that names no specimen shows that it is of blood."""
_UNLIMITED = (-math.inf, math.inf)
_table = cache(read_table)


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
    reported_as: str = ""
    grades: dict[str, str] = field(default_factory=dict)

    def conversions(self, unit: str) -> list[Conversion]:
        """List the conversions from a unit to this measurement's. Only a missing unit can have two."""
        return list(filter(None, map(self._conversion, [unit] if unit else self.bare)))

    def _conversion(self, unit: str) -> Conversion | None:
        for listed, factors in self.units.items():
            if spelled(listed) == spelled(unit):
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
def _index(edition: int) -> dict[tuple[str, str], list[Measurement]]:
    """Index the table by system and code; and under the system "name", by a name's sorted words."""
    index: dict[tuple[str, str], list[Measurement]] = {}
    for kind, entries in read_table("measurements", edition).items():
        for code, entry in entries.items():
            lists: dict[str, list[Any]] = {key: entry.pop(key, []) for key in ("loinc", "items", "omop", "names")}
            if of := entry.pop("of", None):
                code, entry = of, entries[of] | entry | {"only_units": True}
            else:
                lists["names"].append(entry["name"])
            measurement = Measurement(kind, code, **entry | {"possible": tuple(entry["possible"])})
            keys = [(system, str(number)) for system in ("loinc", "items", "omop") for number in lists[system]]
            keys += [("name", _key(words(name))) for name in lists["names"]]
            for key in dict.fromkeys(keys if of else [*keys, (SYSTEM, code)]):
                index.setdefault(key, []).append(measurement)
    return index


def _named(name: str, edition: int) -> list[Measurement]:
    """Look a name up. Every word counts but those that say "blood", so "urine sodium" and "U-sodium" are not sodium."""
    given = words(name)
    marks = {"s", "p", "b"} if re.match(r"(?i)[spb]\s*-|.*[-(,]\s*[spb]\)?$", name) else set()
    serum = _SERUM | marks

    def without(left_out: set[str]) -> list[Measurement]:
        return _index(edition).get(("name", _key([word for word in given if word not in {*left_out, "venous"}])), [])

    if matches := without(set()) or without(serum) or without(serum | _BLOOD):
        return [match for match in matches if match.code not in _GASES or "venous" not in given]
    matches = without(serum | _BLOOD | _VESSELS) if edition > 1 else []
    return [match for match in matches if match.kind == "lab" and match.code not in _GASES]


def _readings(name: str, unit: str, edition: int) -> Iterator[tuple[Measurement, str]]:
    """Yield what a name may mean, and in which unit. Brackets may hold the unit, or the same test's other name."""
    if loinc := re.fullmatch(r"(?i)(?:loinc\W*)?(\d+-\d)", name):
        yield from ((match, unit) for match in _index(edition).get(("loinc", loinc[1]), []))
    if not re.search(r"(?i)urin|fluid|stool|dialys", name):  # LOINC's long names give a property and a method
        name = re.sub(r"(?i)\[[^\]]*(/volume|fraction|ratio|entitic)[^\]]*\]| by .*", " ", name)
    yield from ((match, unit) for match in _named(name, edition))
    if parts := re.fullmatch(r"(.+?)[(\[](.+)[)\]](.*)", name) or re.fullmatch(r"(.+?)[ _,]+([^ _]+)()", name):
        for match in _named(parts[1] + parts[3], edition):
            if match in _named(parts[2], edition):
                yield match, unit
            elif match.conversions(parts[2]):
                yield match, unit or parts[2]


@cache
def identify(system: str, code: str, unit: str, title: str = "", edition: int = EDITION) -> Identified | None:
    """Find the measurement that a source's code means. `title` is the code's name in the source's dictionary.

    MIMIC's items are known by number alone, because their labels do not say which fluid was tested."""
    numbered = {"item": "items", "omop": "omop", "loinc": "loinc", SYSTEM: SYSTEM}.get(system.lower())
    readings = [(match, unit) for match in _index(edition).get((numbered or "", code), [])]
    if not readings and system != "item":
        readings = [*_readings(title, unit, edition), *_readings(code, unit, edition)]
    options = [Identified(match, match.conversions(given_unit)) for match, given_unit in readings]
    return next((option for option in options if option.conversions), next(iter(options), None))


@cache
def graded_category(category: str, edition: int = EDITION) -> tuple[str, float]:
    """Find the measurement and the number that a category such as "nyha class: iii" means, or else "" and NaN."""
    name, _, value = category.partition(": ")
    if identified := identify("test", name, "", "", edition):
        for number, pattern in identified.measurement.grades.items():
            if re.fullmatch(pattern, " ".join(words(value.removesuffix(".0")))):
                return identified.measurement.code, float(number)
    return "", math.nan


def _listed_limits(name: str, unit: str, typical: float | None) -> tuple[float, float]:
    """Look up the limits of a test that is no measurement of the table's, such as a urine's specific gravity."""
    for test in _table("limits")["tests"]:
        least, most = test["possible"]
        in_unit = spelled(unit) in map(spelled, test.get("units", [unit]))
        if in_unit and re.search(test["name"], " ".join(words(name))) and (typical is None or least <= typical <= most):
            return least, most
    return _UNLIMITED


def possible_range(
    system: str, code: str, unit: str, name: str = "", typical: float | None = None
) -> tuple[float, float]:
    """Give the least and the greatest value that a living patient could have for a row of `CODES`, in its own unit.

    A common test has limits even where it is kept apart from its measurement, by its name or for want of a unit.
    Its `typical` result then tells which units it can be in. Unknown limits are infinite."""
    if system == "context":
        return _CONTEXT.get(code, _UNLIMITED)
    plain_name = _CIRCUMSTANCES.sub(" ", name or code).strip(" ,")
    is_ph = "ph" in words(plain_name) and _SPECIMENS.isdisjoint(words(plain_name))
    if is_ph and typical is not None and _BLOOD_PH[0] <= typical <= _BLOOD_PH[1]:
        plain_name, unit = "blood pH", ""
    identified = identify(system, code, unit, name) or identify("test", plain_name, unit)
    if not identified:
        return _listed_limits(name or code, unit, typical)
    measurement, (lowest, highest) = identified.measurement, identified.measurement.possible
    usual_units = (measurement.unit, *measurement.units, *_USUAL_UNITS) if typical is not None or not unit else ()
    for conversions in identified.conversions, [way for usual in usual_units for way in measurement.conversions(usual)]:
        ranges = [((lowest - offset) / scale, (highest - offset) / scale) for scale, offset in conversions]
        if ranges := [(least, most) for least, most in ranges if typical is None or least <= typical <= most]:
            return min(least for least, _ in ranges), max(most for _, most in ranges)
    return _UNLIMITED


@cache
def is_specimen_note(system: str, code: str, unit: str, name: str = "") -> bool:
    """Whether a test is about the specimen and not the patient, as a held tube or a haemolysis index is."""
    table = _table("specimen_notes")
    if code in table["loinc"] or code in table["numbers"].get(system, ()):
        return True
    names = [" ".join(words(text)) for text in (name, code)]
    is_index = not {*names}.isdisjoint(table["letters"]) and unit.lower() in table["index_units"]
    return is_index or any(re.search(table["names"], text) for text in names)


@cache
def readable_name(name: str, before_a_bracket: bool = False) -> str:
    """Drop the specimen that ends a test's name if the name has already given it, as in "Creatinine, Urine (urine)".
    If another bracket is to follow, any last bracket becomes a clause: "Glucose, urine"."""
    if not (parts := re.fullmatch(r"(.+) \(([^()]+)\)", name)):
        return name
    said, specimen = set(words(parts[1])), words(parts[2].replace("cerebrospinal", "csf").replace("other body ", ""))
    if specimen[:1] and specimen[0] in said & _SPECIMENS:
        return parts[1]
    return f"{parts[1]}, {parts[2]}" if before_a_bracket else name
