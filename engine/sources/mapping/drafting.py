"""A first mapping of some tables, with a comment on each guess and on each thing left to decide."""

from collections.abc import Iterable, Iterator

import pandas as pd

from engine.sources.mapping.draft_section import IDS, MARK, SectionDraft, as_key, as_list, comment, quoted, result_line
from engine.sources.mapping.entries import UNDECIDED
from engine.sources.mapping.sections import FIELDS, NEEDED
from engine.sources.mapping.survey import Sample, says
from engine.terminology.measurements import identify

_INTRODUCTION = (
    "A draft by `heartgraph map`, from the headers and first rows. Check each line that says “guessed”, and settle "
    f'each that says {MARK}. A "{UNDECIDED}" outside a comment stops the reading. docs/mappings.md explains every key.'
)
_OF_A_PATIENT = ("sex", "birth_date", "birth_year", "death_time", "race", "language")


def tests_section(names: Iterable[str]) -> list[str]:
    lines = [f'# {as_key(name)} = "{UNDECIDED}"' for name in names]
    about = (
        f"{MARK}: these are not recognised as common tests, so each is kept under its own name. If one is common, or a "
        'study knows it by another name, give that: "creatinine", or { name = "creatinine", unit = "mg/dL" }.'
    )
    return ["", "[tests]", *comment(about), *lines] if lines else []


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
    return "wide" if any(result_line(each) for each in sample.headers if sample.holds(each, "number")) else None


def _stays(sample: Sample, people: list[Sample]) -> list[str]:
    draft = SectionDraft("stays", sample)
    for field in FIELDS["stays"]:
        draft.field(field, needed=field in (*NEEDED["stays"], "admit_time"))
    for other in people[: "patient_id" in draft.chosen]:
        on = f"{{ {as_key(draft.chosen['patient_id'])} = {quoted(other.candidates('patient_id')[0])} }}"
        draft.lines.append(f"join = {{ file = {quoted(other.file)}, on = {on} }}  # guessed")
        for field in (field for field in _OF_A_PATIENT if not sample.candidates(field)):
            draft.field(field, sample=other)
        people.remove(other)
    if "stay_id" not in draft.chosen:
        draft.lines += comment("Without a stay_id, each stay is known by its patient and admission time.")
    if not draft.chosen.keys() & {"died", "death_time", "destination"}:
        draft.lines += comment(f'{MARK}: give died, death_time, destination or [deaths], or lacks = ["deaths"] on top.')
    coded = SectionDraft("diagnoses", sample)
    if found := [each for each in sample.candidates("code") if not sample.holds(each, "flag")]:
        coded.ids()
        coded.codes()
        draft.left = [each for each in draft.left if each not in found]
    draft.wide()
    return draft.finished() + coded.lines * bool(found)


def _other(name: str, sample: Sample, tests: set[str]) -> list[str]:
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
        tests |= {each for each in sample.codes(test, most=1_000) if not identify("test", each.lower(), "")}
    return draft.finished()


def _top(samples: list[Sample]) -> Iterator[str]:
    orders = {order for sample in samples for order in sample.date_orders()}
    if len(settled := orders - {"either"}) == 1:
        yield f'date_order = "{settled.pop()}"  # some dates can be read only this way'
    elif orders == {"either"}:
        yield f'date_order = "{UNDECIDED}"  # {MARK}: "dmy" if 03/02 is in February, or "mdy" if it is in March'
    if missing := sorted({word for sample in samples for word in sample.missing_words()}):
        yield f"missing = {as_list(missing)}  # guessed: these stand among numbers or dates"


def draft_text(samples: list[Sample], unread: list[str]) -> str:
    """`unread` has a sentence for each file that could not be opened."""
    unread = unread + [f"{each.file} seems to have no header row." for each in samples if not each.has_header]
    samples = [each for each in samples if each.has_header]
    telling = ("admit_time", "discharge_time", "admission_type", "destination", "stay_id", "patient_id")
    ranked = sorted(samples, key=lambda sample: [not sample.candidates(field) for field in telling])
    stays = ranked[0] if ranked else Sample(UNDECIDED, pd.DataFrame())
    names = {sample: _section_of(sample) for sample in samples if sample is not stays}
    people, tests = [sample for sample, name in names.items() if name == "patients"], set[str]()
    lines = [*comment(_INTRODUCTION), *_top(samples), *_stays(stays, people)]
    for sample, name in names.items():
        if name in FIELDS:
            lines += _other(name, sample, tests)
        elif name is None or sample in people:
            unread.append(
                f"What {sample.file} holds is not clear. Its columns: {', '.join(map(quoted, sample.headers))}."
            )
    lines += tests_section(sorted(tests))
    for sentence in unread:
        lines += ["", *comment(f"{MARK}: {sentence}")]
    return "\n".join(lines) + "\n"


def tests_text(source: str, names: list[str]) -> str:
    """For records that are read without a mapping."""
    about = f"{source} records are read without a mapping. This one can add names and units for their tests."
    example = '# Every test is recognised. A line here would be: CREAT = { name = "creatinine", unit = "mg/dL" }'
    return "\n".join([*comment(about), *(tests_section(names) or ["", "[tests]", example])]) + "\n"
