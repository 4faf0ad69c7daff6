"""A mapping's stays, and the way from another table's row to its stay."""

from functools import cached_property

from engine.errors import DataError
from engine.sources.database import Database
from engine.sources.layout import StayColumns
from engine.sources.mapping.mapped_table import DAY_ZERO, MappedTable, Moment, table_name
from engine.sources.mapping.sections import CATEGORIES, implied_column
from engine.sources.table import RawTable
from engine.sources.words import with_meanings

_DAYS_APART = 400
"""Days between one patient's undated stays: more than the longest stay, so that none runs into the next."""


class MappedStays:
    """The [stays] section as `StayColumns`, and the lookup from other sections' rows to their stays."""

    def __init__(self, database: Database, source: MappedTable, undated: bool) -> None:
        self._database, self._source, fields = database, source, source.section.fields
        if ("admit_time" in fields) == undated:
            source.section.place.refuse(
                'give either admit_time = "COLUMN" or, if the source has no dates, lacks = ["dates"] at the top.'
            )
        source.undated, patient = undated, source.id(fields["patient_id"])
        died = source.read(fields.get("died"))
        if undated:
            stay = source.id(fields.get("stay_id") or source.section.place.refuse("without dates, give stay_id."))
            admitted = self._made_up_admission(patient, stay, died)
        else:
            admitted = source.moment(fields["admit_time"])
            made_up = f"{patient} || '-' || strftime({admitted.time}, '%Y%m%dT%H%M%S')"
            stay = source.id(fields["stay_id"]) if "stay_id" in fields else made_up
        others = (join.file for join in source.section.join)
        self._id_needs_no_join = not any(f'"source {table_name(file)}"' in stay for file in others)
        """Whether the stay's id can be had from its own table, by another section that reads that."""
        self._times = {"admitted": admitted.end}
        source.stay = lambda name: (
            self._times.get(name) or source.section.place.refuse("the discharge cannot be an offset from itself.")
        )
        self._times["discharged"] = source.moment(fields["discharge_time"]).end
        self.columns = StayColumns(
            source.table,
            subject_id=patient,
            hadm_id=stay,
            admit_time=admitted.time,
            admit_dated=admitted.dated,
            discharge_time=self._times["discharged"],
            died=died,
            death_time=source.moment(fields.get("death_time")).end,
            followed_until=source.moment(fields.get("followed_until")).end,
            age=f"""coalesce({source.read(fields.get("age"), RawTable.age)},
                             whole_years({source.moment(fields.get("birth_date")).time}, {admitted.time}),
                             year({admitted.time}) - {source.read(fields.get("birth_year"), RawTable.number)})""",
            **{name: source.read(fields.get(name)) for name in CATEGORIES},  # type: ignore[arg-type]
            rows=source.rows,
        )

    def ids(self, source: MappedTable) -> tuple[str, str]:
        """Return SQL for the patient and the stay of each row. From now on `source.stay` gives its stay's times too."""
        if source is self._source:
            return self.columns.subject_id, self.columns.hadm_id
        fields = source.section.fields
        patient, stay = (source.id(fields.get(name)) for name in ("patient_id", "stay_id"))
        has_patient, has_stay = (source.has(fields.get(name)) for name in ("patient_id", "stay_id"))
        if not has_stay and source.table is self._source.table and self._id_needs_no_join:
            stay, has_stay = self.columns.hadm_id, True

        def of_stay(name: str) -> str:
            if not has_stay:
                source.section.place.refuse("give stay_id too, or a time of each row's own.")
            if self._reused_ids and not has_patient:
                raise DataError(
                    f"{self._source.table.file} gives one stay id to several patients, so the rows of "
                    f"{source.table.file} cannot be placed. Give {source.section.place} a patient_id too."
                )
            same = f" AND mapped_stays.owner = {patient}" if has_patient else ""
            source.attach(f" LEFT JOIN mapped_stays ON mapped_stays.visit = {stay}{same}")
            return f"mapped_stays.{name}"

        source.stay, source.undated = of_stay, self._source.undated
        if has_patient:
            return patient, stay
        return f"coalesce({of_stay('owner')}, left({stay}, 0))", stay  # so that it counts as of an unknown stay

    @cached_property
    def _reused_ids(self) -> int:
        """Build the table `mapped_stays`, which only some mappings need, and count the stay ids that patients share."""
        with self._source.table.reading():
            self._database.run(f"""
                CREATE TABLE mapped_stays AS
                SELECT {self.columns.subject_id} AS owner, {self.columns.hadm_id} AS visit,
                       min({self._times["admitted"]}) AS admitted, max({self._times["discharged"]}) AS discharged
                FROM {self._source.rows} GROUP BY 1, 2;
                DELETE FROM mapped_stays WHERE owner IS NULL OR visit IS NULL""")
        return self._database.count("(SELECT 1 FROM mapped_stays GROUP BY visit HAVING count(*) > 1)")

    def _made_up_admission(self, patient: str, stay: str, died: str) -> Moment:
        """Return admission times for stays without dates, laid out by id with any death last. The order means nothing,
        so no stay is another's history."""
        source, fields = self._source, self._source.section.fields
        destination = source.read(fields.get("destination"))
        death = fields.get("death_time")
        dated_death = source.read(death and implied_column(death.place, column=death.column))
        with source.table.reading():
            self._database.run(f"""
                CREATE TABLE undated_stays AS
                SELECT {patient} AS owner, {stay} AS visit, {died} AS died, {destination} AS destination,
                       {dated_death} NOT NULL AS dated_death
                FROM {source.rows}""")
        outcomes = with_meanings(self._database, "undated_stays", died="died", destination="destination")
        fatal = "bool_or(dated_death OR 'died' IN (died.meaning, destination.meaning)) IS true"
        source.attach(f"""
            LEFT JOIN (SELECT *, row_number() OVER (PARTITION BY owner ORDER BY fatal, visit) - 1 AS place
                       FROM (SELECT owner, visit, {fatal} AS fatal FROM {outcomes} GROUP BY 1, 2)) AS undated
            ON undated.owner = {patient} AND undated.visit = {stay}""")
        return Moment(f"{DAY_ZERO} + to_days({_DAYS_APART} * undated.place::INT)")
