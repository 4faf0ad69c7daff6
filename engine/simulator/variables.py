"""The clinical tables as typed records. docs/reference/simulator.md describes their fields."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

# A variable may use those before it. COURSE decides what becomes of a patient; CHART only adds to the record.
COURSE = ("patient", "admission", "labs", "acute_care", "outcomes")
CHART = ("orders", "procedures", "diagnoses", "drugs", "registration")
BEDSIDE = ("bedside",)  # only in the hospital shape


class Code(NamedTuple):
    code: str
    title: str


class Drug(NamedTuple):
    name: str
    dose: str
    unit: str
    route: str

    @property
    def intravenous(self) -> bool:
        return self.route.startswith("IV")


class Lab(NamedTuple):
    item: int
    label: str
    category: str
    unit: str
    lower: float
    upper: float


class Variable(BaseModel):
    """One fact about a stay: a number if it has a `mean`, a probability if it has a `risk`, and otherwise a flag."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    when: tuple[str, ...] = ()
    group: str | None = None
    effects: dict[str, float] = {}
    steady: bool = False

    chance: float | str = 1.0
    lasting: bool = False
    risk: float | None = None

    mean: float | None = None
    sd: float = 0.0
    acute: dict[str, float] = {}
    log: bool = False
    limits: tuple[float, float] = (-1e9, 1e9)
    digits: int = 3

    diagnosis: Code | None = None
    coded: float = 1.0
    procedure: Code | None = None
    drug: Drug | None = None
    start: Literal["first day", "later", "last day"] = "first day"
    lab: Lab | None = None
    order: str = "routine_bloods"
    draws: int = 1
    context: str | None = None
    label: str | None = None

    @property
    def needs(self) -> set[str]:
        """The keys of a stay's state that drawing this number again may read, and perhaps some others."""
        words = re.findall(r"\w+", " ".join([*self.effects, *self.acute]))
        return {*words, f"{self.name} noise", f"{self.name} shift"}


@cache
def load_variables(tables: tuple[str, ...] = COURSE + CHART) -> tuple[Variable, ...]:
    """Return the variables of those tables, in the order in which they are drawn."""
    folder = files(__package__) / "tables"
    return tuple(
        Variable(name=name, **fields)
        for table in tables
        for name, fields in tomllib.loads((folder / f"{table}.toml").read_text(encoding="utf-8")).items()
    )
