"""A mapping as a whole: finding its file, reading it, and laying it over a shipped one."""

import hashlib
import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field

from engine.clock import named_zone
from engine.database_url import Data
from engine.errors import SettingsError
from engine.limits import MAX_MAPPING_BYTES
from engine.schema import Assumption, StatedLack
from engine.sources import words
from engine.sources.database import Conventions
from engine.sources.identities import Alias, Aliases
from engine.sources.mapping.sections import DAYS_IN, FIELDS, TableMapping
from engine.sources.mapping.validation import (
    SHIPPED,
    AnyCase,
    KeyPath,
    MappingPart,
    OneOrMany,
    Text,
    as_list,
    as_text,
    respelled,
)
from engine.sources.values import DateOrder

NAME = "mapping.toml"
_ABOUT_TABLES = (*FIELDS, "missing", "death_follow_up_days")
CodeMeanings = Annotated[dict[str, dict[str, Text]], BeforeValidator(lambda table: respelled(table, words.FIELDS))]


class SourceMapping(MappingPart, extra="allow"):
    """A mapping file. Its extra keys are the headings of `FIELDS`, which `read` validates into `tables`."""

    name: Text = "Mapped export"
    date_order: AnyCase[DateOrder] | None = None
    time_zone: Annotated[str, AfterValidator(named_zone)] | None = None
    tests: dict[str, Alias] = Field(default={})
    units: dict[str, str] = Field(default={})
    codes: CodeMeanings = Field(default={})
    lacks: OneOrMany[AnyCase[StatedLack]] = Field(default=[])
    assume: OneOrMany[AnyCase[Assumption]] = Field(default=[])
    missing: OneOrMany[str] = Field(default=[])
    death_follow_up_days: float | None = Field(default=None, gt=0, lt=1e12)
    tables: dict[str, list[TableMapping]] = Field(default={}, exclude=True)
    """The sections under each heading. They may be incomplete, until a shipped mapping has added its keys."""
    sha256: str = Field(default="", exclude=True)

    @classmethod
    def allowed_keys(cls, place: KeyPath) -> list[str]:
        return [*super().allowed_keys(place), *FIELDS]

    @classmethod
    def read(cls, file: Path, called: str = "") -> Self:
        """Read and validate a file. `called` is its name in messages."""
        place = KeyPath(called or file.name)
        try:
            with file.open("rb") as opened:
                content = opened.read(MAX_MAPPING_BYTES + 1)
            if len(content) > MAX_MAPPING_BYTES:
                raise SettingsError(f"The mapping {file} is larger than the limit of {MAX_MAPPING_BYTES:,} bytes.")
            document = as_text(tomllib.loads(content.decode("utf-8-sig")), place)
        except OSError as error:
            raise SettingsError(f"Cannot read the mapping {file} ({error.strerror}). Check the path.") from None
        except UnicodeDecodeError:
            raise SettingsError(f"The mapping {file} is not UTF-8 text. Save it again as UTF-8.") from None
        except (ValueError, RecursionError) as error:
            raise SettingsError(
                f"The mapping {file} is not valid TOML: {error}. Put text, and any key with a space or a sign, in "
                'straight quotes ("), write / in paths, and give each key once.'
            ) from None
        mapping = cls.checked(document, place)
        mapping.sha256 = hashlib.sha256(content).hexdigest()
        for heading, tables in (mapping.model_extra or {}).items():
            mapping.tables[heading] = [TableMapping.checked(table, place.at(heading)) for table in as_list(tables)]
            if heading in ("stays", "registry", "roster") and len(mapping.tables[heading]) != 1:
                place.at(heading).refuse(
                    f"there can be only one [{heading}]. Put its files in a folder, and name that as the file."
                )
        if mapping.is_registry and "stays" in mapping.tables:
            place.at("registry").refuse("give [stays] or [registry], not both.")
        return mapping

    @property
    def is_registry(self) -> bool:
        return "registry" in self.tables

    def for_new_patients(self) -> Self:
        """Return the mapping for patients to be scored, whose file may lack a registry's follow-up columns."""
        if not self.is_registry:
            return self
        (section,) = self.tables["registry"]
        follow_up = {key: column for key, column in section.fields.items() if key in (*DAYS_IN, "died")}
        optional = {key: column.model_copy(update={"optional": True}) for key, column in follow_up.items()}
        return self.model_copy(update={"tables": self.tables | {"registry": [section.model_copy(update=optional)]}})

    @property
    def stands_alone(self) -> bool:
        """Whether it describes the whole export. Otherwise it only adds to the layout that the folder has."""
        return self.is_registry or any(section.file for section in self.tables.get("stays", []))

    def require_no_tables(self, layout: str) -> None:
        """Refuse the keys that describe tables, for a layout that is read by code."""
        for key in self.stated():
            if key in _ABOUT_TABLES or (key == "lacks" and "dates" in self.lacks):
                self.place.at(key).refuse(
                    f"these are {layout} records, to which a mapping can add only tests, units, codes, lacks, assume, "
                    "time_zone and date_order. To describe the tables yourself, name a file under [stays]."
                )

    def over(self, base: Self) -> Self:
        """Return this mapping laid over another. A section that names a file replaces the base's, and any other changes
        only the keys that it has."""
        tables = base.tables | self.tables
        for heading in self.tables.keys() & base.tables.keys():
            below = base.tables[heading][0].model_copy(update={"optional": False})
            tables[heading] = [
                section if section.file else below.model_copy(update=section.stated()) for section in tables[heading]
            ]
        return base.model_copy(update=self.stated() | {"tables": tables})

    def sections(self) -> list[TableMapping]:
        """List the complete sections, with the stays first."""
        return [section.completed() for heading in FIELDS for section in self.tables.get(heading, [])]

    def conventions(self, given: Conventions) -> Conventions:
        """Return the conventions that the user gave elsewhere, filled in with this mapping's."""
        codes = {
            name: {words.normalised(code): self._meaning(name, code) for code in table}
            for name, table in self.codes.items()
        }
        order, zone = given.date_order or self.date_order, given.time_zone or self.time_zone
        return replace(given, date_order=order, time_zone=zone, codes=codes)

    def _meaning(self, field: str, code: str) -> str:
        """Return the word that `[codes]` gives a code, or refuse one that is not understood or cannot be meant."""
        word, choices, place = self.codes[field][code], words.FIELDS[field].choices, self.place.at("codes", field, code)
        meaning = words.UNKNOWN if word.lower() == words.UNKNOWN else words.meaning_of(field, word)
        if choices and not meaning:
            place.refuse(f"“{word}” should be {choices} or unknown.")
        if meaning == "died" and not code:
            place.refuse('every stay with that field empty would end in death. Write "alive" or "unknown".')
        return word

    @property
    def aliases(self) -> Aliases:
        tests: dict[str, Alias] = {}
        for test, alias in self.tests.items():
            if test.lower() in tests:
                alias.place.refuse("this test is listed twice. Letter case does not count.")
            tests[test.lower()] = alias
        return Aliases(tests, {unit.lower(): usual for unit, usual in self.units.items()})


@cache
def shipped() -> list[SourceMapping]:
    """Return the clinic layout's mapping and eICU's."""
    return [SourceMapping.read(Path(__file__).with_name("shipped") / file, called) for called, file in SHIPPED.items()]


def mapping_of(data: Data, file: Path | None) -> SourceMapping | None:
    """Read the mapping given, or else the one in the data folder. Notepad adds .txt to a name, and Windows hides it."""
    if not file and isinstance(data, Path) and data.is_dir():
        files = sorted(path for path in data.glob("*.*") if path.name.lower().removesuffix(".txt") == NAME)
        if len(files) > 1:
            raise SettingsError(f"{data} holds both {files[0].name} and {files[1].name}. Remove one.")
        file = files[0] if files else None
    return SourceMapping.read(file) if file else None
