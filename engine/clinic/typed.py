"""A result as somebody typed it. It is read rightly or refused, never guessed at."""

import math
import re

from engine.errors import SettingsError
from engine.wording import number

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def typed_value(text: str, possible: tuple[float, float]) -> float:
    """A decimal comma is read as a point, unless it could as well mark thousands."""
    text, (least, greatest) = text.strip().replace("−", "-"), possible
    if not _NUMBER.fullmatch(text):
        raise SettingsError("Type one number, such as 7.5, without its unit.")
    if _THOUSANDS.fullmatch(text):
        raise SettingsError(f"That could mean {text.replace(',', '')} or {text.replace(',', '.')}. Type one of those.")
    value = float(text.replace(",", "."))
    if not (math.isfinite(value) and least <= value <= greatest):
        ends = (number(float(f"{end:.3g}")) for end in possible)
        raise SettingsError(f"That is not a possible value. It must lie between {' and '.join(ends)}.")
    return value
