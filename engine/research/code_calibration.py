"""Whether the next stay's diagnoses come as often as their risks say.

Only each prediction's listed codes are judged. The others are nearly all close to 0, and would flatter any model.
"""

import numpy as np
import pandas as pd

from engine.analysis.reference_risks import output_names
from engine.evaluation.estimate import MIN_GROUP_PATIENTS, estimate_table
from engine.evaluation.masking import is_small, pooled
from engine.evaluation.sample import rate
from engine.figures.categories import forest
from engine.figures.curves import Line, axis, guide, line_chart
from engine.figures.theme import BLUE, ORANGE
from engine.research.blocks import Blank, Block, Chart, Table, Text
from engine.research.estimates import INTERVALS, each_estimate, estimates_table
from engine.research.judged import calibrated_on, patients_of
from engine.research.section import View
from engine.study.reader import Study, cached
from engine.wording import count, counted, percentage, written
from engine.wording.plain import diagnosis_code

_TITLE = "Reliability of the listed diagnoses"
_KINDS = {"New": BLUE, "Recurring": ORANGE}
_EDGES = np.array([0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
_CODES_OF_A_KIND = 6


def _rates(pairs: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """An estimate table of what happened, beside the mean `predicted`, for the groups with enough of both outcomes."""
    rows = []
    for values, group in pairs.groupby(by):
        patients = group.groupby("happened")["patient"].nunique()
        if len(patients) == 2 and not is_small(patients).any():
            about = {"predicted": group["risk"].astype(float).mean(), "listed": len(group), "metric": "rate"}
            observed = rate(group["happened"].to_numpy(), group["patient"].to_numpy())
            rows.append((dict(zip(by, values, strict=True)) | about, observed))
    return estimate_table(rows, [*by, "predicted", "listed", "metric"])


def _table(title: str, found: pd.DataFrame, by: str, caption: str) -> Table:
    beside = {"Times listed": found["listed"].map(count), "Mean predicted risk": found["predicted"].map(percentage)}
    return estimates_table(title, found, by, ["rate"], f"{caption} {INTERVALS}", beside)


def _finding(overall: pd.DataFrame) -> Text:
    sentences = []
    for kind, predicted, observed in zip(overall["kind"], overall["predicted"], each_estimate(overall), strict=True):
        assert observed.low is not None and observed.high is not None
        bias = ", so their risks run high" * (predicted > observed.high)
        bias += ", so their risks run low" * (predicted < observed.low)
        came = written(observed, ".1%")
        sentences.append(f"{kind} codes were given {percentage(predicted)} on average, and {came} came{bias}.")
    return Text(" ".join(sentences), "finding")


def _by_risk(pairs: pd.DataFrame) -> list[Block]:
    pairs = pairs.assign(bin=np.searchsorted(_EDGES, pairs["risk"]))
    for _, own in pairs.groupby("kind"):
        bins, happened, patients = (own[column].to_numpy() for column in ("bin", "happened", "patient"))
        pairs.loc[own.index, "bin"] = pooled(bins, happened, patients)[bins]
    found, lines = _rates(pairs, ["kind", "bin"]), [guide("Perfect", [0, 1], [0, 1])]
    for kind, own in found.groupby("kind"):
        band = own["low"], own["high"]
        lines.append(
            Line(f"{kind} codes", own["predicted"], own["value"], _KINDS[str(kind)], band=band, marks="markers")
        )
    top = min(1.01, 1.05 * found[["predicted", "high"]].to_numpy().max())
    x, y = (axis(name, ".0%", (-0.02 * top, top)) for name in ("Predicted risk", "Observed rate"))
    caption = f"Bins are joined until {MIN_GROUP_PATIENTS} patients in each had a code, and as many did not."
    named = found.assign(bin=found["kind"] + " " + (found["bin"] + 1).astype(str))
    return [
        Chart(_TITLE, line_chart(lines, x, y, 440), caption, half=True),
        _table("Reliability bins", named, "bin", caption),
    ]


def _by_code(study: Study, task: str, pairs: pd.DataFrame) -> list[Block]:
    commonest = pairs[pairs["happened"]].value_counts(["kind", "output"]).groupby("kind").head(_CODES_OF_A_KIND)
    found = _rates(pairs.merge(commonest.reset_index()[["kind", "output"]]), ["kind", "output"])
    if found.empty:
        return [Blank("Observed and predicted by code", "No single code is common enough to judge.", half=True)]
    keys = pd.Series(study.task(task).outputs)[found["output"]].to_numpy()
    names = output_names(study, task).set_index("key")["name"].reindex(keys).fillna("").to_numpy()
    codes = [diagnosis_code(*key.split(":", 1)) for key in keys]
    found = found.drop(columns="output").assign(code=found["kind"] + ": " + codes, name=names)
    figure = forest(found["code"].tolist(), found, axis("Rate", ".0%"), predicted=found["predicted"])
    caption = "The codes that came most often. One calibration serves all codes, so a single one can still be off."
    table = _table("Calibration by code", found.assign(code=found["code"] + " " + found["name"]), "code", caption)
    return [Chart("Observed and predicted by code", figure, caption, half=True), table]


@cached
def code_calibration(study: Study, view: View) -> list[Block]:
    ranked = study.tested_ranked(view.task, view.model)
    if "risk" not in ranked:
        return [Blank(_TITLE, "The study lists no codes of this model for held-out patients.")]
    kind = np.where(ranked["recurring"], "Recurring", "New")
    pairs = ranked.assign(kind=kind, patient=patients_of(study, view.task, ranked["row"].to_numpy()))
    if (overall := _rates(pairs, ["kind"])).empty:
        return [Blank(_TITLE, f"Not estimable: listed codes came for fewer than {MIN_GROUP_PATIENTS} patients.")]
    calibrator = study.model(view.task, view.model).calibrators[0]
    again = "anew for each test fold, " * study.cross_validated
    fitted = f"One calibration for all codes was fitted {again}on {calibrated_on(study, view.task)}."
    if calibrator.method == "none":
        fitted = calibrator.reason or "Uncalibrated, as the study's settings ask."
    note = (
        f"Judged on the likeliest codes of each of {counted(pairs['row'].nunique(), 'prediction')}, which are those "
        f"that the pages list. A recurring code was also coded in the current stay. {fitted}"
    )
    blocks = [*_by_risk(pairs), *_by_code(study, view.task, pairs)]
    return [_finding(overall), Text(note, "note"), *sorted(blocks, key=lambda block: isinstance(block, Table))]
