"""The wider groups through which a model knows a code that it has seldom or never met."""

import pandas as pd

from engine.terminology import Terminology
from engine.terminology.drugs import drug_classes
from engine.terminology.icd import icd10_category


def groups(codes: pd.DataFrame, terminology: Terminology) -> tuple[pd.Series, pd.Series]:
    """Each code's group (an ICD category, a drug's first word, a measurement itself) and its wider family.

    Under the standard terminology an ICD-9 diagnosis is grouped with its ICD-10 twin, and a drug with its class.
    """
    kind, system, code = codes["kind"], codes["system"], codes["code"]
    icd, drug = system.str.startswith("ICD"), kind == "medication"
    group = code.str[:3].where(icd, code.str.replace(r"[ ,].*", "", regex=True))
    group = group.where(icd | drug, code + "|" + codes["unit"].str.lower())
    if terminology == "standard":
        twins = code[(kind == "diagnosis") & (system == "ICD9")].map(icd10_category).dropna()
        classes = code[system == "drug"].map(lambda name: next(iter(drug_classes(name)), None)).dropna()
        system = system.mask(system.index.isin(twins.index), "ICD10")
        group.loc[twins.index], group.loc[classes.index] = twins.astype(str), "class " + classes.astype(str)
    scope = kind + "|" + system + "|"
    return "group|" + scope + group, "family|" + scope + group.str[:2].where(icd, "")
