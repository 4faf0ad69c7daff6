"""A hospital in a steady state: who stays in its years, what is measured at the bedside, and the visits between."""

from dataclasses import dataclass

import numpy as np

from engine.simulator.calendar import HospitalCalendar
from engine.simulator.charts import Events, illness_at, present, redraw, step_down
from engine.simulator.sampler import Array, Sampler, State, select
from engine.simulator.trajectories import BATCH, DAY, HOUR, YEAR, first_stays, follow, heart_failure_risk, returned_by
from engine.simulator.variables import BEDSIDE, CHART, Code, Drug, Lab, Variable, load_variables

# Patients began to come this long before the export does, so that its first month is like its last.
RUN_IN = 10 * YEAR
# Nobody is followed at the clinic for longer after a discharge.
CLINIC_YEARS = 2
# A death at home comes 365 u ** 2 days after the discharge, for uniform u, and so within 30 days with this chance.
HOME_DEATH_IN_MONTH = (30 / 365) ** 0.5
# Days from a discharge to its billing codes are log-normal.
CODING_DAYS, CODING_SPREAD = 3, 0.6
# The correlation between a vital sign's unexplained part on admission and later.
CARRY_OVER = 0.5
# How much of the last stay's acute disturbance shows at a visit.
AT_CLINIC, AT_EMERGENCY = 0.1, 0.7
VISIT_LABS = ("creatinine", "urea", "sodium", "potassium", "haemoglobin", "natriuretic_peptide")
REFILLED = ("beta_blocker", "renin_blocker", "oral_loop", "spironolactone", "empagliflozin")
ECHO_AT_CLINIC = 0.2  # with heart failure


@dataclass(frozen=True)
class Visits:
    """Visits, and what else is recorded between stays. Here and in the events, `stay` is the row of the stay before."""

    stay: Array
    time: Array
    emergency: Array
    labs: list[Events[Lab]]
    vitals: list[Events[Lab]]
    problems: list[Events[Code]]
    drugs: list[Events[Drug]]

    def __add__(self, other: "Visits") -> "Visits":
        visits = (
            np.append(self.stay, other.stay),
            np.append(self.time, other.time),
            np.append(self.emergency, other.emergency),
        )
        results = self.labs + other.labs, self.vitals + other.vitals
        return Visits(*visits, *results, self.problems + other.problems, self.drugs + other.drugs)


def admit(first: int, most: int, calendar: HospitalCalendar, rng: np.random.Generator) -> State:
    """Return the stays, in the hospital's years, of up to `most` patients, numbered from `first`. There may be none."""
    share = (calendar.closes - calendar.opens) / (calendar.closes - calendar.opens + RUN_IN)
    size = min(int(most / share) + 20, 4 * BATCH)
    start = rng.integers(calendar.opens - int(RUN_IN), calendar.closes, size)
    given = first_stays(np.arange(size), False, start) | {"drift_from": np.full(size, calendar.drift_from)}
    given |= {f"{name} shift": np.full(size, shift, np.float32) for name, shift in calendar.shifts.items()}
    stays = follow(given, rng, CHART + BEDSIDE, foresee=False)
    never = np.iinfo(np.int64).max
    at_home = stays["discharged"] + np.ceil(365 * DAY * rng.random(len(stays["patient"])) ** 2).astype(np.int64)
    dead = ~stays["returns"] & stays["dies_at_home"]
    stays["death"] = np.select([stays["died"], dead], [stays["discharged"], at_home], never)
    stays["home_until"] = np.where(stays["returns"], np.roll(stays["admitted"], -1), stays["death"])

    inside = np.flatnonzero((calendar.opens <= stays["admitted"]) & (stays["admitted"] < calendar.closes))
    number = np.unique(stays["patient"][inside], return_inverse=True)[1]
    stays = select(stays, inside[number < most]) | {"patient": first + number[number < most]}
    size = len(stays["patient"])
    stays["coded"] = stays["discharged"] + (rng.lognormal(0, CODING_SPREAD, size) * CODING_DAYS * DAY).astype(np.int64)
    stays["heart_failure_risk"] = heart_failure_risk(stays, rng)
    never_returns = 1 - returned_by(stays, np.inf)
    stays["month_event"] = stays["month_return"] + never_returns * stays["home_death_risk"] * HOME_DEATH_IN_MONTH
    return stays


def vitals(stays: State, rng: np.random.Generator) -> Events[Lab]:
    """Draw vital signs on arrival and at 05:00 and 17:00, weights on arrival and each morning, and any echo."""
    admitted, discharged = stays["admitted"], stays["discharged"]
    arrival = admitted + rng.integers(5, 30, len(admitted))
    first_round = (admitted + HOUR - 5 * HOUR) // (12 * HOUR) + 1
    rounds = np.maximum((discharged - HOUR - 5 * HOUR) // (12 * HOUR) - first_round + 1, 0)
    watched = np.repeat(np.arange(len(admitted)), rounds)
    half_day = first_round[watched] + np.arange(len(watched)) - np.searchsorted(watched, watched)
    scanned = np.flatnonzero(stays["echocardiogram"] & (step_down(stays) < discharged))

    stay = np.concatenate([np.arange(len(admitted)), watched, scanned])
    on_rounds = half_day * 12 * HOUR + 5 * HOUR + 5 * rng.integers(0, 11, len(watched))
    time = np.concatenate([arrival, on_rounds, step_down(stays)[scanned]])
    echo = np.arange(len(stay)) >= len(stay) - len(scanned)
    weighed = np.concatenate([np.ones(len(admitted), bool), half_day % 2 == 0, np.zeros(len(scanned), bool)])
    # How the stay will end must not show in its first day.
    progress = np.maximum(time - admitted[stay] - DAY, 0) / np.maximum(discharged - admitted - DAY, 1)[stay]
    signs = bedside(Vital=~echo, Weight=weighed, Echo=echo)
    return measure(stays, stay, time, illness_at(stays["died"][stay], progress), signs, rng)


def visits(stays: State, calendar: HospitalCalendar, rng: np.random.Generator) -> Visits:
    """Draw visits as a Poisson process from each discharge. An admission or a death stops it, without warning."""
    left = stays["discharged"]
    until = np.minimum(np.minimum(stays["home_until"], left + int(CLINIC_YEARS * YEAR)), calendar.closes)
    rate = stays["clinic_visits"] + stays["emergency_visits"]
    stay = np.repeat(np.arange(len(left)), rng.poisson(rate * np.maximum(until - left, 0) / YEAR))
    time = left[stay] + (rng.random(len(stay)) * (until - left)[stay]).astype(np.int64)
    emergency = rng.random(len(stay)) < (stays["emergency_visits"] / rate)[stay]
    time = np.where(emergency, time, time // DAY * DAY + 9 * HOUR + 15 * rng.integers(0, 28, len(stay)))
    at_home = (time > left[stay] + 12 * HOUR) & (time < until[stay] - 6 * HOUR)
    stay, time, emergency = stay[at_home], time[at_home], emergency[at_home]

    illness, failure = np.where(emergency, AT_EMERGENCY, AT_CLINIC), stays["heart_failure"][stay]
    bloods = emergency | (rng.random(len(stay)) < 0.6)
    sent = {name: bloods & failure if name == "natriuretic_peptide" else bloods for name in VISIT_LABS}
    echo = ~emergency & failure & (rng.random(len(stay)) < ECHO_AT_CLINIC)
    signs = bedside(Vital=np.ones(len(stay), bool), Weight=~emergency, Echo=echo)

    def listed(variables: list[Variable]) -> tuple[Array, Array, Array]:
        visit, entry = present({v.name: stays[v.name][stay] & ~emergency for v in variables}, variables)
        return stay[visit], entry, time[visit]

    problems = [v for v in load_variables() if v.diagnosis and (v.lasting or v.name == "failure_coded")]
    drugs = [v for v in load_variables() if v.drug and {v.name, v.group} & {*REFILLED}]
    return Visits(
        stay,
        time,
        emergency,
        [measure(stays, stay, time + 20, illness, sent, rng)],
        [measure(stays, stay, time + 10, illness, signs, rng)],
        [Events([v.diagnosis for v in problems if v.diagnosis], *listed(problems))],
        [Events([v.drug for v in drugs if v.drug], *listed(drugs))],
    )


def bedside(**taken: Array) -> dict[str, Array]:
    """Return the occasions on which each bedside variable is taken, given those of each category."""
    return {variable.name: taken[variable.lab.category] for variable in load_variables(BEDSIDE) if variable.lab}


def measure(
    stays: State, stay: Array, time: Array, illness: Array, taken: dict[str, Array], rng: np.random.Generator
) -> Events[Lab]:
    """Draw each named variable afresh on the occasions on which it is `taken`."""
    variables = [variable for variable in load_variables() + load_variables(BEDSIDE) if variable.name in taken]
    needed = {"patient", "drift_from"}.union(*(variable.needs for variable in variables))
    drawn = Sampler({name: stays[name][stay] for name in needed & stays.keys()} | {"admitted": time}, {}, rng)
    redraw(drawn, variables, illness, CARRY_OVER)
    occasion, entry = np.nonzero(np.column_stack([taken[variable.name] for variable in variables]))
    values = np.column_stack([drawn.state[v.name].astype(np.float64).round(v.digits) for v in variables])
    catalogue = [variable.lab for variable in variables if variable.lab]
    return Events(catalogue, stay[occasion], entry, time[occasion], values[occasion, entry])
