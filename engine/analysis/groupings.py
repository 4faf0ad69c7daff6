"""The ways in which stays are grouped. Each gives named masks over the stays it is asked about."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from engine.cohort.outputs import SUBTYPES, subtype_matrix
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.evaluation.groups import UNKNOWN, groups_of
from engine.study.reader import Study, cached
from engine.wording.plain import dotted

Groups = dict[str, np.ndarray]

MOST_GROUPS = 12
POOLED = "Rarer values"
_SEXES = {"F": "Female", "M": "Male"}
BY_CODE = "Heart-failure code"
_FIRST_DAYS = {"Day 1": 1, "Day 2": 2, "Day 3": 3, "Days 4 to 5": 4, "Days 6 to 7": 6, "Days 8 to 14": 8, "Later": 15}
_DAYS_AT_HOME = ((1, 3), (4, 7), (8, 14), (15, 21), (22, 30))


def subtype_name(code: str) -> str:
    """A heart-failure code with its meaning."""
    return f"{dotted('ICD9', code)} {SUBTYPES[code]}"


@cached
def subtypes_coded(study: Study) -> np.ndarray:
    """Whether each stay was coded with each heart-failure subtype: [stays, subtypes]."""
    coded: np.ndarray = (
        study.timeline.diagnoses @ subtype_matrix(study.codes, study.settings.heart_failure)
    ).toarray() > 0
    coded[study.timeline.heart_failure & ~coded.any(axis=1), list(SUBTYPES).index("4289")] = True  # such as I11.0
    return coded


def _by_code(study: Study, stays: np.ndarray) -> Groups:
    coded = subtypes_coded(study)[stays]
    return {subtype_name(code): mask for code, mask in zip(SUBTYPES, coded.T, strict=True) if mask.any()}


def _by_age(study: Study, stays: np.ndarray) -> Groups:
    names = ["Under 50", "50 to 64", "65 to 79", "80 and over"]
    bands = pd.cut(study.stays["age"].iloc[stays], [0, 50, 65, 80, np.inf], right=False, labels=names)
    groups = groups_of(bands)
    return {name: groups[name] for name in dict.fromkeys([*names, *groups]) if name in groups}


@cached
def _values(study: Study, column: str) -> pd.Series:
    """Each stay's value, the commonest first. These are free text: a rare one could name a person, so it is pooled."""
    values = study.stays[column].astype("str").str.capitalize()
    values = values.replace(_SEXES) if column == "sex" else values
    patients = study.stays["subject_id"].groupby(values).nunique().sort_values(ascending=False, kind="stable")
    named = patients.index[(patients >= MIN_GROUP_PATIENTS) | patients.index.isin(_SEXES.values())][:MOST_GROUPS]
    pooled = values.where(values.isin(named) | values.isna(), POOLED).fillna(UNKNOWN)
    return pooled.astype(pd.CategoricalDtype(list(dict.fromkeys([*named, POOLED, UNKNOWN]))))


def _by_column(column: str) -> Callable[[Study, np.ndarray], Groups]:
    def groups(study: Study, stays: np.ndarray) -> Groups:
        values = _values(study, column).iloc[stays].cat.remove_unused_categories()
        return {name: (values == name).to_numpy() for name in values.cat.categories}

    return groups


def days_of_stay(study: Study, rows: pd.DataFrame) -> Groups:
    """Masks over a daily task's rows, by how long the stay had lasted. Day 1 is its first morning."""
    waited = rows["prediction_time"].to_numpy() - study.stays["admit_time"].to_numpy()[rows["stay"]]
    span = np.digitize(waited // pd.Timedelta(days=1) + 1, list(_FIRST_DAYS.values())) - 1
    return {name: span == place for place, name in enumerate(_FIRST_DAYS) if (span == place).any()}


def days_at_home(rows: pd.DataFrame) -> Groups:
    """Masks over the rows of a task at home, by spans of days since discharge."""
    spans = {f"Days {first} to {last}": rows["days_at_home"].between(first, last) for first, last in _DAYS_AT_HOME}
    return {name: inside.to_numpy() for name, inside in spans.items() if inside.any()}


GROUPINGS: dict[str, Callable[[Study, np.ndarray], Groups]] = {
    "Age": _by_age,
    **{column.capitalize(): _by_column(column) for column in ("sex", "race", "insurance", "language")},
    BY_CODE: _by_code,
}


def groupings_of(study: Study) -> list[str]:
    """The `GROUPINGS` on offer. A registry has no coded stays."""
    return [name for name in GROUPINGS if not (name == BY_CODE and study.is_registry)]
