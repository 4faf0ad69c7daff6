"""The ways in which stays are grouped. Each gives named masks over the stays it is asked about."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from engine.cohort.outputs import SUBTYPES, subtype_matrix
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.evaluation.groups import groups_of
from engine.research.estimates import subtype
from engine.study.reader import Study, remembered

Groups = dict[str, np.ndarray]

MOST_GROUPS = 12
POOLED = "Smaller groups together"
BY_CODE = "Heart-failure code"
CODE_NOTE = (
    "A stay counts under each code that it was given at discharge, so groups overlap. "
    "ICD-10 codes are shown as their ICD-9 matches."
)


@remembered
def subtypes_coded(study: Study) -> np.ndarray:
    """[stays, subtypes]."""
    coded: np.ndarray = (
        study.timeline.diagnoses @ subtype_matrix(study.codes, study.settings.heart_failure)
    ).toarray() > 0
    return coded


def _by_code(study: Study, stays: np.ndarray) -> Groups:
    coded = subtypes_coded(study)[stays]
    return {subtype(code): mask for code, mask in zip(SUBTYPES, coded.T, strict=True) if mask.any()}


def _by_age(study: Study, stays: np.ndarray) -> Groups:
    names = ["Under 50", "50 to 64", "65 to 79", "80 and over"]
    bands = pd.cut(study.stays["age"].iloc[stays], [0, 50, 65, 80, np.inf], right=False, labels=names)
    groups = groups_of(bands)
    return {name: groups[name] for name in dict.fromkeys([*names, *groups]) if name in groups}


def _by_column(column: str) -> Callable[[Study, np.ndarray], Groups]:
    def groups(study: Study, stays: np.ndarray) -> Groups:
        values = study.stays[column].iloc[stays].astype("str").replace({"F": "female", "M": "male"}).str.capitalize()
        # These are free text: a rare value could name one person, and there may be thousands of them.
        patients = pd.Series(study.timeline.patient[stays]).groupby(values.to_numpy()).nunique()
        large = patients[patients >= MIN_GROUP_PATIENTS].nlargest(MOST_GROUPS).index
        found = groups_of(values.where(values.isin(large) | values.isna(), POOLED))
        return {name: found[name] for name in dict.fromkeys([*large, *found])}

    return groups


GROUPINGS: dict[str, Callable[[Study, np.ndarray], Groups]] = {
    "Age": _by_age,
    **{column.capitalize(): _by_column(column) for column in ("sex", "race", "insurance", "language")},
    BY_CODE: _by_code,
}
