"""A task's outputs, and which diagnosis codes count towards each."""

import numpy as np
import pandas as pd
from scipy import sparse

from engine.config.definitions import Codes
from engine.config.tasks import Task
from engine.terminology.conditions import conditions, conditions_of, heart_failure_concepts, snomed_keys

_TYPES = {"2": "systolic", "3": "diastolic", "4": "combined"}
_COURSES = {"0": "{}, unspecified", "1": "acute {}", "2": "chronic {}", "3": "acute on chronic {}"}
SUBTYPES = {
    "4280": "Congestive, unspecified",
    "4281": "Left",
    **{f"428{t}{c}": course.format(name).capitalize() for t, name in _TYPES.items() for c, course in _COURSES.items()},
    "4289": "Other or unspecified",
}
"""The SeqGNN paper's 15 heart-failure codes."""
# The first that fits. National ICD-10s add digits to WHO's I50.0, I50.1 and I50.9, as in the German I50.13.
_TWINS = {
    "ICD10:I50[09]|ICD9:4280": "4280",  # I50.9 is what 428.0 became
    "(?:ICD10:I50|ICD9:428)1": "4281",
    "(?:ICD10:I50|ICD9:428)([234][0-3])": r"428\1",
    "(?:ICD10:I50|ICD9:428)([234])": r"428\g<1>0",
    "ICD10:I50|ICD9:428": "4289",
}


def diagnosis_keys(codes: pd.DataFrame) -> pd.Series:
    """Return each diagnosis as "ICD9:4280", and an empty string for every other kind of code."""
    return (codes["system"] + ":" + codes["code"]).where(codes["kind"] == "diagnosis", "")


def _common_conditions(codes: pd.DataFrame) -> pd.Series:
    """Return the common condition of each diagnosis outside ICD. A graph's concepts already have theirs."""
    return codes["condition"] if "condition" in codes else conditions_of(codes)


def in_condition(codes: pd.DataFrame, condition: Codes) -> np.ndarray:
    """Mark the diagnoses that some code lists cover. A common condition is covered wherever its ICD codes are."""
    starts = (*(f"ICD9:{start}" for start in condition.icd9), *(f"ICD10:{start}" for start in condition.icd10))
    keys = diagnosis_keys(codes)
    covered = keys.isin(snomed_keys(condition.snomed)) | (keys.str.startswith(starts) if starts else False)
    common = _common_conditions(codes)
    for name in set(common.unique()) - {""}:
        meaning = conditions()[name]
        if meaning.icd9.startswith(condition.icd9) or meaning.icd10.startswith(condition.icd10):
            covered |= (common == name) & (keys != "")
        elif str(meaning.snomed) in condition.snomed:
            covered |= (common == name) & keys.str.startswith("name:")
    if condition.other:
        names = codes["name" if "name" in codes else "description"]  # a graph describes a diagnosis by its name
        called = codes["code"].str.lower().isin(condition.other) | names.str.lower().isin(condition.other)
        covered |= called & (keys != "") & ~codes["system"].isin(["ICD9", "ICD10"])
    return covered.to_numpy(bool)


def subtype_keys(codes: pd.DataFrame) -> pd.Series:
    """Return each code's ICD-9 form among `SUBTYPES`, or an empty string."""
    keys, subtypes = diagnosis_keys(codes), heart_failure_concepts()
    keys = keys.replace({key: subtypes[concept] for key, concept in snomed_keys(subtypes).items()})
    named = _common_conditions(codes).where((keys != "") & ~keys.isin(SUBTYPES), "")
    keys = keys.mask(named != "", named.map({name: f"ICD9:{conditions()[name].icd9}" for name in set(named) - {""}}))
    for pattern, subtype in _TWINS.items():
        keys = keys.str.replace(f"^(?:{pattern}).*", subtype, regex=True)
    return keys.where(keys.isin(SUBTYPES), "")


def subtype_matrix(codes: pd.DataFrame, condition: Codes) -> sparse.csr_array:
    """Return [codes, subtypes], with 1 at the subtype of each code that is in the condition."""
    return _matrix(subtype_keys(codes).where(in_condition(codes, condition), ""), list(SUBTYPES))


def output_matrix(task: Task, outputs: list[str], codes: pd.DataFrame) -> sparse.csr_array:
    """Return [codes, outputs], with 1 where the code is an instance of the output. `codes` may also be concepts."""
    if task.ranked:
        return _matrix(diagnosis_keys(codes), outputs)
    if task.has_subtypes:
        return subtype_matrix(codes, task.codes or Codes())
    return sparse.csr_array(in_condition(codes, task.codes or Codes())[:, None], dtype=np.float32)


def _matrix(keys: pd.Series, outputs: list[str]) -> sparse.csr_array:
    column = pd.Index(outputs, dtype=str).get_indexer(pd.Index(keys))
    rows = np.flatnonzero(column >= 0)
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, column[rows])), shape=(len(keys), len(outputs)))
