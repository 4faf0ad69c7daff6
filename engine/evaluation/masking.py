"""Keep small counts out of published figures: those that are shown, and those that a subtraction would give."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from engine.evaluation.estimate import MIN_GROUP_PATIENTS, Flags, Floats, Indices

_CANDIDATES = np.linspace(0, 1, 101)


def is_small(counts: ArrayLike) -> Flags:
    """Whether each count is of only a few. Zero is not small: it counts nobody."""
    numbers = np.abs(np.asarray(counts, dtype=float))
    return np.asarray((numbers > 0) & (numbers < MIN_GROUP_PATIENTS))


def holds_few(patients: ArrayLike, *facts: Flags, among: Flags | None = None) -> bool:
    """Whether the table of these yes-or-no facts about the rows has a cell of only a few patients."""
    patients = np.asarray(patients)
    cell = sum((fact * 2**place for place, fact in enumerate(facts)), np.zeros(len(patients), int))
    rows = slice(None) if among is None else among
    return any(is_small(len(pd.unique(patients[rows][cell[rows] == number]))) for number in range(2 ** len(facts)))


def withheld_groups(labels: Flags, patients: ArrayLike, groups: Mapping[str, Flags]) -> list[str]:
    """The groups whose counts may not stand beside the total: those with a small count inside or outside them, and
    then the smallest others, until the total less what is shown is no small count either."""
    shown = [name for name, inside in groups.items() if not holds_few(patients, labels, inside)]
    shown.sort(key=lambda name: groups[name].sum())
    nobody = np.zeros(len(labels), int)
    if not (sum(groups.values(), nobody) > 1).any():  # groups that overlap do not add up to the total
        while shown and holds_few(patients, labels, among=sum((groups[name] for name in shown), nobody) == 0):
            shown.pop(0)
    return [name for name in groups if name not in shown]


def pooled(bins: Indices, labels: Flags, patients: ArrayLike) -> Indices:
    """For each bin up to the last in use, its pool: neighbours are joined until they hold enough patients with the
    outcome and without it. Too few in all make one pool."""
    rows = pd.DataFrame({"bin": bins, "label": labels, "patient": np.asarray(patients)}).drop_duplicates()
    enough = rows.groupby(["bin", "label"]).head(MIN_GROUP_PATIENTS).sort_values("bin")
    starts, seen, full = np.zeros(bins.max() + 1, np.intp), (set[object](), set[object]()), None
    for place, label, patient in enough.itertuples(index=False):
        if full is not None and place > full:
            starts[full + 1], seen, full = 1, (set(), set()), None
        seen[int(label)].add(patient)
        if min(map(len, seen)) >= MIN_GROUP_PATIENTS:
            full = place
    pools = starts.cumsum()
    return np.asarray(np.minimum(pools, max(pools[-1] - (full is None), 0)))


def coarsened(labels: Flags, risks: Floats, patients: ArrayLike) -> Floats:
    """Each risk as the mean of its pool. A curve of these joins true points of the full curve, many patients apart."""
    cuts = np.unique([np.quantile(risks[rows], _CANDIDATES, method="lower") for rows in (labels, ~labels)])
    bins = np.searchsorted(cuts, risks)
    pools = pooled(bins, labels, patients)[bins]
    return np.asarray((np.bincount(pools, risks) / np.bincount(pools))[pools])


def safe_cuts(labels: Flags, values: Floats, patients: ArrayLike, cuts: Floats) -> Flags:
    """Which of some rising thresholds can be shown together, each with what lies at or above it."""
    bins = np.searchsorted(cuts, values, side="right")
    sizes = np.bincount(pooled(bins, labels, patients)[bins])
    return np.isin(np.searchsorted(np.sort(values), cuts), np.r_[0, sizes.cumsum()])


def smoothed_histogram(labels: Flags, values: Floats, patients: ArrayLike, bins: int) -> pd.DataFrame:
    """The table of `distribution_by_outcome` for values from 0 to 1, each pool's counts spread over its bins."""
    top = min(1, float(f"{1.05 * values.max():.2g}")) or 1  # the highest value is one patient's
    edges = np.linspace(0, top, bins + 1)
    places = np.searchsorted(edges[1:-1], values, side="right")
    pools = pooled(places, labels, patients)
    used = pools[places.min() :]
    table = pd.DataFrame({"left": edges[:-1], "right": edges[1:]})
    for name, rows in ("events", labels), ("non_events", ~labels):
        even = np.bincount(pools[places[rows]], minlength=pools[-1] + 1) / np.bincount(used)
        table[name] = np.pad(even[used], (places.min(), bins - len(pools)))
        table[f"{name}_share"] = table[name] / rows.sum()
    return table
