"""A registry's rows as stays. Each patient has one, of no length, whose discharge is the baseline."""

import re

from engine.errors import DataError
from engine.schema import Finding
from engine.sources.database import Database
from engine.sources.layout import Rule, StayColumns
from engine.sources.mapping.mapped_table import DAY_ZERO, MappedTable
from engine.sources.mapping.sections import CATEGORIES, DAYS_IN, SECONDS
from engine.sources.table import RawTable
from engine.sources.unknowns import too_many
from engine.sources.words import with_meanings

_MOST_DAYS = 36_500
_NOBODY = Rule("No patient id, or a blank row", "Set aside.", "patient IS NULL", True)
_NOT_FOLLOWED = Rule("Follow-up time or event missing", "Scored, with no label.", "days IS NULL OR died IS NULL")


class MappedRegistry:
    """The [registry] section as `StayColumns`. It answers as `MappedStays` does."""

    def __init__(self, database: Database, source: MappedTable) -> None:
        self._database, self._source, fields = database, source, source.section.fields
        unit = next((unit for unit in DAYS_IN if unit in fields), "days")
        self._time, self._event = fields.get(unit), fields.get("died")
        source.undated = True
        self._patient = source.id(fields["patient_id"]) if "patient_id" in fields else self._row_number()
        facts = {name: source.read(fields.get(name)) for name in CATEGORIES if name in fields}
        self._load(f"{source.read(self._time, RawTable.number)} * {DAYS_IN[unit]}", facts)
        self._refuse_faults()
        # Whoever dies on day 0 was alive at the baseline, a second before.
        seconds = f"CASE WHEN NOT ({_NOT_FOLLOWED.condition}) THEN round(days * {SECONDS['days']}) END"
        last_contact = f"{DAY_ZERO} + to_seconds(greatest({seconds}, (died AND days NOT NULL)::INT, 0))"
        self.columns = StayColumns(
            source.table,
            rows="registry",
            subject_id="patient",
            hadm_id="patient",
            admit_time=DAY_ZERO,
            admit_dated="false",
            discharge_time=DAY_ZERO,
            died="'alive'",
            death_time=f"CASE WHEN died AND days NOT NULL THEN {last_contact} END",
            followed_until=last_contact,
            age="age",
            **{name: name for name in facts},  # type: ignore[arg-type]
            rules=(_NOBODY, _NOT_FOLLOWED),
        )

    def ids(self, source: MappedTable) -> tuple[str, str]:
        """Return SQL for the patient and the stay of each row, which share one id."""
        source.undated, source.stay = True, lambda _: DAY_ZERO
        if source is self._source:
            return self._patient, self._patient
        if "patient_id" not in self._source.section.fields or "patient_id" not in source.section.fields:
            source.section.place.refuse("give a patient_id both here and under [registry].")
        patient = source.id(source.section.fields["patient_id"])
        return patient, patient

    def _row_number(self) -> str:
        """Return SQL that numbers the patients from 1, in the file's order. A row that says nothing is nobody's."""
        source, section = self._source, self._source.section
        columns = [*section.fields.values(), *(events.given for events in section.events())]
        cells = [source.read(column, RawTable.raw) for column in columns if column and column.names]
        (number,) = source.table.recoded([("row number", lambda _: "(row_number() OVER ())::VARCHAR")])
        filled = " OR ".join(f"NOT is_blank({cell})" for cell in cells) or "false"
        return f"CASE WHEN {filled} THEN {source.table.raw(number)} END"

    def _load(self, days: str, facts: dict[str, str]) -> None:
        """Build the table `registry`. Each column that can be refused has its place beside it, for the message."""
        source, fields = self._source, self._source.section.fields
        checked = {"patient": fields.get("patient_id"), "days": self._time, "event": self._event}
        columns = {f"{name}_place": source.read(column, RawTable.place) for name, column in checked.items()}
        event = source.read(self._event)
        columns |= facts | {"patient": self._patient, "days": days, "age": source.read(fields.get("age"), RawTable.age)}
        # Where commas may mark decimals, 1.200 days is more likely over a thousand.
        grouped = rf"regexp_full_match({source.read(self._time, RawTable.raw)}, '\s*[1-9]\d?\.\d{{3}}\s*')"
        columns["grouped"] = grouped if source.table.decimal_comma and "days" in fields else "false"
        columns["event"] = f"CASE WHEN NOT is_blank({event}) THEN {event} END"
        selected = ", ".join(f"{sql} AS {name}" for name, sql in columns.items())
        with source.table.reading():
            self._database.run(f"CREATE TABLE given_registry AS SELECT {selected} FROM {source.rows}")
        self._database.run(f"""
            CREATE TABLE registry AS
            SELECT * REPLACE (given_event AS event),
                   CASE event.meaning WHEN 'died' THEN true WHEN 'alive' THEN false END AS died
            FROM {with_meanings(self._database, "(SELECT *, event AS given_event FROM given_registry)", event="died")}
        """)

    def _refuse_faults(self) -> None:
        table = self._source.table
        faults = [
            ("days", "days < 0", "has a negative follow-up. Correct it, or list such a placeholder under missing."),
            ("days", f"days > {_MOST_DAYS}", "has a follow-up of over 100 years. Correct it, or its unit."),
            ("days", "grouped", "has days such as 1.200, in which the point could mark thousands. Save them without."),
            (
                "event",
                "event NOT NULL AND died IS NULL",
                "has a value that says neither that the patient died nor that they were alive. Correct it, or say "
                'what each means, as died = { column = "NAME", values = { 1 = false, 2 = true } }.',
            ),
        ]
        with table.reading():
            for column, condition, cause in faults:
                self._database.run(f"SELECT refuse({column}_place, ?) FROM registry WHERE {condition}", [cause])
            repeated = self._database.run("""
                SELECT patient FROM registry WHERE patient NOT NULL GROUP BY ALL HAVING count(*) > 1
                ORDER BY 1 LIMIT 1""")
        if repeated:
            ((patient,),) = repeated
            place = self._source.read(
                self._source.section.fields["patient_id"], lambda table, name: table.locate(name, patient, repeat=True)
            )
            raise DataError(
                f"{place} repeats an earlier row's id. A registry has one row a patient: remove the repeat, or map "
                "several stays of a patient under [stays]."
            )
        halves = self._database.count("registry WHERE (days IS NULL) <> (died IS NULL)")
        if too_many(halves, self._database.count("registry")) and all(map(self._source.has, (self._time, self._event))):
            raise DataError(
                f"In {table.file}, {halves:,} patients have a follow-up time without an event, or the reverse. Fill "
                'them in. If an empty cell means alive, write died = { column = "NAME", values = { "" = false } }.'
            )


def about_stand_ins(finding: Finding) -> bool:
    """Say whether a finding is only about the stays that stand in for a registry's baselines."""
    of_stays = re.search(r"(?i)\b(stay|discharge|admission|visit|encounter)", f"{finding.issue} {finding.rule}")
    return bool(of_stays) and not (finding.set_aside and finding.rows)
