"""From a source's own codes to the ones that all sources share."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from engine.schema import MEASURED
from engine.terminology import Terminology, icd
from engine.terminology.drugs import INTRAVENOUS, drug_code
from engine.terminology.measurements import SYSTEM, identify, is_specimen_note


class Identity(NamedTuple):
    """A spelling's code, as in `CODES`, and what is done to its results. Without a code it is set aside."""

    kind: str
    system: str
    code: str | None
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


def _measurement(given: Identity, test: tuple[str, str, str, str], terminology: Terminology, edition: int) -> Identity:
    identified = identify(*test, edition)
    if not identified and edition > 1 and is_specimen_note(*test):
        return given._replace(code=None)
    if not identified or not identified.conversions:
        return given._replace(unconverted=bool(identified) and terminology == "standard")
    known, (first, *others) = identified.measurement, identified.conversions
    limited = given._replace(least=known.possible[0], most=known.possible[1])
    if terminology == "source":
        return limited if known.always and given.unit and first.scale == 1 else given
    shared = Identity(known.kind, SYSTEM, known.code, known.unit, known.name, given.scale * first.scale, first.offset)
    if others:
        shared = shared._replace(other_scale=given.scale * others[0].scale, other_shift=others[0].offset)
    return shared._replace(decimals=known.decimals, least=limited.least, most=limited.most)


def identities(spelled: pd.DataFrame, terminology: Terminology, edition: int) -> pd.DataFrame:
    """Give each row of `kind`, `system`, `code`, `unit`, `title`, `route` and `scale` its `Identity`."""
    rows = []
    for kind, system, code, unit, title, route, scale in spelled.astype(object).where(spelled.notna(), None).to_numpy():
        if system == "drug" and terminology == "standard":
            code = drug_code(code.removesuffix(INTRAVENOUS), route, code.endswith(INTRAVENOUS), edition)
        given, test = Identity(kind, system, code, unit, title, scale), (system, code, unit, title or "")
        rows.append(_measurement(given, test, terminology, edition) if kind in MEASURED else given)
    table = pd.DataFrame(rows)
    if terminology == "standard":
        for (kind, system), untitled in table[table["title"].isna()].groupby(["kind", "system"]):
            titles = icd.titles(str(kind), str(system), untitled["code"].tolist())
            table["title"] = table["title"].astype(object).fillna(untitled["code"].map(titles.get))
    return table.astype({"title": "str", "decimals": "int32", "other_scale": "Float64", "other_shift": "Float64"})
