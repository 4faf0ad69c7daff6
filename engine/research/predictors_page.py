"""What goes into a task's models, what each input weighs, and which may give the outcome away."""

from shlex import quote

import pandas as pd

from engine.analysis.predictors import HISTORY, LEAST_SHARE_WEIGHED, predictors
from engine.analysis.view import View
from engine.figures.categories import stacked_bars
from engine.figures.lines import axis
from engine.limits import MIN_GROUP_PATIENTS
from engine.research.blocks import Blank, Block, Chart, Table, Text, cautions
from engine.schema import OUTSIDE_NAME
from engine.study.reader import Study, cached
from engine.wording import NOTHING, count, counted, listed, percentage, rounded, sentences
from engine.wording.plain import KIND_NAMES

_HEAVIEST = 15
_MOST_NAMED = 5
_COLUMNS = ["input", "kind", "rows", "share", "known", "declared", "weight", "auroc", "suspicious"]
_WEIGHT = (
    "Weight is how far the risk moves on average, in 100, when the input is removed from every record, over a sample "
    "of the cohort. It describes the model and not a cause, and inputs that stand in for each other all weigh little."
)


def leak_warning(study: Study, task: str) -> str:
    """A caution that names the inputs that predict the outcome suspiciously well alone, by this horizon, or nothing."""
    tables = [table for name in study.up_to(task) if (table := predictors(study, name)) is not None]
    if not any(table["suspicious"].any() for table in tables):
        return ""
    suspects = pd.concat(tables).query("suspicious").sort_values("auroc", ascending=False).drop_duplicates("input")
    names = [
        f"“{name}”" + ("" if pd.isna(auroc) or auroc < 0.7 else f" (AUROC {auroc:.2f})")
        for name, auroc in suspects[["input", "auroc"]].head(_MOST_NAMED).itertuples(index=False)
    ]
    names += [f"{len(suspects) - _MOST_NAMED:,} more"] if len(suspects) > _MOST_NAMED else []
    inputs = suspects["input"].head(_MOST_NAMED).str.removesuffix(OUTSIDE_NAME).unique()
    options = " ".join(f"--without {quote(name)}" for name in inputs)
    verb, subject = ("predicts", "it") if len(suspects) == 1 else ("each predict", "each")
    return (
        f"{listed(names)} {verb} the outcome suspiciously well alone. Check that {subject} was really known by the "
        f"prediction. If not, every score here is too good: train again with {options}."
    )


def _or_nothing(values: pd.Series, form: str) -> list[str]:
    return [NOTHING if pd.isna(value) else rounded(value, form) for value in values]


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    rows = [
        "Nearly all" if pd.isna(share) else f"{count(number)} ({percentage(share, 0)})"  # masked, since few lack it
        for number, share in zip(table["rows"], table["share"], strict=True)
    ]
    cells = {
        "Input": table["input"],
        "Kind": table["kind"].map({HISTORY: KIND_NAMES["context"]} | KIND_NAMES),
        "Rows": rows,
        "Known": table["known"].mask(table["declared"], table["known"] + " (declared)"),
    }
    if table["weight"].notna().any():
        cells["Weight"] = pd.Series(_or_nothing(100 * table["weight"], ".2f"))
    if table["auroc"].notna().any():
        areas = pd.Series(_or_nothing(table["auroc"], ".2f"))
        cells["AUROC alone"] = areas.mask(table["suspicious"], areas + " (suspicious)")
    return pd.DataFrame(cells)


def _caption(study: Study, task: str, table: pd.DataFrame) -> str:
    entry, weighed = study.task(task), table["weight"].notna().any()
    return sentences(
        "Rows counts the cohort's predictions that read the input."
        if study.is_registry
        else "Rows counts the cohort's predictions that read the input, in their own stay or an earlier one.",
        "An input that is known at discharge comes from earlier stays alone." if entry.task.before_discharge else "",
        "“Declared” marks an input with no time of its own in the records." if table["declared"].any() else "",
        f"{_WEIGHT} Inputs of under {percentage(LEAST_SHARE_WEIGHED, 0)} of rows are not weighed." if weighed else "",
        "This study stored no weights: train it again to see them." if entry.task.binary and not weighed else "",
        "AUROC alone is that of the input by itself, among training patients." if table["auroc"].notna().any() else "",
        f"Inputs of under {MIN_GROUP_PATIENTS} patients are not listed." if study.masked or study.external else "",
    )


@cached
def predictors_section(study: Study, view: View) -> list[Block]:
    table = predictors(study, view.task)
    if table is None:
        return [Blank("Predictors", "These models came without this table. Open the study that trained them.")]
    blocks = cautions([leak_warning(study, view.task)])
    if declared := int(table["declared"].sum()):
        how_many = f"{declared:,} of the {counted(len(table), 'input')}"
        blocks.append(
            Text(f"For {how_many} the time is only declared, by the mapping or the export, and nothing can check it.")
        )
    if study.settings.without:
        blocks.append(Text(f"Left out of every model: {listed(study.settings.without)}."))
    if len(heaviest := table[table["weight"] > 0].head(_HEAVIEST)):
        title = study.origin.model(view.task).about.title
        weights = {"Weight": 100 * heaviest["weight"]}
        figure = stacked_bars(heaviest["input"].tolist(), weights, axis("Mean change in the risk, in 100"))
        blocks.append(Chart("Heaviest inputs", figure.update_layout(showlegend=False), f"In {title}. {_WEIGHT}"))
    return [*blocks, Table("Predictors", table[_COLUMNS], _caption(study, view.task, table), _cells)]
