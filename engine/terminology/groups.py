"""The wider groups through which a model knows a code that it has seldom or never met."""

import pandas as pd

from engine.terminology import EDITION, Terminology
from engine.terminology.conditions import conditions, conditions_of
from engine.terminology.drugs import drug_classes
from engine.terminology.icd import icd10_category


def groups(codes: pd.DataFrame, terminology: Terminology, edition: int = EDITION) -> tuple[pd.Series, pd.Series]:
    """Name each code's group (an ICD category, a drug's first word, a measurement itself) and its wider family.

    Under the standard terminology an ICD-9 diagnosis or a common condition is grouped with its ICD-10 twin, and a drug
    with its class.
    """
    kind, system, code = codes["kind"], codes["system"], codes["code"]
    icd, drug = system.str.startswith("ICD"), kind == "medication"
    group = code.str[:3].where(icd, code.str.replace(r"[ ,].*", "", regex=True))
    group = group.where(icd | drug, code + "|" + codes["unit"].str.lower())
    if terminology == "standard":
        named = conditions_of(codes, edition).loc[lambda names: names != ""]
        twins = code[(kind == "diagnosis") & (system == "ICD9")].map(icd10_category).dropna().astype(str)
        twins = pd.concat([twins, named.map(lambda name: conditions()[name].icd10[:3]).astype(str)])
        classes = code[system == "drug"].map(lambda name: next(iter(drug_classes(name, "", edition)), None)).dropna()
        system = system.mask(system.index.isin(twins.index), "ICD10")
        icd = system.str.startswith("ICD")
        group.loc[twins.index], group.loc[classes.index] = twins, "class " + classes.astype(str)
    scope = kind + "|" + system + "|"
    return "group|" + scope + group, "family|" + scope + group.str[:2].where(icd, "")
