"""Figures by subgroup or by diagnosis code. Groups are named row masks, so they may overlap."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from engine.evaluation.estimate import MIN_GROUP_PATIENTS, Estimate, Flags, Floats, estimate_table
from engine.evaluation.sample import Patients, Sample, Statistic, interval, rate, weighted_mean
from engine.evaluation.summary import METRICS, summarise

UNKNOWN = "Unknown"
_COUNTS = ["patients", "rows", "events"]


def groups_of(values: ArrayLike) -> dict[str, Flags]:
    """A mask for each distinct value, such as each age band, in sorted order; missing values are `UNKNOWN`."""
    index, names = pd.factorize(pd.Series(np.asarray(values)), sort=True)
    groups = {str(name): index == place for place, name in enumerate(names)}
    if (index < 0).any():
        groups[UNKNOWN] = groups.get(UNKNOWN, False) | (index < 0)
    return groups


def subgroup_table(
    labels: ArrayLike, risks: ArrayLike, patients: ArrayLike, groups: Mapping[str, ArrayLike]
) -> pd.DataFrame:
    """An estimate table of `summarise`, by group and metric, with each group's patients, rows and events.

    A suppressed group keeps its name and reason, and loses its counts too. In place of a mask, a group may have its own
    weights for censoring, with 0 outside it.
    """
    outcomes, values = np.asarray(labels), np.asarray(risks)
    rows = []
    for name, mask in groups.items():
        inside = np.asarray(mask, dtype=bool)
        group = Sample(outcomes[inside], Patients(patients, None if np.asarray(mask).dtype == bool else mask)[inside])
        if group.suppression:
            estimates = dict.fromkeys(METRICS, Estimate(reason=group.suppression))
        else:
            estimates = summarise(group.labels, values[inside], group.patients)
        rows.append((name, group, estimates))
    return _by_group(rows)


def outcome_rates(labels: ArrayLike, patients: ArrayLike, groups: Mapping[str, ArrayLike]) -> pd.DataFrame:
    """A table like `subgroup_table`'s, of the outcome's `rate` and its `correlation` (phi) with being in the group."""
    everyone = Sample(labels, patients)
    masks = {name: np.asarray(mask, dtype=bool) for name, mask in groups.items()}
    draws = {}
    if ample := {name: mask for name, mask in masks.items() if _ample(mask, everyone.patients)}:
        (phi,) = everyone.patients.resample(_phi(np.column_stack(list(ample.values())), everyone.labels))
        draws = dict(zip(ample, phi.T, strict=True))
    few_outside = Estimate(reason=f"Not estimable: fewer than {MIN_GROUP_PATIENTS} patients are outside the group.")
    rows = []
    for name, inside in masks.items():
        group = Sample(everyone.labels[inside], everyone.patients[inside])
        estimates = dict.fromkeys(["rate", "correlation"], Estimate(reason=group.suppression))
        if not group.suppression:
            estimates["rate"] = rate(group.labels, group.patients).model_copy(update={"caution": group.caution})
            estimates["correlation"] = interval(draws[name], group.caution) if name in draws else few_outside
        rows.append((name, group, estimates))
    return _by_group(rows)


def correlation_matrix(patients: ArrayLike, groups: Mapping[str, ArrayLike]) -> pd.DataFrame:
    """Phi between each pair of groups. NaN for a group with too few patients inside it, or outside."""
    sampled = Patients(patients)
    masks = {name: np.asarray(mask, dtype=bool) for name, mask in groups.items()}
    ample = pd.DataFrame({name: mask for name, mask in masks.items() if _ample(mask, sampled)})
    return ample.corr().reindex(index=list(groups), columns=list(groups))


def _ample(inside: Flags, patients: Patients) -> bool:
    return min(patients.among(inside), patients.among(~inside)) >= MIN_GROUP_PATIENTS


def _phi(groups: Flags, labels: Flags) -> Statistic:
    """Phi between the labels and each column of `groups`."""
    means = weighted_mean(np.column_stack([labels, groups, groups & labels[:, None]]))

    def statistic(weights: Floats) -> Floats:
        a, b, both = np.split(means(weights), [1, 1 + groups.shape[1]], axis=1)
        return np.asarray((both - a * b) / np.sqrt(a * (1 - a) * b * (1 - b)))

    return statistic


def _by_group(groups: list[tuple[str, Sample, dict[str, Estimate]]]) -> pd.DataFrame:
    rows = []
    for name, group, estimates in groups:
        sizes = group.patients.count, group.patients.rows, group.events
        counts = {} if group.suppression else dict(zip(_COUNTS, sizes, strict=True))
        rows += [({"group": name, **counts, "metric": metric}, estimate) for metric, estimate in estimates.items()]
    return estimate_table(rows, ["group", *_COUNTS, "metric"]).astype(dict.fromkeys(_COUNTS, "Int64"))
