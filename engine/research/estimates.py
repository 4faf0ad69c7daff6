"""Estimates and counts as cards and tables, and the notes that go with them."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from engine.evaluation.estimate import MIN_GROUP_PATIENTS, Estimate, estimates_in
from engine.research.blocks import Card, Table, Writer
from engine.study.reader import Study
from engine.wording import NOTHING, count, rounded, sentences, written

ExtraColumns = Mapping[str, tuple[str, Writer]]
"""Further columns of a table, by heading: the column of numbers, and the function that writes them."""

METRICS = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "prevalence": "Prevalence",
    "f1": "F1",
    "brier": "Brier score",
    "log_loss": "Log loss",
    "ece": "ECE",
    "slope": "Calibration slope",
    "intercept": "Calibration intercept",
    "observed_expected": "Observed / expected",
    "concordance": "Concordance",
    "difference": "Difference",
    "rate": "Outcome rate",
    "correlation": "Correlation",
    "recall_10": "Recall at 10",
    "recall_20": "Recall at 20",
    "new_only_recall_10": "Recall at 10, new codes only",
}
FORMATS = (
    dict.fromkeys(METRICS, ".3f")
    | {"difference": "+.3f"}
    | dict.fromkeys(["prevalence", "rate"], ".1%")
    | dict.fromkeys(["slope", "intercept", "observed_expected", "correlation"], ".2f")
)
SUPPRESSED = "Suppressed"
INTERVALS = "Brackets hold 95% intervals, which allow for one patient having many predictions."
F1_NOTE = "F1 flags the risks that reach the outcome's rate among training patients."
CODE_NOTE = (
    "A stay counts under each code that it was given at discharge, so groups overlap. "
    "ICD-10 codes are shown as their ICD-9 matches."
)
_POOLING = (
    f"Neighbouring values are pooled until they hold {MIN_GROUP_PATIENTS} patients with the outcome, and as many "
    "without."
)


def masking_note(masked: bool) -> str:
    if masked:
        return f"Counts of under {MIN_GROUP_PATIENTS} patients are masked, with what would give one away."
    return "Small counts are not masked, so this is not for publication as it stands."


def with_pooling_note(study: Study, caption: str = "") -> str:
    """The caption, with a note on how steps or bins are pooled if the study is masked."""
    return sentences(caption, _POOLING) if study.masked else caption


def count_or_suppressed(value: float) -> str:
    """Write a count, or "Suppressed" if it is empty."""
    return SUPPRESSED if pd.isna(value) else count(value)


def mean_and_sd(values: pd.Series) -> str:
    return NOTHING if values.hasnans else f"{rounded(values.mean())} ({rounded(values.std())})"


def with_intervals(table: pd.DataFrame, form: str = ".3f", columns: Sequence[str] = ()) -> list[str]:
    """A cell for each row of an estimate table, or of a table in which `columns` hold the value, low and high."""
    if columns:
        table = table[list(columns)].set_axis(["value", "low", "high"], axis=1)
    return [written(estimate, form) for estimate in estimates_in(table)]


def metric_cards(estimates: Mapping[str, Estimate], metrics: Sequence[str]) -> list[Card]:
    return [Card(METRICS[metric], estimates[metric], FORMATS[metric]) for metric in metrics]


def estimates_table(
    title: str,
    estimates: pd.DataFrame,
    by: str,
    metrics: Sequence[str],
    caption: str = "",
    beside: ExtraColumns | None = None,
    form: str | None = None,
) -> Table:
    """An estimate table that is drawn with a line for each value of `by` and a column for each metric.

    `beside` gives further columns. The caption gains the reason for each empty cell.
    """

    def layout(frame: pd.DataFrame) -> pd.DataFrame:
        first = frame.drop_duplicates(by)
        cells: dict[str, Any] = {by.capitalize(): first[by]}
        cells |= {heading: first[column].map(write) for heading, (column, write) in (beside or {}).items()}
        for metric in metrics:
            cells[METRICS[metric]] = with_intervals(frame[frame["metric"] == metric], form or FORMATS[metric])
        return pd.DataFrame(cells)

    kept = estimates[estimates["metric"].isin(metrics)]
    notes = [caption, *kept["reason"].dropna().unique()]
    if kept["caution"].notna().any():
        alike = kept["caution"].nunique(dropna=False) == 1
        notes.append(kept["caution"].iloc[0] if alike else "Imprecise: some lines rest on few events.")
    return Table(title, kept, sentences(*notes), layout)
