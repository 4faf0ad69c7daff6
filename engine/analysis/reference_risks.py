"""What a risk is weighed against: how the trained study's test patients fared."""

import numpy as np
import pandas as pd
from scipy.special import expit

from engine.cohort.outputs import diagnosis_keys
from engine.evaluation.estimate import MIN_GROUP_PATIENTS, Estimate
from engine.evaluation.metrics import logits_of
from engine.evaluation.reliability import SIMILAR_LOGITS, ObservedRate, SimilarScores
from engine.evaluation.sample import Sample, rate
from engine.study.aggregates import aggregate
from engine.study.reader import Study, cached

_BAND_COLUMNS = {"band": int, "patients": int, "value": float, "low": float, "high": float}


@cached
def held_out(study: Study, task: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labels, risks and patients of a study's own held-out rows."""
    rows, chosen = study.rows(task), study.tested_rows(task)
    patients = study.timeline.patient[rows["stay"].to_numpy()[chosen]]
    return rows["label"].to_numpy()[chosen], study.tested_scores(task).risk[chosen], patients


def typical_of(labels: np.ndarray, patients: np.ndarray) -> pd.DataFrame:
    """One `rate`, or none if the patients are too few."""
    return pd.DataFrame({"rate": [rate(labels > 0, patients).value]}, dtype=float).dropna()


@aggregate("typical")
def typical(origin: Study, task: str) -> pd.DataFrame:
    rows = origin.rows(task).iloc[origin.tested_rows(task)]
    return typical_of(rows["label"].to_numpy(), origin.timeline.patient[rows["stay"]])


def typical_risk(study: Study, task: str) -> float | None:
    """How often the outcome followed among the trained study's held-out patients, if there are enough of them."""
    return next(iter(typical(study, task)["rate"]), None)


def _band(risks: np.ndarray | float) -> np.ndarray:
    return np.asarray(logits_of(risks) // SIMILAR_LOGITS, int)


def by_risk(labels: np.ndarray, risks: np.ndarray, patients: np.ndarray) -> pd.DataFrame:
    """The outcome's rate, to a whole percent, in each fixed `band` of risk that has enough `patients`. The bands do not
    overlap, so no patient can be had from a difference."""
    lines, bands = [], _band(risks)
    for band in [] if Sample(labels, patients).reason else np.unique(bands):
        within = bands == band
        if (found := rate(labels[within] > 0, patients[within])).value is not None:
            lines.append((band, len(np.unique(patients[within])), found.value, found.low, found.high))
    return pd.DataFrame(lines, columns=list(_BAND_COLUMNS)).astype(_BAND_COLUMNS).round(2)


@aggregate("outcomes-by-risk")
def outcomes_by_risk(origin: Study, task: str) -> pd.DataFrame:
    return by_risk(*held_out(origin, task) if origin.task(task).task.binary else np.zeros((3, 0), int))


@cached
def _similar_scores(study: Study, task: str) -> SimilarScores:
    return SimilarScores(*held_out(study, task))


def observed_rate(study: Study, task: str, risk: float) -> ObservedRate:
    """How held-out patients with a similar score fared: the nearest, or away from their rows, those in its band."""
    if not study.external:
        return _similar_scores(study, task).observed(risk)
    table, band = outcomes_by_risk(study, task), _band(risk)
    for line in table[table["band"] == band].to_dict("records"):
        lowest, highest = expit((band + np.arange(2)) * SIMILAR_LOGITS)
        found = Estimate(value=line["value"], low=line["low"], high=line["high"])
        return ObservedRate(rate=found, patients=line["patients"], lowest=lowest, highest=highest)
    reason = f"Not estimable: fewer than {MIN_GROUP_PATIENTS} held-out patients had a similar score."
    return ObservedRate(rate=Estimate(reason=reason))


@aggregate("output-names")
def output_names(origin: Study, task: str) -> pd.DataFrame:
    """The `name` of each diagnosis `key` among the task's outputs."""
    table = pd.DataFrame({"key": diagnosis_keys(origin.codes), "name": origin.codes["name"]})
    return table[table["key"].isin(origin.task(task).outputs)].drop_duplicates("key")
