"""One section of a draft, which uses up its table's columns field by field."""

import json
import re
import textwrap

from engine.sources.mapping.entries import UNDECIDED
from engine.sources.mapping.sections import FIELDS
from engine.sources.mapping.survey import Sample, hints, says
from engine.terminology.measurements import identify
from engine.terminology.words import words

MARK = "DECIDE"
IDS = ("patient_id", "stay_id")
_MEANINGS = {
    "sex": "F or M",
    "admission_type": "emergency, urgent or elective",
    "admission_source": "words such as emergency room",
    "destination": "words such as home or died",
}
_SYSTEMS = {"CPT": r"\bcpt", "OPS": r"\bops\b", "SNOMED": r"snomed|\bsct\b", "ICD-10": "icd ?10", "ICD-9": "icd ?9"}


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def as_key(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z0-9_-]+", text) else quoted(text)


def comment(text: str) -> list[str]:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.wrap(printable, 118, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)


def _coded(field: str, header: str, meanings: dict[str, str]) -> str:
    values = ", ".join(f"{as_key(code)} = {meaning}" for code, meaning in meanings.items())
    return f"{field} = {{ column = {quoted(header)}, values = {{ {values} }} }}"


class SectionDraft:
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
                self.lines += [*comment(f"{MARK}: which column is {field}?{could}")]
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
            self.lines += comment(f"{MARK}: true for each value that means a death, and else false.") * undecided
            line = _coded(field, header, meanings or {"VALUE": quoted(UNDECIDED)})
        self.lines.append(line + "  # guessed" * (words(header) != words(field)))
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
        self.field("time", among=[each for each in dates if each not in late])
        self.field("result_time", among=late)
        if "time" not in self.chosen:
            self.lines += comment("Without a time, each row is known only at discharge.")

    def codes(self) -> None:
        sample, found = self.sample, self.sample.candidates("code")
        self.lines.append(f"code = {quoted(found[0]) if len(found) == 1 else as_list(found)}  # guessed")
        self.left = [each for each in self.left if each not in found]
        named = [system for system, pattern in _SYSTEMS.items() if says(found[0], pattern)]
        shaped = [each for each in ("ICD-10", "ICD-9") if self.name == "diagnoses" and sample.holds(found[0], each)]
        if sample.candidates("system"):
            self.field("system", needed=True)
        elif system := next(iter(named or shaped), None):
            self.lines.append(f'system = "{system}"  # guessed')
        else:
            self.lines += comment(f'{MARK}: "ICD-9", "ICD-10", "ICD" for both, "SNOMED", "CPT", "OPS" or "local".')
            self.lines.append(f'system = "{UNDECIDED}"')

    def wide(self) -> None:
        """Results that are recognised, and flags of conditions."""
        results, flags, sample = [], [], self.sample
        for header in list(self.left):
            named = [name for name, pattern in hints()["conditions"].items() if says(header, pattern)]
            if named and sample.holds(header, "flag"):
                flags.append(f"{as_key(header)} = {quoted(named[0])}  # guessed")
            elif sample.holds(header, "pressure"):
                results.append(f'{as_key(header)} = {{ name = "Blood pressure", unit = "mmHg" }}  # guessed')
            elif sample.holds(header, "number") and not sample.holds(header, "flag") and (test := result_line(header)):
                results.append(test)
            else:
                continue
            self.left.remove(header)
        when = "at the row's time" if "time" in self.chosen else "at discharge"
        for table, lines, known in ("labs", results, when), ("diagnoses", flags, "at discharge"):
            if lines:
                about = comment(
                    f'These are known {known}. If that is not so, add a line such as known = "admission + 6h".'
                )
                self.lines += ["", f"[{self.name}.{table}]", *about, *lines]

    def finished(self) -> list[str]:
        unread = f"{MARK}: these columns of {self.sample.file} are not read: {', '.join(map(quoted, self.left))}."
        return self.lines + comment(unread) * bool(self.left)


def as_list(headers: list[str]) -> str:
    return f"[{', '.join(map(quoted, headers))}]"


def result_line(header: str) -> str | None:
    if not (found := identify("test", header.lower(), "")):
        return None
    if found.conversions:
        return f"{as_key(header)} = true  # guessed: {found.measurement.name}"
    line = f"{as_key(header)} = {{ name = {quoted(found.measurement.name)} }}"
    return f"{line}  # {MARK}: add its unit, such as unit = {quoted(found.measurement.unit)}"
