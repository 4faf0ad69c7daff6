"""Tasks with several horizons: their follow-up, their labels, and the arithmetic of hazards."""

from datetime import datetime

import numpy as np
import pytest
from scipy.special import expit, logit
from statsmodels.duration.survfunc import CumIncidenceRight

from engine.cohort.catalogue import chosen_tasks, offered_tasks
from engine.cohort.hazards import CENSORED, COMPETING, OUTCOME, TimeToEvent, censoring_weights, incidence_logits
from engine.cohort.horizons import by_horizon
from engine.cohort.rows import defined_cohort
from engine.config import load_settings
from engine.errors import SettingsError
from engine.evaluation.band import Band
from engine.evaluation.calibration import Calibrator
from engine.evaluation.scores import Logits
from tests.engine.cohort.test_oracle import OUTCOMES, eventful

HORIZONS = (30, 90, 365)


def task_of(**definition):
    definition = {"at": "discharge", "outcome": "death", "days": list(HORIZONS), "population": "all"} | definition
    return offered_tasks(load_settings(define={"mine": definition}))["mine"]


def cohort_of(timeline, task):
    return defined_cohort(timeline, task, np.full(len(timeline), "train"), [task.name])


def competing_risks(rows, seed=0):
    """Whole days, so that there are ties, with the outcome, death and censoring all common."""
    times = np.ceil(np.random.default_rng(seed).exponential([400, 300, 500], (rows, 3)))
    event = np.array([OUTCOME, COMPETING, CENSORED])[times.argmin(axis=1)]
    return times.min(axis=1), event


@pytest.mark.parametrize(
    ("seed", "year", "data_end"), [(0, 2020, None), (1, 2020, datetime(2021, 6, 1)), (2, 2150, None)]
)
@pytest.mark.parametrize("at", ["discharge", "admission + 24h"])
def test_a_horizon_has_the_labels_of_a_yes_or_no_task_and_the_events_before_follow_up_ends(
    tmp_path, seed, year, data_end, at
):
    timeline, gained = eventful(tmp_path, seed, year, data_end)[0], 0
    for outcome in [*OUTCOMES, ["death", "unplanned-readmission"]]:
        rows = cohort_of(timeline, task_of(at=at, outcome=outcome)).rows
        for days in HORIZONS:
            label = cohort_of(timeline, task_of(at=at, outcome=outcome, days=days)).rows["label"]
            ended = (rows["event"] != CENSORED) & (rows["days_observed"] <= days)
            known, happened = ended | (rows["days_observed"] >= days), ended & (rows["event"] == OUTCOME)
            assert (happened == label)[known & label.notna()].all(), (outcome, days)
            if outcome in ("death", "readmission"):  # the others are censored at a doubt that a later event can settle
                assert known[label.notna()].all(), (outcome, days)
            gained += (known & label.isna()).sum()
    assert gained


def test_death_competes_with_readmission_and_never_with_death(tmp_path):
    timeline = eventful(tmp_path, 0, 2020, None)[0]
    readmission, death = (cohort_of(timeline, task_of(outcome=outcome)) for outcome in ("readmission", "death"))
    competed = readmission.rows[readmission.rows["event"] == COMPETING].dropna()
    died_after = (timeline.death - timeline.ended)[competed["stay"]] / np.timedelta64(1, "D")
    assert len(competed) > 3
    np.testing.assert_array_equal(competed["days_observed"], died_after)
    assert COMPETING not in death.rows["event"].to_numpy()
    longest = by_horizon(readmission)[-1].rows
    assert (longest["label"][competed.index[died_after <= 365]] == 0).all()


def test_a_censored_patient_counts_for_the_time_observed():
    days, event = np.array([0, 30, 60, 60, 60, 400, np.nan]), np.array([1, 0, 0, 1, 2, 1, 0])
    follow_up = TimeToEvent(days, event, (30, 90), causes=2)
    outcome, death = np.split(follow_up.exposure(), 2, axis=1)
    assert outcome.tolist() == [[1, 0], [1, 0], [1, 0.5], [1, 1], [1, 1], [1, 1], [0, 0]]
    assert death.tolist() == [[0, 0], [1, 0], [1, 0.5], [1, 0], [1, 1], [1, 1], [0, 0]]
    assert np.argwhere(follow_up.labels()).tolist() == [[0, 0], [3, 1], [4, 3]]


@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")
def test_weighted_labels_give_the_aalen_johansen_estimate():
    days, event = competing_risks(500)
    reference = CumIncidenceRight(days, event)
    for horizon in HORIZONS:
        weights = censoring_weights(days, event, horizon)
        expected = reference.cinc[0][np.searchsorted(reference.times, horizon, "right") - 1]
        assert np.average((event == OUTCOME) & (days <= horizon), weights=weights) == pytest.approx(expected)
        assert weights.mean() == pytest.approx(1)


def test_nobody_has_a_weight_at_a_horizon_that_follow_up_does_not_reach():
    assert not censoring_weights(np.array([5.0, 8, 20]), np.array([OUTCOME, COMPETING, CENSORED]), 30).any()


def test_hazards_give_the_cumulative_incidence_and_not_one_minus_a_curve_without_deaths():
    follow_up = TimeToEvent(*competing_risks(200_000), HORIZONS, causes=2)
    hazards = follow_up.labels().sum(axis=0) / follow_up.exposure().sum(axis=0)
    rate = 1 / 400 + 1 / 300
    truth = (1 - np.exp(-rate * np.array(HORIZONS))) / 400 / rate
    assert expit(incidence_logits(logit(hazards), 3)) == pytest.approx(truth, abs=0.02)
    assert expit(incidence_logits(logit(hazards[:3]), 3))[-1] > truth[-1] + 0.04


@pytest.mark.parametrize("causes", [1, 2])
def test_no_calibration_or_band_makes_a_risk_fall_as_the_horizon_grows(causes):
    generator = np.random.default_rng(0)
    parts = [incidence_logits(generator.normal(-2, scale, (300, 5, 3 * causes)), 3) for scale in (1, 60)]
    assert np.isfinite(parts).all()
    calibrators = [
        Calibrator(method="platt", slope=slope, intercept=shift) for slope, shift in [(0.2, 1), (2, -2), (1, 0)]
    ]
    curve = Logits.blended(parts).curve(calibrators, [Band.jackknife(5, True, False)] * 3)
    for name in "low", "risk", "high", "member_risks":
        assert (np.diff([getattr(scores.take(slice(200)), name) for scores in curve], axis=0) >= 0).all()
    assert all((scores.low <= scores.risk).all() and (scores.risk <= scores.high).all() for scores in curve)


def test_each_horizon_is_named_and_worded_for_itself():
    task = task_of(days=[365, 30, 30], title="Back in", event="come back", outcome="readmission")
    words = [(part.name, part.title, part.event) for part in map(task.at_horizon, task.horizons)]
    assert words == [
        ("mine@30", "Back in by 30 days", "come back within 30 days"),
        ("mine", "Back in by 365 days", "come back within a year"),
    ]


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ({"days": []}, "1 to 12 horizons"),
        ({"days": [30, "90"]}, "whole number"),
        ({"days": [0, 30]}, "whole number"),
        ({"outcome": "each-subtype"}, "one number of days"),
        ({"at": "daily at home"}, "one number of days"),
    ],
)
def test_horizons_that_make_no_sense_are_refused(definition, message):
    with pytest.raises(SettingsError, match=message):
        task_of(**definition)


def test_a_model_that_cannot_learn_hazards_is_refused():
    with pytest.raises(SettingsError, match="drr cannot predict survival"):
        chosen_tasks(load_settings(task="survival", model="drr"))
