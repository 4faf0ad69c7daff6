"""A mapping as a whole: finding its file, reading it, and laying it over a shipped one."""

import hashlib
import tomllib
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field

from engine.clock import named_zone
from engine.errors import SettingsError
from engine.limits import MAX_MAPPING_BYTES
from engine.schema import Assumption, Lack
from engine.sources import words
from engine.sources.database import Conventions
from engine.sources.identities import Alias, Aliases
from engine.sources.mapping.sections import FIELDS, TableMapping, section_keys
from engine.sources.mapping.validation import SHIPPED, AnyCase, KeyPath, Keys, OneOrMany, Text, our_keys, placed
from engine.sources.values import DateOrder

NAME = "mapping.toml"
Positive = Annotated[float, Field(gt=1e-12, lt=1e12)]


class TestAlias(Keys):
    shorthand: ClassVar[str | None] = "name"
    name: Text | None = None
    unit: Text | None = None
    times: Positive = 1


class General(Keys):
    """What a mapping says apart from its tables."""

    name: Text = "Mapped export"
    date_order: AnyCase[DateOrder] | None = None
    time_zone: Annotated[str, AfterValidator(named_zone)] | None = None
    tests: dict[str, TestAlias] = Field({})
    units: dict[str, str] = Field({})
    codes: Annotated[dict[str, dict[str, Text]], BeforeValidator(lambda table: our_keys(table, words.FIELDS))] = Field(
        {}
    )
    lacks: OneOrMany[AnyCase[Lack]] = Field([])
    assume: OneOrMany[AnyCase[Assumption]] = Field([])
    missing: OneOrMany[str] = Field([])
    death_follow_up_days: Annotated[float, Field(gt=0, le=36_500)] | None = None

    def conventions(self, given: Conventions) -> Conventions:
        """What the user gave elsewhere, and otherwise what this says."""
        codes = {
            name: {words.normalised(code): word for code, word in table.items()} for name, table in self.codes.items()
        }
        order, zone = given.date_order or self.date_order, given.time_zone or self.time_zone
        return replace(given, date_order=order, time_zone=zone, codes=codes)

    @property
    def aliases(self) -> Aliases:
        tests: dict[str, Alias] = {}
        for test, alias in self.tests.items():
            if test.lower() in tests:
                alias.place.refuse("this test is listed twice. Letter case does not count.")
            tests[test.lower()] = Alias(str(alias.place), alias.name, alias.unit, alias.times)
        return Aliases(tests, {unit.lower(): usual for unit, usual in self.units.items()})


@dataclass(frozen=True)
class SourceMapping:
    general: General = field(default_factory=General)
    tables: dict[str, list[tuple[KeyPath, dict[str, Any]]]] = field(default_factory=dict)
    """By name, each section's keys. They are validated once any shipped mapping has added its own."""
    sha256: str = ""

    @classmethod
    def read(cls, file: Path, called: str = "") -> Self:
        place = KeyPath(called or file.name)
        try:
            with file.open("rb") as opened:
                content = opened.read(MAX_MAPPING_BYTES + 1)
            if len(content) > MAX_MAPPING_BYTES:
                raise SettingsError(f"The mapping {file} is larger than the limit of {MAX_MAPPING_BYTES:,} bytes.")
            document = placed(tomllib.loads(content.decode("utf-8-sig")), place)
        except OSError as error:
            raise SettingsError(f"Cannot read the mapping {file} ({error.strerror}). Check the path.") from None
        except UnicodeDecodeError:
            raise SettingsError(f"The mapping {file} is not UTF-8 text. Save it again as UTF-8.") from None
        except (ValueError, RecursionError) as error:
            raise SettingsError(
                f"The mapping {file} is not valid TOML: {error}. Put text, and any key with a space or a sign, in "
                'straight quotes ("), write / in paths, and give each key once.'
            ) from None
        keys, tables = our_keys(document, [*list(General.model_fields)[1:], *FIELDS]), {}
        for name in [name for name in FIELDS if name in keys]:
            given = keys.pop(name)
            tables[name] = [
                (table.place, section_keys(name, table)) for table in (given if isinstance(given, list) else [given])
            ]
            if name in ("stays", "roster") and len(tables[name]) != 1:
                given.place.refuse(
                    f"there can be only one [{name}]. Put its files in a folder, and name that as the file."
                )
        return cls(General.checked(keys, place), tables, hashlib.sha256(content).hexdigest())

    @property
    def stands_alone(self) -> bool:
        """Whether it describes the whole export. Otherwise it only adds to the layout that the folder has."""
        return any("file" in keys for _, keys in self.tables.get("stays", []))

    def require_no_tables(self, layout: str) -> None:
        general = self.general
        if self.tables or general.missing or general.death_follow_up_days or "dates" in general.lacks:
            general.place.refuse(
                f"these are {layout} records, to which a mapping can add only tests, units, codes, lacks, assume, "
                "time_zone and date_order. To describe the tables yourself, name a file under [stays]."
            )

    def over(self, base: "SourceMapping") -> "SourceMapping":
        """This mapping laid over another. A section that names a file replaces the base's, and any other changes only
        the keys that it has."""
        tables = dict(base.tables)
        for name, sections in self.tables.items():
            below = {
                key: value
                for _, keys in base.tables.get(name, [])[:1]
                for key, value in keys.items()
                if key != "optional"
            }
            tables[name] = [(place, keys if "file" in keys else below | keys) for place, keys in sections]
        stated = {name: getattr(self.general, name) for name in self.general.model_fields_set}
        return SourceMapping(base.general.model_copy(update=stated), tables)

    def sections(self) -> list[TableMapping]:
        return [TableMapping.of(name, keys, place) for name in FIELDS for place, keys in self.tables.get(name, [])]


@cache
def shipped() -> list[SourceMapping]:
    return [SourceMapping.read(Path(__file__).with_name("shipped") / file, called) for called, file in SHIPPED.items()]


def mapping_of(data: Path, file: Path | None) -> SourceMapping | None:
    """The mapping given, or else the one in the data folder. Notepad adds .txt to the name, and Windows hides it."""
    if not file and data.is_dir():
        files = sorted(path for path in data.glob("*.*") if path.name.lower().removesuffix(".txt") == NAME)
        if len(files) > 1:
            raise SettingsError(f"{data} holds both {files[0].name} and {files[1].name}. Remove one.")
        file = files[0] if files else None
    return SourceMapping.read(file) if file else None
