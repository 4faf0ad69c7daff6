"""What a mapping can say about one table. Its sections and fields are the clinic layout's tables and columns."""

from dataclasses import dataclass, field, replace

from engine.schema import MEASURED, Kind
from engine.sources.mapping.columns import CODING, Column, Known, column, column_of, known
from engine.sources.mapping.entries import Entry
from engine.sources.systems import NAMED
from engine.sources.values import DateOrder

DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy")
KINDS: dict[str, Kind] = {
    "diagnoses": "diagnosis",
    "procedures": "procedure",
    "medications": "medication",
    "labs": "lab",
    "vitals": "vital",
}
CATEGORIES = ("sex", "admission_type", "admission_source", "destination", "race", "insurance", "language", "site")

_IDS = ("patient_id", "stay_id")
_CODED = (*_IDS, "code", "system", "name", "time")
_RESULTS = (*_IDS, "test", "value", "time", "result_time", "unit", "low", "high", "flag", "specimen")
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


@dataclass(frozen=True)
class Join:
    file: str
    on: list[tuple[Column, Column]]
    """Columns of the tables so far, each with its match in this one."""


@dataclass(frozen=True)
class Events:
    """One event in each row of a table, or in each row that has the column `given`."""

    kind: Kind
    fields: dict[str, Column]
    known: Known | None
    given: Column | None = None
    is_flag: bool = False


@dataclass(frozen=True)
class Section:
    entry: Entry
    name: str
    file: str
    fields: dict[str, Column]
    events: list[Events] = field(default_factory=list)
    joins: list[Join] = field(default_factory=list)
    filters: list[tuple[Column, tuple[str, ...], bool]] = field(default_factory=list)
    """A column, some values, and whether the rows with those are the ones to keep."""
    missing: tuple[str, ...] = ()
    date_order: DateOrder | None = None
    optional: bool = False


def section_keys(name: str, entry: Entry) -> dict[str, Entry]:
    own = [*KINDS] if name in ("stays", "wide") else ["known"] if name in KINDS else []
    own += _TEMPLATE_NAMES if "code" in FIELDS[name] else ()
    keys = entry.keys([*FIELDS[name], *own, *_ABOUT_THE_TABLE])
    return {_TEMPLATE_NAMES.get(key, key): value for key, value in keys.items()}


def section(name: str, entry: Entry, keys: dict[str, Entry]) -> Section:
    usual = [each.choice(FIELDS[name]) for each in keys["if_present"].each()] if "if_present" in keys else []
    codes = [column(each) for each in keys["code"].each()] if name in KINDS and "code" in keys else []
    fields = {key: Column(entry, (key,), optional=True) for key in usual}
    for key in (key for key in FIELDS[name] if key in keys):
        fields[key] = codes[0] if key == "code" and codes else column(keys[key], key.endswith(("time", "date")))
    for key in (key for key in NEEDED.get(name, ()) if key not in fields):
        entry.refuse(f'say which column holds {key}, as {key} = "COLUMN".')
    if "patient_id" in FIELDS[name] and not fields.keys() & _IDS:
        entry.refuse("say whose each row is, with patient_id, stay_id or both.")
    events = [each for key in KINDS if key in keys for each in _wide(KINDS[key], keys[key], fields)]
    if name in KINDS:
        events = _long(KINDS[name], entry, fields, codes, known(keys["known"]) if "known" in keys else None)
    elif name == "wide" and not events:
        entry.refuse("list its columns, under [wide.labs], [wide.vitals] or [wide.diagnoses].")
    filters = [
        (Column(values, (header,)), values.texts(), key == "only")
        for key in ("only", "skip")
        if key in keys
        for header, values in keys[key].items()
    ]
    return Section(
        entry,
        name,
        _file(keys["file"]) if "file" in keys else name,
        fields,
        events,
        [_join(each) for each in keys["join"].each()] if "join" in keys else [],
        filters,
        keys["missing"].texts() if "missing" in keys else (),
        keys["date_order"].choice(DATE_ORDERS) if "date_order" in keys else None,
        "optional" in keys and keys["optional"].yes(),
    )


def _file(entry: Entry) -> str:
    name = entry.text().replace("\\", "/").removeprefix("./")
    if name.startswith(("/", "~/")) or name[1:3] == ":/" or ".." in name.split("/"):
        entry.refuse("a mapping reads only what is inside DATA. Give the file's name or its path from there.")
    return name


def _join(entry: Entry) -> Join:
    keys = entry.keys(("file", "on"))
    if len(keys) < 2 or not keys["on"].value:
        entry.refuse('a join needs its file and the column to match, such as { file = "patients", on = "PAT_ID" }.')
    on, file = keys["on"], _file(keys["file"])
    pairs = on.items() if isinstance(on.value, dict) else ((each.text(), each) for each in on.each())
    return Join(file, [(Column(on, (own,)), Column(on, (other.text(),), file=file)) for own, other in pairs])


def _long(kind: Kind, entry: Entry, fields: dict[str, Column], codes: list[Column], when: Known | None) -> list[Events]:
    if kind in ("diagnosis", "procedure"):
        if not codes and "name" in fields:
            named = {"code": fields["name"], "system": Column(entry, constant=NAMED)}
            return [Events(kind, {key: each for key, each in fields.items() if key != "name"} | named, when)]
        if not codes or "system" not in fields:
            entry.refuse('give code and system, such as code = "DX" and system = "ICD-10", or else name alone.')
    if len(codes) > 1:
        if "name" in fields:
            entry.refuse(f"name cannot go with several code columns. List the names under [{kind}_names].")
        return [Events(kind, fields | {"code": code}, when, given=code) for code in codes]
    return [Events(kind, fields, when)]


def _wide(kind: Kind, entry: Entry, table: dict[str, Column]) -> list[Events]:
    """Columns that are each one test's results, or one diagnosis's, procedure's or drug's yes and no."""
    listed = dict(entry.items())
    usual = known(listed.pop("known")) if "known" in listed else None
    shared = {key: each for key, each in table.items() if key in FIELDS["wide"]}
    own = ("unit",) if kind in MEASURED else ("route",) if kind == "medication" else ("code", "system")
    events = []
    for header, each in listed.items():
        if each.value is False:
            continue
        keys = {} if each.value is True else each.keys(("name", "known", *own, *CODING), short="name")
        given = column_of(each, {"column": each.at("column", header)} | keys)
        fields = {key: Column(each, constant=keys[key].text()) for key in own if key in keys}
        name = Column(each, constant=keys["name"].text() if "name" in keys else header)
        if kind in MEASURED:
            fields |= {"test": name, "value": given}
        elif kind == "medication":
            fields["drug"] = name
        elif len(fields) == 1:
            each.refuse('code and system go together, such as code = "I48", system = "ICD-10". Or give only a name.')
        elif not fields:
            fields = {"code": name, "system": replace(name, constant=NAMED), "name": name}
        when = known(keys["known"]) if "known" in keys else usual
        events.append(Events(kind, shared | fields, when, given, is_flag=kind not in MEASURED))
    return events
