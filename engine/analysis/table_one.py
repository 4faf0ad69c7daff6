"""Table 1: the cohort's characteristics in all, by outcome and by split. Small counts are always masked."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from engine.analysis.characteristics import Characteristic, characteristics_of
from engine.analysis.groupings import Groups
from engine.analysis.stored_tables import stored
from engine.analysis.view import View
from engine.cohort.hazards import with_censored
from engine.cohort.rows import usable
from engine.cohort.splits import NEW, SPLITS
from engine.evaluation.masking import holds_few, is_small, withheld_groups
from engine.limits import MIN_GROUP_PATIENTS
from engine.study.aggregates import aggregate
from engine.study.reader import Study

ALL, WITH, WITHOUT, CENSORED = "All", "With the outcome", "Without", "Censored"
OUTCOME_GROUPS = [WITH, WITHOUT, CENSORED]
_NUMBERS = ["value", "low", "high", "share", "mean", "sd", "missing", "decimals"]
_MISSING = ""
"""Stands for the missing among a characteristic's levels."""
_FEWEST_CENSORED = 0.05
"""A smaller share has no column of its own, since its small counts would have the other columns masked too."""
_HIDDEN: dict[str, Any] = {"suppressed": True}

Cell = dict[str, Any]


def _people(patients: np.ndarray) -> int:
    return len(pd.unique(patients))


def _withheld(patients: np.ndarray, levels: Groups, rows: np.ndarray) -> set[str]:
    """The levels whose counts among some rows are small, or would give a small one away."""
    inside, patients = {name: level[rows] for name, level in levels.items()}, patients[rows]
    if not is_small([_people(patients[level]) for level in inside.values()]).any():
        return set()
    held = {name: level for name, level in inside.items() if level.any()}
    return set(withheld_groups(np.zeros(len(patients), bool), patients, held))


def _levels(values: pd.Series) -> Groups:
    """Divide the rows by a characteristic. The first level of a yes or no, or of a number, is having it."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = {name: (values == name).to_numpy() for name in values.cat.categories}
        return levels | {_MISSING: values.isna().to_numpy()}
    if values.dtype == bool:
        return {"yes": values.to_numpy(), "no": ~values.to_numpy()}
    return {"known": values.notna().to_numpy(), _MISSING: values.isna().to_numpy()}


def _decimals(numbers: np.ndarray) -> int:
    """As many decimals as the results have, up to three significant digits of a typical one."""
    most = int(np.clip(2 - np.floor(np.log10(abs(np.quantile(numbers, 0.75)) or 1)), 0, 3))
    fits = (np.mean(np.isclose(numbers, numbers.round(places), atol=1e-4)) > 0.9 for places in range(most))
    return next((places for places, fit in enumerate(fits) if fit), most)


def _spread(numbers: np.ndarray, patients: np.ndarray, decimals: int) -> Cell:
    if (people := _people(patients)) < MIN_GROUP_PATIENTS:
        return _HIDDEN if people else {}
    quartiles = dict(
        zip(["low", "value", "high"], np.quantile(numbers, [0.25, 0.5, 0.75]).round(decimals), strict=True)
    )
    moments = {"mean": round(numbers.mean(), decimals + 2), "sd": round(numbers.std(ddof=1), decimals + 2)}
    return quartiles | moments | {"decimals": decimals, "patients": people}


def _count(level: np.ndarray) -> Cell:
    share = level.mean()
    return {"value": level.sum(), "share": share, "mean": share, "sd": (share * (1 - share)) ** 0.5}


def _cells(line: Characteristic, patients: np.ndarray, divisions: list[Groups]) -> Iterator[Cell]:
    """Yield a characteristic's cells. A division's groups add up to the whole, so a level that is withheld in one of
    them, or in the whole, is withheld in them all."""
    levels, everyone = _levels(line.values), {ALL: np.ones(len(patients), bool)}
    in_all = _withheld(patients, levels, everyone[ALL])
    missing = {"missing": np.nan if _MISSING in in_all else np.mean(levels.get(_MISSING, 0))}
    if "known" in levels:
        numbers, known = line.values.to_numpy(float), levels["known"]
        decimals = _decimals(numbers[known])
        for group, rows in (pair for groups in [everyone, *divisions] for pair in groups.items()):
            cell = _spread(numbers[rows & known], patients[rows & known], decimals)
            yield {"group": group, "name": line.name, **cell, **(missing if group == ALL else {})}
        return
    named = (
        {"yes": line.name} if line.values.dtype == bool else {name: f"{line.name}: {name}" for name in levels if name}
    )
    for groups in everyone, *divisions:
        withheld = in_all.union(*(_withheld(patients, levels, rows) for rows in groups.values()))
        for level, name in named.items():
            for group, rows in groups.items():
                cell = _HIDDEN if level in withheld else _count(levels[level][rows])
                yield {"group": group, "name": name, **cell, **(missing if group == ALL else {})}


def _sizes(patients: np.ndarray, divisions: list[Groups]) -> Iterator[Cell]:
    for groups in {ALL: np.ones(len(patients), bool)}, *divisions:
        people = {group: _people(patients[rows]) for group, rows in groups.items()}
        # A patient may be in several groups. Subtraction counts those who are, and those outside any one group.
        in_several = is_small(_people(patients) - np.array([sum(people.values()), *people.values()])).any()
        for group, rows in groups.items():
            yield {"group": group, "name": "Patients", **(_HIDDEN if in_several else {"value": people[group]})}
            if _people(patients) < len(patients):
                yield {"group": group, "name": "Stays", "value": rows.sum()}


def _divisions(study: Study, task: str, rows: pd.DataFrame, patients: np.ndarray) -> list[Groups]:
    """Divide the rows by outcome and by split, unless that leaves a group of only a few patients."""
    by_outcome = {WITH: (rows["label"] > 0).to_numpy(), WITHOUT: (rows["label"] == 0).to_numpy()}
    by_outcome[CENSORED] = rows["label"].isna().to_numpy()
    if holds_few(patients[by_outcome[CENSORED]]) or by_outcome[CENSORED].mean() < _FEWEST_CENSORED:
        by_outcome[WITHOUT] = by_outcome[WITHOUT] | by_outcome.pop(CENSORED)
    by_split = {split.capitalize(): (rows["split"] == split).to_numpy() for split in [*SPLITS, NEW]}
    divisions = [by_split] if study.task(task).task.ranked else [by_outcome, by_split]
    divisions = [{name: inside for name, inside in groups.items() if inside.any()} for groups in divisions]
    return [groups for groups in divisions if not any(holds_few(patients[inside]) for inside in groups.values())]


@stored()
def described_cohort(study: Study, view: View) -> pd.DataFrame:
    """A cell for each `group` and `name`, under a `topic`, from each stay's first prediction.

    It has a count as `value` with its `share`, or a median with quartiles as `low` and `high`, which rest on so many
    `patients`. `mean` and `sd` are for standardised differences. The group `ALL` has the share `missing`.
    """
    rows = study.rows(view.task)
    rows = rows[usable(with_censored(rows)) & ((rows["split"] == NEW) | (not study.external))].drop_duplicates("stay")
    patients, cells = study.timeline.patient[rows["stay"].to_numpy()], list[Cell]()
    if _people(patients) >= MIN_GROUP_PATIENTS:
        divisions = _divisions(study, view.task, rows, patients)
        cells = [cell | {"topic": ""} for cell in _sizes(patients, divisions)]
        for line in characteristics_of(study, view.task, rows):
            cells += [cell | {"topic": line.topic} for cell in _cells(line, patients, divisions)]
    table = pd.DataFrame(cells, columns=["group", "topic", "name", *_NUMBERS, "patients", "suppressed"])
    kinds = dict.fromkeys([*_NUMBERS, "patients"], float) | dict.fromkeys(["group", "topic", "name"], str)
    return table.astype(kinds).assign(suppressed=table["suppressed"].notna())


def _to_share(origin: Study, task: str) -> pd.DataFrame:
    """A quantile can be one patient's value, so a shared one has a full group of patients on each side."""
    table = described_cohort(origin, View(task)).copy()
    groups = table.pop("patients") // MIN_GROUP_PATIENTS
    table.loc[groups < 4, ["low", "high"]] = np.nan
    table.loc[groups < 2, ["value", "mean", "sd"]] = np.nan
    return table.assign(suppressed=table["suppressed"] | (groups < 2))


@aggregate("characteristics", _to_share)
def characteristics(origin: Study, task: str) -> pd.DataFrame:
    """The `described_cohort` that the models were developed on."""
    return described_cohort(origin, View(task))


def by_outcome(study: Study, task: str) -> pd.DataFrame:
    """The cells of the study's own patients, in all and by outcome."""
    table = described_cohort(study, View(task)) if study.external else characteristics(study, task)
    return table[table["group"].isin([ALL, *OUTCOME_GROUPS])]


def by_split(study: Study, task: str) -> pd.DataFrame:
    """The cells of the trained study's patients, in all and by split, and then those of any new patients."""
    table = characteristics(study, task)
    if study.external:
        new = described_cohort(study, View(task))
        table = pd.concat([table, new[new["group"] == NEW.capitalize()]])
    return table[~table["group"].isin(OUTCOME_GROUPS)]


def standardised_differences(table: pd.DataFrame, group: str, reference: str) -> pd.Series:
    """By `name`: a group's mean less the reference's, over the root of their mean variance."""
    first, second = (table[table["group"] == name].set_index("name") for name in (group, reference))
    spread = ((first["sd"] ** 2 + second["sd"] ** 2) / 2) ** 0.5
    return ((first["mean"] - second["mean"]) / spread.where(spread > 0)).round(2)
