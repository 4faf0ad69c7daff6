"""Which codes a name such as "creatinine", "Lasix", "I50" or "labs" means, for `--without` and for ablations.

A name and a code each have some keys, and match if they share one. So a name also finds the codes that another
hospital has for the same thing, and what was recorded between stays.
"""

import difflib
import re
from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from engine.config.settings import names_history
from engine.errors import SettingsError
from engine.schema import MEASURED, NO_FLAG, as_in_stay
from engine.terminology import EDITION
from engine.terminology.conditions import condition_named, conditions, conditions_of
from engine.terminology.drugs import drug_classes, drug_code
from engine.terminology.icd import icd10_category
from engine.terminology.measurements import identify
from engine.terminology.tables import words
from engine.wording import listed

KIND_WORDS = {
    "lab": ("labs", "lab results", "laboratory results"),
    "vital": ("vitals", "vital signs"),
    "medication": ("drugs", "medications", "medicines", "prescriptions"),
    "diagnosis": ("diagnoses",),
    "procedure": ("procedures",),
    "context": ("background",),
    "outside": ("between stays", "records between stays"),
    "visit": ("visits", "encounters"),
}
"""What else each kind of record is called."""
CONTEXT_TITLES = {
    "age": "Age",
    "sex": "Sex",
    "admission_type": "Admission type",
    "admission_source": "Admission source",
    "stay_days": "Length of stay",
    "destination": "Discharge destination",
}
"""Each fact about a stay, by how its codes begin."""
_OTHER_NAMES = {"gender": "sex", "los": "length of stay", "discharged to": "destination"}
_ICD = re.compile(r"(?:ICD[- ]?(9|10)(?:-?CM)?[ :]*)?([A-Z]\d[\dA-Z]|E?\d{3})\.?([\dA-Z]{0,4})")
_MOST_NAMED = 5


def _plain(name: str) -> str:
    """Return a name without its letter case, punctuation or a plural's ending."""
    return " ".join(words(name)).removesuffix("s")


_KINDS = {_plain(name): kind for kind, others in KIND_WORDS.items() for name in (kind, *others)}


def of_kind(codes: pd.DataFrame, kind: str) -> np.ndarray:
    """Mark the codes of one kind of record, in stays or between them. "visit" is a kind too, within "context"."""
    usual = as_in_stay(codes)
    return np.asarray((codes["kind"] == kind) | (usual["system" if kind == "visit" else "kind"] == kind), bool)


def _icd_starts(version: str, code: str) -> set[str]:
    return {f"ICD{version}:{code[:end]}" for end in range(2, len(code) + 1)}


@cache
def _code_keys(kind: str, system: str, code: str, unit: str, name: str, condition: str, edition: int) -> set[str]:
    """Return the keys of what a code, as a stay would have it, is. Its title is not among them."""
    if kind == "context" and system != "visit":
        fact = code.partition(":")[0]
        return {_plain(fact), _plain(CONTEXT_TITLES.get(fact, fact))}
    if kind == "diagnosis" and system in ("ICD9", "ICD10"):
        twin = icd10_category(code) if system == "ICD9" else None
        return _icd_starts(system.removeprefix("ICD"), code) | _icd_starts("10", twin or "")
    keys = {_plain(code), _plain(f"{system} {code}")}
    if condition:
        keys |= _icd_starts("10", conditions()[condition].icd10) | _icd_starts("9", conditions()[condition].icd9)
    elif kind in MEASURED and (identified := identify(system, code, unit, name, edition)):
        keys.add(f"test:{identified.measurement.code}")
    elif kind == "medication":
        written = code if system == "drug" else name.lower()
        ingredients, _, route = drug_code(written, edition=edition).partition(", ")
        names = [ingredients, *ingredients.split("/")]
        keys |= {f"drug:{drug}{ending}" for drug in names for ending in ("", f", {route}")}
        keys |= {_plain(group) for group in drug_classes(written, "", edition)}
    return keys


def _name_keys(name: str, edition: int) -> set[str]:
    """Return the keys of all that a name may mean. An ICD-9 procedure such as 37.22 loses its dot, as its code has."""
    name = _OTHER_NAMES.get(name.lower().strip(), name.strip())
    keys = {_plain(re.sub(r"^(\d\d)\.(?=\d)", r"\1", name)), f"drug:{drug_code(name.lower(), edition=edition)}"}
    if identified := identify("test", name, "", "", edition):
        keys.add(f"test:{identified.measurement.code}")
    if condition := condition_named(name):
        keys |= {f"ICD{9 if start[0].isdigit() else 10}:{start}" for start in conditions()[condition].starts}
    if icd := _ICD.fullmatch(name.upper()):
        keys |= {f"ICD{version}:{icd[2]}{icd[3]}" for version in ([icd[1]] if icd[1] else ["9", "10"])}
    return keys


def titled(codes: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Mark the codes that these records call by one of the names, such as "NYHA class" in "NYHA class: III"."""
    if not names:
        return np.zeros(len(codes), bool)
    wanted, titles = set(map(_plain, names)), as_in_stay(codes)["name"].tolist()
    return np.array([not wanted.isdisjoint(_title_keys(title)) for title in titles], bool)


@cache
def _title_keys(title: str) -> tuple[str, str]:
    return _plain(title), _plain(title.partition(":")[0])


def named(codes: pd.DataFrame, names: Sequence[str], edition: int = EDITION) -> np.ndarray:
    """Mark the rows of `CODES` that any of the names means."""
    if not names:
        return np.zeros(len(codes), bool)
    usual, keys = as_in_stay(codes), set().union(*(_name_keys(name, edition) for name in names))
    described = usual[["kind", "system", "code", "unit", "name"]].assign(condition=conditions_of(usual))
    marked = np.array([not keys.isdisjoint(_code_keys(*code, edition)) for code in described.to_numpy()], bool)
    for kind in keys & _KINDS.keys():
        marked |= of_kind(codes, _KINDS[kind])
    marked |= titled(codes, names)
    if (marked & (codes["kind"] == "diagnosis")).any():  # a stay that lacks this and every other must have that one
        marked |= titled(codes, [NO_FLAG])
    return np.asarray(marked)


def input_titles(codes: pd.DataFrame) -> pd.Series:
    """Name each code as an input: the values of one fact about a stay, or of one category, are one input."""
    facts = codes["code"].str.replace(":.*", "", regex=True).map(CONTEXT_TITLES).where(codes["system"] == "context")
    names = codes["name"].mask(codes["system"] == "category", codes["name"].str.replace(":.*", "", regex=True))
    return facts.fillna(names).astype(str)


def _nearest(codes: pd.DataFrame, name: str) -> list[str]:
    """List the names in these records that hold the given one, or else are spelt most like it."""
    usual = as_in_stay(codes)
    titles = [others[0] for kind, others in KIND_WORDS.items() if of_kind(codes, kind).any()]
    titles += ["earlier stays", *input_titles(usual)]
    titles += [group for drug in usual["code"][usual["system"] == "drug"] for group in drug_classes(drug)]
    offered, wanted = {title.lower(): title for title in sorted(set(titles), key=len)}, name.lower().strip()
    holding = [title for title in offered if wanted in title]
    near = dict.fromkeys([*holding, *difflib.get_close_matches(wanted, offered, _MOST_NAMED, 0.6)])
    return [offered[title] for title in near or difflib.get_close_matches(wanted, offered, 3, 0)][:_MOST_NAMED]


def checked_exclusions(codes: pd.DataFrame, names: Sequence[str], edition: int) -> list[str]:
    """Return a sentence on what each name leaves out of some records. Refuse one that means nothing in them, since
    what it was meant for would stay in."""
    sentences = []
    for name in names:
        titles = input_titles(as_in_stay(codes))[named(codes, [name], edition)].unique().tolist()
        titles += ["earlier stays"] if names_history([name]) else []
        if not titles and _plain(name) not in _KINDS:
            raise SettingsError(
                f"These records have no test, drug, diagnosis or kind of record named “{name}”, so --without cannot "
                f"leave it out. The nearest: {listed([f'“{title}”' for title in _nearest(codes, name)])}."
            )
        more = f"; and {len(titles) - _MOST_NAMED:,} more" if len(titles) > _MOST_NAMED else ""
        effect = f"no model reads {'; '.join(titles[:_MOST_NAMED])}{more}" if titles else "these records have none"
        sentences.append(f"Without “{name}”: {effect}.")
    if names and named(codes, names, edition).all():
        raise SettingsError("--without leaves the models nothing to read. Leave out less.")
    return sentences
