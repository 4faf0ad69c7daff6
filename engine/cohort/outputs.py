"""A task's outputs, and which diagnosis codes count towards each."""

import numpy as np
import pandas as pd
from scipy import sparse

from engine.cohort.tasks import Task

_TYPES = {"2": "systolic", "3": "diastolic", "4": "combined"}
_COURSES = {"0": "{}, unspecified", "1": "acute {}", "2": "chronic {}", "3": "acute on chronic {}"}
SUBTYPES = {
    "4280": "Congestive, unspecified",
    "4281": "Left",
    **{f"428{t}{c}": course.format(name).capitalize() for t, name in _TYPES.items() for c, course in _COURSES.items()},
    "4289": "Other or unspecified",
}
"""The SeqGNN paper's 15 heart-failure codes."""


def diagnosis_keys(codes: pd.DataFrame) -> pd.Series:
    """Each diagnosis as "ICD9:4280", and an empty string for every other kind of code."""
    return (codes["system"] + ":" + codes["code"]).where(codes["kind"] == "diagnosis", "")


def in_condition(codes: pd.DataFrame, icd9: tuple[str, ...], icd10: tuple[str, ...]) -> np.ndarray:
    starts = (*(f"ICD9:{start}" for start in icd9), *(f"ICD10:{start}" for start in icd10))
    if not starts:
        return np.zeros(len(codes), bool)
    return diagnosis_keys(codes).str.startswith(starts).to_numpy(bool)


def subtype_keys(codes: pd.DataFrame) -> pd.Series:
    """Each code's ICD-9 form among `SUBTYPES`. I50.9 is what 428.0 became; I50.8 has no match of its own."""
    keys = diagnosis_keys(codes).replace({"ICD10:I509": "4280", "ICD10:I50": "4289", "ICD9:428": "4289"})
    keys = keys.str.replace(r"^ICD10:I508.*", "4289", regex=True)
    return keys.str.replace(r"^(ICD10:I50|ICD9:428)", "428", regex=True).str.replace(
        r"^(428[234])$", r"\g<1>0", regex=True
    )


def output_matrix(task: Task, outputs: list[str], codes: pd.DataFrame) -> sparse.csr_array:
    """[codes, outputs]: 1 where the code is an instance of the output. `codes` may also be a table of concepts."""
    if task.outputs == "binary":
        column = np.where(in_condition(codes, task.icd9, task.icd10), 0, -1)
    else:
        keys = subtype_keys(codes) if task.outputs == "subtypes" else diagnosis_keys(codes)
        column = pd.Index(outputs, dtype=str).get_indexer(pd.Index(keys))
    rows = np.flatnonzero(column >= 0)
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, column[rows])), shape=(len(codes), len(outputs)))
