"""How risks, times and results are written for clinicians."""

import numpy as np
import pandas as pd

from engine.config import ModelName
from engine.schema import Kind

KIND_NAMES: dict[Kind, str] = {
    "diagnosis": "Diagnoses",
    "procedure": "Procedures",
    "context": "Background",
    "lab": "Labs",
    "medication": "Drugs",
}
MODEL_NAMES: dict[ModelName, str] = {
    "seqgnn": "the graph network SeqGNN",
    "drr": "the graph network DRR",
    "chet": "the graph network Chet",
    "retain": "the network RETAIN",
    "lightgbm": "LightGBM",
    "logistic": "logistic regression",
    "lace": "the LACE index",
    "prevalence": "giving everyone the average",
    "repeat": "repeating earlier diagnoses",
}


def per_100(risk: float) -> str:
    """The number in "18 in 100". No risk is written as impossible or certain."""
    return "<1" if risk < 0.005 else ">99" if risk >= 0.995 else f"{max(1, round(100 * risk))}"


def span(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys([per_100(low), per_100(high)]))


def points(change: float) -> str:
    """A change in risk, in 100, such as "+1.4"."""
    size = abs(100 * change)
    return "0" if size == 0 else f"{'+' if change > 0 else '−'}{size:.{1 if size >= 0.1 else 2}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def day(time: pd.Timestamp) -> str:
    return f"{time.day} {time:%b %Y}"


def moment(time: pd.Timestamp) -> str:
    return f"{day(time)}, {time:%H:%M}"


def number(value: float) -> str:
    """As it was recorded, without the noise of single precision."""
    return np.format_float_positional(value, precision=6, fractional=False, trim="-")


def quantities(table: pd.DataFrame) -> pd.Series:
    """Each row's `value` with its `unit`, or an empty string."""
    measured = table["value"].notna()
    unit = table["unit"].mask((table["kind"] == "context") & (table["code"] == "stay_days"), "days")
    value = table["value"].mask(table["kind"] == "context", table["value"].round(1))
    written = pd.Series([number(each) for each in value[measured]], index=table.index[measured], dtype=str)
    return (written + " " + unit[measured]).str.strip().reindex(table.index, fill_value="")


def results(events: pd.DataFrame) -> pd.Series:
    """Each event's value or text, and how it stands against its reference range: "3.2 mEq/L, low"."""
    flags = [events["value"] < events["low"], events["value"] > events["high"], events["abnormal"]]
    flag = pd.Series(np.select(flags, [", low", ", high", ", abnormal"], ""), index=events.index, dtype=str)
    return (quantities(events).where(events["value"].notna(), events["text"].fillna("")) + flag).str.removeprefix(", ")


def person(age: float, sex: object) -> str:
    """Such as "Female, 73"."""
    years = "" if np.isnan(age) else "90+" if age >= 90 else f"{age:.0f}"
    return ", ".join(filter(None, [{"F": "Female", "M": "Male"}.get(str(sex)), years]))
