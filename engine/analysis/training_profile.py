"""What the records that a study learnt from were like. New records are checked against this, and never against rows."""

import numpy as np
import pandas as pd

from engine.cohort.rows import not_yet_coded, rows_in, usable
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.graph.edges import read_edges
from engine.graph.vocabulary import code_keys
from engine.study.aggregates import aggregate
from engine.study.reader import Study

_RUNS, _RUN = 20, 250
_TAIL = 0.05
DISTRIBUTION_COLUMNS = ["low", "median", "high", "mean", "spread", "measured"]
_FEWEST_STAYS = 20
_QUANTILES = {"least": 0.005, "middle": 0.5, "most": 0.995}


def sampled(rows: pd.DataFrame) -> pd.DataFrame:
    """A large study is described by some runs of adjacent rows, which are quick to read."""
    place = np.arange(len(rows))
    return rows[place % max(_RUN, len(rows) // _RUNS) < _RUN]


def inputs_of(study: Study, task: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Each `code_id` that a `row`, counted from 0, read in its own stay, with its latest `value`."""
    if rows.empty:
        return pd.DataFrame({"code_id": np.zeros(0, int), "value": np.zeros(0), "row": np.zeros(0, int)})
    stays, cuts = rows["stay"].to_numpy(), rows["prediction_time"].to_numpy("datetime64[us]")
    edges = read_edges(study.records, stays, cuts, study.scope(task))
    return edges.table[["code_id", "value"]].assign(row=np.repeat(np.arange(len(rows)), edges.degrees))


def in_stay_inputs(study: Study, task: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Without the record between stays, of which an export's first months hold less only because it begins there."""
    held = inputs_of(study, task, rows)
    return held[(study.codes["kind"] != "outside").to_numpy()[held["code_id"]]]


def first_predictions(study: Study, rows: pd.DataFrame) -> pd.DataFrame:
    """Each stay's first prediction, unless it still awaits its diagnoses."""
    return rows[~not_yet_coded(study.timeline, rows)].drop_duplicates("stay")


@aggregate("training-inputs")
def training_inputs(origin: Study, task: str) -> pd.DataFrame:
    """For each code that enough of the `patients` had, the `share` of their stays with it. If enough were `measured`,
    also its `median`, and its `mean` and `spread` once values are held between `low` and `high`."""
    rows = sampled(first_predictions(origin, origin.rows(task).iloc[rows_in(origin.rows(task), "train")]))
    patient = origin.timeline.patient[rows["stay"].to_numpy()]
    held, everyone = in_stay_inputs(origin, task, rows), len(np.unique(patient))
    held = held.assign(patient=patient[held["row"]], value=held["value"].astype(float))
    having = held.groupby("code_id")["patient"].agg(["size", "nunique"]).query(f"nunique >= {MIN_GROUP_PATIENTS}")
    lacking = len(rows) - having["size"]
    share = 1 - lacking.mask(lacking < MIN_GROUP_PATIENTS, MIN_GROUP_PATIENTS // 2) / max(len(rows), 1)

    numbers, results = {}, held.dropna(subset="value")
    patient, value = results["patient"].to_numpy(), results["value"].to_numpy()
    for code, own in results.groupby("code_id").indices.items():
        if (measured := len(pd.unique(patient[own]))) >= 2 * MIN_GROUP_PATIENTS + 1:
            tail = max(_TAIL, MIN_GROUP_PATIENTS / measured)  # so that neither end is among a few patients' extremes
            low, median, high = np.quantile(value[own], [tail, 0.5, 1 - tail])
            within = value[own].clip(low, high)
            numbers[code] = [low, median, high, within.mean(), within.std(ddof=1), measured]
    about = origin.codes.assign(key=code_keys(origin.codes)).loc[having.index, ["key", "kind", "name", "unit"]]
    measures = pd.DataFrame.from_dict(numbers, "index", float, DISTRIBUTION_COLUMNS)
    return about.assign(share=share, patients=everyone).join(measures).reset_index(drop=True)


def _signal(results: pd.DataFrame) -> float:
    """The rank correlation with the outcome, less three standard errors."""
    if results["value"].nunique() < 2 or results["label"].nunique() < 2:
        return 0.0
    return max(0.0, float(abs(results["value"].rank().corr(results["label"])) - 3 / results["stay"].nunique() ** 0.5))


@aggregate("usual-records")
def training_profile(study: Study, task: str) -> pd.DataFrame:
    """A row for each `kind` of record, whose `key` is empty, and one for each code that has numeric results.

    `share` is the part of the predictions that had it. A code also has its `name` and `unit`, its `least`, `middle`
    and `most` result, the `stays` that those rest on, and its `signal`: how clearly it goes with the outcome.
    """
    rows, codes = sampled(study.rows(task)[usable(study.rows(task))]), study.codes
    held = inputs_of(study, task, rows)
    held = held.assign(**{name: rows[name].to_numpy()[held["row"]] for name in ("stay", "label")})
    kinds = held.groupby(codes["kind"].to_numpy()[held["code_id"]])["row"].nunique() / len(rows)

    about, measured = codes.assign(key=code_keys(codes)), []
    for _, results in held.dropna(subset="value").groupby("code_id"):
        if (stays_with := results["stay"].nunique()) >= _FEWEST_STAYS:
            limits = {name: results["value"].quantile(at) for name, at in _QUANTILES.items()}
            found = {"share": len(results) / len(rows), "signal": _signal(results), "stays": stays_with} | limits
            measured.append(about.iloc[results["code_id"].iloc[0]].to_dict() | found)
    whole = [{"kind": kind, "key": "", "share": share} for kind, share in kinds.items()]
    return pd.DataFrame(
        [*whole, *measured], columns=["kind", "key", "name", "unit", "share", "signal", "stays", *_QUANTILES]
    )
