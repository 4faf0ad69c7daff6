"""What no hospital knows: each label's true probability, and the recorded things that enter it."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from engine.simulator.home import Episodes, morning_risks
from engine.simulator.sampler import State, names_in
from engine.simulator.trajectories import DAY
from engine.simulator.variables import load_variables
from engine.terminology.drugs import drug_code
from engine.terminology.measurements import identify

# The variables whose effects make up each task's risk.
EQUATIONS = {
    "mortality": ("death_risk",),
    "readmission": ("month_return",),
    "heart-failure": ("month_return", "year_return", "next_coded"),
    "next-heart-failure": ("next_coded",),
}


def true_risks(stays: State, until: float = np.inf) -> pa.Table:
    """Return a row for each task and stay on which it is defined, in the widest population, by the time `until`."""
    home = ~stays["died"] & (stays["discharged"] <= until)
    second_day = stays["admitted"] + DAY
    tasks = {
        "mortality": ((stays["discharged"] > second_day) & (second_day <= until), stays["death_risk"]),
        "readmission": (home, stays["month_return"]),
        "heart-failure": (home, stays["heart_failure_risk"]),
        "next-heart-failure": (home & stays["returns"], stays["next_coded"]),
    }
    if "month_event" in stays:
        tasks["death-or-readmission"] = (home, stays["month_event"])
    return pa.concat_tables(
        pa.table(
            {
                "subject_id": stays["patient"][rows],
                "hadm_id": stays["stay"][rows],
                "task": pa.repeat(pa.scalar(task), int(rows.sum())),
                "true_risk": risk[rows].astype(np.float64),
            }
        )
        for task, (rows, risk) in tasks.items()
    )


def true_risks_at_home(stays: State, episodes: Episodes, until: int) -> pa.Table:
    """Return a row for each morning at home by the time `until`, with the columns of `true_risks` and the time."""
    stay, time, risk = morning_risks(stays, episodes, until)
    return pa.table(
        {
            "subject_id": stays["patient"][stay],
            "hadm_id": stays["stay"][stay],
            "task": pa.repeat(pa.scalar("home-round"), len(stay)),
            "prediction_time": time.astype("datetime64[m]").astype("datetime64[us]"),
            "true_risk": risk,
        }
    )


def causes() -> dict[str, list[dict[str, str]]]:
    """Return the recorded terms of each task's equations, coded as the reader codes them, without the hidden ones."""
    terms = {
        task: {
            cause for variable in load_variables() if variable.name in names for cause in _recorded(variable.effects)
        }
        for task, names in EQUATIONS.items()
    }
    return {task: [{"kind": kind, "code": code} for kind, code in sorted(pairs)] for task, pairs in terms.items()}


def _recorded(terms: Iterable[str]) -> Iterator[tuple[str, str]]:
    names = {name for term in terms for name in names_in(term)}
    for variable in load_variables():
        if not names & {variable.name, variable.group}:
            continue
        if variable.diagnosis:
            yield "diagnosis", variable.diagnosis.code
        elif variable.procedure:
            yield "procedure", variable.procedure.code
        elif variable.drug:
            yield "medication", drug_code(variable.drug.name.lower(), intravenous=variable.drug.intravenous)
        elif variable.lab:
            known = identify("item", str(variable.lab.item), "")
            yield "lab", known.measurement.code if known else str(variable.lab.item)
        elif variable.context:
            yield "context", variable.context
        elif variable.mean is None and variable.chance == 1:  # only another name for its conditions
            yield from _recorded(variable.when)
