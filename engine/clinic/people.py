"""Who a patient is to the ward. All of it comes from the optional roster, and is for display alone."""

from dataclasses import dataclass

import pandas as pd

from engine.clinic.patient import patient_ids
from engine.study.reader import Study, cached


@dataclass(frozen=True)
class Person:
    subject_id: str
    name: str = ""
    record_number: str = ""
    ward: str = ""
    bed: str = ""

    @property
    def called(self) -> str:
        return self.name or self.subject_id

    @property
    def numbers(self) -> list[str]:
        """What tells them from a namesake."""
        numbers = {"Record": self.record_number, "Id": self.subject_id * bool(self.name)}
        return [f"{kind} {number}" for kind, number in numbers.items() if number]


def whereabouts(ward: str, bed: str) -> str:
    """Such as "Cardiology 1, bed 4"."""
    return ", ".join(filter(None, [ward, bed if bed.lower().startswith("bed") else bed and f"bed {bed}"]))


@cached
def roster_of(study: Study) -> pd.DataFrame:
    """The fields of `Person`, by id, for this study's own patients."""
    roster = study.roster[study.roster.index.isin(patient_ids(study))]
    return roster[["name", "record_number", "ward", "bed"]].fillna("").astype(str)


def person_of(study: Study, subject_id: str) -> Person:
    roster = roster_of(study)
    return Person(subject_id, *roster.loc[subject_id]) if subject_id in roster.index else Person(subject_id)


def with_roster(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    return table.join(roster_of(study).reindex(table["subject_id"], fill_value="").set_axis(table.index))


def holding_words(names: pd.Series, text: str) -> pd.Series:
    """The names that hold every word of `text`, in any order, letter case and accents aside."""

    def folded(each: pd.Series) -> pd.Series:
        return each.astype(str).str.normalize("NFKD").str.replace("[\u0300-\u036f]", "", regex=True).str.casefold()

    names, words = folded(names), folded(pd.Series([text])).item().replace(",", " ").split()
    found = pd.Series(bool(words), names.index)
    for word in words:
        found &= names.str.contains(word, regex=False)
    return found


def patients_called(study: Study, text: str) -> list[str]:
    """The ids of those whose id or record number this is, or else whose name holds it."""
    text, roster = text.strip(), roster_of(study)
    numbered = roster.index[(roster["record_number"].str.lower() == text.lower()) & bool(text)]
    exact = {*numbered, *[text] * (text in patient_ids(study))}
    return sorted(exact or roster.index[holding_words(roster["name"], text)])
