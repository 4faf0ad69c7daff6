"""Value bins: the quantiles of each measured code among training patients, finer in the tails.

The bins go wherever the models go, so no number in them is a result of only a few patients.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from engine.graph.phkg import run_starts
from engine.limits import MIN_GROUP_PATIENTS
from engine.threads import ahead

QUANTILES = np.array([0.005, 0.02, 0.05, 0.12, 0.25, 0.4, 0.6, 0.75, 0.88, 0.95, 0.98, 0.995])
_CLIP = 5.0
_COLUMNS = {"code_id": int, "upper": np.float32, "typical": np.float32, "value": np.float32, "reading": str}
_DIGITS = np.arange(2, 8).repeat(5)
_SHIFTS = np.tile([0, 0.5, -0.5, 1, -1], 6)
"""The roundings that `numbers_at` tries in turn: to so many significant digits, shifted by so much of the last."""


def _occurrences(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.asarray(np.searchsorted(ordered, values, "right") - np.searchsorted(ordered, values))


class Distribution:
    """The results of one test, and quantiles of them that may leave the hospital."""

    def __init__(self, values: np.ndarray, patients: np.ndarray) -> None:
        """Take a test's results and the patient of each. A patient's results must be adjacent."""
        values, first = values.astype(np.float32, copy=False), run_starts(patients)
        drawn = first + np.random.default_rng(0).integers(np.diff(first, append=len(values)))
        self.sample = np.sort(values[drawn])
        """One result of each patient, in rising order, so that a count of these is a count of patients."""
        self._results = np.sort(values)

    def __len__(self) -> int:
        return len(self.sample)

    @property
    def shareable(self) -> bool:
        """Whether a number can have enough patients on each side of it. If not, none may be drawn."""
        return len(self) >= 2 * MIN_GROUP_PATIENTS

    def numbers_at(self, places: ArrayLike, start: ArrayLike = 0, stop: ArrayLike | None = None) -> np.ndarray:
        """Return a number near each of some places in `sample`, and within `sample[start:stop]`.

        It is the result there if 11 patients have that. Otherwise it is the roundest number among the 11 nearest
        results that is nobody's result: 4.25 for 4.2, or 1300 for 1283. The 10 patients at each end are passed over.
        """
        places = np.clip(places, MIN_GROUP_PATIENTS - 1, len(self) - MIN_GROUP_PATIENTS)
        last_start = np.asarray(len(self) if stop is None else stop) - MIN_GROUP_PATIENTS
        window = np.clip(places - MIN_GROUP_PATIENTS // 2, start, last_start)[:, None]
        exact = self.sample[places, None]
        magnitude = np.floor(np.log10(np.abs(np.where(exact == 0, 1, exact)), dtype=float))
        unit = 10 ** (magnitude + 1 - _DIGITS)
        numbers = np.hstack([exact, (np.round(exact / unit) + _SHIFTS) * unit]).astype(np.float32)
        common = _occurrences(self.sample, numbers) >= MIN_GROUP_PATIENTS
        near = (self.sample[window] <= numbers) & (numbers <= self.sample[window + MIN_GROUP_PATIENTS - 1])
        allowed = near & (common | (_occurrences(self._results, numbers) == 0))
        # None is allowed only where the 11 results agree to seven digits. Then the first will do.
        return np.asarray(numbers[np.arange(len(numbers)), allowed.argmax(axis=1)])

    def quantiles(self, levels: ArrayLike) -> np.ndarray:
        return self.numbers_at((np.asarray(levels) * (len(self) - 1)).astype(int))

    def near(self, values: ArrayLike) -> np.ndarray:
        """Return numbers that divide the patients about as `values` do."""
        return self.numbers_at(np.searchsorted(self.sample, values, "right") - 1)


def _usual_limit(limits: np.ndarray) -> float:
    given = limits[~np.isnan(limits)]
    return np.median(given) if len(given) else np.nan


def _bins(code_id: int, results: np.ndarray, near: np.ndarray | None) -> list[tuple[int, float, float, float, str]]:
    """Return one code's bins, from its results [4, results]: value, reference range and patient."""
    values, lows, highs, patients = results
    distribution, low, high = Distribution(values, patients), _usual_limit(lows), _usual_limit(highs)
    if not distribution.shareable:
        return []
    limits = np.unique(distribution.quantiles(QUANTILES) if near is None else distribution.near(near))
    uppers, stops = [], [0]
    for limit, stop in zip(limits, np.searchsorted(distribution.sample, limits, "right"), strict=True):
        if min(stop - stops[-1], len(distribution) - stop) >= MIN_GROUP_PATIENTS:
            uppers.append(limit)
            stops.append(int(stop))
    starts, ends = np.array(list(pairwise([*stops, len(distribution)]))).T
    typical = distribution.numbers_at((starts + ends - 1) // 2, starts, ends)
    trimmed = distribution.sample.clip(typical[0], typical[-1]).astype(np.float64)
    standardised = np.clip((typical - trimmed.mean()) / (trimmed.std() or 1.0), -_CLIP, _CLIP)
    readings = np.select([typical < low, typical > high], ["low", "high"], "normal" if low <= high else "")
    return [(code_id, *row) for row in zip([*uppers, np.inf], typical, standardised, readings, strict=True)]


def fit_bins(
    parts: Iterable[pd.DataFrame], wanted: np.ndarray, near: Mapping[int, np.ndarray] | None = None
) -> pd.DataFrame:
    """Return the bins of the `wanted` codes, in rising order, from training edges that have their `patient`.

    A bin has its inclusive `upper` limit, its `typical` result, that result's standardised `value`, and its `reading`
    against the code's usual reference range. `near` gives, by code, limits to keep close to in place of the quantiles.
    """
    results: defaultdict[int, list[np.ndarray]] = defaultdict(list)
    for part in parts:
        measured = part[part["value"].notna() & wanted[part["code_id"]]]
        numbers = measured[["value", "low", "high", "patient"]].to_numpy(np.float32).T
        for code_id, edges in measured.groupby("code_id").indices.items():
            results[int(str(code_id))].append(numbers.take(edges, axis=1))

    def fit(code_id: int) -> list[tuple[int, float, float, float, str]]:
        return _bins(code_id, np.concatenate(results.pop(code_id), axis=1), (near or {}).get(code_id))

    bins = [row for code_bins in ahead(fit, sorted(results)) for row in code_bins]
    return pd.DataFrame(bins, columns=list(_COLUMNS)).astype(_COLUMNS)


def past_bound(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return results such as ">8" as the nearest number that they allow, so that they never share a limit with 8."""
    moved: np.ndarray = np.nextafter(values, values + bounds * np.float32(1e30))
    return moved


def bin_of(values: np.ndarray, bounds: np.ndarray | int, first: np.ndarray, bins: pd.DataFrame) -> np.ndarray:
    """Return the bin that each value falls in, given its code's `first` bin. A code's last bin has no upper limit.

    A bounded result goes on to the next bin, if there is one, when its bound rules out its own bin's typical result.
    """
    uppers, typical = (bins[name].to_numpy(np.float32) for name in ("upper", "typical"))
    place, rising = first.copy(), np.arange(len(values))
    while len(rising := rising[values[rising] > uppers[place[rising]]]):
        place[rising] += 1
    place += (bounds > 0) & (typical[place] < values) & np.isfinite(uppers[place])
    place -= (bounds < 0) & (typical[place] > values) & (place > first)
    return place
