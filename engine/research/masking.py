"""What is meant for publication shows no small count. A section asks `study.masked`, or uses these, which do."""

from collections.abc import Collection, Mapping
from copy import copy

import numpy as np
import pandas as pd

from engine.evaluation.curves import distribution_by_outcome
from engine.evaluation.estimate import MIN_GROUP_PATIENTS, Estimate, Flags, Floats
from engine.evaluation.masking import holds_few, smoothed_histogram, withheld_groups
from engine.evaluation.sample import rate
from engine.study.reader import Study, cached
from engine.wording import count

HIDDEN = "Suppressed"
WITHHELD = f"Suppressed: a count of under {MIN_GROUP_PATIENTS} patients, or what would give one away."
POOLING = (
    f"Neighbouring values are pooled until they hold {MIN_GROUP_PATIENTS} patients with the outcome, and as many "
    "without."
)
_COUNTS = ("patients", "rows", "events")
_RATES = ("prevalence", "rate", "correlation")


@cached
def for_publication(study: Study) -> Study:
    """The same study, masked. It shares the files that have been read, and nothing computed from them."""
    public = copy(study)
    public.masked = True
    public.memory = {key: kept for key, kept in study.memory.copy().items() if key[0].__module__ == Study.__module__}
    return public


def masking_note(masked: bool) -> str:
    if masked:
        return f"Counts of under {MIN_GROUP_PATIENTS} patients are masked, with what would give one away."
    return "Small counts are not masked, so this is not for publication as it stands."


def hidden_count(value: float) -> str:
    return HIDDEN if pd.isna(value) else count(value)


def withhold(estimates: pd.DataFrame, by: str, names: Collection[str]) -> pd.DataFrame:
    """An estimate table without the counts and rates of the lines so named in the column `by`. Scores stay."""
    found = estimates.copy()
    lines = found[by].isin(names) & found["value"].notna().groupby(found[by]).transform("any")
    rates = lines & found["metric"].isin(_RATES)
    for column in (column for column in _COUNTS if column in found and column != by):
        found[column] = found[column].astype("Int64").mask(found[by].isin(names))
    found.loc[rates, ["value", "low", "high"]] = np.nan
    found.loc[rates, "reason"] = WITHHELD
    found.loc[lines & found["caution"].notna(), "caution"] = "Imprecise: few events."
    return found


def masked_groups(
    study: Study, estimates: pd.DataFrame, by: str, labels: Flags, patients: np.ndarray, groups: Mapping[str, Flags]
) -> pd.DataFrame:
    """An estimate table with lines for `groups` of the rows, as the study may show it."""
    return withhold(estimates, by, withheld_groups(labels, patients, groups)) if study.masked else estimates


def masked_rate(study: Study, hits: Flags, owners: np.ndarray) -> Estimate:
    return Estimate(reason=WITHHELD) if study.masked and holds_few(owners, hits) else rate(hits, owners)


def histogram(study: Study, labels: Flags, values: Floats, patients: np.ndarray, bins: int) -> pd.DataFrame:
    if study.masked:
        return smoothed_histogram(labels, values, patients, bins)
    return distribution_by_outcome(labels, values, patients, bins).points


def pooling(study: Study, caption: str = "") -> str:
    """The caption of something whose steps or bins are pooled when it is masked."""
    return f"{caption} {POOLING * study.masked}".strip()
