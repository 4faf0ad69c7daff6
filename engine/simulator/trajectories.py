"""Follow patients from stay to stay until they die or never return. Nothing else ends a trajectory."""

import numpy as np

from engine.simulator.sampler import Array, Sampler, State, select
from engine.simulator.variables import CHART, COURSE, load_variables

# Times are whole minutes since 1970.
HOUR = 60
DAY = 24 * HOUR
YEAR = 365.25 * DAY
FIRST_ADMISSIONS = np.array(["2110-01-01", "2180-01-01"], "datetime64[m]").astype(np.int64)
BATCH = 5_000  # patients

# Each variable is the probability of returning within its span of days, having not returned before it.
RETURNS = {"month_return": (0.5, 30.0), "year_return": (30.0, 365.0), "late_return": (365.0, 2200.0)}
# Within a span, returns thin out exponentially at this rate.
THINNING = 1.5
# The probability that one sampled future stands for in `heart_failure_risk`. Smaller is more precise and slower.
FUTURE_WEIGHT = 0.02


def first_stays(patients: Array, paper: bool, start: Array) -> State:
    """Return the given part of the state of some patients' first stays, which begin at `start`."""
    given = {"patient": patients, "paper": np.full(len(patients), paper), "entered": start, "admitted": start}
    return given | {"gap_days": np.full(len(patients), np.inf, np.float32)}


def follow(first: State, rng: np.random.Generator, tables: tuple[str, ...] = CHART, foresee: bool = True) -> State:
    """Return every stay from the `first_stays` on, ordered by patient and time. `foresee` adds `heart_failure_risk`."""
    stays = _stay(first, {}, rng)
    rounds = []
    while stays.size:
        stays.draw(load_variables(tables))
        state = stays.state
        if foresee:
            state["heart_failure_risk"] = heart_failure_risk(state, rng)
        quantile = rng.random(stays.size)
        state["returns"] = quantile < returned_by(state, np.inf)
        rounds.append(state)
        stays = _next_stay(select(state, state["returns"]), quantile[state["returns"]], rng)
    joined = {name: np.concatenate([state[name] for state in rounds]) for name in rounds[0]}
    return select(joined, np.argsort(joined["patient"], kind="stable"))


def heart_failure_risk(state: State, rng: np.random.Generator) -> Array:
    """Return the probability that a stay coded with heart failure begins within 365 days of each discharge.

    That the very next stay is one has a closed form. That it comes after one or more other stays has none, as each
    changes the patient. That smaller part is integrated, without bias, over futures drawn apart from the real one.
    """
    origin = np.arange(len(state["patient"]))
    risk = np.zeros(len(origin))
    deadline = state["discharged"] + 365 * DAY
    weight = 1.0
    while len(origin):
        returned = returned_by(state, (deadline[origin] - state["discharged"]) / DAY)
        risk += np.bincount(origin, weight * returned * state["next_coded"], len(risk))
        other_stay = weight * returned * (1 - state["next_coded"])
        futures = np.floor(other_stay / FUTURE_WEIGHT + rng.random(len(origin))).astype(np.int64)
        rows = np.repeat(np.arange(len(origin)), futures)
        uncoded = select(state, rows) | {"next_coded": np.zeros(len(rows), np.float32)}
        state = _next_stay(uncoded, returned[rows] * rng.random(len(rows)), rng).state
        origin, weight = origin[rows], FUTURE_WEIGHT
    return risk.clip(0, 1)


def _shares(state: State) -> list[Array]:
    """Return the probability that the next stay begins in each span."""
    shares: list[Array] = []
    for name in RETURNS:
        shares.append((1 - sum(shares)) * state[name].astype(np.float64))
    return shares


def returned_by(state: State, days: Array | float) -> Array:
    """Return the probability of a next stay within so many days. It stops short of 1, as some never return."""
    total = np.zeros(len(state["patient"]))
    for share, (first, last) in zip(_shares(state), RETURNS.values(), strict=True):
        total += share * np.expm1(-THINNING * np.clip((days - first) / (last - first), 0, 1)) / np.expm1(-THINNING)
    return total


def _gap_days(state: State, quantile: Array) -> Array:
    """Return the days to the next stay at a quantile: the inverse of `returned_by`."""
    days = np.zeros(len(quantile))
    for share, (first, last) in zip(_shares(state), RETURNS.values(), strict=True):
        reached = quantile >= 0
        within = np.minimum(quantile[reached] / share[reached], 1)
        days[reached] = first - (last - first) * np.log1p(within * np.expm1(-THINNING)) / THINNING
        quantile = quantile - share
    return days


def _next_stay(previous: State, quantile: Array, rng: np.random.Generator) -> Sampler:
    days = _gap_days(previous, quantile)
    kept = ("patient", "paper", "entered", "drift_from")
    given = {name: values for name, values in previous.items() if name in kept or name.endswith(" shift")}
    given["admitted"] = previous["discharged"] + np.ceil(days * DAY).astype(np.int64)
    return _stay(given | {"gap_days": days.astype(np.float32)}, previous, rng)


def _stay(state: State, previous: State, rng: np.random.Generator) -> Sampler:
    state["years"] = ((state["admitted"] - state["entered"]) / YEAR).astype(np.float32)
    stays = Sampler(state, previous, rng)
    stays.draw(load_variables(COURSE))
    # Planned stays begin in the morning. The tables keep them clear of the 30-day limit, which this could cross.
    admitted = np.where(state["planned"], state["admitted"] // DAY * DAY + 7 * HOUR, state["admitted"])
    ended = admitted + (state["stay_days"] * DAY).astype(np.int64)
    afternoon = ended // DAY * DAY + rng.integers(11 * 12, 19 * 12, stays.size) * 5
    afternoon += DAY * (afternoon <= admitted + DAY + 2 * HOUR)
    state["admitted"] = admitted
    state["discharged"] = np.select(
        [state["dies_first_day"] | state["short_stay"], state["dies_later"]],
        [admitted + rng.integers(6 * HOUR, 23 * HOUR, stays.size), ended],
        afternoon,
    )
    return stays
