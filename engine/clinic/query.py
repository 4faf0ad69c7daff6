"""What a reader asks of the worklist: which list, its filters, and its order."""

from dataclasses import dataclass

import pandas as pd

from engine.clinic.people import holding_words
from engine.clinic.present import EVERYONE

ABOVE, REVIEW = "Above threshold", "Review"
GROUPS = {
    "closed": "Past predictions, whose outcome is settled",
    "died": "Patients who have died",
    "seen": "Patients the model was trained, tuned or calibrated on",
    "outside": "Stays not known to be in the model's population",
}
"""Each is a column of `latest_predictions` and a field of `Query`."""
NO_WARD = "No ward given"
_LEFT_OUT = {
    "closed": "whose outcome is settled",
    "died": "who have died",
    "seen": "whom the model learned from",
    "outside": "not known to be in the model's population",
}
_WORDS = ("subject_id", "name", "bed", "reason", "cautions", "status")


def natural(words: pd.Series) -> pd.Series:
    """A key by which 9 comes before 10."""
    return words.str.lower().str.replace(r"\d+", lambda digits: digits[0].zfill(20), regex=True)


@dataclass(frozen=True)
class Sort:
    column: str = "risk"
    descending: bool = True

    def after_click(self, column: str) -> "Sort":
        """Words start from A and numbers from the top. A second click turns the order round."""
        return Sort(column, not self.descending if column == self.column else column not in _WORDS)

    def of(self, table: pd.DataFrame) -> pd.DataFrame:
        """Ties keep their order, and empty cells come last. Beds go ward by ward."""
        key = table[self.column]
        if self.column == "action":
            key = key.map({ABOVE: 2, REVIEW: 1, "": 0})
        elif self.column == "subject_id":
            key = key.str.rjust(max(key.str.len(), default=0))  # 9 comes before 10
        elif self.column == "bed":
            key = natural(table["ward"] + "\t" + key).where(table["ward"] + key != "")
        elif self.column in _WORDS:
            key = key.str.lower().where(key != "")
        return table.loc[key.sort_values(ascending=not self.descending, kind="stable").index]


@dataclass(frozen=True)
class Query:
    """The first four each let more of `EVERYONE` in. Today's lists hide nobody unasked."""

    seen: bool = False
    closed: bool = False
    died: bool = False
    outside: bool = False
    where: str = EVERYONE
    wards: tuple[str, ...] = ()
    heart_failure: bool = False
    """Whether to list only patients who are known to have it."""
    search: str = ""
    actions: tuple[str, ...] = ()
    threshold: int = 20
    """In 100."""
    sort: Sort = Sort()
    hindsight: bool = True
    """Without it, neither a row nor its place among `EVERYONE` depends on how things turned out."""

    @property
    def cut(self) -> float:
        """A risk that is shown as 30 counts from 30."""
        return (self.threshold - 0.5) / 100

    @property
    def groups(self) -> dict[str, str]:
        offered = GROUPS if self.where == EVERYONE else {}
        return {group: words for group, words in offered.items() if self.hindsight or group != "died"}

    def barred(self, table: pd.DataFrame) -> dict[str, pd.Series]:
        """The rows that each filter in force leaves out, by the words that follow their count."""
        found = {_LEFT_OUT[group]: table[group] for group in self.groups if not getattr(self, group)}
        if self.wards:
            found["on other wards"] = ~table["ward"].replace("", NO_WARD).isin(self.wards)
        if self.heart_failure:
            found["without known heart failure"] = ~table["heart_failure"]
        if self.actions:
            found[f"not marked {' or '.join(self.actions).lower()}"] = ~table["action"].isin(self.actions)
        if search := self.search.strip():
            held = [table[name].str.contains(search, False, regex=False) for name in ("subject_id", "record_number")]
            held += [table["reason"].str.contains(search, False, regex=False), holding_words(table["name"], search)]
            found["by the search"] = ~pd.concat(held, axis=1).any(axis=1)
        return found

    @property
    def _narrowing(self) -> list[str]:
        return [*self.wards, "known heart failure" * self.heart_failure, " and ".join(self.actions).lower()]

    def name(self, private: bool) -> str:
        """The group, in a few words for a file's name. A `private` search may hold a patient's name."""
        group = [self.where.lower()]
        if self.where == EVERYONE:
            group = ["all patients" if self.seen else "unseen patients", "awaiting outcome" * (not self.closed)]
        search = ("searched" if private else f"matching {self.search.strip()[:30]}") * bool(self.search.strip())
        return " ".join(filter(None, [*group, search, *self._narrowing]))[:120]

    @property
    def description(self) -> str:
        search = f"matching “{self.search.strip()}”" * bool(self.search.strip())
        return "; ".join(filter(None, [self.where, *self._narrowing, search])) + "."
