"""One section's table with those joined to it, and its fields as SQL expressions.

A mapping's names only choose among a table's columns, and its values enter a query only through `literal`.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from pathlib import PurePosixPath

from engine.errors import DataError
from engine.schema import Finding
from engine.sources.data_files import ANY_DATA
from engine.sources.database import Database
from engine.sources.mapping.sections import SECONDS, Column, Join, TableMapping, implied_column
from engine.sources.mapping.validation import SHIPPED, nearest
from engine.sources.table import RawTable
from engine.sources.text_files import column_name
from engine.sources.unknowns import too_many
from engine.sources.values import is_system, literal

DAY_ZERO = "TIMESTAMP '2200-01-01'"
"""Stands in for a start that is not known. Such dates count as shifted."""
_LONGEST_OFFSET = 300 * 366 * SECONDS["days"]
_LISTED = 12
_BOOLEANS = {"true": ("1", "t", "yes", "y"), "false": ("0", "f", "no", "n")}
"""A boolean column's text, with the ways in which an export writes it."""
_DAYS_OFF = 7
"""How far a length of stay may be from its dates. The two readings of a date are at least 27 days apart."""


def table_name(file: str) -> str:
    """Return what a file is called in queries and in findings."""
    return column_name(ANY_DATA.sub("", file)) or "table"


@dataclass(frozen=True)
class Moment:
    """A time, as SQL."""

    time: str = "NULL::TIMESTAMP"
    dated: str = "false"
    """Whether it is only a date."""

    @property
    def end(self) -> str:
        if self.dated == "false":
            return self.time
        return f"CASE WHEN {self.dated} THEN day_end({self.time}) ELSE {self.time} END"


class MappedTable:
    """A section's table with its joins, whose methods return SQL for the section's columns."""

    def __init__(
        self, database: Database, tables: dict[str, RawTable], section: TableMapping, missing: list[str]
    ) -> None:
        self.section, self.table = section, tables[table_name(section.file)]
        self.stay: Callable[[str], str] = lambda _: section.place.refuse(
            'the admission cannot be an offset from its own stay. Give it since = "patient" or a date.'
        )
        """Gives the `owner`, `admitted` or `discharged` of each row's stay."""
        self.undated = False
        self._database, self._missing = database, (*missing, *section.missing)
        self._tables, self._joins = {section.file: self.table}, ""
        self.moment = cache(self._moment)  # so that wide columns which share a time read it once
        self._cells: dict[tuple[Column, tuple[str, ...]], str] = {}
        self._unsettled: dict[str, str] = {}
        """By a time column's place, SQL for the rows whose date fits in neither order."""
        self._joined: dict[RawTable, tuple[list[str], set[str]]] = {}
        for join in section.join:
            self._join(join, tables[table_name(join.file)])
        for table in self._tables.values():
            table.date_order = section.date_order or table.date_order
        self._recode([events.given for events in section.events() if events.given], self._missing)
        self._where = " AND ".join(
            f"{sign} {_among(self._raw(implied_column(section.place.at(key, header), column=header)), codes)}"
            for key, sign, filters in [("only", "", section.only), ("skip", "NOT", section.skip)]
            for header, values in filters.items()
            for codes in [_with_booleans(dict.fromkeys(values, ""))]
        )

    @property
    def rows(self) -> str:
        """The FROM clause. Ask for it last, since a field may add a join."""
        rows = f"{self.table.rows} {self._joins}"
        return f"{rows} WHERE {self._where}" if self._where else rows

    def attach(self, join: str) -> None:
        """Add a JOIN clause to `rows`, once."""
        if join not in self._joins:
            self._joins += join

    def has(self, column: Column | None) -> bool:
        """Say whether a field is mapped, and its column is there."""
        return column is not None and (not column.names or self._find(column) is not None)

    def read(
        self, column: Column | None, how: Callable[[RawTable, str], str] = RawTable.text, missing: bool = True
    ) -> str:
        """Return SQL for a column as `how` reads it, or null for a field that is not mapped. With `missing=False`, the
        words for a missing value are left alone."""
        if column and not column.names and how in (RawTable.text, RawTable.raw):
            return literal(str(column.value))
        return how(*self._cell(column, self._missing if missing else ()))

    def id(self, column: Column | None) -> str:
        """Return SQL for an id. A number that stands for a missing result, such as 999, may well be someone's id."""
        return RawTable.id(*self._cell(column, tuple(word for word in self._missing if not re.search(r"\d", word))))

    def code(self, column: Column) -> str:
        if not column.names:
            return literal(str(column.value))
        return f"CASE WHEN is_filled({self.read(column, RawTable.raw)}) THEN {self.read(column, RawTable.code)} END"

    def name(self, column: Column) -> str:
        """Return SQL for a name. An empty one is taken from the other rows that have its `named_by` code: the shortest
        name with the word that most of them share. A code whose names have no such word stands for several things, and
        names none. Nor does a single row, which may be a slip."""
        if not self.has(column.named_by):
            return self.read(column)
        name, code = self.read(column), self.id(column.named_by)
        with self.table.reading():
            names = self._database.connection.sql(f"""
                WITH spellings AS (
                    SELECT {code} AS code, {name} AS spelling, count(*) AS rows,
                           sum(count(*)) OVER (PARTITION BY code) AS total
                    FROM {self.table.rows} WHERE NOT is_blank(spelling) GROUP BY 1, 2
                ), occurrences AS (
                    SELECT *, unnest(list_distinct(regexp_extract_all(lower(spelling), '\\pL{{4,}}'))) AS word
                    FROM spellings
                ), words AS (
                    SELECT code, word, min((length(spelling), spelling))[2] AS shortest,
                           sum(rows) AS rows, min(total) AS total
                    FROM occurrences GROUP BY code, word
                )
                SELECT code, max((rows, length(word), shortest))[3] AS shortest
                FROM words WHERE 3 * rows > total AND rows > 1 GROUP BY code""")
            lookup = self._database.store(names.to_arrow_table())
        self.attach(f" LEFT JOIN {lookup} ON {lookup}.code = {code}")
        return f"CASE WHEN NOT is_blank({name}) THEN {name} ELSE {lookup}.shortest END"

    def system(self, column: Column, code: str) -> str:
        """Return SQL for a code's system. A well-known system may stand where a column's name would."""
        named = column.value or column.names[0]
        if not column.value and (self.has(column.model_copy(update={"optional": True})) or not is_system(named)):
            table, name = self._cell(column, self._missing)
            return f"CASE WHEN {code} NOT NULL THEN code_system({table.raw(name)}, {table.place(name)}) END"
        ((system,),) = self._database.run("SELECT try_code_system(?)", [named])
        return literal(system or column.place.refuse(f"“{named}” is not a code system. Write ICD-9, ICD-10 or a name."))

    def _moment(self, column: Column | None, where: str = "true") -> Moment:
        """Return a column's times. `where` picks the rows by which a column is judged to hold only dates."""
        if not column or not self.has(column):
            return Moment()
        if column.offset:
            return self._offset(column)
        if self.undated:
            column.place.refuse('this source lacks dates, so give the time as an offset, with since = "admission".')
        table, name = self._cell(column, self._missing)
        if column.month or column.days_in_hospital:
            table.either_order.add(name)
        dated = table.dated(name, where if table is self.table and not self._joins else "true")
        return Moment(
            self._in_order(column, table.time(name)) if name in table.either_order else table.time(name), dated
        )

    def _in_order(self, column: Column, time: str) -> str:
        """Return SQL for a time with its day and month in the order that fits the row's month or length of stay. If
        both orders give a date and neither fits, it is null."""
        if column.month:
            written = f"lower(trim({self.read(column.month)}))"
            digits = rf"try_cast(regexp_extract({written}, '^(?:\d{{4}}\D?)?(\d\d?)\b', 1) AS INT)"
            month = rf"coalesce(month(try_strptime(regexp_extract({written}, '[a-z]{{3}}'), '%b')), {digits})"
            fits = f"month(reading) = {month}"
        else:
            days = self.read(column.days_in_hospital, RawTable.number)
            fits = f"abs(date_diff('day', {self.stay('admitted')}, reading) - {days}) <= {_DAYS_OFF}"
        settled = f"""[coalesce([reading FOR reading IN [either, swapped(either)] IF {fits}][1],
                                CASE WHEN coalesce(swapped(either), either) = either THEN either END)
                       FOR either IN [{time}]][1]"""
        self._unsettled[str(column.place)] = f"{time} NOT NULL AND {settled} IS NULL"
        return settled

    def check(self) -> list[Finding]:
        """Refuse ambiguous joins and dates, and count the rows left out. Call it once every field has been read."""
        for table, (keys, cells) in self._joined.items():
            columns = ", ".join(f"{cell} AS cell_{number}" for number, cell in enumerate(sorted(cells)))
            differ = " OR ".join(f"min(cell_{number}) < max(cell_{number})" for number in range(len(cells)))
            with table.reading():
                ambiguous = self._database.count(f"""(
                    SELECT 1 FROM (SELECT [{", ".join(keys)}] AS key, {columns} FROM {table.rows})
                    WHERE list_count(key) = len(key) GROUP BY key HAVING {differ or "false"})""")
            if ambiguous:
                raise DataError(
                    f"{table.file} has rows that share a key but differ ({ambiguous:,} such keys), so the join at "
                    f"{self.section.place} could mean either. Join on more columns, or keep one row for each."
                )
        for place, unsettled in self._unsettled.items():
            with self.table.reading():
                ((lost, rows),) = self._database.run(f"SELECT count_if({unsettled}), count(*) FROM {self.rows}")
            if too_many(lost or 0, rows):
                raise DataError(
                    f"In {self.table.file}, {lost:,} of {rows:,} dates fit their row's month or length of stay with "
                    f"neither the day nor the month first. Check the columns named at {place}."
                )
        if not self._where:
            return []
        with self.table.reading():
            rows = self._database.count(f"{self.table.rows} {self._joins} WHERE NOT ({self._where})")
        return [Finding(self.table.name, "Left out by the mapping's only or skip", "Set aside.", rows, True)]

    def unlisted(self, column: Column) -> str | None:
        """Return a sentence on the codes that `values` lacks. Many could identify people, so are only counted."""
        if not column.values or column.others is not None or not (located := self._find(column)):
            return None
        cell, listed = (
            RawTable.raw(*located),
            [*_with_booleans(column.values), *column.values.values(), *column.missing, *self._missing],
        )
        with self.table.reading():
            rest = self._database.run(f"""
                SELECT DISTINCT tidy(cell) FROM (SELECT DISTINCT {cell} AS cell FROM {self.rows})
                WHERE NOT ({_among("cell", listed)} OR is_blank(cell)) ORDER BY 1""")
        named = ", ".join(value for (value,) in rest) if len(rest) <= _LISTED else f"{len(rest):,} of them"
        return f"Values of {column.names[0]} that are kept as written: {named}." if rest else None

    def _offset(self, column: Column) -> Moment:
        """Return the times of a column that counts from some start."""
        amount = self.read(column, RawTable.number)
        if column.minus:
            amount = f"({amount} - {self.read(column.minus, RawTable.number)})"
        if isinstance(column.since, Column):
            start = self.moment(column.since).end
        elif column.since in ("admission", "discharge"):
            start = self.stay("admitted" if column.since == "admission" else "discharged")
        elif self.undated:
            column.place.refuse('this source lacks dates, so its offsets need since = "admission" or "discharge".')
        else:
            start = f"TIMESTAMP '{column.since}'" if isinstance(column.since, datetime) else DAY_ZERO
        cause = literal("has an offset of over 300 years. Check its unit, or list such a placeholder under missing.")
        seconds = f"round({amount} * {SECONDS[str(column.offset)]})"
        place = self.read(column, RawTable.place)
        time = f"""CASE WHEN abs({seconds}) > {_LONGEST_OFFSET} THEN refuse({place}, {cause})
                        ELSE {start} + to_seconds({seconds}) END::TIMESTAMP"""
        return Moment(time, f"{amount} % 1 = 0" if column.offset == "days" else "false")

    def _join(self, join: Join, table: RawTable) -> None:
        if table in self._tables.values():
            self.section.place.refuse(f"{join.file} is joined to itself, or twice.")
        left_keys = [self.id(implied_column(join.place.at("on"), column=header)) for header in join.on]
        self._tables[join.file] = table
        keys = [self.id(implied_column(join.place.at("on"), column=name, file=join.file)) for name in join.on.values()]
        self._joined[table] = keys, set()
        self._joins += f"""
            LEFT JOIN (FROM (SELECT *, [{", ".join(keys)}] AS "its key" FROM {table.rows})
                       QUALIFY row_number() OVER (PARTITION BY "its key") = 1) AS {table.rows}
            ON {" AND ".join(f"{left} = {right}" for left, right in zip(left_keys, keys, strict=True))}"""

    def _raw(self, column: Column) -> str:
        return RawTable.raw(*self._cell(column, ()))

    def _find(self, column: Column) -> tuple[RawTable, str] | None:
        """Return a column's table and its name there, by its header as written or else by its letters and digits. The
        section's own table is searched first."""
        wanted = column.file and table_name(PurePosixPath(column.file).name)
        tables = [
            table for file, table in self._tables.items() if wanted in (None, table_name(PurePosixPath(file).name))
        ]
        if not tables:
            column.place.refuse(f"{column.file} is not joined to this table. Add it under join.")
        for header in column.names:
            for table in tables:
                name = table.by_header.get(" ".join(header.lower().split()), column_name(header))
                if name in table.headers:
                    return table, name
        if column.optional:
            return None
        hint = nearest(column.names[0], [header for table in tables for header in table.headers.values()])
        is_shipped = column.place.file in SHIPPED
        fix = "map it: `heartgraph map DATA` drafts a mapping" if is_shipped else f"correct {column.place}"
        raise DataError(
            f"{' with '.join(table.file for table in tables)} has no column named {column.names[0]}.{hint} "
            f"Export it with that column, or {fix}."
        )

    def _cell(self, column: Column | None, missing: tuple[str, ...]) -> tuple[RawTable, str]:
        """Return the table and the name under which a column's recoded text can be read."""
        if column and not column.names:
            return self.table, self.table.recoded([("of one value", lambda _: literal(str(column.value)))])[0]
        if not column or not (located := self._find(column)):
            return self.table, ""
        table, name = located
        if not column.optional:
            table.require(name)
        if (column, missing) not in self._cells:
            self._recode([column], missing)
        name = self._cells[column, missing]
        if table in self._joined:
            self._joined[table][1].add(table.raw(name))
        return table, name

    def _recode(self, columns: list[Column], missing: tuple[str, ...]) -> None:
        """Add recoded copies of columns to their tables, many at once: each addition is slower than the last."""
        wanted: dict[RawTable, dict[Column, str]] = {}
        for column in columns:
            if column.names and (located := self._find(column)):
                self._cells[column, missing] = located[1]
                if _meanings(column, missing) or column.others is not None or column.clock:
                    wanted.setdefault(located[0], {})[column] = located[1]
        for table, names in wanted.items():
            recodings = [(name, partial(self._recoded, table, column, missing)) for column, name in names.items()]
            for column, name in zip(names, table.recoded(recodings), strict=True):
                self._cells[column, missing] = name

    def _recoded(self, table: RawTable, column: Column, missing: tuple[str, ...], cell: str) -> str:
        cell = _looked_up(cell, _meanings(column, missing), column.others)
        if not column.clock or not (clock := self._find(column.clock)):
            return cell
        if clock[0] is not table:
            column.place.refuse("a date and its clock must be in one file.")
        return _with_clock(cell, self._recoded(table, column.clock, missing, table.raw(clock[1])))


def _meanings(column: Column, missing: tuple[str, ...]) -> dict[str, str]:
    blanks = dict.fromkeys(filter(None, (*missing, *column.missing)), "")
    return _with_booleans(column.values) | blanks | column.values


def _with_booleans(values: dict[str, str]) -> dict[str, str]:
    """Return codes' meanings, with a boolean's other spellings, so that one mapping serves a table and its export."""
    implied: dict[str, str] = {}
    for code, meaning in values.items():
        for boolean, spellings in _BOOLEANS.items():
            if code.lower() == boolean:
                implied |= dict.fromkeys(spellings, meaning)
            elif code.lower() in spellings:
                implied[boolean] = meaning
    return implied | values


def _forms(code: str) -> list[str]:
    """List the ways in which a code may be written. A whole number may have been saved with decimals."""
    whole = re.fullmatch(r"(-?\d+)([.,]0+)?", code)
    return [whole[1] + end for end in ("", ".0", ",0", ".00", ",00")] if whole else [code.lower()]


def _listed(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]::VARCHAR[]"


def _position(cell: str, forms: Iterable[str]) -> str:
    spaced = f"contains({cell}, ' ') OR strlen({cell}) > length({cell}) OR contains({cell}, '\t')"
    tidied = f"CASE WHEN {spaced} THEN tidy({cell}) ELSE {cell} END"
    return f"list_position({_listed(forms)}, lower(coalesce({tidied}, '')))"


def _among(cell: str, codes: Iterable[str]) -> str:
    return f"({_position(cell, [form for code in codes for form in _forms(code)])} NOT NULL)"


def _looked_up(cell: str, values: dict[str, str], others: str | None) -> str:
    """Return SQL for a cell's meaning under `values`. An empty meaning is a missing value."""
    if not values and others is None:
        return cell
    meanings = {form: meaning for code, meaning in values.items() for form in _forms(code)}
    rest = cell if others is None else f"CASE WHEN NOT is_blank({cell}) THEN {literal(others)} END"
    looked_up = f"nullif(coalesce(({_listed(meanings.values())})[{_position(cell, meanings)}], {rest}), '')"
    if others is not None or any(form[:1].isdigit() for form in meanings):
        return looked_up
    return f"CASE WHEN {cell} >= '0' AND {cell} < ':' THEN {cell} ELSE {looked_up} END"  # spares numbers and times


def _with_clock(day: str, clock: str) -> str:
    """Return SQL that joins a date and a time of day. A spreadsheet gives a date the time 00:00, and a time the date
    1899-12-30. A number such as 930 is 09:30."""
    day = rf"regexp_replace(trim({day}), '(?i)[ T]+(0?0:00(:00(\.0+)?)?|12:00(:00)? ?AM)$', '')"
    digits = rf"try_cast(regexp_extract({clock}, '^\s*(\d{{1,4}})(\.0)?\s*$', 1) AS INT)"
    clock = rf"""
        CASE WHEN {digits} NOT NULL THEN printf('%02d:%02d', {digits} // 100, {digits} % 100)
             WHEN NOT is_blank({clock}) THEN regexp_replace(trim({clock}), '^\d+[-/.]\d+[-/.]\d+[ T]', '') END"""
    return f"CASE WHEN NOT is_blank({day}) THEN concat_ws(' ', {day}, {clock}) END"
