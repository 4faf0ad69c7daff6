"""The columns that every layout of simulated records writes alike."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from engine.simulator.sampler import Array, State
from engine.simulator.variables import BEDSIDE, Code, load_variables

ICD_VERSION = 9
# Minutes from drawing blood to the stored result.
TURNAROUND = {"Blood Gas": 10, "Hematology": 40, "Chemistry": 75}


def titles(codes: Sequence[Code], column: str) -> pa.Table:
    """Return a dictionary table of some codes, with their titles under `column`."""
    return pa.Table.from_pylist(
        [{"icd_code": code, "icd_version": ICD_VERSION, column: title} for code, title in sorted(set(codes))]
    )


def labels(stays: State, group: str) -> Array:
    """Return each stay's label from a group of flags, of which at most one is set."""
    members = [variable for variable in load_variables() + load_variables(BEDSIDE) if variable.group == group]
    return np.select([stays[member.name] for member in members], [member.label or "" for member in members], "")


def texts(choices: Sequence[str], places: Array) -> pa.Array:
    return pa.array(choices, pa.string()).take(places)


def numbers(values: Array) -> pa.Array:
    distinct, place = np.unique(values, return_inverse=True)
    return texts([f"{number:g}" for number in distinct], place)


def times(minutes: Array, known: Array | None = None) -> pa.Array:
    # Formatting is the slow part of writing, and a batch of results shares one time: format each only once.
    encoded = pa.array(minutes * 60, pa.timestamp("s"), mask=None if known is None else ~known).dictionary_encode()
    return encoded.dictionary.cast(pa.string()).take(encoded.indices)
