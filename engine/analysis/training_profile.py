"""What the records that a study learnt from were like. New records are checked against this, and never against rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from engine.analysis.development import masked_shares
from engine.cohort.hazards import with_censored
from engine.cohort.rows import auxiliary, not_yet_coded, rows_in, usable
from engine.graph.bins import Distribution
from engine.graph.edges import read_edges
from engine.graph.vocabulary import code_keys
from engine.limits import MIN_GROUP_PATIENTS
from engine.study.aggregates import aggregate
from engine.study.reader import Study

DISTRIBUTION_COLUMNS = ["low", "median", "high", "mean", "spread", "measured"]
_RANGE_COLUMNS = ["signal", "stays", "least", "middle", "most"]
_CODE_COLUMNS = ["key", "kind", "name", "unit"]
_RUNS, _ROWS_A_RUN = 20, 250
_FEWEST_STAYS_FOR_SHARES = 50
_DRIFT_TAIL, _RANGE_TAIL, _RANGE_DEVIATIONS = 0.05, 0.005, 2.6


def _sampled(rows: pd.DataFrame) -> pd.DataFrame:
    """Return some runs of adjacent rows, which describe a large study and are quick to read."""
    return rows[np.arange(len(rows)) % max(_ROWS_A_RUN, len(rows) // _RUNS) < _ROWS_A_RUN]


def _inputs(study: Study, task: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Return each `code_id` that a `row`, counted from 0, read with its own stay, its latest `value`, and the row's
    `patient`."""
    if rows.empty:
        return pd.DataFrame({"value": np.zeros(0), **dict.fromkeys(["code_id", "row", "patient"], np.zeros(0, int))})
    stays, cuts = rows["stay"].to_numpy(), rows["prediction_time"].to_numpy("datetime64[us]")
    edges = read_edges(study.records, stays, cuts, study.scope(task))
    row = np.repeat(np.arange(len(rows)), edges.degrees)
    return edges.table[["code_id", "value"]].assign(row=row, patient=study.timeline.patient[stays][row])


def in_stay_inputs(study: Study, task: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Return `_inputs` without the record between stays, of which an export's first months always hold less."""
    inputs = _inputs(study, task, rows)
    return inputs[(study.codes["kind"] != "outside").to_numpy()[inputs["code_id"]]]


def first_predictions(study: Study, rows: pd.DataFrame) -> pd.DataFrame:
    """Return each stay's first prediction, unless it still awaits its diagnoses."""
    return rows[~not_yet_coded(study.timeline, rows)].drop_duplicates("stay")


def _common_shares(study: Study, rows: pd.DataFrame, inputs: pd.DataFrame, item: str) -> pd.Series:
    """Return the `share` of the rows that have each value of the column `item`, if enough patients have it."""
    common = inputs[inputs.groupby(item)["patient"].transform("nunique") >= MIN_GROUP_PATIENTS]
    patients = study.timeline.patient[rows["stay"].to_numpy()]
    return masked_shares(common.assign(item=common[item]), patients).rename("share")


def _described_codes(
    study: Study, shares: pd.Series, numbers: dict[int, list[float]], names: list[str]
) -> pd.DataFrame:
    codes = study.codes.assign(key=code_keys(study.codes)).loc[shares.index, _CODE_COLUMNS]
    return codes.join(shares).join(pd.DataFrame.from_dict(numbers, "index", float, names)).reset_index(drop=True)


def _distributions(inputs: pd.DataFrame) -> Iterator[tuple[int, pd.DataFrame, Distribution]]:
    """Yield each code that enough patients have a number for, with those results."""
    for code_id, results in inputs.dropna(subset="value").groupby("code_id"):
        distribution = Distribution(results["value"].to_numpy(), results["patient"].to_numpy())
        if distribution.shareable:
            yield int(str(code_id)), results, distribution


def _rough(count: int) -> int:
    """Round a count that only weighs the evidence, so that taking it from another leaves no small one."""
    return max(round(count, -1), 2 * MIN_GROUP_PATIENTS)


@aggregate("training-inputs")
def training_inputs(origin: Study, task: str) -> pd.DataFrame:
    """Return, for each code that enough of about so many `patients` had, the `share` of their stays with it. If enough
    were `measured`, also its `median`, and its `mean` and `spread` once values are held between `low` and `high`."""
    rows = _sampled(
        first_predictions(origin, origin.rows(task).iloc[rows_in(with_censored(origin.rows(task)), "train")])
    )
    inputs, numbers = in_stay_inputs(origin, task, rows), {}
    for code_id, results, distribution in _distributions(inputs):
        values = results["value"].astype(float)
        low, median, high = distribution.near(values.quantile([_DRIFT_TAIL, 0.5, 1 - _DRIFT_TAIL]))
        within = values.clip(low, high)
        numbers[code_id] = [low, median, high, within.mean(), within.std(), _rough(len(distribution))]
    patients = _rough(len(np.unique(origin.timeline.patient[rows["stay"].to_numpy()])))
    # Against a share of exactly 1, the first few stays without the input would count as a shift.
    shares = _common_shares(origin, rows, inputs, "code_id").clip(upper=1 - MIN_GROUP_PATIENTS // 2 / patients)
    return _described_codes(origin, shares, numbers, DISTRIBUTION_COLUMNS).assign(patients=patients)


def _signal(results: pd.DataFrame) -> float:
    """Return the size of the results' rank correlation with the outcome, less three standard errors."""
    if results["value"].nunique() < 2 or results["label"].nunique() < 2:
        return 0.0
    return max(0.0, float(abs(results["value"].rank().corr(results["label"])) - 3 / results["stay"].nunique() ** 0.5))


def _usual_range(distribution: Distribution) -> list[float]:
    """Return the least, middle and greatest usual result.

    Quantiles stop 10 patients short of each end, which in a small study is far short. So the ends reach at least as
    far as a normal curve's, or for positive results a log-normal one's, to two digits.
    """
    least, middle, most = distribution.quantiles([_RANGE_TAIL, 0.5, 1 - _RANGE_TAIL])
    positive = distribution.sample[0] > 0
    sample = np.log(distribution.sample, dtype=float) if positive else distribution.sample.astype(float)
    ends = sample.mean() + np.array([-1, 1]) * _RANGE_DEVIATIONS * sample.std()
    low, high = (float(f"{end:.2g}") for end in (np.exp(ends) if positive else ends))
    return [min(least, low if positive or least < 0 else max(low, 0)), middle, max(most, high)]


def _labelled_inputs(study: Study, task: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Return `_inputs` with each one's `kind`, and its row's `stay` and `label`."""
    inputs = _inputs(study, task, rows)
    of_row = {name: rows[name].to_numpy()[inputs["row"]] for name in ("stay", "label")}
    return inputs.assign(kind=study.codes["kind"].to_numpy()[inputs["code_id"]], **of_row)


@aggregate("usual-records")
def training_profile(study: Study, task: str) -> pd.DataFrame:
    """Return a row for each `kind` of record, whose `key` is empty, and one for each code that has numeric results.

    `share` is the part of the predictions that had it. A code also has its `name` and `unit`, its `least`, `middle`
    and `most` usual result, about how many `stays` those rest on, and its `signal`: how clearly it follows the label.

    Results are those of all whom the models learnt from. Shares are the population's, unless it is tiny, since the
    new records may hold nobody else.
    """
    all_rows = study.rows(task)
    rows, others = (_sampled(all_rows[chosen(all_rows)]) for chosen in (usable, auxiliary))
    if len(others) and rows["stay"].nunique() < _FEWEST_STAYS_FOR_SHARES:
        rows, others = pd.concat([rows, others]).sort_index(), others[:0]
    inputs = _labelled_inputs(study, task, rows)
    learnt = pd.concat([inputs, _labelled_inputs(study, task, others)]) if len(others) else inputs
    numbers = {
        code_id: [_signal(results), _rough(results["stay"].nunique()), *_usual_range(distribution)]
        for code_id, results, distribution in _distributions(learnt)
    }
    measured = inputs[inputs["code_id"].isin(numbers) & inputs["value"].notna()]
    shares = _common_shares(study, rows, measured, "code_id").reindex(list(numbers), fill_value=0.0)
    codes = _described_codes(study, shares, numbers, _RANGE_COLUMNS)
    kinds = _common_shares(study, rows, inputs, "kind").rename_axis("kind").reset_index().assign(key="")
    return pd.concat([kinds, codes], ignore_index=True)[codes.columns]
