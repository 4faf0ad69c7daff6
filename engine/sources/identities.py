"""From a source's spelling of a code to the code that all sources share, by way of a mapping's aliases."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from engine.schema import MEASURED
from engine.sources.mapping.validation import MappingPart, Text
from engine.terminology import Terminology, icd
from engine.terminology.drugs import INTRAVENOUS, drug_code
from engine.terminology.measurements import SYSTEM, identify, is_specimen_note, readable_name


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


_ENDING = re.compile(r"(.+?)((?: \([^()]*\))?(?: systolic| diastolic)?)")
"""What reading adds to a test's name: its specimen, and its half of a pair of pressures."""


class Alias(MappingPart):
    """What a mapping says of one test: its usual name, its unit, and a factor for its results."""

    shorthand: ClassVar[str | None] = "name"
    name: Text | None = None
    unit: Text | None = None
    times: float = Field(default=1, gt=1e-12, lt=1e12)


@dataclass(frozen=True)
class Aliases:
    """A mapping's names and units for tests. They apply to any layout, once for each spelling."""

    tests: dict[str, Alias] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    """Both by their lower-case spelling in the records."""
    trained: pd.DataFrame | None = None
    """A study's codes, whose names an alias may give."""

    def applied(self, spelled: pd.DataFrame, clean_unit: Callable[[str], str]) -> tuple[pd.DataFrame, list[str]]:
        """Apply the aliases to a table of spellings, adding each row's `scale`. Also name the unused aliases."""
        table, used = spelled.astype({"title": object}).assign(scale=1.0), set()
        measured = table[table["kind"].isin(MEASURED)] if self.tests or self.units else table[:0]
        for row, system, code, unit, title in measured[["system", "code", "unit", "title"]].itertuples(name=None):
            table.loc[row, "unit"] = unit = clean_unit(self.units.get(unit.lower(), unit))
            parts = _ENDING.fullmatch(code.lower())
            given = [code.lower(), str(title).lower()]
            shown = [readable_name(name, outside) for name in given for outside in (False, True)]
            endings = dict.fromkeys([*given, *shown], "") | ({parts[1]: parts[2]} if parts else {})
            if test := next((name for name in endings if name in self.tests), None):
                used.add(test)
                if (alias := self.tests[test]).name:
                    (system, code), title = self._named(alias, f"{alias.name}{endings[test]}".lower()), None
                _check_unit(alias, system, code, unit, title if isinstance(title, str) else "")
                changed = [system, code, clean_unit(alias.unit or unit), title, alias.times]
                table.loc[row, ["system", "code", "unit", "title", "scale"]] = changed
        unused = ", ".join(test for test in self.tests if test not in used)
        return table, [f"Tests in the mapping that the records do not have: {unused}."] if unused else []

    def _named(self, alias: Alias, name: str) -> tuple[str, str]:
        """Find the system and the code of the study's test with that name or code, or else of a new test."""
        if self.trained is None:
            return "test", name
        tests = self.trained[self.trained["kind"].isin(MEASURED) & (self.trained["system"] != SYSTEM)]
        named = tests[(tests["name"].str.lower() == name) | (tests["code"].str.lower() == name)]
        codes = sorted(set(zip(named["system"], named["code"], strict=True)))
        if len(codes) > 1:
            alias.place.refuse(
                "the study has several tests of that name. "
                f"Give one's code in its place: {', '.join(code for _, code in codes)}."
            )
        return codes[0] if codes else ("test", name)


def _check_unit(alias: Alias, system: str, code: str, unit: str, title: str) -> None:
    """Refuse a `unit` that was meant as the one to convert to, since it would relabel results, not convert them."""
    if not (unit and alias.unit) or alias.times != 1:
        return
    recorded, stated = identify(system, code, unit, title), identify(system, code, alias.unit, title)
    if recorded and stated and recorded.conversions and recorded.conversions != stated.conversions:
        alias.place.refuse(
            f"the records give this test in {unit}, and unit says that its values are "
            f"in {alias.unit}. Drop unit, since {unit} is converted by itself. If the records' unit is wrong, give "
            f'unit = "{unit}" and the factor that leads to it as times.'
        )
