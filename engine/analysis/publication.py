"""What is meant for publication shows no small count. Code that counts patients asks `study.masked`, or uses these."""

from collections.abc import Collection, Mapping
from copy import copy

import numpy as np
import pandas as pd

from engine.analysis.stored_tables import StoredTable
from engine.evaluation.curves import distribution_by_outcome
from engine.evaluation.estimate import MIN_GROUP_PATIENTS, Flags, Floats
from engine.evaluation.masking import smoothed_histogram, withheld_groups
from engine.evaluation.sample import Patients
from engine.study.reader import Study, cached

WITHHELD = f"Suppressed: a count of under {MIN_GROUP_PATIENTS} patients, or what would give one away."
_COUNTS = ("patients", "rows", "events")
_RATES = ("prevalence", "rate", "correlation")


@cached
def for_publication(study: Study) -> Study:
    """The same study, masked. It shares the files that have been read and the stored tables, which no mask alters."""
    public = copy(study)
    public.masked = True
    unaltered = Study.__module__, StoredTable.__module__
    public.memory = {key: kept for key, kept in study.memory.copy().items() if key[0].__module__ in unaltered}
    return public


def withhold(estimates: pd.DataFrame, by: str, names: Collection[str]) -> pd.DataFrame:
    """An estimate table without the counts and rates of the lines so named in the column `by`. Scores stay."""
    table = estimates.copy()
    lines = table[by].isin(names) & table["value"].notna().groupby(table[by]).transform("any")
    rates = lines & table["metric"].isin(_RATES)
    for column in (column for column in _COUNTS if column in table and column != by):
        table[column] = table[column].astype("Int64").mask(table[by].isin(names))
    table.loc[rates, ["value", "low", "high"]] = np.nan
    table.loc[rates, "reason"] = WITHHELD
    table.loc[lines & table["caution"].notna(), "caution"] = "Imprecise: few events."
    return table


def masked_groups(
    study: Study, estimates: pd.DataFrame, by: str, labels: Flags, patients: Patients, groups: Mapping[str, Flags]
) -> pd.DataFrame:
    """An estimate table with lines for `groups` of the rows, as the study may show it."""
    return withhold(estimates, by, withheld_groups(labels, patients, groups)) if study.masked else estimates


def histogram(study: Study, labels: Flags, values: Floats, patients: Patients, bins: int) -> pd.DataFrame:
    if study.masked:
        return smoothed_histogram(labels, values, patients, bins)
    return distribution_by_outcome(labels, values, patients, bins).points
