"""From a source's own codes to the ones that all sources share."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from engine.schema import MEASURED
from engine.terminology import Terminology, icd
from engine.terminology.drugs import INTRAVENOUS, drug_code
from engine.terminology.measurements import SYSTEM, identify


class Identity(NamedTuple):
    """A spelling's code, as in `CODES`, and what is done to its results."""

    kind: str
    system: str
    code: str
    unit: str
    title: str | None
    scale: float = 1.0
    shift: float = 0.0
    other_scale: float | None = None
    """With `other_shift`, for a result that has no unit and is impossible in the first one tried."""
    other_shift: float | None = None
    decimals: int = 6
    least: float = -np.inf
    most: float = np.inf
    unconverted: bool = False
    """A known measurement, but its unit is missing or is none of that measurement's."""


def _measurement(own: Identity, terminology: Terminology) -> Identity:
    found = identify(own.system, own.code, own.unit, own.title or "")
    if not found or not found.conversions:
        return own._replace(unconverted=bool(found) and terminology == "standard")
    known, (first, *others) = found.measurement, found.conversions
    if terminology == "source":
        limited = known.always and own.unit != "" and first.scale == 1
        return own._replace(least=known.possible[0], most=known.possible[1]) if limited else own
    shared = Identity(known.kind, SYSTEM, known.code, known.unit, known.name, own.scale * first.scale, first.offset)
    if others:
        shared = shared._replace(other_scale=own.scale * others[0].scale, other_shift=others[0].offset)
    return shared._replace(decimals=known.decimals, least=known.possible[0], most=known.possible[1])


def _identity(own: Identity, route: str, terminology: Terminology) -> Identity:
    if own.kind in MEASURED:
        return _measurement(own, terminology)
    if own.system == "drug" and terminology == "standard":
        return own._replace(code=drug_code(own.code.removesuffix(INTRAVENOUS), route, own.code.endswith(INTRAVENOUS)))
    return own


def identities(spelled: pd.DataFrame, terminology: Terminology) -> pd.DataFrame:
    """An `Identity` for each row of `kind`, `system`, `code`, `unit`, `title`, `route` and `scale`."""
    rows = spelled.astype(object).where(spelled.notna(), None).itertuples(index=False, name=None)
    table = pd.DataFrame(
        [_identity(Identity(*own)._replace(scale=scale), route, terminology) for *own, route, scale in rows]
    )
    if terminology == "standard":
        for (kind, system), untitled in table[table["title"].isna()].groupby(["kind", "system"]):
            found = icd.titles(str(kind), str(system), untitled["code"].tolist())
            table["title"] = table["title"].astype(object).fillna(untitled["code"].map(found.get))
    return table.astype({"title": "str", "decimals": "int32", "other_scale": "Float64", "other_shift": "Float64"})
