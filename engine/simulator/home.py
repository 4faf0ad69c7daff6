"""The first month at home: a hidden state that moves, the records that follow it, and each morning's true risk.

When a patient returns or dies is drawn at discharge. Some of those events are preceded by an episode of worsening, and
other episodes come at random and pass. While it rises, nothing tells one kind from the other, so the true risk is the
chance of an event given which episodes are rising and since when.
"""

from dataclasses import dataclass, replace

import numpy as np

from engine.config.tasks import HOME_DAYS, ROUND_HOUR
from engine.simulator.charts import Events
from engine.simulator.hospital import AT_CLINIC, VISIT_LABS, Visits, bedside, measure
from engine.simulator.sampler import Array, State
from engine.simulator.trajectories import DAY, HOUR, YEAR, returned_by
from engine.simulator.variables import Drug, Lab

# The share of returns and deaths at home that an episode precedes, and the other episodes a year. Here and below, a
# pair is for patients without heart failure and with it.
HERALDED, PASSING_A_YEAR = (0.3, 0.5), (2.0, 5.0)
# An episode rises for a uniform number of days, and if it passes, falls for a few more.
SHORTEST, LONGEST, FALLING = 3, 14, 5
# What a day of rising adds in an episode of middling size: to the value, or to the logarithm of a lab.
DAILY_CHANGE = {"Weight": (0.0, 0.35), "Heart rate": (1.2, 1.0), "Respiratory rate": (0.3, 0.4)}
DAILY_LOG_CHANGE = {"Creatinine": (0.02, 0.025), "Urea Nitrogen": (0.03, 0.035), "NTproBNP": (0.0, 0.07)}
# The shares of discharges with scales at home and with a booked clinic visit, and that visit's first and last day.
WEIGHING, SEEN, BOOKED_DAYS = (0.0, 0.4), (0.25, 0.55), (4, 18)
DAYS_WEIGHED, SCALES_OFFSET_KG, DAILY_NOISE_KG = 0.8, 0.7, 0.35
# The shares of episodes that would bring a patient to the emergency department, and to the clinic, if they lasted.
TO_EMERGENCY, TO_CLINIC = 0.2, 0.25
MORE_DIURETIC = Drug("Furosemide", "80", "mg", "PO")
# A patient who is admitted through the emergency department arrives there this long before.
EMERGENCY_WAIT = 4 * HOUR
_RECORDED = (HOME_DAYS + 1) * DAY


@dataclass(frozen=True)
class Episodes:
    """[stays, episodes]: when each begins to rise and stops, in minutes, and its size. A size of 0 is no episode."""

    onset: Array
    peak: Array
    size: Array

    def worsening(self, stay: Array, time: Array) -> Array:
        """Return the hidden state, in days of a middling episode's rise."""
        onset, peak, time = self.onset[stay], self.peak[stay], time[:, None]
        left = 1 - ((time - peak) / (FALLING * DAY)).clip(0, 1)
        return np.asarray((self.size[stay] * (time.clip(onset, peak) - onset) / DAY * left).sum(axis=1))


def _by_failure(stays: State, pair: tuple[float, float]) -> Array:
    return np.where(stays["heart_failure"], pair[1], pair[0])


def draw_episodes(stays: State, rng: np.random.Generator) -> Episodes:
    """Draw each stay's episodes. The first is the one that may lead to the event. Any may begin before discharge."""
    left, span = stays["discharged"][:, None], _RECORDED + LONGEST * DAY
    count = rng.poisson(_by_failure(stays, PASSING_A_YEAR) * span / YEAR)
    shape = len(left), count.max() + 1
    onset, rise = left - LONGEST * DAY + rng.random(shape) * span, rng.uniform(SHORTEST, LONGEST, shape) * DAY
    real = np.arange(shape[1]) <= count[:, None]
    real[:, 0] = rng.random(len(left)) < _by_failure(stays, HERALDED)
    onset[:, 0] = np.minimum(stays["home_until"], left[:, 0] + 2 * span) - rise[:, 0]
    return Episodes(onset, onset + rise, real * rng.lognormal(0, 0.5, shape))


def morning_risks(stays: State, episodes: Episodes, until: int) -> tuple[Array, Array, Array]:
    """Return the stay, the time and the true risk of `home-round` of each morning at home, up to the time `until`."""
    mornings = (stays["discharged"][:, None] // DAY + np.arange(1, HOME_DAYS + 1)) * DAY + ROUND_HOUR * HOUR
    stay, day = np.nonzero((mornings < stays["home_until"][:, None]) & (mornings <= until))
    time = mornings[stay, day]
    needed = ("patient", "discharged", "month_return", "year_return", "late_return", "home_death_risk", "heart_failure")
    state = {name: stays[name][stay] for name in needed}
    dies_at_home = (1 - returned_by(state, np.inf)) * state["home_death_risk"]

    def event_by(moment: Array) -> Array:
        """No return is planned within 60 days, and a death at home comes 365 u ** 2 days on, for uniform u."""
        days = np.maximum(moment - state["discharged"], 0) / DAY
        return np.asarray(returned_by(state, days) + dies_at_home * np.sqrt(days / 365))

    # By Bayes' rule, each time of the event is as likely as at discharge, less the chance that its episode would have
    # begun by now, plus the odds that each rising episode is that one and not a passing one.
    heralded, so_far = _by_failure(state, HERALDED), event_by(time + EMERGENCY_WAIT)
    rises = SHORTEST + (LONGEST - SHORTEST) * (np.arange(8) + 0.5) / 8
    shift = -heralded * np.mean([event_by(time + rise * DAY) - so_far for rise in rises], axis=0)
    for onset, peak, size in zip(episodes.onset[stay].T, episodes.peak[stay].T, episodes.size[stay].T, strict=True):
        earliest, latest = np.maximum(onset + SHORTEST * DAY, time), onset + LONGEST * DAY
        ahead = event_by(latest) - np.maximum(event_by(earliest), so_far)
        passing = _by_failure(state, PASSING_A_YEAR) * np.maximum(latest - earliest, 1) / YEAR
        shift += np.where((size > 0) & (onset <= time) & (time < peak), heralded * ahead.clip(0) / passing, 0)
    return stay, time, (event_by(time + 30 * DAY) - so_far + shift) / (1 - so_far + shift)


def _worsened(results: Events[Lab], stays: State, episodes: Episodes) -> Events[Lab]:
    """Return the results as the hidden state moves them."""
    assert results.value is not None
    worsening, failure = episodes.worsening(results.stay, results.time), stays["heart_failure"][results.stay]
    added, scaled = (
        np.array([changes.get(lab.label, (0, 0)) for lab in results.catalogue])[results.entry, failure.astype(int)]
        for changes in (DAILY_CHANGE, DAILY_LOG_CHANGE)
    )
    value = (results.value + added * worsening) * np.exp(scaled * worsening)
    has_decimals = np.bincount(results.entry, results.value % 1, len(results.catalogue))[results.entry] > 0
    return replace(results, value=np.where(has_decimals, value.round(1), value.round()))


def _visits(stays: State, episodes: Episodes, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Return the stay and time of each booked visit and each that an episode prompts, and which are emergencies."""
    booked = np.flatnonzero(rng.random(len(stays["patient"])) < _by_failure(stays, SEEN))
    due = stays["discharged"][booked] + rng.integers(*BOOKED_DAYS, len(booked), endpoint=True) * DAY
    unwell, draw = episodes.onset + rng.uniform(2, LONGEST, episodes.size.shape) * DAY, rng.random(episodes.size.shape)
    prompted = (episodes.size > 0) & (unwell < episodes.peak) & (draw < TO_EMERGENCY + TO_CLINIC)
    stay, time = np.append(booked, np.nonzero(prompted)[0]), np.append(due, unwell[prompted].astype(np.int64))
    emergency = np.append(np.zeros(len(booked), bool), draw[prompted] < TO_EMERGENCY)
    office_hours = time // DAY * DAY + 9 * HOUR + 15 * rng.integers(0, 28, len(stay))
    return stay, np.where(emergency, time, office_hours), emergency


def _at_home(stays: State, stay: Array, time: Array) -> Array:
    since = time - stays["discharged"][stay]
    return np.asarray((since > 0) & (since < _RECORDED) & (time < stays["home_until"][stay] - EMERGENCY_WAIT))


def _weights(stays: State, rng: np.random.Generator) -> Events[Lab]:
    """Draw the weights of patients who have scales, on most mornings after breakfast."""
    has_scales = rng.random(len(stays["patient"])) < _by_failure(stays, WEIGHING)
    stay, day = np.nonzero(has_scales[:, None] & (rng.random((len(has_scales), HOME_DAYS)) < DAYS_WEIGHED))
    time = (stays["discharged"][stay] // DAY + day + 1) * DAY + 7 * HOUR + 5 * rng.integers(0, 24, len(stay))
    stay, time = (column[_at_home(stays, stay, time)] for column in (stay, time))
    weights = measure(stays, stay, time, np.full(len(stay), AT_CLINIC), {"weight": np.ones(len(stay), bool)}, rng)
    noise = rng.normal(0, SCALES_OFFSET_KG, len(has_scales))[stay] + rng.normal(0, DAILY_NOISE_KG, len(stay))
    assert weights.value is not None
    return replace(weights, value=weights.value + noise)


def home_records(stays: State, episodes: Episodes, rng: np.random.Generator) -> Visits:
    """Draw what is recorded in the month after each discharge, beside the visits that come at any time."""
    visits = _visits(stays, episodes, rng)
    stay, time, emergency = (column[_at_home(stays, *visits[:2])] for column in visits)
    failure, illness, at_clinic = stays["heart_failure"][stay], np.full(len(stay), AT_CLINIC), ~emergency
    bloods = emergency | (rng.random(len(stay)) < 0.6)
    sent = {name: bloods & failure if name == "natriuretic_peptide" else bloods for name in VISIT_LABS}
    signs = bedside(Vital=np.ones(len(stay), bool), Weight=at_clinic, Echo=np.zeros(len(stay), bool))
    labs, *vitals = (
        _worsened(results, stays, episodes)
        for results in (
            measure(stays, stay, time + 20, illness, sent, rng),
            measure(stays, stay, time + 10, illness, signs, rng),
            _weights(stays, rng),
        )
    )
    congested = np.flatnonzero(at_clinic & failure & (episodes.worsening(stay, time) > 5))
    drugs = Events([MORE_DIURETIC], stay[congested], np.zeros(len(congested), int), time[congested])

    arrival = stays["home_until"] - EMERGENCY_WAIT
    arrives = stays["returns"] & np.roll(stays["via_emergency"], -1) & (arrival < stays["discharged"] + _RECORDED)
    arriving = np.flatnonzero(arrives & (np.diff(stays["patient"], append=-1) == 0))
    stay, time = np.append(stay, arriving), np.append(time, arrival[arriving])
    return Visits(stay, time, np.append(emergency, np.ones(len(arriving), bool)), [labs], vitals, [], [drugs])
