"""How a record's entries are written for clinicians."""

import numpy as np
import pandas as pd

from engine.schema import Kind
from engine.wording import number

KIND_NAMES: dict[Kind, str] = {
    "diagnosis": "Diagnoses",
    "procedure": "Procedures",
    "context": "Background",
    "lab": "Labs",
    "vital": "Vital signs",
    "medication": "Drugs",
    "outside": "Between stays",
}


def bounded(value: float, bound: int) -> str:
    """A result with its bound, such as ">35000" for one beyond what its assay can measure."""
    return ["", ">", "<"][bound] + number(value)


def _quantity(value: float, bound: int, unit: str, kind: str, code: str) -> str:
    if np.isnan(value):
        return ""
    if kind == "context":
        value, unit = round(value, 1), "days" if code == "stay_days" else unit
    return f"{bounded(value, bound)} {unit}".strip()


def quantities(table: pd.DataFrame) -> pd.Series:
    """Each row's `value` with its `bound` and `unit`, or an empty string."""
    columns = (table[name].tolist() for name in ("value", "bound", "unit", "kind", "code"))
    return pd.Series(list(map(_quantity, *columns)), index=table.index, dtype=str)


def results(events: pd.DataFrame) -> pd.Series:
    """Each event's value or text, and how it stands against its reference range: "3.2 mEq/L, low"."""
    value, low, high, abnormal = (events[name].to_numpy() for name in ("value", "low", "high", "abnormal"))
    flags = np.select([value < low, value > high, abnormal], ["low", "high", "abnormal"], "")
    parts = zip(quantities(events), events["text"].fillna(""), events["bound"], flags, strict=True)
    written = [  # a grade, such as "Class III", has a number too
        ", ".join(filter(None, [text if text[:1].isalpha() and not bound else quantity or text, flag]))
        for quantity, text, bound, flag in parts
    ]
    return pd.Series(written, index=events.index, dtype=str)


def merged_brackets(label: str) -> str:
    """Join a label's adjacent brackets, as in "Protein (urine, between stays)"."""
    return label.replace(") (", ", ")


def dotted(system: str, code: str) -> str:
    """A diagnosis code as clinicians write it: "428.0"."""
    group = 4 if system == "ICD9" and code.startswith("E") else 3
    return f"{code[:group]}.{code[group:]}".rstrip(".") if system in ("ICD9", "ICD10") else code


def diagnosis_code(system: str, code: str) -> str:
    return f"{system.replace('ICD', 'ICD-')} {dotted(system, code)}"


def person(age: float, sex: object) -> str:
    """A patient's sex and age, such as "Female, 73"."""
    years = "" if np.isnan(age) else "90+" if age >= 90 else f"{age:.0f}"
    return ", ".join(filter(None, [{"F": "Female", "M": "Male"}.get(str(sex)), years]))
