"""The course of a measured item through a stay: a few summaries, and a bounded number of steps along time."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from engine.errors import DataError
from engine.graph.parts import GrowingColumns
from engine.graph.phkg import Courses, offsets, run_starts

WINDOW_HOURS = np.array([3, 6, 9, 12, 18, 24, 30, 36, 48, 72, 144])
"""How long before the cut each window begins, the latest first. One more window holds all that came earlier."""
WINDOWS = len(WINDOW_HOURS) + 1

LEVELS = ("first", "last", "least", "greatest", "mean", "mean_12h", "mean_24h")
SUMMARIES = (*LEVELS, "change", "spread", "count", "first_hours", "last_hours")
"""The hours are those before the cut. A recent mean without a recent result is the last result."""


def summarise(course: np.ndarray, hours: np.ndarray, values: np.ndarray) -> Courses:
    """Return a course for each run of equal numbers in `course`, whose results are in the order they were taken."""
    first = run_starts(course)
    count = np.diff(first, append=len(course))
    last, values = first + count - 1, values.astype(np.float64)
    mean = np.add.reduceat(values, first) / count

    window = (len(WINDOW_HOURS) - np.searchsorted(WINDOW_HOURS, hours)).astype(np.int8)
    step = run_starts(course, window)
    total, size = np.add.reduceat(values, step), np.diff(step, append=len(course))
    first_step = np.searchsorted(step, first)

    def mean_within(limit: int) -> np.ndarray:
        recent = hours[step] <= limit
        summed, counted = (np.add.reduceat(np.where(recent, column, 0), first_step) for column in (total, size))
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


def joined(parts: Iterable[Courses]) -> Courses:
    """Return the courses of all the parts, in order."""
    columns, steps = GrowingColumns(), 0
    columns.append(indptr=np.zeros(1, np.int32))
    for part in parts:
        columns.append(summaries=part.summaries, indptr=steps + part.indptr[1:], window=part.window, level=part.level)
        if (steps := steps + len(part.level)) > np.iinfo(np.int32).max:
            raise DataError("These records have too many results for one graph. Choose fewer tasks or patients.")
    arrays = columns.arrays()
    return Courses(arrays.pop("summaries").reshape(-1, len(SUMMARIES)), **arrays)


def _relative_change(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return a change as a share of the level, stretched so that 3% of a weight shows as well as a doubled peptide."""
    level = np.maximum((np.abs(before) + np.abs(after)) / 2, 1e-9)
    return np.asarray(np.arcsinh(50 * (after - before) / level) / 4)


def _level_lately(courses: Courses) -> np.ndarray:
    """Return each course's first level in the last six days or, if that is its only one in them, the level before."""
    first, last = courses.indptr[:-1], courses.indptr[1:] - 1
    recent = first + (courses.window[first] == 0)
    return np.asarray(courses.level[np.maximum(np.minimum(recent, last - 1), first)])


def scaled(
    courses: Courses, item: np.ndarray, scales: dict[int, np.ndarray], at_home: np.ndarray | None = None
) -> Courses:
    """Return the courses by rank, within about -1 to 1, so that neither an item's unit nor a wild result matters.

    `item` is [courses], and `scales` has an item's [2, bins]: each bin's typical result and its rank. A result is
    placed between those. The courses of any other item are 0.

    `at_home` marks the items that are measured since discharge. There, patients differ far more than one patient moves,
    so `change` is relative to the patient's own level, and `spread` gives way to the change in the last days.
    """
    order = np.argsort(item, kind="stable")
    item, steps, first_step = item[order], courses.steps(order), offsets(courses.sizes(order))
    raw = dict(zip(SUMMARIES, courses.summaries.take(order, axis=0).T, strict=True))
    sides = [raw["mean"] + side * raw["spread"] for side in (1, -1)]
    ranks = np.stack([*(raw[name] for name in LEVELS), *sides], axis=1, dtype=np.float64)
    levels, known = courses.level[steps].astype(np.float64), np.zeros(len(item), bool)
    for start, stop in pairwise([*run_starts(item).tolist(), len(item)]):
        item_steps = slice(first_step[start], first_step[stop])
        if (scale := scales.get(item[start])) is None:
            ranks[start:stop], levels[item_steps] = 0, 0
            continue
        known[start:stop] = True
        ranks[start:stop] = np.interp(ranks[start:stop], *scale)
        levels[item_steps] = np.interp(levels[item_steps], *scale)

    ranked = dict(zip((*LEVELS, "above", "below"), ranks.T, strict=True))
    ranked |= {"change": ranked["last"] - ranked["first"], "spread": ranked["above"] - ranked["below"]}
    if at_home is not None and at_home.any():
        for name, before in {"change": raw["first"], "spread": _level_lately(courses)[order]}.items():
            ranked[name] = np.where(at_home[item], _relative_change(before, raw["last"]), ranked[name])
    ranked |= {"count": np.log(raw["count"]) / 4}
    ranked |= {name: np.log1p(raw[name]) / 4 for name in ("first_hours", "last_hours")}
    summaries, level = np.empty(courses.summaries.shape, np.float16), np.empty(len(levels), np.float16)
    summaries[order] = np.stack([ranked[name] for name in SUMMARIES], axis=1, dtype=np.float16, casting="unsafe")
    summaries[order[~known]], level[steps] = 0, levels
    return Courses(summaries, courses.indptr, courses.window, level)
