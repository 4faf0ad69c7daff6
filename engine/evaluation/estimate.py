"""A figure with its interval, and the rules for when there is too little data to give one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict
from scipy.special import ndtri

from engine.limits import MIN_GROUP_PATIENTS as MIN_GROUP_PATIENTS

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

LEVEL = 0.95
MIN_EVENTS = 10
AMPLE_EVENTS = 100
TOO_FEW_PATIENTS = f"Not estimable: fewer than {MIN_GROUP_PATIENTS} patients."


class Estimate(BaseModel):
    """A value and its 95% interval, or no value and the `reason` why. A `caution` qualifies a value that is given."""

    model_config = ConfigDict(frozen=True)

    value: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None
    caution: str | None = None

    def negated(self) -> "Estimate":
        """The same difference, taken the other way round."""
        if self.value is None or self.low is None or self.high is None:
            return self
        return Estimate(value=-self.value, low=-self.high, high=-self.low, caution=self.caution)


@dataclass(frozen=True)
class Curve:
    """Points to draw, or none and the `reason` why."""

    points: pd.DataFrame = field(default_factory=pd.DataFrame)
    reason: str | None = None
    caution: str | None = None


def estimate_table(rows: Sequence[tuple[Mapping[str, object], Estimate]], keys: list[str]) -> pd.DataFrame:
    """One row an estimate: the `keys` columns that name it, then value, low, high (NaN if none), reason and caution."""
    records = [{**names, **estimate.model_dump()} for names, estimate in rows]
    table = pd.DataFrame(records, columns=[*keys, *Estimate.model_fields])
    return table.astype({"value": float, "low": float, "high": float, "reason": "str", "caution": "str"})


def estimates_in(table: pd.DataFrame) -> list[Estimate]:
    """The rows of an `estimate_table`. A column that it lacks, such as `reason`, counts as empty."""
    rows = table.filter(list(Estimate.model_fields)).to_dict("records")
    return [Estimate.model_validate({name: cell for name, cell in row.items() if pd.notna(cell)}) for row in rows]


def metric_table(estimates: Mapping[str, Estimate]) -> pd.DataFrame:
    """An `estimate_table` by `metric`."""
    return estimate_table([({"metric": metric}, estimate) for metric, estimate in estimates.items()], ["metric"])


def by_metric(table: pd.DataFrame) -> dict[str, Estimate]:
    """The reverse of `metric_table`."""
    return dict(zip(table["metric"], estimates_in(table), strict=True))


def wilson(events: ArrayLike, total: ArrayLike) -> tuple[Floats, Floats]:
    """Wilson's 95% interval for a proportion of independent cases. `total` must be positive."""
    hits, size = np.asarray(events, dtype=float), np.asarray(total, dtype=float)
    z = ndtri((1 + LEVEL) / 2)
    centre = (hits + z**2 / 2) / (size + z**2)
    half = z * np.sqrt(hits * (size - hits) / size + z**2 / 4) / (size + z**2)
    return np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)
