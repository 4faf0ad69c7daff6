"""What a reader asks of the worklist: which list, its filters, and its order."""

import re
from dataclasses import dataclass, replace

import pandas as pd

from engine.clinic.people import FURTHER, Match, further_columns, match_patients, plain_words
from engine.clinic.present import EVERYONE
from engine.schema import SEVERAL

ABOVE, REVIEW = "Above threshold", "Review"
NO_WARD, NOT_GIVEN = "No ward given", "Not given"
GROUPS = {
    "closed": ("Past predictions, whose outcome is settled", "whose outcome is settled"),
    "died": ("Patients who have died", "who have died"),
    "seen": ("Patients the model was trained, tuned or calibrated on", "whom the model learned from"),
    "outside": ("Patients not known to be in the model's population", "outside the model's population"),
}
"""The patients whom `EVERYONE` can leave out, with the words that offer them and those that follow their count. Each
key is a column of `latest_predictions` and a field of `Query`."""
_TEXT_COLUMNS = ("subject_id", "name", "bed", "reason", "cautions", "status", "destination")
_NUMBER_SIGNS = r"[\s()+./-]"


def natural_order(texts: pd.Series) -> pd.Series:
    """Return a sort key by which 9 comes before 10."""
    return texts.str.lower().str.replace(r"\d+", lambda digits: digits[0].zfill(20), regex=True)


def values_of(cells: pd.Series) -> pd.Series:
    """Return a further column's values, with a row for each where a patient has several."""
    return cells.replace("", NOT_GIVEN).str.split(SEVERAL).explode().astype(str)


def _is_text(column: str) -> bool:
    return column in _TEXT_COLUMNS or column.startswith(FURTHER)


def _holds(cells: pd.Series, search: str) -> pd.Series:
    """Mark the cells that hold the searched text. A telephone number is found however it is spaced."""
    if (digits := re.sub(_NUMBER_SIGNS, "", search)).isdigit():
        cells, search = cells.str.replace(_NUMBER_SIGNS, "", regex=True), digits
    return cells.str.contains(search, case=False, regex=False)


@dataclass(frozen=True)
class Sort:
    column: str = "risk"
    descending: bool = True

    def after_click(self, column: str) -> "Sort":
        """Return the order after a click on a heading: text from A, numbers from the top, or else turned round."""
        return Sort(column, not self.descending if column == self.column else not _is_text(column))

    def apply(self, table: pd.DataFrame) -> pd.DataFrame:
        """Sort a table. Ties keep their order, empty cells come last, and beds go ward by ward."""
        if self.column not in table:  # a further column that a new export lacks
            return table
        key = table[self.column]
        if self.column == "action":
            key = key.map({REVIEW: 1, "": 0}).fillna(2)
        elif self.column == "last_contact":  # the longest wait comes first, counted from the discharge if need be
            key = -key.fillna(table["discharged"]).astype("int64")
        elif self.column == "subject_id":
            key = key.str.rjust(max(key.str.len(), default=0))  # 9 comes before 10
        elif self.column == "bed":
            key = natural_order(table["ward"] + "\t" + key).where(table["ward"] + key != "")
        elif self.column == "name":  # Łukasz comes among the Ls
            key = key.map(lambda name: " ".join(plain_words(name))).where(key != "")
        elif _is_text(self.column):
            key = key.str.lower().where(key != "")
        return table.loc[key.sort_values(ascending=not self.descending, kind="stable").index]


@dataclass(frozen=True)
class Query:
    """The first four fields each let one of the `GROUPS` in. Today's lists hide nobody unasked."""

    seen: bool = False
    closed: bool = False
    died: bool = False
    outside: bool = False
    where: str = EVERYONE
    wards: tuple[str, ...] = ()
    heart_failure: bool = False
    """Whether to list only patients who are known to have it."""
    further: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """The header of each further column of the roster that is filtered on, with the values to keep."""
    not_seen: bool = False
    """Whether to list only patients at home who are overdue to be seen."""
    search: str = ""
    actions: tuple[str, ...] = ()
    threshold: int = 20
    """In 100."""
    top: int | None = None
    """If given, the threshold is instead the risk that so many patients of the `group` reach."""
    sort: Sort = Sort()
    hindsight: bool = True
    """Without it, neither a row nor its place among `EVERYONE` depends on how things turned out."""

    @property
    def cut(self) -> float:
        """The lowest risk that is shown as the threshold, such as 0.295 for 30."""
        return (self.threshold - 0.5) / 100

    @property
    def flag(self) -> str:
        """The action of the patients who reach the threshold."""
        return f"Top {self.top}" if self.top else ABOVE

    @property
    def group(self) -> "Query":
        """The patients whom a team looks after. Searching among them, or for an action, changes nobody's rank."""
        return replace(self, search="", actions=())

    @property
    def groups(self) -> list[str]:
        """The `GROUPS` that this list offers."""
        return [group for group in GROUPS if self.where == EVERYONE and (self.hindsight or group != "died")]

    def hidden(self, table: pd.DataFrame) -> dict[str, pd.Series]:
        """Return the rows that each filter in force leaves out, by the words that follow their count. Patients who are
        left out only for want of their stay's codes are counted apart."""
        hidden = {}
        for group in (group for group in self.groups if not getattr(self, group)):
            if group == "outside":
                hidden["whose population is not yet known, and who may belong in it"] = table["unsettled"]
            hidden[GROUPS[group][1]] = table[group]
        if self.wards:
            hidden["on other wards"] = ~table["ward"].replace("", NO_WARD).isin(self.wards)
        further = further_columns(table)
        for header, kept in (chosen for chosen in self.further if chosen[0] in further):
            matches = values_of(further[header]).isin(kept)
            hidden[f"by {header}"] = pd.Series(~table.index.isin(matches.index[matches]), table.index)
        if self.not_seen:
            hidden["who have been seen, or are not yet overdue"] = table["seen_since"] | (table["not_seen_within"] == 0)
        if self.heart_failure:
            hidden["not yet coded, who may have new heart failure"] = ~table["heart_failure"] & table["uncoded"]
            hidden["without known heart failure"] = ~table["heart_failure"]
        if self.actions:
            hidden[f"not marked {' or '.join(self.actions).lower()}"] = ~table["action"].isin(self.actions)
        if search := self.search.strip():
            matches = match_patients(table, search) > Match.NONE
            for column in "subject_id", "record_number", "reason":
                matches |= table[column].str.contains(search, case=False, regex=False)
            for cells in further.values():
                matches |= _holds(cells, search)
            hidden["by the search"] = ~matches
        return hidden

    def ordered(self, table: pd.DataFrame) -> pd.DataFrame:
        """Sort a table. Until the reader sorts it otherwise, those whom the search matches best come first, and then
        the population."""
        table = self.sort.apply(table)
        if self.sort == Sort() and "listed_last" in table:
            table = table.sort_values("listed_last", kind="stable")
        if self.search.strip() and self.sort == Sort():
            return table.loc[match_patients(table, self.search).sort_values(ascending=False, kind="stable").index]
        return table

    @property
    def _filter_names(self) -> list[str]:
        switches = {"known heart failure": self.heart_failure, "overdue to be seen": self.not_seen}
        return [*self.wards, *(name for name, is_on in switches.items() if is_on), " and ".join(self.actions).lower()]

    def file_name(self, private: bool) -> str:
        """Return the list and its filters in a few words. A `private` search may hold a name, and is left out, as
        the values of further columns always are."""
        words = [self.where.lower()]
        if self.where == EVERYONE:
            words = ["all patients" if self.seen else "unseen patients", "" if self.closed else "awaiting outcome"]
        if search := self.search.strip():
            words.append("searched" if private else f"matching {search[:30]}")
        return " ".join(filter(None, [*words, *self._filter_names, "filtered" if self.further else ""]))[:120]

    @property
    def description(self) -> str:
        """The list and its filters, such as "In hospital; Cardiology 1; matching “Lee”"."""
        search, further = self.search.strip(), [f"{header}: {' or '.join(kept)}" for header, kept in self.further]
        return "; ".join(filter(None, [self.where, *further, *self._filter_names, search and f"matching “{search}”"]))
