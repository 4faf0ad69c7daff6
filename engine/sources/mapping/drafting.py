"""A first mapping of some tables, with a comment on each guess and on each thing left to decide."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator

import pandas as pd

from engine.sources.mapping.sections import FIELDS, NEEDED
from engine.sources.mapping.survey import TableSample, hints, says, spaced
from engine.sources.mapping.validation import UNDECIDED
from engine.terminology.conditions import condition_named
from engine.terminology.drugs import drug_classes
from engine.terminology.measurements import identify
from engine.terminology.tables import words

MARK = "DECIDE"
IDS = ("patient_id", "stay_id")
_MEANINGS = {
    "sex": "F or M",
    "admission_type": "emergency, urgent or elective",
    "admission_source": "words such as emergency room",
    "destination": "words such as home or died",
}
_INTRODUCTION = (
    "A draft by `heartgraph map`, from the headers and first rows. Check each line that says “guessed”, and settle "
    f'each that says {MARK}. A "{UNDECIDED}" outside a comment stops the reading. '
    "docs/reference/mappings.md explains every key."
)
_OF_A_PATIENT = ("sex", "birth_date", "birth_year", "death_time", "race", "language")


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def as_key(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z0-9_-]+", text) else quoted(text)


def comment(text: str) -> list[str]:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.wrap(printable, 118, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)


def _hinted(table: str, text: str) -> str:
    return next((key for key, pattern in hints()[table].items() if says(text, pattern)), "")


def _coded(field: str, header: str, meanings: dict[str, str]) -> str:
    values = ", ".join(f"{as_key(code)} = {meaning}" for code, meaning in meanings.items())
    return f"{field} = {{ column = {quoted(header)}, values = {{ {values} }} }}"


class SectionDraft:
    """One section of a draft, which uses up its table's columns field by field."""

    def __init__(self, name: str, sample: TableSample) -> None:
        self.name, self.sample, self.unused = name, sample, list(sample.headers)
        self.chosen: dict[str, str] = {}
        self.lines = [
            "",
            f"[{name}]" if name in ("stays", "registry") else f"[[{name}]]",
            f"file = {quoted(sample.file)}",
        ]

    def use(self, *headers: str | None) -> None:
        self.unused = [header for header in self.unused if header not in headers]

    def field(
        self, field: str, needed: bool = False, among: list[str] | None = None, sample: TableSample | None = None
    ) -> None:
        """Write a field's line, or a question if no one column suits it."""
        sample = sample or self.sample
        headers = sample.candidates(field) if among is None else among
        headers = [header for header in headers if header in self.unused or sample is not self.sample]
        if len(headers) != 1:
            could = f" It could be {' or '.join(map(quoted, headers))}." if headers else ""
            if needed or headers:
                self.lines += comment(f"{MARK}: which column is {field}?{could}")
                self.lines.append(f'{"" if needed else "# "}{field} = "{UNDECIDED}"')
            return
        self.chosen[field] = header = headers[0]
        self.use(header, clock := sample.clock(header))
        column = f"{{ column = {quoted(header)}, clock = {quoted(clock)} }}" if clock else quoted(header)
        line, codes = f"{field} = {column}", sample.codes(header) if field in ("died", *_MEANINGS) else []
        if field == "died" and (says(header, "censor|alive") or not sample.holds(header, "flag", 1)):
            meanings = {code: _hinted("died", code) or quoted(UNDECIDED) for code in codes or ["VALUE"]}
            if quoted(UNDECIDED) in meanings.values():
                self.lines += comment(f"{MARK}: true for each value that means a death, and else false.")
            line = _coded(field, header, meanings)
        self.lines.append(line if words(header) == words(field) else f"{line}  # guessed")
        short = [code for code in codes if len(code) <= 2 or code.replace(".", "").isdigit()]
        if field in _MEANINGS and short and not (field == "sex" and {*map(str.upper, short)} <= {"F", "M"}):
            self.lines += comment(f"{MARK}: what do its codes mean? Give {_MEANINGS[field]}, in place of that line:")
            self.lines.append("# " + _coded(field, header, dict.fromkeys(codes, quoted(UNDECIDED))))

    def ids(self) -> None:
        for field in IDS:
            self.field(field, needed=field == "patient_id" and not self.sample.candidates("stay_id"))

    def times(self) -> None:
        dates, late = self.sample.candidates("time"), self.sample.candidates("result_time")
        late = late if len(dates) > len(late) and "result_time" in FIELDS[self.name] else []
        self.field("time", among=[header for header in dates if header not in late])
        self.field("result_time", among=late)
        if "time" not in self.chosen:
            self.lines += comment("Without a time, each row is known only at discharge.")

    def codes(self) -> None:
        headers = self.sample.candidates("code")
        listed = f"[{', '.join(map(quoted, headers))}]" if len(headers) > 1 else quoted(headers[0])
        self.lines.append(f"code = {listed}  # guessed")
        self.use(*headers)
        shapes = (icd for icd in ("ICD-10", "ICD-9") if self.name == "diagnoses" and self.sample.holds(headers[0], icd))
        if self.sample.candidates("system"):
            self.field("system", needed=True)
        elif system := _hinted("systems", headers[0]) or next(shapes, None):
            self.lines.append(f'system = "{system}"  # guessed')
        else:
            self.lines += comment(f'{MARK}: "ICD-9", "ICD-10", "ICD" for both, "SNOMED", "CPT", "OPS" or "local".')
            self.lines.append(f'system = "{UNDECIDED}"')

    def wide(self) -> None:
        """Add the columns that are results of common tests, and every column of yes and no."""
        entries = {header: entry for header in self.unused if (entry := wide_entry(self.sample, header))}
        self.use(*entries)
        for table in dict.fromkeys(table for table, _ in entries.values()):
            timed = "time" in self.chosen and table in ("labs", "medications")
            known = "at the row's time" if timed else "at discharge"
            about = f'These are known {known}. If that is not so, add a line such as known = "admission + 6h".'
            self.lines += ["", f"[{self.name}.{table}]", *comment(about)]
            self.lines += [line for under, line in entries.values() if under == table]

    def finished(self) -> list[str]:
        unread = f"{MARK}: these columns of {self.sample.file} are not read: {', '.join(map(quoted, self.unused))}."
        return [*self.lines, *comment(unread)] if self.unused else self.lines


def wide_entry(sample: TableSample, header: str) -> tuple[str, str] | None:
    """Choose a column's wide table and its line there. An unfamiliar yes and no may be an outcome, so is a comment."""
    key = as_key(header)
    if sample.holds(header, "flag"):
        if condition := condition_named(header) or condition_named(spaced(header)):
            written = " ".join(words(header)).capitalize()  # "Severe anaemia" says more than its condition
            name = written if " " in written and condition_named(written) == condition else condition
            return "diagnoses", f"{key} = {quoted(name)}  # guessed"
        if says(header, hints()["outcome"]):
            return None
        if table := _hinted("flags", header) or ("medications" if drug_classes(header) else ""):
            return table, f"{key} = true  # guessed"
        return "diagnoses", f"# {key} = true  # {MARK}: use this line only if it was known by discharge"
    if sample.holds(header, "pressure") and says(header, hints()["pressure"]):
        return "labs", f'{key} = {{ name = "Blood pressure", unit = "mmHg" }}  # guessed'
    if not sample.holds(header, "number") or not (identified := identify("test", header.lower(), "")):
        return None
    name, unit = identified.measurement.reported_as or identified.measurement.name, identified.measurement.unit
    if identified.conversions:
        return "labs", f"{key} = true  # guessed: {name}"
    return "labs", f"{key} = {{ name = {quoted(name)} }}  # {MARK}: add its unit, such as unit = {quoted(unit)}"


def tests_section(names: Iterable[str]) -> list[str]:
    lines = [f'# {as_key(name)} = "{UNDECIDED}"' for name in names]
    about = (
        f"{MARK}: these are not recognised as common tests, so each is kept under its own name. If one is common, or a "
        'study knows it by another name, give that: "creatinine", or { name = "creatinine", unit = "mg/dL" }.'
    )
    return ["", "[tests]", *comment(about), *lines] if lines else []


def _section_of(sample: TableSample) -> str | None:
    """Guess the heading under which a table belongs. "patients" is a table to join to the stays."""

    def has(*fields: str) -> bool:
        return all(map(sample.candidates, fields))

    if not has("patient_id") and not has("stay_id"):
        return None
    if has("test", "value"):
        return "vitals" if says(sample.file, "vital|flowsheet") else "labs"
    if has("drug"):
        return "medications"
    if has("code"):
        is_procedure = says(f"{sample.file} {sample.candidates('code')}", r"proc|\b(px|cpt|ops)\b")
        return "procedures" if is_procedure else "diagnoses"
    if has("patient_id") and any(map(has, _OF_A_PATIENT)):
        return "patients" if any(map(has, _OF_A_PATIENT[:3])) else "deaths"
    lines = [entry[1] for header in sample.headers if (entry := wide_entry(sample, header))]
    return None if says(sample.file, "outcome|follow|endpoint") or all(line[0] == "#" for line in lines) else "wide"


def _stays_section(sample: TableSample, patient_tables: list[TableSample]) -> list[str]:
    draft = SectionDraft("stays", sample)
    for field in FIELDS["stays"]:
        draft.field(field, needed=field in (*NEEDED["stays"], "admit_time"))
    if patient_tables and "patient_id" in draft.chosen:
        patients = patient_tables.pop(0)
        on = f"{{ {as_key(draft.chosen['patient_id'])} = {quoted(patients.candidates('patient_id')[0])} }}"
        draft.lines.append(f"join = {{ file = {quoted(patients.file)}, on = {on} }}  # guessed")
        for field in (field for field in _OF_A_PATIENT if not sample.candidates(field)):
            draft.field(field, sample=patients)
    if "stay_id" not in draft.chosen:
        draft.lines += comment("Without a stay_id, each stay is known by its patient and admission time.")
    if not draft.chosen.keys() & {"died", "death_time", "destination"}:
        draft.lines += comment(f'{MARK}: give died, death_time, destination or [deaths], or lacks = ["deaths"] on top.')
    coded = SectionDraft("diagnoses", sample)
    if code_columns := sample.candidates("code"):
        coded.ids()
        coded.codes()
        draft.use(*code_columns)
    draft.wide()
    return draft.finished() + (coded.lines if code_columns else [])


def _other_section(name: str, sample: TableSample, tests: set[str]) -> list[str]:
    draft = SectionDraft(name, sample)
    draft.ids()
    if "code" in FIELDS[name]:
        draft.codes()
        return draft.finished()
    if name != "deaths":
        draft.times()
    for field in (field for field in FIELDS[name] if field not in (*IDS, "time", "result_time")):
        draft.field(field, needed=field in NEEDED.get(name, ()))
    if name == "wide":
        draft.wide()
    if test := draft.chosen.get("test"):
        tests |= {name for name in sample.codes(test, most=1_000) if not identify("test", name.lower(), "")}
    return draft.finished()


def top_lines(samples: list[TableSample]) -> Iterator[str]:
    yield from comment(_INTRODUCTION)
    orders = {order for sample in samples for order in sample.date_orders()}
    if len(settled := orders - {"either"}) == 1:
        yield f'date_order = "{settled.pop()}"  # some dates can be read only this way'
    elif orders == {"either"}:
        yield f'date_order = "{UNDECIDED}"  # {MARK}: "dmy" if 03/02 is in February, or "mdy" if it is in March'
    if missing := sorted({word for sample in samples for word in sample.missing_words()}):
        yield f"missing = [{', '.join(map(quoted, missing))}]  # guessed: these stand among numbers or dates"


def draft_text(samples: list[TableSample], unread: list[str]) -> str:
    """Write a whole mapping. `unread` has a sentence for each file that could not be opened."""
    unread = unread + [f"{sample.file} seems to have no header row." for sample in samples if not sample.has_header]
    samples = [sample for sample in samples if sample.has_header]
    signs_of_stays = ("admit_time", "discharge_time", "admission_type", "destination", "stay_id", "patient_id")
    ranked = sorted(samples, key=lambda sample: [not sample.candidates(field) for field in signs_of_stays])
    stays = ranked[0] if ranked else TableSample(UNDECIDED, pd.DataFrame())
    names = {sample: _section_of(sample) for sample in samples if sample is not stays}
    patient_tables, tests = [sample for sample, name in names.items() if name == "patients"], set[str]()
    lines = [*top_lines(samples), *_stays_section(stays, patient_tables)]
    for sample, name in names.items():
        if name in FIELDS:
            lines += _other_section(name, sample, tests)
        elif name is None or sample in patient_tables:
            columns = ", ".join(map(quoted, sample.headers))
            unread.append(f"What {sample.file} holds is not clear. Its columns: {columns}.")
    lines += tests_section(sorted(tests))
    for sentence in unread:
        lines += ["", *comment(f"{MARK}: {sentence}")]
    return "\n".join(lines) + "\n"


def tests_text(source: str, names: list[str]) -> str:
    """Write a mapping of `[tests]` alone, for records whose layout is known."""
    about = f"{source} records are read without a mapping. This one can add names and units for their tests."
    example = '# Every test is recognised. A line here would be: CREAT = { name = "creatinine", unit = "mg/dL" }'
    return "\n".join([*comment(about), *(tests_section(names) or ["", "[tests]", example])]) + "\n"
