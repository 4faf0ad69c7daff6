"""What the records that a study learnt from were like. New records are checked against this, and never against rows."""

import pandas as pd

from engine.cohort.rows import usable
from engine.graph.vocabulary import code_keys
from engine.research.inputs import inputs_of, sampled
from engine.study.aggregates import aggregate
from engine.study.reader import Study

_FEWEST_STAYS = 20
_QUANTILES = {"least": 0.005, "middle": 0.5, "most": 0.995}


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
