"""Table 1, as a clinical journal prints it."""

from functools import partial
from typing import Any

import pandas as pd

from engine.analysis import table_one
from engine.analysis.characteristics import CONDITIONS, TOPICS, TREATMENT
from engine.analysis.publication import WITHHELD
from engine.analysis.table_one import ALL, CENSORED, WITH, WITHOUT, standardised_differences
from engine.analysis.view import View
from engine.evaluation.estimate import Estimate
from engine.research.blocks import Blank, Block, Table
from engine.research.estimates import SUPPRESSED
from engine.study.reader import Study, cached
from engine.wording import NOTHING, count, percentage, rounded, sentences, written

BY_OUTCOME, BY_SPLIT = "Baseline characteristics by outcome", "Baseline characteristics"
_NAME, _MISSING, _TRAIN = "Characteristic", "Missing", "Train"
_FIGURES = ["value", "low", "high", "share"]
_YES_OR_NO = [CONDITIONS, TREATMENT]
"""Under these topics, what was not recorded counts as absent."""
_OF_STAYS = "Conditions include those coded at a stay's end. Results and drugs are as at its first prediction."


def _cell(cell: Any) -> str:
    if pd.isna(cell.value):
        return SUPPRESSED if cell.suppressed else NOTHING
    if pd.notna(cell.share):
        return f"{count(cell.value)} ({percentage(cell.share)})"
    if pd.isna(cell.decimals):
        return count(cell.value)
    ends = {"low": cell.low, "high": cell.high} if pd.notna(cell.low) else {}
    return written(Estimate(value=cell.value, **ends), f",.{cell.decimals:.0f}f")


def _shown(cells: pd.DataFrame, differences: list[str], numbers: pd.DataFrame) -> pd.DataFrame:
    """Write the table from its `cells`, since only those say whether an empty number was suppressed."""
    texts = cells.assign(text=list(map(_cell, cells.itertuples()))).pivot(index="name", columns="group", values="text")
    numbers, topics = numbers.set_index(_NAME), cells.groupby("name")["topic"].first()
    shown = texts.reindex(numbers.index)[cells["group"].unique()].fillna(NOTHING).rename_axis(columns=None)
    for name in differences:
        shown[name] = numbers[name].map(lambda gap: NOTHING if pd.isna(gap) else rounded(gap, "+.2f"))
    if _MISSING in numbers:
        variable = numbers.index.to_series().str.partition(": ")[0]
        described = numbers.index.isin(cells["name"][(cells["group"] == ALL) & ~cells["topic"].isin(_YES_OR_NO)])
        shares = numbers[_MISSING].map(lambda share: SUPPRESSED if pd.isna(share) else percentage(share))
        shown[_MISSING] = shares.where(described & ~variable.duplicated(), "")
    shown.loc[topics[shown.index] == "", shown.columns[cells["group"].nunique() :]] = ""
    parts = []
    for topic, lines in shown.reset_index().groupby(topics[shown.index].to_numpy(), sort=False):
        parts += [pd.DataFrame({_NAME: [topic]}), lines] if topic else [lines]
    return pd.concat(parts, ignore_index=True).fillna("")


def _table(title: str, cells: pd.DataFrame, pairs: dict[str, tuple[str, str]], caption: str) -> Table:
    """`pairs` has, by heading, the groups whose standardised difference is given."""
    # New patients may have lines that the trained study lacks, so gather each topic's and each characteristic's.
    lines = cells.drop_duplicates("name")
    topic, variable = (
        pd.Index(["", *TOPICS]).get_indexer(pd.Index(lines["topic"])),
        lines["name"].str.partition(": ")[0],
    )
    lines = lines.assign(topic=topic, variable=pd.factorize(variable)[0]).sort_values(["topic", "variable"])
    columns = {
        f"{group} {figure}".removesuffix(" value"): values.set_axis(of_group["name"])
        for group, of_group in cells.groupby("group", sort=False)
        for figure in _FIGURES
        if (values := of_group[figure]).count()
    }
    columns |= {heading: standardised_differences(cells, *pair) for heading, pair in pairs.items()}
    if len(everyone := cells[cells["group"] == ALL]):
        columns[_MISSING] = everyone.set_index("name")["missing"]
    numbers = pd.DataFrame(columns).reindex(pd.Index(lines["name"], name=_NAME)).reset_index()
    return Table(title, numbers, caption, partial(_shown, cells, list(pairs)))


@cached
def baseline(study: Study, view: View) -> list[Block]:
    entry, blocks = study.task(view.task), list[Block]()
    outcomes, splits = table_one.by_outcome(study, view.task), table_one.by_split(study, view.task)

    def caption(difference: str) -> str:
        return sentences(
            "Median (quartiles) or count (share).",
            difference and f"SMD is the standardised mean difference, {difference}; beyond ±0.1 is often called large.",
            "Missing is the share of all that have no record of it.",
            "" if study.is_registry else _OF_STAYS,
            "Age 90 stands for 90 and over.",
            WITHHELD,
        )

    if {WITH, WITHOUT} <= set(outcomes["group"]):
        event = f"With the outcome are those who {entry.task.event}." if entry.task.binary else ""
        if entry.task.horizons:
            lost = "are censored" if CENSORED in set(outcomes["group"]) else "are few, and count as without"
            event += f" Any who were lost to follow-up sooner {lost}."
        text = sentences(event or "The outcome is having any of the task's codes.", caption("with it less without"))
        blocks.append(_table(BY_OUTCOME, outcomes, {"SMD": (WITH, WITHOUT)}, text))
    elif not entry.task.ranked:
        blocks.append(
            Blank(BY_OUTCOME, "Too few patients have the outcome, or lack it, or these models hold no such table.")
        )
    groups = [group for group in splits["group"].unique() if group != ALL]
    if groups == [_TRAIN] and ALL in set(splits["group"]):  # under test folds, everyone trains
        splits, groups = splits[splits["group"] == ALL], []
        if isinstance(next(iter(blocks), None), Table):
            return blocks
    if splits.empty:
        return [*blocks, Blank(BY_SPLIT, WITHHELD)]
    reference = _TRAIN if _TRAIN in groups else ALL
    others = [group for group in groups if group != reference] if splits["sd"].count() else []
    pairs = {"SMD" if len(others) == 1 else f"SMD, {group.lower()}": (group, reference) for group in others}
    text = caption(
        f"{others[0].lower() if len(others) == 1 else 'each split'} less {reference.lower()}" if others else ""
    )
    return [*blocks, _table(BY_SPLIT, splits, pairs, f"By split. {text}" if groups else text)]
