"""How far each input moves an ensemble's risk: it is taken out of a sample of the rows that have it, as Why does."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from engine.analysis.predictors import LEAST_SHARE_WEIGHED, Inputs
from engine.evaluation.calibration import Calibrator
from engine.graph.phkg import Examples
from engine.inference.edit import WHOLE_STAY, Removals, without
from engine.inference.ensemble import ROWS_A_CHUNK, RestoredEnsemble, chunks
from engine.limits import MIN_GROUP_PATIENTS

PATIENTS_TRIED = 64
"""For an input that every row has. A rarer one weighs less, and is tried on fewer, down to `MIN_GROUP_PATIENTS`."""
_ROWS_SEARCHED = 5_000


def _trials(inputs: Inputs) -> pd.DataFrame:
    """Choose the pairs of a `row` and an `input` to try: for each input, one row each of some of its patients."""
    rows = np.random.default_rng(0).permutation(inputs.cohort)[:_ROWS_SEARCHED]
    place, number = inputs.held(rows).nonzero()
    share = np.bincount(number) / len(rows)
    pairs = pd.DataFrame({"row": rows[place], "input": number, "patient": inputs.examples.patients[rows[place]]})
    pairs = pairs[share[number] >= LEAST_SHARE_WEIGHED].drop_duplicates(["input", "patient"])
    by_input = pairs.groupby("input")["row"]
    wanted = np.maximum(MIN_GROUP_PATIENTS, PATIENTS_TRIED * share[pairs["input"]])
    tried: pd.DataFrame = pairs[(by_input.cumcount() < wanted) & (by_input.transform("size") >= MIN_GROUP_PATIENTS)]
    return tried.sort_values("row")


def _without_inputs(inputs: Inputs, trials: pd.DataFrame) -> Examples:
    """Return each trial's row with its input taken out of every stay."""
    examples, number = inputs.examples.take(trials["row"].to_numpy()), trials["input"].to_numpy()
    graph, (row, step) = examples.graph, np.nonzero(examples.sequences >= 0)
    snapshots = examples.sequences[row, step]
    degrees = graph.degrees(snapshots)
    entries = np.column_stack([row.repeat(degrees), step.repeat(degrees), graph.edges(snapshots)])
    entries = entries[inputs.of_concept[graph.concept[entries[:, 2]]] == number[entries[:, 0]]]
    is_history = (number[row] == len(inputs.table) - 1) & (step < examples.lengths[row] - 1)
    stays = np.column_stack([row, step, np.full(len(row), WHOLE_STAY)])[is_history]
    return without(examples, Removals(*np.concatenate([entries, stays]).T))


def input_effects(ensemble: RestoredEnsemble, calibrators: Sequence[Calibrator], inputs: Inputs) -> np.ndarray:
    """Return [inputs, horizons]: the mean absolute change in the risk without each input, among the cohort's rows that
    have it. It is NaN for a rare input. There is a calibrator for each horizon."""

    def risks(examples: Examples) -> np.ndarray:
        logits = ensemble.logits(examples).mean(axis=1)
        return np.column_stack([calibrator.risks(logits[:, k]) for k, calibrator in enumerate(calibrators)])

    trials, changes = _trials(inputs), [np.zeros((0, len(calibrators)))]
    tried, place = np.unique(trials["row"], return_inverse=True)
    before = risks(inputs.examples.take(tried).compact())[place]
    for span in chunks(len(trials), ROWS_A_CHUNK):
        changes.append(np.abs(risks(_without_inputs(inputs, trials[span])) - before[span]))
    means = pd.DataFrame(np.concatenate(changes)).groupby(trials["input"].to_numpy()).mean()
    return means.reindex(inputs.table.index).to_numpy()
