"""What a mapping can say about one table and its columns. Its sections and fields are the clinic layout's tables and
columns, and docs/reference/mappings.md explains each key."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, PlainValidator, model_validator

from engine.schema import MEASURED, Kind
from engine.sources.mapping.validation import AnyCase, KeyPath, MappingPart, OneOrMany, Text, as_list
from engine.sources.values import NAMED, DateOrder

KINDS: dict[str, Kind] = {
    "diagnoses": "diagnosis",
    "procedures": "procedure",
    "medications": "medication",
    "labs": "lab",
    "vitals": "vital",
}
WIDE_KINDS: dict[str, Kind] = KINDS | {"categories": "context"}
CATEGORIES = ("sex", "admission_type", "admission_source", "destination", "race", "insurance", "language", "site")
SECONDS = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": 86_400}
DAYS_IN = {"days": 1, "months": 365.25 / 12, "years": 365.25}
"""The keys under which a registry may give its follow-up time."""

_IDS = ("patient_id", "stay_id")
_CODED = (*_IDS, "code", "system", "name", "time")
_RESULTS = (*_IDS, "test", "value", "time", "result_time", "unit", "low", "high", "flag", "specimen", "status")
_NAMES = ("code", "system", "name")
FIELDS = {
    "stays": (
        *(*_IDS, "admit_time", "discharge_time", "died", "death_time", "age", "birth_date", "birth_year"),
        *(*CATEGORIES, "followed_until"),
    ),
    "registry": ("patient_id", *DAYS_IN, "died", "age", "sex", "race", "insurance", "language", "site"),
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
_ABOUT_THE_TABLE = ("file", "join", "only", "skip", "missing", "date_order", "optional", "if_present")
_TIMING = {"clock", "offset", "since", "minus", "month", "days_in_hospital"}
_FURTHER_KEYS: dict[Kind, set[str]] = {"medication": {"route"}, "context": set()}
_ORIGINS = ("admission", "discharge", "patient")
_KNOWN = re.compile(r"(admission|discharge)(?: ?\+ ?(\d{1,4}(?:\.\d+)?) ?(h|hours?|d|days?))?|time")


def _origin(given: Any) -> "str | datetime | Column":
    """Parse `since`, the time from which an offset counts."""
    if isinstance(given, dict):
        return Column.model_validate(given)
    with suppress(ValueError):
        return datetime.fromisoformat(str(given)).replace(tzinfo=None)
    if str(given).lower() not in _ORIGINS:
        raise ValueError(f'should be {", ".join(_ORIGINS)}, a date such as 1899-12-30, or {{ column = "NAME" }}')
    return str(given).lower()


class Column(MappingPart):
    """Where a field's text comes from, and how it is read."""

    shorthand: ClassVar[str | None] = "column"
    column: Text | None = None
    other_names: OneOrMany[str] = Field(default=[], alias="or")
    value: Text | None = None
    file: Text | None = None
    optional: bool = False
    values: dict[str, str] = Field(default={})
    others: str | None = None
    missing: OneOrMany[str] = Field(default=[])
    named_by: "Column | None" = None
    clock: "Column | None" = None
    offset: AnyCase[Literal["seconds", "minutes", "hours", "days"]] | None = None
    since: Annotated[Any, PlainValidator(_origin)] = None
    minus: "Column | None" = None
    month: "Column | None" = None
    days_in_hospital: "Column | None" = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.column) == bool(self.value):
            raise ValueError('give a column, as { column = "NAME" }, or one value for every row, as { value = "…" }.')
        if bool(self.offset) != bool(self.since) or (self.minus and not self.offset):
            raise ValueError('an offset needs its unit and its start, such as offset = "minutes", since = "admission".')
        if self.clock and self.offset:
            raise ValueError("give clock or offset, not both.")
        return self

    def __hash__(self) -> int:
        return hash((self.place, self.column))

    @property
    def names(self) -> tuple[str, ...]:
        """The headers to look for, in order. There are none for a constant."""
        return (self.column, *self.other_names) if self.column else ()


def implied_column(place: KeyPath, **keys: Any) -> Column:
    """Return a column that the mapping implies at `place`, without spelling it out."""
    return Column.model_construct(place=place, **keys)


class Delay(MappingPart):
    """Values become known some `seconds` after the admission, the discharge, or the row's own time."""

    after: str
    """One of "admission", "discharge" and "time"."""
    seconds: int = 0


def _known(given: Any) -> Column | Delay:
    """Parse `known`, which says when values became known: at another column's time, or after a delay."""
    if isinstance(given, dict):
        return Column.model_validate(given)
    if not (parts := _KNOWN.fullmatch(str(given).lower())):
        raise ValueError(
            'should be "admission", "admission + 6h", "discharge", "time" for the row\'s own time, '
            'or { column = "NAME" }'
        )
    unit = "days" if (parts[3] or "").startswith("d") else "hours"
    return Delay(after=parts[1] or "time", seconds=round(float(parts[2] or 0) * SECONDS[unit]))


Known = Annotated[Column | Delay | None, PlainValidator(_known)]


class WideColumn(Column):
    """A column of one test's results, of one diagnosis's, procedure's or drug's yes and no, or of categories."""

    name: Text | None = None
    known: Known = None
    unit: Text | None = None
    route: Text | None = None
    code: Text | None = None
    system: Text | None = None


def _spelled_out(table: Any) -> Any:
    """Expand each header's entry to a `WideColumn`: `true` is its own name, and the table's `known` is for all."""
    if not isinstance(table, dict):
        return table
    for_all, columns = {"known": table["known"]} if "known" in table else {}, {}
    for header, entry in table.items():
        if header != "known" and entry != "false":
            stated = entry if isinstance(entry, dict) else {"name": header if entry == "true" else entry}
            stated = {key.lower(): stated[key] for key in stated}
            columns[header] = {"name": header} | ({} if "value" in stated else {"column": header}) | for_all | stated
    return columns


def _inside_data(name: str) -> str:
    name = name.replace("\\", "/").removeprefix("./")
    if name.startswith(("/", "~/")) or name[1:3] == ":/" or ".." in name.split("/"):
        raise ValueError("a mapping reads only what is inside DATA. Give the file's name or its path from there.")
    return name


def _paired(on: Any) -> Any:
    """Pair each header that stands alone with itself."""
    return on if isinstance(on, dict) else {str(header): header for header in as_list(on)}


File = Annotated[Text, AfterValidator(_inside_data)]
WideColumns = Annotated[dict[str, WideColumn], BeforeValidator(_spelled_out)]


class Join(MappingPart):
    """Another file, whose columns are added to the rows that they match."""

    file: File = ""
    on: Annotated[dict[str, Text], BeforeValidator(_paired)] = Field(default={})
    """Headers of the tables so far, each with its match in this one."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.file and self.on):
            raise ValueError('a join needs its file and the column to match, as { file = "patients", on = "PAT_ID" }.')
        return self


@dataclass(frozen=True)
class EventColumns:
    """One event in each row of a table, or in each row that has the column `given`."""

    kind: Kind
    fields: dict[str, Column]
    known: Known
    given: Column | None = None
    is_flag: bool = False


class TableMapping(MappingPart, extra="allow"):
    """One section of a mapping, which describes one table. Its extra keys are its heading's `FIELDS`."""

    __pydantic_extra__: dict[str, Column]
    file: File = ""
    code: OneOrMany[Column] = Field(default=[], validation_alias=AliasChoices("code", "icd_code"))
    system: Column | None = Field(default=None, validation_alias=AliasChoices("system", "icd_version"))
    diagnoses: WideColumns = Field(default={})
    procedures: WideColumns = Field(default={})
    medications: WideColumns = Field(default={})
    labs: WideColumns = Field(default={})
    vitals: WideColumns = Field(default={})
    categories: WideColumns = Field(default={})
    known: Known = None
    join: OneOrMany[Join] = Field(default=[])
    only: dict[str, OneOrMany[str]] = Field(default={})
    skip: dict[str, OneOrMany[str]] = Field(default={})
    missing: OneOrMany[str] = Field(default=[])
    date_order: AnyCase[DateOrder] | None = None
    optional: bool = False
    if_present: OneOrMany[AnyCase[str]] = Field(default=[])
    show: OneOrMany[Text] = Field(default=[])
    """The headers of a roster's further columns."""

    @classmethod
    def allowed_keys(cls, place: KeyPath) -> list[str]:
        heading = place.keys[0]
        further = [*WIDE_KINDS] if heading in ("stays", "registry", "wide") else ["known"] if heading in KINDS else []
        further += ["icd_code", "icd_version"] if "code" in FIELDS[heading] else []
        further += ["show"] if heading == "roster" else []
        return [*FIELDS[heading], *further, *_ABOUT_THE_TABLE]

    @property
    def heading(self) -> str:
        return self.place.keys[0]

    @property
    def fields(self) -> dict[str, Column]:
        """The column of each field that is mapped. Of several code columns, this has the first."""
        columns = {key: implied_column(self.place, column=key, optional=True) for key in self.if_present}
        columns |= self.stated() | ({"code": self.code[0]} if self.code else {})
        return {key: columns[key] for key in FIELDS[self.heading] if columns.get(key)}

    def completed(self) -> Self:
        """Return the section with its file, which defaults to its heading. Refuses one that lacks what it needs."""
        heading, fields = self.heading, self.fields
        for key in (key for key in self.if_present if key not in FIELDS[heading]):
            self.place.at("if_present").refuse(f"“{key}” should be one of {', '.join(FIELDS[heading])}.")
        untimed = [column for key, column in fields.items() if not key.endswith(("time", "date", "until"))]
        for column in untimed + [events.given for events in self.events() if events.given]:
            if timing := column.model_fields_set & _TIMING:
                column.place.refuse(f"only a time can have {min(timing)}.")
        for key in (key for key in NEEDED.get(heading, ()) if key not in fields):
            self.place.refuse(f'say which column holds {key}, as {key} = "COLUMN".')
        if heading == "registry":
            if len(fields.keys() & DAYS_IN) != ("died" in fields):
                self.place.refuse('give the follow-up as died = "COLUMN" with one of days, months and years.')
        elif "patient_id" in FIELDS[heading] and not fields.keys() & _IDS:
            self.place.refuse("say whose each row is, with patient_id, stay_id or both.")
        if heading == "wide" and not self.events():
            self.place.refuse("list its columns, under [wide.labs], [wide.vitals] or [wide.diagnoses].")
        return self.model_copy(update={"file": self.file or heading})

    def events(self) -> list[EventColumns]:
        """List the events that each row can hold."""
        kind, fields, several = KINDS.get(self.heading), self.fields, len(self.code) > 1
        if several and not kind:
            self.place.at("code").refuse("this should be one column, not a list.")
        if several and "name" in fields:
            self.place.refuse(f"name cannot go with several code columns. List the names under [{kind}_names].")
        if not kind:
            shared = {key: column for key, column in fields.items() if key in FIELDS["wide"]}
            tables = {kind: getattr(self, key).values() for key, kind in WIDE_KINDS.items()}
            return [_wide_events(kind, column, shared) for kind, columns in tables.items() for column in columns]
        if kind not in ("diagnosis", "procedure"):
            return [EventColumns(kind, fields, self.known)]
        if not self.code and "name" in fields:
            named = {"code": fields.pop("name"), "system": implied_column(self.place, value=NAMED)}
            return [EventColumns(kind, fields | named, self.known)]
        if not self.code or "system" not in fields:
            self.place.refuse('give code and system, such as code = "DX" and system = "ICD-10", or else name alone.')
        return [
            EventColumns(kind, fields | {"code": code}, self.known, code if several else None) for code in self.code
        ]


def _wide_events(kind: Kind, column: WideColumn, shared: dict[str, Column]) -> EventColumns:
    """Return a wide column's events. `shared` has the ids and the time, which are the whole row's."""
    allowed = {"unit"} if kind in MEASURED else _FURTHER_KEYS.get(kind, {"code", "system"})
    stated = column.model_fields_set & {"unit", "route", "code", "system"}
    if stated - allowed:
        column.place.refuse(f"a {kind.replace('context', 'category')} has no {min(stated - allowed)}.")
    fields = {key: implied_column(column.place, value=getattr(column, key)) for key in stated}
    name = implied_column(column.place, value=column.name)
    if has_values := kind in (*MEASURED, "context"):
        fields |= {"test": name, "value": column}
    elif kind == "medication":
        fields["drug"] = name
    elif len(fields) == 1:
        column.place.refuse('code and system go together, as code = "I48", system = "ICD-10". Or give only a name.')
    elif not fields:
        fields = {"code": name, "system": implied_column(column.place, value=NAMED), "name": name}
    return EventColumns(kind, shared | fields, column.known, column, is_flag=not has_values)
