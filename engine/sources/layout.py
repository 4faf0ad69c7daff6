"""What a source must declare. Everything after that (cleaning, counting, sorting) is shared."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from engine.schema import Assumption, Finding, Kind, Lack
from engine.sources.data_files import DataFile
from engine.sources.database import Database
from engine.sources.table import RawTable


@dataclass(frozen=True)
class Doubt:
    """A span of a patient's time that the records leave unclear. No label rests on it, and a listed patient is given
    its warning. Its ends are SQL over a rule's rows, and either may be null."""

    warning: str
    since: str = "admit_time"
    until: str = "discharge_time"


@dataclass(frozen=True)
class Rule:
    """A kind of untidy row, found by an SQL `condition`. `issue` and `rule` tell users what it is and what is done."""

    issue: str
    rule: str
    condition: str
    set_aside: bool = False
    doubt: Doubt | None = None

    def finding(self, table: str, rows: int) -> Finding:
        return Finding(table, self.issue, self.rule, rows, self.set_aside)


@dataclass(frozen=True)
class StayColumns:
    """The encounters of a source, as SQL expressions over `rows`. Coded fields are text as the source writes it, or
    `words.evidence`: what they mean is decided in one place for all sources."""

    table: RawTable
    rows: str
    subject_id: str
    hadm_id: str
    admit_time: str
    admit_dated: str
    """Whether the admission is only a date."""
    discharge_time: str
    died: str = "NULL"
    """The source's own mark, which is weighed with the destination and the date of death."""
    death_time: str = "NULL"
    """When the patient died, in this stay or after it."""
    followed_until: str = "NULL"
    """The patient's last contact."""
    setting: str | None = None
    """The class of encounter, in a source that has visits beside its stays."""
    status: str | None = None
    age: str = "NULL"
    sex: str = "NULL"
    admission_type: str = "NULL"
    admission_source: str = "NULL"
    destination: str = "NULL"
    race: str = "NULL"
    insurance: str = "NULL"
    language: str = "NULL"
    site: str = "NULL"
    source_split: str = "NULL"
    rules: tuple[Rule, ...] = ()
    """The source's own rules, as conditions over `rows`."""
    names: dict[str, str] = field(default_factory=dict)
    """What the source calls each coded field, for messages, where its expression does not tell."""


@dataclass(frozen=True)
class Deaths:
    """Patients' deaths, in hospital or not, as SQL expressions over a table. Midnight is a date."""

    table: RawTable
    subject_id: str
    time: str
    undated_are_dead: bool | None = None
    """Whether a row without a date is a death. If None, it is, unless most patients have such a row."""
    rows: str = ""
    """Where to read from, if not simply the table."""


@dataclass(frozen=True)
class ObservationPeriods:
    """The spans of time in which patients' events would be recorded, as SQL expressions over a table."""

    table: RawTable
    subject_id: str
    start: str
    end: str


@dataclass(frozen=True)
class Visits:
    """Emergency and clinic visits, as SQL expressions over a table."""

    table: RawTable
    subject_id: str
    time: str
    dated: str
    """Whether the time is only a date."""
    setting: str
    """Words such as "emergency" or "cardiology clinic"."""
    hadm_id: str = "NULL::VARCHAR"
    """The visit's own id, where events give it as their stay's. Its codes are then known when it has `ended`."""
    ended: str = "NULL::TIMESTAMP"
    rows: str = ""
    """Where to read from, if not simply the table."""


@dataclass(frozen=True)
class Feed:
    """One kind of event in one table, as SQL expressions over `rows`. Codes are given as the source spells them."""

    kind: Kind
    table: RawTable
    subject_id: str
    hadm_id: str
    system: str
    code: str
    time: str = "NULL::TIMESTAMP"
    dated: str = "false"
    """Whether the time is only a date."""
    stored: str = "NULL::TIMESTAMP"
    """When a result was stored, where the source says."""
    unit: str = "NULL"
    route: str = "NULL"
    value: str = "NULL::DOUBLE"
    decimal_mark: str = "NULL"
    text: str = "NULL::VARCHAR"
    """A result's text is searched for a bound, a percentage or a pair of pressures."""
    bound: str = "NULL::INT"
    """-1 or 1, where the source marks a bound apart from the text."""
    low: str = "NULL::DOUBLE"
    high: str = "NULL::DOUBLE"
    flag: str = "NULL::VARCHAR"
    """Text such as "abnormal" or "H"."""
    status: str | None = None
    """Whether a result is preliminary, final, corrected or withdrawn, as text such as "C"."""
    charted: bool = False
    """Whether diagnoses or procedures are known at their own time, as other events are, and not at discharge."""
    listed: str = "false"
    """Whether a code without a stay id is from a problem list or a visit, even if its time falls in a stay."""
    vouched: str = "false"
    """Whether the source's own dictionary has the code under that system, which then holds whatever its shape."""
    rows: str = ""
    """Where to read from, if not simply the table."""
    absent_stay: str = "NULL::VARCHAR"
    """The id of the encounter that a row names, where the source itself knows that the export lacks it."""
    rules: tuple[Rule, ...] = ()
    """The source's own rules, as conditions over `rows`."""


@dataclass(frozen=True)
class Dictionary:
    """The names of one kind of code, as SQL expressions over a table."""

    kind: Kind
    table: RawTable
    system: str
    code: str
    name: str
    rows: str = ""
    """Where to read them from, if the table is already loaded."""
    patient: str = "NULL"
    """Whose row each name is from, if the names are written beside the events."""


@dataclass(frozen=True)
class RosterColumns:
    """Who the patients are and where they lie, as SQL expressions over `rows`."""

    table: RawTable
    subject_id: str
    name: str
    record_number: str
    ward: str
    bed: str
    further: dict[str, str]
    """The other columns to show, by header."""
    rows: str


@dataclass(frozen=True)
class Extract:
    """All that a source declares, as SQL that has yet to be run: its stays, its events and its side tables."""

    source: str
    stays: StayColumns
    feeds: list[Feed]
    dictionaries: list[Dictionary] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    deaths: list[Deaths] = field(default_factory=list)
    death_follow_up_days: int | None = None
    """How long after a patient's last discharge their death would be known. Needed only where dates are shifted."""
    visits: list[Visits] = field(default_factory=list)
    rosters: list[RosterColumns] = field(default_factory=list)
    lacks: list[Lack] = field(default_factory=list)
    assumed: list[Assumption] = field(default_factory=list)
    unmapped: list[str] = field(default_factory=list)
    """As in `Provenance`."""
    periods: ObservationPeriods | None = None
    arrivals: list[Visits] = field(default_factory=list)
    """The emergency visits that led to a stay, if `visits` leaves those out. They only say when a patient left home."""


@dataclass(frozen=True)
class Layout:
    """The tables that make up one kind of source: each one's name, with a column that it must have."""

    name: str
    required: dict[str, str]
    optional: dict[str, str]
    extract: Callable[[Database, dict[str, RawTable]], Extract]
    unusual: dict[str, str] = field(default_factory=dict)
    """Tables that are read if present, but whose absence is not worth reporting."""
    files: dict[str, str] = field(default_factory=dict)
    """Each table's file, where that is not just its name."""
    only_shown: Collection[str] = ()
    """Tables that hold only the roster, and so are no part of the records."""
    opened: Callable[[Database, dict[str, list[DataFile]]], dict[str, RawTable]] | None = None
    """Where files are not tables, what makes the tables of them."""

    @property
    def tables(self) -> dict[str, str]:
        return self.required | self.optional | self.unusual


def apply_rules(database: Database, table: str, rules: Sequence[Rule], rows: str, where: str = "true") -> list[Finding]:
    """Apply each rule in turn to the SQL table `rows`, and return their counts under the source's name `table`. A rule
    may delete its rows, which no later rule then counts, and may add them to the table `doubts`."""
    findings = []
    for rule in rules:
        matching = f"{rows} WHERE {where} AND ({rule.condition})"
        findings.append(rule.finding(table, count := database.count(matching)))
        if count and (doubt := rule.doubt):
            database.run(
                f"INSERT INTO doubts SELECT subject_id, {doubt.since}, {doubt.until}, ? FROM {matching}",
                [doubt.warning],
            )
        if count and rule.set_aside:
            database.run(f"DELETE FROM {matching}")
    return findings


def own_columns(rules: tuple[Rule, ...]) -> str:
    """SQL for a source's own rules as extra columns, which outlive the source's table."""
    return "".join(f", {rule.condition} AS own_{number}" for number, rule in enumerate(rules))


def own_rules(rules: tuple[Rule, ...]) -> list[Rule]:
    """Restate a source's own rules over the columns of `own_columns`."""
    return [replace(rule, condition=f"own_{number}") for number, rule in enumerate(rules)]


def dose(amount: str, unit: str, route: str) -> str:
    """SQL for a drug's text, such as "40 mg IV"."""
    return f"concat_ws(' ', {amount}, {unit}, {route})"
