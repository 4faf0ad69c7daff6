"""Units, however they are spelled, and the conversions between them."""

import html
import re
import unicodedata
from typing import NamedTuple


class Conversion(NamedTuple):
    scale: float = 1.0
    offset: float = 0.0


class Size(NamedTuple):
    """A unit, as a multiple of its dimension's base unit."""

    dimension: str
    scale: float
    offset: float = 0.0


_PREFIXES = {"": 1, "k": 1e3, "d": 1e-1, "m": 1e-3, "u": 1e-6, "mc": 1e-6, "micro": 1e-6, "n": 1e-9, "p": 1e-12}
_SHORT = {
    r"\bper\b": "/",
    "milli(?!on)": "m",
    "deci": "d",
    "lit(er|re)s?": "l",
    "moles?": "mol",
    "minutes?": "min",
    "thousands?": "k",
    r"^e(?=\d)": "10e",
}
_AMOUNTS = {
    **dict.fromkeys(["g", "gm"], ("g", 1.0)),
    "mol": ("mol", 1.0),
    **dict.fromkeys(["eq", "val"], ("eq", 1.0)),
    **dict.fromkeys(["u", "iu", "ui", "ie", "unit", "units"], ("u", 1.0)),
    "kat": ("u", 6e7),
}
_COUNTS = {"": 1, "1": 1, "#": 1, "k": 1e3, "th": 1e3, "thou": 1e3, "thous": 1e3, "1000": 1e3}
_COUNTS |= {"m": 1e6, "mil": 1e6, "mill": 1e6, "mio": 1e6, "million": 1e6, "gpt": 1e9, "giga": 1e9, "tpt": 1e12}
_VOLUMES = {f"{prefix}l": size for prefix, size in _PREFIXES.items()} | {"mm3": 1e-6, "cumm": 1e-6, "100ml": 0.1}
_OTHERS = {
    spelling: size
    for spellings, size in {
        "% percent pct": Size("share", 0.01),
        "fraction l/l ratio 1": Size("share", 1),
        "mmhg torr": Size("pressure", 1),
        "mm": Size("mol", 1e-3),
        "um": Size("mol", 1e-6),
        "kpa": Size("pressure", 7.50062),
        "c oc cel degc degreesc celsius": Size("temperature", 1),
        "f of degf degreesf fahrenheit": Size("temperature", 5 / 9, -160 / 9),
        "kg kgs kilo kilos kilogram kilograms": Size("mass", 1),
        "g": Size("mass", 1e-3),
        "lb lbs lbav pound pounds": Size("mass", 0.45359237),
        "oz ozav": Size("mass", 0.45359237 / 16),
        "cm": Size("length", 1),
        "m": Size("length", 100),
        "in ini inch inches": Size("length", 2.54),
        "/min 1/min bpm permin min-1 beats/min breaths/min insp/min br/min": Size("rate", 1),
        "s sec secs second seconds": Size("time", 1),
        "ml mls cc": Size("volume", 1),
        "l": Size("volume", 1e3),
        "fl um3": Size("volume", 1e-12),
    }.items()
    for spelling in spellings.split()
}


def spelled(unit: str) -> str:
    """Give UCUM's form of a unit and the printed ones one spelling: "mm[Hg]" and "mm Hg" are "mmhg"."""
    unit = unicodedata.normalize("NFKC", html.unescape(unit).replace("º", "")).lower().replace("μ", "u")
    unit = re.sub(r"^\{(\w+)\}$", r"\1", unit.strip())
    for pattern, short in _SHORT.items():
        unit = re.sub(pattern, short, unit)
    return re.sub(r"\{[a-z]*\}|[\s\[\]{}()°^_]|\.$", "", unit).replace(",", ".").replace("×", "x")


def _size(unit: str) -> Size | None:
    if unit in _OTHERS:
        return _OTHERS[unit]
    amount, _, volume = unit.replace("g%", "g/dl").partition("/")
    if volume not in _VOLUMES:
        return None
    count = re.sub(r"^[x*]|cells?", "", amount)
    if power := re.fullmatch(r"10(?:\*{0,2}|e)(3|6|9|12)", count):
        return Size("count", 10 ** int(power[1]) / _VOLUMES[volume])
    if count in _COUNTS:
        return Size("count", _COUNTS[count] / _VOLUMES[volume])
    for name, (dimension, scale) in _AMOUNTS.items():
        if amount.endswith(name) and (prefix := amount.removesuffix(name)) in _PREFIXES:
            return Size(dimension, scale * _PREFIXES[prefix] / _VOLUMES[volume])
    return None


def conversion(
    given: str, wanted: str, molar_mass: float | None = None, valence: int | None = None
) -> Conversion | None:
    """Find the conversion from one unit to another, or None if there is none."""
    if spelled(given) == spelled(wanted):
        return Conversion()
    start, end = _size(spelled(given)), _size(spelled(wanted))
    if not start or not end:
        return None
    scale = start.scale / end.scale
    if start.dimension != end.dimension:
        in_a_mole = {"mol": 1, "g": molar_mass, "eq": valence}
        if not (before := in_a_mole.get(start.dimension)) or not (after := in_a_mole.get(end.dimension)):
            return None
        scale *= after / before
    return Conversion(float(f"{scale:.12g}"), (start.offset - end.offset) / end.scale)
