"""A first mapping of some tables, with a comment on each guess and on each thing left to decide."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator

import pandas as pd

from engine.sources.mapping.entries import UNDECIDED
from engine.sources.mapping.sections import FIELDS, NEEDED
from engine.sources.mapping.survey import Sample, hints, says
from engine.terminology.measurements import identify
from engine.terminology.words import words

MARK = "DECIDE"
_INTRODUCTION = (
    "A draft by `heartgraph map`, from the headers and first rows. Check each line that says “guessed”, and settle "
    f'each that says {MARK}. A "{UNDECIDED}" outside a comment stops the reading. docs/mappings.md explains every key.'
)
_IDS = ("patient_id", "stay_id")
_OF_A_PATIENT = ("sex", "birth_date", "birth_year", "death_time", "race", "language")
_MEANINGS = {
    "sex": "F or M",
    "admission_type": "emergency, urgent or elective",
    "admission_source": "words such as emergency room",
    "destination": "words such as home or died",
}
_SYSTEMS = {"CPT": r"\bcpt", "OPS": r"\bops\b", "SNOMED": r"snomed|\bsct\b", "ICD-10": "icd ?10", "ICD-9": "icd ?9"}


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z0-9_-]+", text) else quoted(text)


def _comment(text: str) -> list[str]:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.wrap(printable, 118, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)


def _coded(field: str, header: str, meanings: dict[str, str]) -> str:
    values = ", ".join(f"{_key(code)} = {meaning}" for code, meaning in meanings.items())
    return f"{field} = {{ column = {quoted(header)}, values = {{ {values} }} }}"


def tests_section(names: Iterable[str]) -> list[str]:
    lines = [f'# {_key(name)} = "{UNDECIDED}"' for name in names]
    about = (
        f"{MARK}: these are not recognised as common tests, so each is kept under its own name. If one is common, or a "
        'study knows it by another name, give that: "creatinine", or { name = "creatinine", unit = "mg/dL" }.'
    )
    return ["", "[tests]", *_comment(about), *lines] if lines else []


class _Draft:
    """One section, which uses up its table's columns."""

    def __init__(self, name: str, sample: Sample) -> None:
        self.name, self.sample, self.left = name, sample, list(sample.headers)
        self.chosen: dict[str, str] = {}
        self.lines = ["", f"[{name}]" if name == "stays" else f"[[{name}]]", f"file = {quoted(sample.file)}"]

    def field(
        self, field: str, needed: bool = False, among: list[str] | None = None, sample: Sample | None = None
    ) -> None:
        sample = sample or self.sample
        found = sample.candidates(field) if among is None else among
        found = [each for each in found if each in self.left or sample is not self.sample]
        if len(found) != 1:
            could = f" It could be {' or '.join(map(quoted, found))}." * bool(found)
            if needed or found:
                self.lines += [*_comment(f"{MARK}: which column is {field}?{could}")]
                self.lines.append(f'{"# " * (not needed)}{field} = "{UNDECIDED}"')
            return
        self.chosen[field] = header = found[0]
        clock = sample.clock(header)
        self.left = [each for each in self.left if each not in (header, clock)]
        column = f"{{ column = {quoted(header)}, clock = {quoted(clock)} }}" if clock else quoted(header)
        line, codes = f"{field} = {column}", sample.codes(header) if field in ("died", *_MEANINGS) else []
        if field == "died" and not sample.holds(header, "flag", 1):
            meanings = {
                c: next((k for k, p in hints()["died"].items() if says(c, p)), quoted(UNDECIDED)) for c in codes
            }
            undecided = not meanings or quoted(UNDECIDED) in meanings.values()
            self.lines += _comment(f"{MARK}: true for each value that means a death, and else false.") * undecided
            line = _coded(field, header, meanings or {"VALUE": quoted(UNDECIDED)})
        self.lines.append(line + "  # guessed" * (words(header) != words(field)))
        short = [code for code in codes if len(code) <= 2 or code.replace(".", "").isdigit()]
        if field in _MEANINGS and short and not (field == "sex" and {*map(str.upper, short)} <= {"F", "M"}):
            self.lines += _comment(f"{MARK}: what do its codes mean? Give {_MEANINGS[field]}, in place of that line:")
            self.lines.append("# " + _coded(field, header, dict.fromkeys(codes, quoted(UNDECIDED))))

    def ids(self) -> None:
        for field in _IDS:
            self.field(field, needed=field == "patient_id" and not self.sample.candidates("stay_id"))

    def times(self) -> None:
        dates, late = self.sample.candidates("time"), self.sample.candidates("result_time")
        late = late if len(dates) > len(late) and "result_time" in FIELDS[self.name] else []
        self.field("time", among=[each for each in dates if each not in late])
        self.field("result_time", among=late)
        if "time" not in self.chosen:
            self.lines += _comment("Without a time, each row is known only at discharge.")

    def codes(self) -> None:
        sample, found = self.sample, self.sample.candidates("code")
        self.lines.append(f"code = {quoted(found[0]) if len(found) == 1 else _list(found)}  # guessed")
        self.left = [each for each in self.left if each not in found]
        if sample.candidates("system"):
            return self.field("system", needed=True)
        named = [system for system, pattern in _SYSTEMS.items() if says(found[0], pattern)]
        shaped = [each for each in ("ICD-10", "ICD-9") if self.name == "diagnoses" and sample.holds(found[0], each)]
        if system := next(iter(named or shaped), None):
            return self.lines.append(f'system = "{system}"  # guessed')
        self.lines += _comment(f'{MARK}: "ICD-9", "ICD-10", "ICD" for both, "SNOMED", "CPT", "OPS" or "local".')
        return self.lines.append(f'system = "{UNDECIDED}"')

    def wide(self) -> None:
        """Results that are recognised, and flags of conditions."""
        results, flags, sample = [], [], self.sample
        for header in list(self.left):
            named = [name for name, pattern in hints()["conditions"].items() if says(header, pattern)]
            if named and sample.holds(header, "flag"):
                flags.append(f"{_key(header)} = {quoted(named[0])}  # guessed")
            elif sample.holds(header, "pressure"):
                results.append(f'{_key(header)} = {{ name = "Blood pressure", unit = "mmHg" }}  # guessed')
            elif sample.holds(header, "number") and not sample.holds(header, "flag") and (test := _test(header)):
                results.append(test)
            else:
                continue
            self.left.remove(header)
        when = "at the row's time" if "time" in self.chosen else "at discharge"
        for table, lines, known in ("labs", results, when), ("diagnoses", flags, "at discharge"):
            if lines:
                about = _comment(
                    f'These are known {known}. If that is not so, add a line such as known = "admission + 6h".'
                )
                self.lines += ["", f"[{self.name}.{table}]", *about, *lines]

    def finished(self) -> list[str]:
        unread = f"{MARK}: these columns of {self.sample.file} are not read: {', '.join(map(quoted, self.left))}."
        return self.lines + _comment(unread) * bool(self.left)


def _list(headers: list[str]) -> str:
    return f"[{', '.join(map(quoted, headers))}]"


def _test(header: str) -> str | None:
    if not (found := identify("test", header.lower(), "")):
        return None
    if found.conversions:
        return f"{_key(header)} = true  # guessed: {found.measurement.name}"
    line = f"{_key(header)} = {{ name = {quoted(found.measurement.name)} }}"
    return f"{line}  # {MARK}: add its unit, such as unit = {quoted(found.measurement.unit)}"


def _section_of(sample: Sample) -> str | None:
    def has(*fields: str) -> bool:
        return all(map(sample.candidates, fields))

    if not has("patient_id") and not has("stay_id"):
        return None
    if has("test", "value"):
        return "vitals" if says(sample.file, "vital|flowsheet") else "labs"
    if has("drug"):
        return "medications"
    if has("code"):
        return (
            "procedures"
            if says(f"{sample.file} {sample.candidates('code')}", r"proc|\b(px|cpt|ops)\b")
            else "diagnoses"
        )
    if has("patient_id") and any(map(has, _OF_A_PATIENT)):
        return "patients" if any(map(has, _OF_A_PATIENT[:3])) else "deaths"
    return "wide" if any(_test(each) for each in sample.headers if sample.holds(each, "number")) else None


def _stays(sample: Sample, people: list[Sample]) -> list[str]:
    draft = _Draft("stays", sample)
    for field in FIELDS["stays"]:
        draft.field(field, needed=field in (*NEEDED["stays"], "admit_time"))
    for other in people[: "patient_id" in draft.chosen]:
        on = f"{{ {_key(draft.chosen['patient_id'])} = {quoted(other.candidates('patient_id')[0])} }}"
        draft.lines.append(f"join = {{ file = {quoted(other.file)}, on = {on} }}  # guessed")
        for field in (field for field in _OF_A_PATIENT if not sample.candidates(field)):
            draft.field(field, sample=other)
        people.remove(other)
    if "stay_id" not in draft.chosen:
        draft.lines += _comment("Without a stay_id, each stay is known by its patient and admission time.")
    if not draft.chosen.keys() & {"died", "death_time", "destination"}:
        draft.lines += _comment(
            f'{MARK}: give died, death_time, destination or [deaths], or lacks = ["deaths"] on top.'
        )
    coded = _Draft("diagnoses", sample)
    if found := [each for each in sample.candidates("code") if not sample.holds(each, "flag")]:
        coded.ids()
        coded.codes()
        draft.left = [each for each in draft.left if each not in found]
    draft.wide()
    return draft.finished() + coded.lines * bool(found)


def _other(name: str, sample: Sample, tests: set[str]) -> list[str]:
    draft = _Draft(name, sample)
    draft.ids()
    if "code" in FIELDS[name]:
        draft.codes()
        return draft.finished()
    if name != "deaths":
        draft.times()
    for field in (field for field in FIELDS[name] if field not in (*_IDS, "time", "result_time")):
        draft.field(field, needed=field in NEEDED.get(name, ()))
    if name == "wide":
        draft.wide()
    if test := draft.chosen.get("test"):
        tests |= {each for each in sample.codes(test, most=1_000) if not identify("test", each.lower(), "")}
    return draft.finished()


def _top(samples: list[Sample]) -> Iterator[str]:
    orders = {order for sample in samples for order in sample.date_orders()}
    if len(settled := orders - {"either"}) == 1:
        yield f'date_order = "{settled.pop()}"  # some dates can be read only this way'
    elif orders == {"either"}:
        yield f'date_order = "{UNDECIDED}"  # {MARK}: "dmy" if 03/02 is in February, or "mdy" if it is in March'
    if missing := sorted({word for sample in samples for word in sample.missing_words()}):
        yield f"missing = {_list(missing)}  # guessed: these stand among numbers or dates"


def draft_text(samples: list[Sample], unread: list[str]) -> str:
    """`unread` has a sentence for each file that could not be opened."""
    unread = unread + [f"{each.file} seems to have no header row." for each in samples if not each.has_header]
    samples = [each for each in samples if each.has_header]
    telling = ("admit_time", "discharge_time", "admission_type", "destination", "stay_id", "patient_id")
    ranked = sorted(samples, key=lambda sample: [not sample.candidates(field) for field in telling])
    stays = ranked[0] if ranked else Sample(UNDECIDED, pd.DataFrame())
    names = {sample: _section_of(sample) for sample in samples if sample is not stays}
    people, tests = [sample for sample, name in names.items() if name == "patients"], set[str]()
    lines = [*_comment(_INTRODUCTION), *_top(samples), *_stays(stays, people)]
    for sample, name in names.items():
        if name in FIELDS:
            lines += _other(name, sample, tests)
        elif name is None or sample in people:
            unread.append(
                f"What {sample.file} holds is not clear. Its columns: {', '.join(map(quoted, sample.headers))}."
            )
    lines += tests_section(sorted(tests))
    for sentence in unread:
        lines += ["", *_comment(f"{MARK}: {sentence}")]
    return "\n".join(lines) + "\n"


def tests_text(source: str, names: list[str]) -> str:
    """For records that are read without a mapping."""
    about = f"{source} records are read without a mapping. This one can add names and units for their tests."
    example = '# Every test is recognised. A line here would be: CREAT = { name = "creatinine", unit = "mg/dL" }'
    return "\n".join([*_comment(about), *(tests_section(names) or ["", "[tests]", example])]) + "\n"
