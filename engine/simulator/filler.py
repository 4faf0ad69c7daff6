"""Pads charts with meaningless, plainly labelled concepts, to time the engine on a vocabulary of the paper's size."""

import numpy as np

from engine.simulator.course import HOUR
from engine.simulator.drawing import State
from engine.simulator.events import Chart, Entry, Events
from engine.simulator.variables import Code, Drug, Lab


def pad(chart: Chart, stays: State, rng: np.random.Generator) -> Chart:
    diagnoses = [Code(f"Z{n:04}", f"Filler diagnosis {n}") for n in range(2900)]
    procedures = [Code(f"Z{n:03}", f"Filler procedure {n}") for n in range(900)]
    drugs = [Drug(f"Filler drug {n}", "1", "mg", "PO") for n in range(1200)]
    labs = [Lab(90000 + n, f"Filler lab {n}", "Chemistry", "units", 30, 70) for n in range(70)]
    return Chart(
        _extend(chart.diagnoses, diagnoses, 16, stays, rng),
        _extend(chart.procedures, procedures, 3, stays, rng),
        _extend(chart.drugs, drugs, 22, stays, rng),
        _extend(chart.labs, labs, 22, stays, rng),
    )


def _extend(
    events: Events[Entry], filler: list[Entry], per_stay: int, stays: State, rng: np.random.Generator
) -> Events[Entry]:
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
