"""What a risk is weighed against: how the trained study's test patients fared."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from engine.analysis.development import has_few_events, labels_and_patients
from engine.analysis.held_out import held_out
from engine.analysis.view import View
from engine.cohort.outputs import diagnosis_keys
from engine.evaluation.decisions import gains
from engine.evaluation.estimate import Estimate
from engine.evaluation.masking import holds_few, withheld_groups
from engine.evaluation.metrics import logits_of
from engine.evaluation.reliability import SIMILAR_LOGITS, ObservedRate, SimilarScores
from engine.evaluation.sample import Patients, Sample, rate
from engine.study.aggregates import aggregate
from engine.study.reader import Study, cached

_BAND_COLUMNS = {"band": int, "patients": int, "value": float, "low": float, "high": float}


def typical_of(labels: np.ndarray, patients: ArrayLike, masked: bool = True) -> pd.DataFrame:
    """Return one `rate`, or none if the patients are too few. If `masked`, there is also none where only a few have the
    outcome or lack it, since the rate would give their number back."""
    value = None if masked and holds_few(patients, labels) else rate(labels, patients).value
    return pd.DataFrame({"rate": [value]}, dtype=float).dropna()


def _typical(origin: Study, task: str, masked: bool) -> pd.DataFrame:
    rows = origin.tested_rows(task)
    shown = rows[:0] if masked and has_few_events(origin, task, rows) else rows
    return typical_of(*labels_and_patients(origin, task, shown), masked)


typical = aggregate("typical", partial(_typical, masked=True))(partial(_typical, masked=False))


def typical_risk(study: Study, task: str) -> float | None:
    """Return how often the outcome followed among the trained study's held-out patients, if they are enough."""
    return next(iter(typical(study, task)["rate"]), None)


def _band(risks: np.ndarray | float) -> np.ndarray:
    return np.asarray(logits_of(risks) // SIMILAR_LOGITS, int)


def by_risk(labels: np.ndarray, risks: np.ndarray, patients: ArrayLike) -> pd.DataFrame:
    """Return the outcome's rate, to a whole percent, and the `patients`, in each fixed `band` of risk that gives no
    small count away: neither its own, nor one that is left when the bands are taken from the total."""
    labels, bands, patients = labels > 0, _band(risks), Patients(patients)
    groups = {} if Sample(labels, patients).reason else {str(band): bands == band for band in np.unique(bands)}
    lines, withheld = [], withheld_groups(labels, patients, groups)
    for band, within in groups.items():
        if band not in withheld:
            observed = rate(labels[within], patients[within])
            lines.append((int(band), patients[within].count, observed.value, observed.low, observed.high))
    return pd.DataFrame(lines, columns=list(_BAND_COLUMNS)).astype(_BAND_COLUMNS).round(2)


@aggregate("outcomes-by-risk")
def outcomes_by_risk(origin: Study, task: str) -> pd.DataFrame:
    return by_risk(*held_out(origin, View(task)).arrays if origin.task(task).task.binary else np.zeros((3, 0), int))


@cached
def _similar_scores(study: Study, task: str) -> SimilarScores:
    return SimilarScores(*held_out(study, View(task)).arrays)


def observed_rate(study: Study, task: str, risk: float) -> ObservedRate:
    """Return how held-out patients with a similar score fared: the nearest or, without their rows, its band's."""
    if not study.external:
        return _similar_scores(study, task).observed(risk)
    table, band = outcomes_by_risk(study, task), _band(risk)
    for line in table[table["band"] == band].to_dict("records"):
        lowest, highest = expit((band + np.arange(2)) * SIMILAR_LOGITS)
        observed = Estimate(value=line["value"], low=line["low"], high=line["high"])
        return ObservedRate(rate=observed, patients=line["patients"], lowest=lowest, highest=highest)
    reason = "Not estimable: too few held-out patients had a similar score for their outcomes to be shared."
    return ObservedRate(rate=Estimate(reason=reason))


def _gains(origin: Study, task: str, masked: bool) -> pd.DataFrame:
    is_binary = origin.task(task).task.binary
    return gains(*held_out(origin, View(task)).arrays, masked) if is_binary else pd.DataFrame()


events_caught = aggregate("events-caught", partial(_gains, masked=True), optional=True)(partial(_gains, masked=False))


def share_caught(study: Study, task: str, flagged: float) -> Estimate:
    """Return the share of the trained study's test events that lay in the riskiest `flagged` share of its predictions.
    Between the stored points it follows a straight line, which is what choosing at random there would catch."""
    curve = events_caught(study, task)
    if "share" not in curve:
        return Estimate(reason="An older release shared these models, without the share of events that so many caught.")
    if curve.empty:
        return Estimate(reason="The test patients had too few events to say what that many would catch.")
    ends = {
        name: np.interp(flagged, [0, *curve["share"], 1], [0, *curve[name], 1]) for name in ("value", "low", "high")
    }
    return Estimate(value=ends["value"], low=ends["low"], high=ends["high"])


@aggregate("output-names")
def output_names(origin: Study, task: str) -> pd.DataFrame:
    """Return the `name` of each diagnosis `key` among the task's outputs."""
    table = pd.DataFrame({"key": diagnosis_keys(origin.codes), "name": origin.codes["name"]})
    return table[table["key"].isin(origin.task(task).outputs)].drop_duplicates("key")
