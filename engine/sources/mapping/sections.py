"""What a mapping can say about one table and its columns. Its sections and fields are the clinic layout's tables and
columns, and docs/mappings.md explains each key."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from engine.schema import MEASURED, Kind
from engine.sources.mapping.validation import AnyCase, KeyPath, Keys, OneOrMany, Text, our_keys, placed
from engine.sources.values import NAMED, DateOrder

KINDS: dict[str, Kind] = {
    "diagnoses": "diagnosis",
    "procedures": "procedure",
    "medications": "medication",
    "labs": "lab",
    "vitals": "vital",
}
CATEGORIES = ("sex", "admission_type", "admission_source", "destination", "race", "insurance", "language", "site")
SECONDS = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": 86_400}

_IDS = ("patient_id", "stay_id")
_CODED = (*_IDS, "code", "system", "name", "time")
_RESULTS = (*_IDS, "test", "value", "time", "result_time", "unit", "low", "high", "flag", "specimen", "status")
_NAMES = ("code", "system", "name")
FIELDS = {
    "stays": (
        *(*_IDS, "admit_time", "discharge_time", "died", "death_time", "age", "birth_date", "birth_year"),
        *CATEGORIES,
    ),
    "diagnoses": _CODED,
    "procedures": _CODED,
    "medications": (*_IDS, "drug", "time", "dose", "unit", "route"),
    "labs": _RESULTS,
    "vitals": _RESULTS,
    "deaths": (*_IDS, "death_time"),
    "encounters": ("patient_id", "time", "setting"),
    "diagnosis_names": _NAMES,
    "procedure_names": _NAMES,
    "roster": ("patient_id", "name", "record_number", "ward", "bed"),
    "wide": (*_IDS, "time"),
}
NEEDED = {
    "stays": ("patient_id", "discharge_time"),
    "medications": ("drug",),
    "labs": ("test", "value"),
    "vitals": ("test", "value"),
    "deaths": ("death_time",),
    "encounters": FIELDS["encounters"],
    "diagnosis_names": _NAMES,
    "procedure_names": _NAMES,
    "roster": ("patient_id",),
}
_TEMPLATE_NAMES = {"icd_code": "code", "icd_version": "system"}
_ABOUT_THE_TABLE = ("file", "join", "only", "skip", "missing", "date_order", "optional", "if_present")
_TIMING = {"clock", "offset", "since", "minus", "month", "days_in_hospital"}
_ORIGINS = ("admission", "discharge", "patient")
_KNOWN = re.compile(r"(admission|discharge)(?: ?\+ ?(\d{1,4}(?:\.\d+)?) ?(h|hours?|d|days?))?|time")


def _since(given: Any) -> "str | datetime | Column":
    place: KeyPath = given.place
    if isinstance(given, dict):
        return Column.checked(given, place)
    with suppress(ValueError):
        return datetime.fromisoformat(str(given)).replace(tzinfo=None)
    if str(given).lower() not in _ORIGINS:
        place.refuse(f'this should be {", ".join(_ORIGINS)}, a date such as 1899-12-30, or {{ column = "NAME" }}.')
    return str(given).lower()


class Column(Keys):
    """Where a field's text comes from, and how it is read."""

    shorthand: ClassVar[str | None] = "column"
    column: Text | None = None
    other_names: OneOrMany[str] = Field([], alias="or")
    value: Text | None = None
    file: Text | None = None
    optional: bool = False
    values: dict[str, str] = Field({})
    others: str | None = None
    missing: OneOrMany[str] = Field([])
    named_by: "Column | None" = None
    clock: "Column | None" = None
    offset: AnyCase[Literal["seconds", "minutes", "hours", "days"]] | None = None
    since: Annotated[Any, PlainValidator(_since)] = None
    minus: "Column | None" = None
    month: "Column | None" = None
    days_in_hospital: "Column | None" = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.column) == bool(self.value):
            self.place.refuse(
                'give either a column, as { column = "NAME" }, or one value for every row, as { value = "…" }.'
            )
        if bool(self.offset) != bool(self.since) or (self.minus and not self.offset):
            self.place.refuse(
                'an offset needs its unit and its start, such as offset = "minutes", since = "admission".'
            )
        if self.clock and self.offset:
            self.place.refuse("give clock or offset, not both.")
        return self

    def __hash__(self) -> int:
        return hash((self.place, self.column))

    @property
    def names(self) -> tuple[str, ...]:
        """The headers to look for, in order. There are none for a constant."""
        return (self.column, *self.other_names) if self.column else ()


@dataclass(frozen=True)
class Known:
    """When a column's values became known: some `seconds` after an event of the stay, or at a `column`'s time."""

    place: KeyPath
    after: str
    """"admission", "discharge", "time" or "column"."""
    seconds: int = 0
    column: Column | None = None

    @classmethod
    def of(cls, given: Any) -> Self:
        place: KeyPath = given.place
        if isinstance(given, dict):
            return cls(place, "column", column=Column.checked(given, place))
        if not (parts := _KNOWN.fullmatch(str(given).lower())):
            place.refuse(
                f'“{given}” should be "admission", "admission + 6h", "discharge", "time" for the row\'s own time, '
                'or { column = "NAME" }.'
            )
        unit = "days" if (parts[3] or "").startswith("d") else "hours"
        return cls(place, parts[1] or "time", round(float(parts[2] or 0) * SECONDS[unit]))


class WideColumn(Column):
    """A column of one test's results, or of one diagnosis's, procedure's or drug's yes and no."""

    name: Text | None = None
    known: Annotated[Known | None, PlainValidator(Known.of)] = None
    unit: Text | None = None
    route: Text | None = None
    code: Text | None = None
    system: Text | None = None


def _inside_data(name: str) -> str:
    name = name.replace("\\", "/").removeprefix("./")
    if name.startswith(("/", "~/")) or name[1:3] == ":/" or ".." in name.split("/"):
        raise ValueError("is elsewhere, and a mapping reads only what is inside DATA. Give its path from there")
    return name


File = Annotated[Text, AfterValidator(_inside_data)]


class Join(Keys):
    file: File
    on: Annotated[dict[str, Text] | OneOrMany[Text], Field(min_length=1)]

    @cached_property
    def pairs(self) -> list[tuple[Column, Column]]:
        """Columns of the tables so far, each with its match in this one."""
        headers = self.on.items() if isinstance(self.on, dict) else zip(self.on, self.on, strict=True)
        return [
            (Column(place=self.place, column=ours), Column(place=self.place, column=theirs, file=self.file))
            for ours, theirs in headers
        ]


@dataclass(frozen=True)
class EventColumns:
    """One event in each row of a table, or in each row that has the column `given`."""

    kind: Kind
    fields: dict[str, Column]
    known: Known | None
    given: Column | None = None
    is_flag: bool = False


class TableMapping(Keys):
    """One table."""

    name: str
    file: File
    fields: dict[str, Column]
    codes: OneOrMany[Column] = Field([])
    wide: dict[Kind, dict[str, WideColumn]]
    known: Annotated[Known | None, PlainValidator(Known.of)] = None
    join: OneOrMany[Join] = Field([])
    only: dict[str, OneOrMany[str]] = Field({})
    skip: dict[str, OneOrMany[str]] = Field({})
    missing: OneOrMany[str] = Field([])
    date_order: AnyCase[DateOrder] | None = None
    optional: bool = False
    if_present: OneOrMany[AnyCase[str]] = Field([])

    @classmethod
    def of(cls, name: str, keys: dict[str, Any], place: KeyPath) -> Self:
        """The section with these `section_keys`."""
        fields = {key: keys[key] for key in FIELDS[name] if key in keys}
        codes = fields.pop("code", []) if name in KINDS else []
        wide = {kind: _wide_tables(keys[key]) for key, kind in KINDS.items() if key in keys}
        about = {key: value for key, value in keys.items() if key in (*_ABOUT_THE_TABLE, "known")}
        return cls.checked(
            {"file": name, **about, "name": name, "fields": fields, "codes": codes, "wide": wide, "place": place}, place
        )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for key in self.if_present:
            if key not in FIELDS[self.name]:
                self.place.refuse(f"under if_present, “{key}” should be one of {', '.join(FIELDS[self.name])}.")
            self.fields.setdefault(key, Column(place=self.place, column=key, optional=True))
        for key, column in self.fields.items():
            if not key.endswith(("time", "date")) and (timing := column.model_fields_set & _TIMING):
                column.place.refuse(f"only a time can have {min(timing)}.")
        for key in (key for key in NEEDED.get(self.name, ()) if key not in self.fields):
            self.place.refuse(f'say which column holds {key}, as {key} = "COLUMN".')
        if "patient_id" in FIELDS[self.name] and not self.fields.keys() & _IDS:
            self.place.refuse("say whose each row is, with patient_id, stay_id or both.")
        if not self.events and self.name == "wide":
            self.place.refuse("list its columns, under [wide.labs], [wide.vitals] or [wide.diagnoses].")
        return self

    @cached_property
    def filters(self) -> list[tuple[Column, list[str], bool]]:
        """A column, some values, and whether the rows with those are the ones to keep."""
        tables = (self.only, True), (self.skip, False)
        return [
            (Column(place=self.place, column=header), values, keep)
            for table, keep in tables
            for header, values in table.items()
        ]

    @cached_property
    def events(self) -> list[EventColumns]:
        if self.name not in KINDS:
            return [
                self._wide_events(kind, column) for kind, columns in self.wide.items() for column in columns.values()
            ]
        kind, fields = KINDS[self.name], self.fields
        if kind not in ("diagnosis", "procedure"):
            return [EventColumns(kind, fields, self.known)]
        if not self.codes and "name" in fields:
            named = {"code": fields["name"], "system": Column(place=self.place, value=NAMED)}
            return [
                EventColumns(kind, {key: column for key, column in fields.items() if key != "name"} | named, self.known)
            ]
        if not self.codes or "system" not in fields:
            self.place.refuse('give code and system, such as code = "DX" and system = "ICD-10", or else name alone.')
        several = len(self.codes) > 1
        if several and "name" in fields:
            self.place.refuse(f"name cannot go with several code columns. List the names under [{kind}_names].")
        return [
            EventColumns(kind, fields | {"code": code}, self.known, code if several else None) for code in self.codes
        ]

    def _wide_events(self, kind: Kind, column: WideColumn) -> EventColumns:
        allowed = {"unit"} if kind in MEASURED else {"route"} if kind == "medication" else {"code", "system"}
        stated = column.model_fields_set & {"unit", "route", "code", "system"}
        if stated - allowed:
            column.place.refuse(f"a {kind} has no {min(stated - allowed)}.")
        fields = {key: Column(place=column.place, value=getattr(column, key)) for key in stated}
        name = Column(place=column.place, value=column.name)
        if kind in MEASURED:
            fields |= {"test": name, "value": column}
        elif kind == "medication":
            fields["drug"] = name
        elif len(fields) == 1:
            column.place.refuse(
                'code and system go together, such as code = "I48", system = "ICD-10". Or give only a name.'
            )
        elif not fields:
            fields = {"code": name, "system": Column(place=column.place, value=NAMED), "name": name}
        shared = {key: field for key, field in self.fields.items() if key in FIELDS["wide"]}
        return EventColumns(kind, shared | fields, column.known, column, is_flag=kind not in MEASURED)


def section_keys(name: str, table: Any) -> dict[str, Any]:
    """A section's table, with each key as we spell it."""
    further = [*KINDS] if name in ("stays", "wide") else ["known"] if name in KINDS else []
    further += _TEMPLATE_NAMES if "code" in FIELDS[name] else ()
    keys = our_keys(table, [*FIELDS[name], *further, *_ABOUT_THE_TABLE])
    return {_TEMPLATE_NAMES.get(key, key): value for key, value in keys.items()}


def _wide_tables(table: Any) -> Any:
    """Each header's entry as a whole `WideColumn`: `true` is its own name, and the table's `known` is for all."""
    if not isinstance(table, dict):
        return table
    usual, columns = {key: value for key, value in table.items() if key == "known"}, {}
    for header, entry in table.items():
        if header != "known" and entry != "false":
            stated = entry if isinstance(entry, dict) else {} if entry == "true" else {"name": entry}
            columns[header] = whole = placed({"column": header, "name": header}, entry.place)
            whole.update(usual | {key.lower(): value for key, value in stated.items()})
    return columns
