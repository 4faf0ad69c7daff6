"""A mapping's own names and units for tests. They apply to any layout, once for each spelling."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd

from engine.errors import SettingsError
from engine.schema import MEASURED
from engine.terminology.measurements import SYSTEM, identify

_ENDING = re.compile(r"(.+?)((?: \([^()]*\))?(?: systolic| diastolic)?)")
"""What reading adds to a test's name: its specimen, and its half of a pair of pressures."""


@dataclass(frozen=True)
class Alias:
    place: str
    name: str | None
    unit: str | None
    times: float


@dataclass(frozen=True)
class Aliases:
    tests: dict[str, Alias] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    """Both by their lower-case spelling in the records."""
    trained: pd.DataFrame | None = None
    """A study's codes, whose names an alias may give."""

    def applied(self, spelled: pd.DataFrame, clean_unit: Callable[[str], str]) -> tuple[pd.DataFrame, list[str]]:
        """A table of `kind`, `system`, `code`, `unit` and `title` with the aliases in place and with each row's
        `scale`; and a sentence for the aliases that matched nothing."""
        table, used = spelled.astype({"title": object}).assign(scale=1.0), set()
        measured = table[table["kind"].isin(MEASURED)] if self.tests or self.units else table[:0]
        for row, system, code, unit, title in measured[["system", "code", "unit", "title"]].itertuples(name=None):
            table.loc[row, "unit"] = unit = clean_unit(self.units.get(unit.lower(), unit))
            parts = _ENDING.fullmatch(code.lower())
            options = [(code.lower(), ""), (str(title).lower(), ""), *([parts.groups()] if parts else [])]
            if found := next((option for option in options if option[0] in self.tests), None):
                used.add(found[0])
                alias = self.tests[found[0]]
                if alias.name:
                    (system, code), title = self._named(alias, f"{alias.name.lower()}{found[1]}"), None
                _check_unit(alias, system, code, unit, title if isinstance(title, str) else "")
                changed = [system, code, clean_unit(alias.unit or unit), title, alias.times]
                table.loc[row, ["system", "code", "unit", "title", "scale"]] = changed
        unused = ", ".join(test for test in self.tests if test not in used)
        return table, [f"Tests in the mapping that the records do not have: {unused}."] * bool(unused)

    def _named(self, alias: Alias, name: str) -> tuple[str, str]:
        """The system and the code of the study's test with that name or code, or else of any test with that name."""
        if self.trained is None:
            return "test", name
        tests = self.trained[self.trained["kind"].isin(MEASURED) & (self.trained["system"] != SYSTEM)]
        found = tests[(tests["name"].str.lower() == name) | (tests["code"].str.lower() == name)]
        codes = sorted(set(zip(found["system"], found["code"], strict=True)))
        if len(codes) > 1:
            raise SettingsError(
                f"Bad mapping, at {alias.place}: the study has several tests of that name. "
                f"Give one's code in its place: {', '.join(code for _, code in codes)}."
            )
        return codes[0] if codes else ("test", name)


def _check_unit(alias: Alias, system: str, code: str, unit: str, title: str) -> None:
    """Someone may take `unit` for the one to convert to, and so relabel a result a hundred times as large."""
    if not (unit and alias.unit) or alias.times != 1:
        return
    own, stated = (identify(system, code, each, title) for each in (unit, alias.unit))
    if own and stated and own.conversions and own.conversions != stated.conversions:
        raise SettingsError(
            f"Bad mapping, at {alias.place}: the records give this test in {unit}, and unit says that its values are "
            f"in {alias.unit}. Drop unit, since {unit} is converted by itself. If the records' unit is wrong, give "
            f'unit = "{unit}" and the factor that leads to it as times.'
        )
