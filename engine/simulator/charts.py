"""Turn the state of stays into timed diagnoses, procedures, prescriptions and lab results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from engine.simulator.sampler import Array, Sampler, State, select
from engine.simulator.trajectories import DAY, HOUR
from engine.simulator.variables import Code, Drug, Lab, Variable, load_variables

Item = TypeVar("Item", bound=Code | Drug | Lab)

# Coders list the reason for the stay first, then the type of heart failure, and lasting conditions last.
LEADING_GROUPS = {"reason": 0, "failure_type": 1}
# How much of the acute disturbance in the labs is left when a stay ends in discharge, and in death.
RECOVERED, DYING = 0.25, 1.5
# The correlation between a lab's unexplained part on admission and at a later draw.
CARRY_OVER = 0.9


@dataclass(frozen=True)
class Events(Generic[Item]):
    """Parallel arrays, one element an event. `stay` is a row of the state, and `entry` a place in the catalogue."""

    catalogue: Sequence[Item]
    stay: Array
    entry: Array
    time: Array
    value: Array | None = None


@dataclass(frozen=True)
class StayCharts:
    diagnoses: Events[Code]
    procedures: Events[Code]
    drugs: Events[Drug]
    labs: Events[Lab]


def draw_chart(stays: State, rng: np.random.Generator) -> StayCharts:
    """Draw what is recorded during some stays."""
    return StayCharts(_diagnoses(stays, rng), _procedures(stays, rng), _drugs(stays, rng), _labs(stays, rng))


def step_down(stays: State) -> Array:
    """Return when intravenous treatment gives way to tablets: halfway between hour 24 and discharge."""
    second_day = stays["admitted"] + DAY
    return np.asarray(second_day + np.maximum((stays["discharged"] - second_day) // 2, 1))


def _diagnoses(stays: State, rng: np.random.Generator) -> Events[Code]:
    variables = [variable for variable in load_variables() if variable.diagnosis]
    variables.sort(key=lambda variable: LEADING_GROUPS.get(variable.group or "", 2 + variable.lasting))
    stay, entry = present(stays, variables)
    coded = rng.random(len(stay)) < np.array([variable.coded for variable in variables])[entry]
    catalogue = [variable.diagnosis for variable in variables if variable.diagnosis]
    return Events(catalogue, stay[coded], entry[coded], stays["discharged"][stay[coded]])


def _procedures(stays: State, rng: np.random.Generator) -> Events[Code]:
    variables = [variable for variable in load_variables() if variable.procedure]
    return Events([v.procedure for v in variables if v.procedure], *_timed(stays, variables, rng))


def _drugs(stays: State, rng: np.random.Generator) -> Events[Drug]:
    variables = [variable for variable in load_variables() if variable.drug]
    return Events([v.drug for v in variables if v.drug], *_timed(stays, variables, rng))


def present(stays: State, variables: Sequence[Variable]) -> tuple[Array, Array]:
    """Return the stay and the place among `variables` of each flag that is set."""
    stay, entry = np.nonzero(np.column_stack([stays[variable.name] for variable in variables]))
    return stay, entry


def _timed(stays: State, variables: Sequence[Variable], rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Return the stay, entry and time of each order. Any that may depend on the outcome come after the first day."""
    admitted, length = stays["admitted"], stays["discharged"] - stays["admitted"]
    starts = {
        "first day": rng.integers(HOUR // 2, 5 * HOUR, len(length)),
        "later": step_down(stays) - admitted,
        "last day": length - np.clip((length - DAY) // 4, 0, 4 * HOUR),
    }
    stay, entry = present(stays, variables)
    offset = np.column_stack([starts[variable.start] for variable in variables])[stay, entry]
    in_time = offset <= length[stay]
    return stay[in_time], entry[in_time], (admitted[stay] + offset)[in_time]


def _labs(stays: State, rng: np.random.Generator) -> Events[Lab]:
    """Draw bloods on arrival, then on mornings spread from the second day to the last."""
    variables = [variable for variable in load_variables() if variable.lab]
    admitted, discharged = stays["admitted"], stays["discharged"]
    size = len(admitted)
    arrival = admitted + np.where(stays["via_emergency"], -1, 1) * rng.integers(HOUR, 3 * HOUR, size)
    first_morning = (admitted + DAY - 5 * HOUR) // DAY + 1
    mornings = (discharged - 9 * HOUR) // DAY - first_morning + 1
    repeats = mornings.clip(0, max(variable.draws for variable in variables) - 1)

    parts = []
    for draw in range(repeats.max() + 1):
        rows = np.flatnonzero(repeats >= draw)
        drawn = Sampler(select(stays, rows), {}, rng)
        time = arrival[rows]
        if draw:
            day = first_morning[rows] + np.ceil(mornings[rows] * draw / repeats[rows]).astype(np.int64) - 1
            time = day * DAY + 5 * HOUR + 5 * rng.integers(0, 24, len(rows))
            progress = (time - admitted[rows]) / (discharged - admitted)[rows]
            redraw(drawn, variables, illness_at(drawn.state["died"], progress), CARRY_OVER)
        for entry, variable in enumerate(variables):
            ordered = drawn.state[variable.order] & (draw < variable.draws)
            value = drawn.state[variable.name][ordered].astype(np.float64).round(variable.digits)
            parts.append((rows[ordered], np.full(len(value), entry), time[ordered], value))
    stay, entries, time, value = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Events([variable.lab for variable in variables if variable.lab], stay, entries, time, value)


def illness_at(died: Array, progress: Array) -> Array:
    """Return how much of the acute disturbance is left, at a `progress` through the stay from 0 to 1."""
    return np.asarray(1 + progress * (np.where(died, DYING, RECOVERED) - 1))


def redraw(stays: Sampler, variables: Sequence[Variable], illness: Array, carry_over: float) -> None:
    """Draw numeric variables again, with noise whose correlation with the admission's is `carry_over`."""
    for variable in variables:
        fresh = np.sqrt(1 - carry_over**2) * stays.rng.standard_normal(stays.size)
        noise = carry_over * stays.state[f"{variable.name} noise"] + fresh
        stays.state[variable.name] = stays.number(variable, noise, illness)


def pad(chart: StayCharts, stays: State, rng: np.random.Generator) -> StayCharts:
    """Return a chart with meaningless, plainly labelled concepts added, to time a vocabulary of the paper's size."""
    diagnoses = [Code(f"Z{n:04}", f"Filler diagnosis {n}") for n in range(2900)]
    procedures = [Code(f"Z{n:03}", f"Filler procedure {n}") for n in range(900)]
    drugs = [Drug(f"Filler drug {n}", "1", "mg", "PO") for n in range(1200)]
    labs = [Lab(90000 + n, f"Filler lab {n}", "Chemistry", "units", 30, 70) for n in range(70)]
    return StayCharts(
        _extend(chart.diagnoses, diagnoses, 16, stays, rng),
        _extend(chart.procedures, procedures, 3, stays, rng),
        _extend(chart.drugs, drugs, 22, stays, rng),
        _extend(chart.labs, labs, 22, stays, rng),
    )


def _extend(
    events: Events[Item], filler: list[Item], per_stay: int, stays: State, rng: np.random.Generator
) -> Events[Item]:
    stay = np.repeat(np.arange(len(stays["patient"])), per_stay)
    zipf = 1 / (np.arange(len(filler)) + 5)
    entry = rng.choice(len(filler), len(stay), p=zipf / zipf.sum())
    stay, entry = np.divmod(np.unique(stay * len(filler) + entry), len(filler))
    return Events(
        [*events.catalogue, *filler],
        np.concatenate([events.stay, stay]),
        np.concatenate([events.entry, len(events.catalogue) + entry]),
        np.concatenate([events.time, stays["admitted"][stay] + 3 * HOUR]),
        None if events.value is None else np.concatenate([events.value, rng.normal(50, 9, len(stay)).round(1)]),
    )
