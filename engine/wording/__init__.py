"""How numbers, risks and times are written: the same on the pages, in the report and in the terminal."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pandas as pd

NOTHING = "–"
_SPELLED = ["", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


class Estimated(Protocol):
    """What is written of an `engine.evaluation.estimate.Estimate`."""

    value: float | None
    low: float | None
    high: float | None
    reason: str | None


def rounded(value: float, form: str = ".3f") -> str:
    """A number in a format such as "+.2f" or ".0%", with a true minus sign. A zero has no sign."""
    if pd.isna(value):
        return NOTHING
    text = format(value, form)
    return text.replace("-", "−") if text.strip("+-0.,%") else text.lstrip("+-")


def number(value: float) -> str:
    """A result as it was recorded, without the noise of single precision."""
    return np.format_float_positional(value + 0.0, precision=6, fractional=False, trim="-")


def percentage(share: float, digits: int = 1) -> str:
    return rounded(share, f".{digits}%")


def count(value: float) -> str:
    return rounded(value, ",.0f")


def counted(value: float, noun: str, plural: str = "") -> str:
    """A count with its noun, such as "1 stay" and "1,200 stays"."""
    return f"{count(value)} {noun if count(value) == '1' else plural or f'{noun}s'}"


def whole(risk: float) -> int:
    """A risk in 100, as every page rounds it."""
    return math.floor(100 * float(risk) + 0.5)


def per_100(risk: float) -> str:
    """The number in "18 in 100". No risk is written as impossible or certain."""
    return {0: "<1", 100: ">99"}.get(whole(risk), str(whole(risk)))


def in_100(risk: float) -> str:
    return f"{per_100(risk)} in 100"


def span(low: float, high: float) -> str:
    """Write a risk's band in 100: "12 to 25" or, where both ends round to one number, "14.6 to 15.3"."""
    if per_100(low) != per_100(high):
        return f"{per_100(low)} to {per_100(high)}"
    first = min(math.floor(1000 * low), 999)
    last = max(math.ceil(1000 * high), first + 1)
    if first == 0:
        return f"under {last / 10:.1f}"
    return f"over {first / 10:.1f}" if last == 1000 else f"{first / 10:.1f} to {last / 10:.1f}"


def times_in_100(rate: float) -> str:
    """How often something was seen to happen: "18 times in 100", "once in 100"."""
    if whole(rate) == 0 and rate > 0:
        return "less than once in 100"
    return "once in 100" if whole(rate) == 1 else f"{whole(rate)} times in 100"


def points(change: float) -> str:
    """An effect on a risk, in 100, such as "+1.4"."""
    text = rounded(100 * change, "+.1f" if abs(change) >= 0.001 else "+.2f")
    return "0" if text == "0.00" else text


def moved(before: float, after: float) -> int:
    """The difference between two risks as they are shown, so that a reader's subtraction agrees with it."""
    return whole(after) - whole(before)


def trend(before: float, after: float) -> str:
    """A risk's change, such as "↑ 3", or nothing if there was no earlier risk."""
    if pd.isna(before):
        return ""
    step = moved(before, after)
    return f"{'↑' if step > 0 else '↓' if step < 0 else '→'} {abs(step)}"


def interval(estimate: Estimated, form: str = ".3f") -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    return f"{rounded(estimate.low, form)} to {rounded(estimate.high, form)}"


def written(estimate: Estimated, form: str = ".3f") -> str:
    """An estimate with its interval, such as "0.771 (0.740 to 0.802)"."""
    if estimate.value is None:
        return "Suppressed" if str(estimate.reason).startswith("Suppressed") else NOTHING
    return f"{rounded(estimate.value, form)} ({interval(estimate, form)})".removesuffix(" ()")


def day(time: pd.Timestamp) -> str:
    return f"{time.day} {time:%b %Y}"


def moment(time: pd.Timestamp) -> str:
    return f"{day(time)}, {time:%H:%M}"


def elapsed(span: pd.Timedelta) -> str:
    """A length of time, such as "two days" or "14 hours"."""
    hours = span / pd.Timedelta(hours=1)
    if hours < 1:
        return "under an hour"
    amount, unit = (round(hours), "hour") if hours < 36 else (round(hours / 24), "day")
    return counted(amount, unit).replace(str(amount), _SPELLED[amount] if amount < len(_SPELLED) else str(amount))


def duration(seconds: float) -> str:
    """How long a computation took."""
    if seconds < 1:
        return "under 1 s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def capitalised(text: str) -> str:
    """Text with a capital first letter, and the rest as it is."""
    return text[:1].upper() + text[1:]


def sentences(*parts: str | None) -> str:
    """Join the parts that are not empty into one paragraph."""
    return " ".join(filter(None, parts))


def listed(names: Sequence[str]) -> str:
    """Names in a sentence, such as "A, B and C"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
