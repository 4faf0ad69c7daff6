"""Which of a model's inputs are no longer as they were in training."""

import numpy as np
import pandas as pd

from engine.analysis.periods import Periods
from engine.analysis.training_profile import DISTRIBUTION_COLUMNS, first_predictions, in_stay_inputs, training_inputs
from engine.evaluation.drift import LEAST_SHIFT, PeriodRun, runs_of, share_gap, threshold
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.graph.vocabulary import code_keys
from engine.study.reader import Study

SHIFT_COLUMNS = ["key", "kind", "name", "unit", "measure", "first", "last", "training", "now", "size", "z"]


def input_shifts(study: Study, task: str, periods: Periods) -> pd.DataFrame:
    """A line for each input, `measure` ("share" or "median") and run of periods in which it has shifted, the clearest
    first. `now` is empty where it would describe a few patients, and `training` where that would."""
    trained = training_inputs(study, task)
    rows = study.rows(task).iloc[periods.rows].assign(period=periods.period, patient=periods.patients.index)
    rows = first_predictions(study, rows)
    if trained.empty or rows.empty:
        return pd.DataFrame(columns=SHIFT_COLUMNS)
    trained_on, codes = trained["patients"].iloc[0], study.codes.assign(key=code_keys(study.codes))
    unseen = codes.loc[~codes["key"].isin(trained["key"]), ["key", "kind", "name", "unit"]]
    table = pd.concat([trained, unseen], ignore_index=True)
    rare, share = table["share"].isna().to_numpy(), table["share"].to_numpy(float)
    low, median, high, mean, spread, measured = (table[name].to_numpy(float) for name in DISTRIBUTION_COLUMNS)

    inputs, period, patient = in_stay_inputs(study, task, rows), rows["period"].to_numpy(), rows["patient"].to_numpy()
    column = pd.Index(table["key"]).get_indexer(pd.Index(codes["key"]))[inputs["code_id"]]
    value, row = inputs["value"].to_numpy(float), inputs["row"].to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        score = (value.clip(low[column], high[column]) - mean[column]) / spread[column]
    scored, (present, place) = np.isfinite(score), np.unique(period, return_inverse=True)
    totals = np.stack(
        [
            np.bincount(place[row] * len(table) + column, weights, len(present) * len(table)).reshape(len(present), -1)
            for weights in (None, scored, np.where(scored, score, 0))
        ]
    )

    runs, lines = runs_of(present), []
    tests_a_run = np.count_nonzero(~rare | totals[0].any(axis=0)) + np.count_nonzero(spread > 0)
    bound = threshold(len(runs) * int(tests_a_run))
    for run in runs:
        stays, patients = run.rows(period).sum(), len(np.unique(patient[run.rows(period)]))
        if patients < MIN_GROUP_PATIENTS:
            continue
        having, numeric, summed = totals[:, run.rows(present)].sum(axis=1)
        gap = share_gap(having, stays, np.where(rare, min(1, MIN_GROUP_PATIENTS / trained_on), share))
        # A patient's stays are alike, so they count as one.
        effective_patients = np.where(numeric >= MIN_GROUP_PATIENTS, numeric * patients / stays, np.nan)
        tests = {
            "share": (np.where(rare, gap.clip(0), gap), 1 / patients + 1 / trained_on, share),
            "median": (summed / numeric.clip(1), 1 / effective_patients + 1 / measured, median),
        }
        for measure, (size, variance, in_training) in tests.items():
            z = size / np.sqrt(variance)
            shifted = np.flatnonzero((np.abs(z) > bound) & (np.abs(size) >= LEAST_SHIFT))
            lines += [(at, measure, run.first, run.last, in_training[at], size[at], z[at]) for at in shifted]

    shifts = pd.DataFrame(lines, columns=["at", "measure", "first", "last", "training", "size", "z"])
    shifts = shifts.sort_values("z", key=abs, ascending=False, ignore_index=True).assign(now=np.nan)
    for line, at, measure, first, last in shifts.drop_duplicates(["at", "measure"]).iloc[:, :4].itertuples():
        during = PeriodRun(first, last).rows(period)
        entries = (column == at) & during[row] & (scored | (measure == "share"))
        has = np.isin(np.arange(len(rows)), row[entries])
        counts = [len(np.unique(patient[some])) for some in (has, during & ~has)[: 1 + (measure == "share")]]
        if not any(0 < count < MIN_GROUP_PATIENTS for count in counts):
            shifts.loc[line, "now"] = has.sum() / during.sum() if measure == "share" else np.median(value[entries])
    return shifts.join(table[["key", "kind", "name", "unit"]], on="at")[SHIFT_COLUMNS]
