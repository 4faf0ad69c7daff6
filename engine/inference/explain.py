"""Why a risk is what it is: the measured change in the ensemble's output when one thing is taken out of the record.

Trying every concept of every stay would cost a hundred predictions a row, so gradients pick the candidates, and
each candidate is then really removed.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from engine.evaluation.calibration import Calibrator
from engine.graph.phkg import Examples
from engine.inference.ensemble import Ensemble, Running, chunks
from engine.models.seqgnn import SeqGNN
from engine.study.results import Scores

CANDIDATES = 8
"""Concepts tried in each direction."""
_ROWS_A_CHUNK = 512


def _unshared(examples: Examples) -> Examples:
    """The same rows, each with snapshots of its own, so that an edge belongs to one row."""
    present = examples.sequences >= 0
    sequences = np.where(present, np.cumsum(present).reshape(present.shape) - 1, -1)
    return replace(examples, graph=examples.graph.copies(examples.sequences[present]), sequences=sequences)


def _candidates(running: Running, own: Examples, row_of_edge: np.ndarray) -> np.ndarray:
    members = [member for member in running.members if isinstance(member, SeqGNN)]
    batch = members[0].prepare(own)
    order = np.lexsort((np.sum([member.slopes(batch) for member in members], axis=0), row_of_edge))
    first, last = (np.searchsorted(row_of_edge, row_of_edge, side) for side in ("left", "right"))
    place = np.arange(len(order))
    return np.sort(order[(place - first < CANDIDATES) | (last - place <= CANDIDATES)])


def without_edges(own: Examples, rows: np.ndarray, edges: np.ndarray) -> Examples:
    """One example for each pair of a row and one of its edges: that row without that edge."""
    graph = own.graph
    snapshot = np.searchsorted(graph.indptr, edges, side="right") - 1
    grown, copy = graph.copies(np.concatenate([np.arange(len(graph)), snapshot])), len(graph) + np.arange(len(edges))
    grown = grown.without(grown.indptr[copy] + edges - graph.indptr[snapshot])
    varied = own.take(rows)
    sequences = np.where(varied.sequences == snapshot[:, None], copy[:, None], varied.sequences)
    return replace(varied, graph=grown, sequences=sequences)


def _without_stays(own: Examples, rows: np.ndarray, steps: np.ndarray) -> Examples:
    varied = own.take(rows)
    place = np.arange(own.sequences.shape[1])
    padded = np.pad(varied.sequences, [(0, 0), (0, 1)], constant_values=-1)
    return replace(varied, sequences=np.take_along_axis(padded, place + (place >= steps[:, None]), axis=1))


def _drivers(running: Running, examples: Examples, calibrator: Calibrator) -> pd.DataFrame:
    own = _unshared(examples)
    graph, full = own.graph, Scores(running.logits(own)[:, :, 0], calibrator)

    def measured(rows: np.ndarray, varied: Examples) -> dict[str, np.ndarray]:
        without = Scores(running.logits(varied)[:, :, 0], calibrator)
        direction = np.sign(full.mean_logit[rows] - without.mean_logit)[:, None]
        agreeing = (np.sign(full.logits[rows] - without.logits) == direction).sum(axis=1)
        return {"row": rows, "effect": (full.risk[rows] - without.risk).round(5), "agreeing": agreeing}

    snapshot_of_edge = np.repeat(np.arange(len(graph)), np.diff(graph.indptr))
    row_of_edge = np.repeat(np.arange(len(own)), own.lengths)[snapshot_of_edge]
    edges = _candidates(running, own, row_of_edge)
    concepts = pd.DataFrame(measured(row_of_edge[edges], without_edges(own, row_of_edge[edges], edges))).assign(
        stay=graph.stay[snapshot_of_edge[edges]],
        code_id=graph.concepts.table["code_id"].to_numpy()[graph.concept[edges]],
        value=graph.value[edges],
    )
    rows, steps = np.nonzero(own.sequences[:, 1:] >= 0)
    stays = pd.DataFrame(measured(rows, _without_stays(own, rows, steps)))
    stays = stays.assign(stay=graph.stay[own.sequences[rows, steps]], code_id=-1, value=np.nan)
    types = {"row": "int32", "stay": "int32", "code_id": "int32", "value": "float32", "effect": "float32"}
    return pd.concat([concepts, stays]).astype(types | {"agreeing": "int16"})


def explain(
    ensemble: Ensemble, examples: Examples, calibrator: Calibrator, first_row: int, device: str
) -> pd.DataFrame:
    """The drivers of each row, as `Study.drivers` describes them, with rows numbered from `first_row`."""
    running, tables = ensemble.on(device), []
    for rows in chunks(len(examples), _ROWS_A_CHUNK):
        table = _drivers(running, examples.take(rows), calibrator)
        tables.append(table.assign(row=table["row"] + first_row + rows.start))
    return pd.concat(tables).sort_values(["row", "effect"], ascending=[True, False], kind="stable", ignore_index=True)
