"""A first mapping of a registry: a table with one row a patient, a follow-up time and an event."""

from collections.abc import Iterator

from engine.sources.mapping.drafting import MARK, SectionDraft, as_key, comment, quoted, top_lines, wide_entry
from engine.sources.mapping.sections import DAYS_IN, FIELDS
from engine.sources.mapping.survey import TableSample, hints, says
from engine.terminology.conditions import condition_named

_IF_KNOWN = f"{MARK}: use this line only if it was known at the baseline"


def _follow_ups(sample: TableSample) -> list[str]:
    numbers = (header for header in sample.candidates("follow_up") if sample.holds(header, "number"))
    return [header for header in numbers if not sample.holds(header, "flag", 1)]


def _events(sample: TableSample) -> list[str]:
    return [header for header in sample.candidates("event") if 0 < sample.filled(header).nunique() <= 4]


def _is_registry(sample: TableSample) -> bool:
    """A stay's id, or a patient who comes twice, marks a table of stays, whose days may be their length."""
    repeats = any(sample.filled(header).duplicated().mean() > 0.05 for header in sample.candidates("patient_id"))
    return bool(_follow_ups(sample) and _events(sample)) and not (repeats or sample.candidates("stay_id"))


def _came_later(sample: TableSample, header: str) -> bool:
    if header in (*sample.candidates("follow_up"), *sample.candidates("event")):
        return True
    return says(header, hints()["later"]) and not condition_named(header)


def _entries(sample: TableSample, header: str) -> Iterator[tuple[str, str]]:
    """Yield a column's lines, each with its table. Nothing in a registry says when a value was taken, so a column that
    is not familiar gets only a comment."""
    key, codes = as_key(header), sample.codes(header)
    if entry := wide_entry(sample, header):
        yield entry[0], f"# {key} = true  # {_IF_KNOWN}" if entry[1].startswith("#") else entry[1]
    elif sample.holds(header, "flag"):
        return
    elif codes and says(header, hints()["category"]):
        yield "categories", f"{key} = true  # guessed"
        if failures := [code for code in codes if "heart failure" in condition_named(code).lower()]:
            values = ", ".join(f"{as_key(code)} = true" for code in failures)
            yield (
                "diagnoses",
                f'{key} = {{ name = "Heart failure", values = {{ {values} }}, others = false }}  # guessed',
            )
    elif sample.holds(header, "number") or codes:
        yield "labs" if sample.holds(header, "number") else "categories", f"# {key} = true  # {_IF_KNOWN}"


def _section(sample: TableSample) -> list[str]:
    draft, follow_ups = SectionDraft("registry", sample), _follow_ups(sample)
    draft.field("patient_id", among=sample.candidates("patient_id") or sample.candidates("row_id"))
    if "patient_id" not in draft.chosen:
        draft.lines += comment("Without a patient_id, the patients are numbered by their rows.")
    unit = next((unit for unit in DAYS_IN if says(follow_ups[0], unit.removesuffix("s"))), None)
    draft.lines += comment("Until death or the last contact. The key is its unit: days, months or years.")
    draft.field(unit or "days", needed=True, among=follow_ups)
    draft.field("died", needed=True, among=_events(sample))
    for field in (field for field in FIELDS["registry"] if field not in ("patient_id", *DAYS_IN, "died")):
        draft.field(field, among=[header for header in sample.candidates(field) if not _came_later(sample, header)])
    if later := [header for header in draft.unused if _came_later(sample, header)]:
        draft.use(*later)
        draft.lines += comment(
            f"Not read, since they seem to come after the baseline: {', '.join(map(quoted, later))}."
        )
    draft.use(*sample.candidates("patient_id"), *sample.candidates("row_id"))
    entries = [(header, *entry) for header in draft.unused for entry in _entries(sample, header)]
    draft.use(*(header for header, _, _ in entries))
    for table in dict.fromkeys(table for _, table, _ in entries):
        draft.lines += ["", f"[registry.{table}]", *(line for _, under, line in entries if under == table)]
    return draft.finished()


def registry_text(samples: list[TableSample], unread: list[str]) -> str | None:
    """Write a mapping of the registry among some tables. None if there is none, or if any table has dated stays."""
    samples = [sample for sample in samples if sample.has_header]
    registry = next(filter(_is_registry, samples), None)
    if not registry or any(
        sample.candidates("admit_time") and sample.candidates("discharge_time") for sample in samples
    ):
        return None
    unread = unread + [f"{sample.file} is not read." for sample in samples if sample is not registry]
    lines = [line for line in top_lines([registry]) if not line.startswith("date_order")] + _section(registry)
    return "\n".join([*lines, *(line for sentence in unread for line in ["", *comment(f"{MARK}: {sentence}")])]) + "\n"
