"""Who a patient is to the ward, and finding one by name. All of it comes from the optional roster, for display only."""

import re
import unicodedata
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from itertools import combinations

import pandas as pd

from engine.clinic.patient import patient_ids
from engine.schema import ROSTER
from engine.study.reader import Study, cached

FURTHER = "roster:"
"""In a list's table, begins the name of each further column of the roster, whose header could be anything."""
_USUAL = ROSTER.names[1:-1]
_APOSTROPHES = "'’‘ʼʻ`´′"
_SPELLED_OUT = {"æ": "ae", "œ": "oe", "þ": "th", "ð": "d", "ı": "i", "ŋ": "n", "ə": "e"}


class Match(IntEnum):
    """How well typed text fits a patient, from worst to best."""

    NONE = 0
    PART = 1
    WHOLE_WORDS = 2
    """Two or more of the name's words, as "Ann Lee" is of Ann B. Lee."""
    EXACT = 3


@dataclass(frozen=True)
class Person:
    subject_id: str
    name: str = ""
    record_number: str = ""
    ward: str = ""
    bed: str = ""
    further: dict[str, str] = field(default_factory=dict)
    """The patient's further columns that are filled, by header."""

    @property
    def display_name(self) -> str:
        return self.name or self.subject_id

    @property
    def numbers(self) -> list[str]:
        """The numbers that tell the patient from a namesake, such as "Record 123"."""
        numbers = {"Record": self.record_number, "Id": self.subject_id if self.name else ""}
        return [f"{kind} {number}" for kind, number in numbers.items() if number]


def ward_and_bed(ward: str, bed: str) -> str:
    """Return a phrase such as "Cardiology 1, bed 4"."""
    if bed and not bed.lower().startswith("bed"):
        bed = f"bed {bed}"
    return ", ".join(filter(None, [ward, bed]))


@cached
def roster_of(study: Study) -> pd.DataFrame:
    """Return the name, record number, ward, bed and `FURTHER` columns, by id, for this study's own patients."""
    roster = study.roster[study.roster.index.isin(patient_ids(study))].drop(columns="fictional")
    return roster.rename(columns=lambda name: name if name in _USUAL else FURTHER + name).fillna("").astype(str)


def further_columns(table: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the roster's further columns in a table, by header."""
    return {name.removeprefix(FURTHER): table[name] for name in table.columns if name.startswith(FURTHER)}


def person_of(study: Study, subject_id: str) -> Person:
    roster = roster_of(study)
    if subject_id not in roster.index:
        return Person(subject_id)
    further = {header: cells[subject_id] for header, cells in further_columns(roster).items() if cells[subject_id]}
    return Person(subject_id, **{name: roster[name][subject_id] for name in _USUAL}, further=further)


def with_roster(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """Return a table of `subject_id`s with the roster's columns, which are empty for a patient who is not in it."""
    return table.join(roster_of(study).reindex(table["subject_id"], fill_value="").set_axis(table.index))


@cache
def _as_typed(character: str) -> str:
    """Return a character as it is typed on a plain keyboard. Unicode does not decompose ø or ł, but their names do."""
    if character in _APOSTROPHES or unicodedata.combining(character):
        return ""
    if (parts := unicodedata.normalize("NFKD", character).casefold()) != character:
        return "".join(map(_as_typed, parts))
    if marked := re.match(r"LATIN SMALL LETTER (\w) WITH ", unicodedata.name(character, "")):
        return marked[1].lower()
    return " " if unicodedata.category(character).startswith("P") else _SPELLED_OUT.get(character, character)


def plain_words(name: str) -> list[str]:
    """Return a name's words, without case, accents or punctuation."""
    return "".join(map(_as_typed, name)).split()


def _match_name(name: str, typed: list[str]) -> Match:
    """Compare a name with typed words, in any order. Neighbouring words may be typed as one, as in "delacruz"."""
    words = plain_words(name)
    if not typed or any(word not in "".join(words) for word in typed):
        return Match.NONE
    if sorted(words) == sorted(typed):
        return Match.EXACT
    joined = {"".join(words[start:end]) for start, end in combinations(range(len(words) + 1), 2)}
    if len(typed) > 1 and joined.issuperset(typed):
        return Match.WHOLE_WORDS
    return Match.PART if all(word in joined or word in " ".join(words) for word in typed) else Match.NONE


def match_patients(people: pd.DataFrame, text: str) -> pd.Series:
    """Return how well `text` matches each row's `name`. A `subject_id` or `record_number` is an exact match."""
    text, typed = text.strip(), plain_words(text)
    matches = people["name"].map({name: _match_name(name, typed) for name in people["name"].unique()}).astype(int)
    numbered = (people["subject_id"] == text) | (people["record_number"].str.lower() == text.lower())
    return matches.mask(numbered & bool(text), int(Match.EXACT))


def patients_called(study: Study, text: str) -> list[str]:
    """Return the ids of the patients whom `text` matches best."""
    people = with_roster(study, pd.DataFrame({"subject_id": patient_ids(study)}))
    matches = match_patients(people, text)
    return sorted(people["subject_id"][(matches == matches.max()) & (matches > Match.NONE)])
