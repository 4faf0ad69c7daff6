"""The course of a measured item through a stay: a few summaries, and a bounded number of steps along time."""

import numpy as np
import pandas as pd

from engine.graph.phkg import Courses, offsets

WINDOW_HOURS = np.array([3, 6, 9, 12, 18, 24, 30, 36, 48, 72, 144])
"""How long before the cut each window begins, the latest first. One more window holds all that came earlier."""
WINDOWS = len(WINDOW_HOURS) + 1

LEVELS = ("first", "last", "least", "greatest", "mean", "mean_12h", "mean_24h")
SUMMARIES = (*LEVELS, "change", "spread", "count", "first_hours", "last_hours")
"""The hours are those before the cut. A recent mean without a recent result is the last result."""


def _starts(*keys: np.ndarray) -> np.ndarray:
    """Where a run of equal keys begins."""
    begins = np.ones(len(keys[0]), bool)
    begins[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.flatnonzero(begins)


def summarise(course: np.ndarray, hours: np.ndarray, values: np.ndarray) -> Courses:
    """One course for each run of equal numbers in `course`. Its results come in the order that they were taken."""
    first = _starts(course)
    count = np.diff(first, append=len(course))
    last, values = first + count - 1, values.astype(np.float64)
    mean = np.add.reduceat(values, first) / count

    window = (len(WINDOW_HOURS) - np.searchsorted(WINDOW_HOURS, hours)).astype(np.int8)
    step = _starts(course, window)
    total, size = np.add.reduceat(values, step), np.diff(step, append=len(course))
    first_step = np.searchsorted(step, first)

    def mean_within(limit: int) -> np.ndarray:
        recent = hours[step] <= limit
        summed, counted = (np.add.reduceat(each * recent, first_step) for each in (total, size))
        return np.where(counted > 0, summed / np.maximum(counted, 1), values[last])

    summaries = {
        "first": values[first],
        "last": values[last],
        "least": np.minimum.reduceat(values, first),
        "greatest": np.maximum.reduceat(values, first),
        "mean": mean,
        "mean_12h": mean_within(12),
        "mean_24h": mean_within(24),
        "change": values[last] - values[first],
        "spread": np.sqrt(np.add.reduceat((values - mean.repeat(count)) ** 2, first) / count),
        "count": count,
        "first_hours": hours[first],
        "last_hours": hours[last],
    }
    table = np.stack([summaries[name] for name in SUMMARIES], axis=1, dtype=np.float32, casting="unsafe")
    return Courses(table, np.append(first_step, len(step)), window[step], (total / size).astype(np.float32))


NO_COURSES = summarise(*np.empty((3, 0)))


def joined(parts: list[Courses]) -> Courses:
    return Courses(
        np.concatenate([part.summaries for part in parts]),
        offsets(np.concatenate([np.diff(part.indptr) for part in parts])),
        np.concatenate([part.window for part in parts]),
        np.concatenate([part.level for part in parts]),
    )


def _on_scale(raw: np.ndarray, typical: np.ndarray, places: np.ndarray) -> np.ndarray:
    """One item's summaries, each within about -1 to 1."""
    named = dict(zip(SUMMARIES, raw.T, strict=True))
    found = {name: np.interp(named[name], typical, places) for name in LEVELS}
    above, below = (np.interp(named["mean"] + side * named["spread"], typical, places) for side in (1, -1))
    found |= {"change": found["last"] - found["first"], "spread": above - below, "count": np.log(named["count"]) / 4}
    found |= {name: np.log1p(named[name]) / 4 for name in ("first_hours", "last_hours")}
    return np.stack([found[name] for name in SUMMARIES], axis=1)


def scaled(courses: Courses, item: np.ndarray, typical: dict[int, np.ndarray]) -> Courses:
    """The same courses by rank, so that neither an item's unit nor a wild result matters.

    `item` is [courses], and `typical` has the typical result of each of an item's bins. Those are spaced evenly from
    -1 to 1, and a result is placed between them. The courses of any other item are 0.
    """
    summaries, level = np.zeros(courses.summaries.shape, np.float16), np.zeros(len(courses.level), np.float16)
    for number, own in pd.Series(item).groupby(item).indices.items():
        if (knots := typical.get(int(str(number)))) is not None:
            places, steps = np.linspace(-1, 1, len(knots)) * (len(knots) > 1), courses.steps(np.asarray(own))
            summaries[own] = _on_scale(courses.summaries[own], knots, places)
            level[steps] = np.interp(courses.level[steps], knots, places)
    return Courses(summaries, courses.indptr, courses.window, level)
