"""How one measurement moved inside one stay, in words and as the points of a small chart."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from engine.schema import MEASURED
from engine.wording import elapsed, number
from engine.wording.plain import bounded, results

_COLUMNS = ("name", "unit", "result", "taken_time", "value", "bound", "low", "high", "at_home")
_LATELY = np.timedelta64(7, "D")
_SLIGHT = 0.2
"""A movement within this share of the reference range is not called a rise or a fall."""


@dataclass(frozen=True)
class Course:
    name: str
    words: str
    """What follows the name: "rose from 1.1 to 2.3 mg/dL in two days, ending high"."""
    count: int
    points: list[tuple[float, float]]
    """Each result's time and value, both from 0 to 1. None for a single result."""
    usual: tuple[float, float] | None
    """The part of the reference range that lies on the chart."""


def _movement(value: np.ndarray, written: list[str], unit: str, slight: float) -> str:
    """Describe how values moved, with a peak or trough if it lies further beyond the ends than they lie apart."""
    first, last, ends = value[0], value[-1], value[[0, -1]]
    if 0 < np.ptp(value) < slight:
        return f"stayed between {written[value.argmin()]} and {written[value.argmax()]}{unit} for"
    over, under = value.max() - ends.max(), ends.min() - value.min()
    if max(over, under) > abs(last - first):
        there, turn, back = ("rose", value.argmax(), "fell") if over > under else ("fell", value.argmin(), "rose")
        return f"{there} from {written[0]} to {written[turn]} and {back} to {written[-1]}{unit} in"
    if first == last:
        return f"stayed at {written[-1]}{unit} for"
    return f"{'rose' if last > first else 'fell'} from {written[0]} to {written[-1]}{unit} in"


def _movement_at_home(value: np.ndarray, time: np.ndarray, written: list[str], unit: str) -> str:
    """Describe the latest result by how far it has come in the last week or, if that is much further, since discharge.
    Of the starting points that make about the same change, the latest is taken."""
    distance, earlier = np.abs(value[-1] - value), time < time[-1]
    lately = earlier & (time >= min(time[-1] - _LATELY, time[earlier][-1]))
    start = np.flatnonzero(lately & (distance >= 0.9 * distance[lately].max()))[-1]
    start = 0 if distance[0] > 1.5 * distance[start] else start
    if not distance[start]:
        return f"stayed at {written[-1]}{unit} for {elapsed(pd.Timedelta(time[-1] - time[lately][0]))}"
    change, span = number(float(f"{distance[start]:.2g}")), elapsed(pd.Timedelta(time[-1] - time[start]))
    return f"{'up' if value[-1] > value[start] else 'down'} {change}{unit} in {span}, to {written[-1]}{unit}"


def _course(series: dict[str, np.ndarray]) -> Course:
    value, time, name, result = series["value"], series["taken_time"], series["name"][0], series["result"][-1]
    if time[0] == time[-1]:
        return Course(name, result, len(value), [], None)
    low, high, unit = series["low"][-1], series["high"][-1], f" {series['unit'][0]}".rstrip()
    written = list(map(bounded, value, series["bound"]))
    ending = ", ending low" if value[-1] < low else ", ending high" if value[-1] > high else ""
    movement = _movement(value, written, unit, _SLIGHT * (high - low))
    words = f"{movement} {elapsed(pd.Timedelta(time[-1] - time[0]))}{ending}"
    if series["at_home"][0] and not series["bound"].any():
        words = _movement_at_home(value, time, written, unit) + ending.replace("ending ", "")
    # The chart is at least as tall as the reference range, so that noise does not look like a climb.
    height = np.fmax(np.ptp(value), high - low) or 1
    floor = (value.min() + value.max() - height) / 2
    points = zip(((time - time[0]) / (time[-1] - time[0])).tolist(), ((value - floor) / height).tolist(), strict=True)
    bottom, top = np.clip((np.array([low, high]) - floor) / height, -0.2, 1.2).tolist()
    return Course(name, words, len(value), list(points), (bottom, top) if top > bottom else None)


def course_of(results: pd.DataFrame) -> Course:
    """Return the course of one measurement's numeric results, in the order taken. The last needs its `result`.
    A column `at_home` marks a course since discharge."""
    results = results if "at_home" in results else results.assign(at_home=False)
    return _course({name: results[name].to_numpy() for name in _COLUMNS})


def courses(events: pd.DataFrame) -> dict[tuple[int, str], Course]:
    """Return the course of each measurement that has a number among these events, by stay and key."""
    table = events[events["kind"].isin(MEASURED) & events["value"].notna()].sort_values("taken_time", kind="stable")
    latest = table.drop_duplicates(["stay", "key"], keep="last")
    table = table.assign(result=results(latest), at_home=table.get("at_home", False))
    columns = {name: table[name].to_numpy() for name in _COLUMNS}
    groups = table.groupby(["stay", "key"]).indices
    return {
        (stay, key): _course({name: column[groups[stay, key]] for name, column in columns.items()})
        for stay, key in zip(latest["stay"], latest["key"], strict=True)
    }
