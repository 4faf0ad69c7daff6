"""Common conditions: which one a diagnosis without an ICD code means, be it a name or a SNOMED CT or OMOP concept."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from engine.terminology import EDITION
from engine.terminology.tables import read_table, words

_SPELLINGS = {
    r"\b(yes no|y n|0 1|1 0|no limitations|severity unknown)$": "",
    r"\b(h o|s p|within \d+ (years?|months?)|date unknown)\b": "history",
    r"\b(carcinoma|malignancy|malignant (tumou?r|neoplasm))\b": "cancer",
    r"\brenal\b": "kidney",
    r"[ao]e(?=[ma])": "e",
    r"our\b": "or",
    **{rf"\b{numeral}\b": str(number) for number, numeral in enumerate(("i", "ii", "iii", "iv", "v"), 1)},
}


@dataclass(frozen=True)
class Condition:
    """An entry of `tables/conditions.toml`, which explains the fields."""

    name: str
    icd10: str
    icd9: str
    past: str = ""
    snomed: int | None = None
    omop: int | None = None
    names: Sequence[str] = ()
    covers: str = ""

    @property
    def starts(self) -> list[str]:
        """How the ICD-10 codes of the condition's forms begin, and the ICD-9 codes that no twin leads to."""
        own = [self.icd10[:3]] if self.icd10[3:4] in ("", "9") else [self.icd10[:4]]
        return [*own, self.icd9[:4] if self.icd9[4:] == "0" else self.icd9, *self.covers.split()]


@cache
def heart_failure_concepts() -> dict[str, str]:
    """List heart failure's SNOMED CT concepts, each with the ICD-9 code that it most nearly means."""
    subtypes = read_table("heart_failure")["subtypes"]
    return {str(concept): code for code, concepts in subtypes.items() for concept in concepts}


@cache
def _omop_ids() -> dict[str, int]:
    listed = {str(condition.snomed): condition.omop for condition in conditions().values() if condition.omop}
    return listed | dict(read_table("heart_failure")["omop"])


def snomed_keys(concepts: Iterable[str]) -> dict[str, str]:
    """Key some SNOMED CT concepts by each "system:code" that records may have for them."""
    keys = {f"{system}:{concept}": concept for concept in concepts for system in ("SNOMED", "Local code")}
    return keys | {f"OMOP:{_omop_ids()[concept]}": concept for concept in keys.values() if concept in _omop_ids()}


@cache
def conditions() -> dict[str, Condition]:
    """List the table's conditions by name. A history of a lasting one is that condition still."""
    table = read_table("conditions")
    lasting = {name: Condition(name, past=name, **entry) for name, entry in table["lasting"].items()}
    return lasting | {name: Condition(name, **entry) for name, entry in table["acute"].items()}


@cache
def _word_lists() -> dict[str, set[str]]:
    return {key: set(listed) for key, listed in read_table("conditions")["words"].items()}


def _telling_words(name: str) -> frozenset[str]:
    text = " ".join(words(name))
    for pattern, spelling in _SPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    return frozenset(text.split()) - _word_lists()["fillers"]


@cache
def _by_words() -> dict[frozenset[str], str]:
    return {_telling_words(other): name for name, entry in conditions().items() for other in (name, *entry.names)}


@cache
def _by_code() -> dict[str, str]:
    """Index the conditions' names by "system:code". A kind of heart failure goes by its ICD-9 subtype."""
    names = {str(entry.snomed): name for name, entry in conditions().items() if entry.snomed}
    for concept, subtype in heart_failure_concepts().items():
        names[concept] = next(name for name, entry in conditions().items() if entry.icd9[:4] == subtype[:4])
    return {key: names[concept] for key, concept in snomed_keys(names).items()}


@cache
def condition_named(name: str) -> str:
    """Find the condition that a name means, or "". Every word must fit, so "family history of stroke" is none."""
    parts = re.fullmatch(r"(.+)\((.+)\)\s*", name)  # an abbreviation, spelled out
    if parts and condition_named(parts[1]) == condition_named(parts[2]) != "":
        return condition_named(parts[1])
    given, lists = _telling_words(name), _word_lists()
    if exact := _by_words().get(given):
        return exact
    present = given - lists["past"]
    shorter = [present, *(present - {word} for word in sorted(present & lists["qualifiers"]))]
    match = next(filter(None, map(_by_words().get, [*shorter, present - lists["qualifiers"]])), "")
    return conditions()[match].past if match and present != given else match


def conditions_of(codes: pd.DataFrame, edition: int = EDITION) -> pd.Series:
    """Name the condition of each row of `CODES` that is a diagnosis outside ICD. Every other row gets ""."""
    unlisted = ((codes["kind"] == "diagnosis") & ~codes["system"].str.startswith("ICD")).to_numpy()
    names = np.full(len(codes), "", object)
    if edition > 1 and unlisted.any():
        names[unlisted] = [
            _by_code().get(f"{system}:{code}") or condition_named(name.removeprefix("Local code "))
            for system, code, name in codes.loc[unlisted, ["system", "code", "name"]].to_numpy()
        ]
    return pd.Series(names, codes.index, str)
